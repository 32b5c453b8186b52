//! A cursor over an XML reply. It builds no tree and copies only the text that is asked for.

use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::Event;

/// What is wrong with a reply. It quotes none of it, since a reply may hold credentials.
#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Malformed {
    #[error("it is cut short or is not XML")]
    Syntax,
    #[error("it has no {0}")]
    Lacks(&'static str),
    #[error("its {0} is not valid")]
    Invalid(&'static str),
}

pub type Parsed<T = ()> = Result<T, Malformed>;

pub struct Xml<'a> {
    reader: Reader<&'a [u8]>,
    depth: usize,
}

impl<'a> Xml<'a> {
    /// Enters the root element, and gives its name.
    pub fn open(body: &'a [u8]) -> Parsed<(Self, String)> {
        let mut reader = Reader::from_str(std::str::from_utf8(body).map_err(|_| Malformed::Syntax)?);
        reader.config_mut().expand_empty_elements = true;
        reader.config_mut().allow_dangling_amp = true;
        let mut xml = Self { reader, depth: 0 };
        loop {
            if let Event::Start(root) = xml.next()? {
                return Ok((xml, root.local_name().as_ref().to_owned()));
            }
        }
    }

    /// Visits each child of the present element by name. Whatever `visit` leaves unread is skipped.
    pub fn children(&mut self, mut visit: impl FnMut(&mut Self, &str) -> Parsed) -> Parsed {
        let depth = self.depth;
        while self.depth >= depth {
            if let Event::Start(child) = self.next()?
                && self.depth == depth + 1
            {
                visit(self, child.local_name().as_ref())?;
            }
        }
        Ok(())
    }

    /// Reads each child as one item of a list.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        self.children(|xml, _| item(xml).map(|item| items.push(item)))?;
        Ok(items)
    }

    /// Reads the child of this name with `read`. `None` if there is none.
    pub fn child<T>(&mut self, name: &str, mut read: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Option<T>> {
        let mut found = None;
        self.children(|xml, child| {
            if child == name {
                found = Some(read(xml)?);
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// Builds a value from the children, each of which `fill` may store in it.
    pub fn record<T: Default>(&mut self, fill: impl Fn(&mut T, &mut Self, &str) -> Parsed) -> Parsed<T> {
        let mut record = T::default();
        self.children(|xml, name| fill(&mut record, xml, name))?;
        Ok(record)
    }

    /// The texts of the children with these names. An absent one is empty.
    pub fn fields<const N: usize>(&mut self, names: [&str; N]) -> Parsed<[String; N]> {
        let mut texts = [const { String::new() }; N];
        self.children(|xml, name| match names.iter().position(|&wanted| wanted == name) {
            Some(index) => xml.text().map(|text| texts[index] = text),
            None => Ok(()),
        })?;
        Ok(texts)
    }

    /// The present element's text, trimmed. A reference to no character, as a tag may hold, reads as U+FFFD.
    pub fn text(&mut self) -> Parsed<String> {
        let (depth, mut text) = (self.depth, String::new());
        while self.depth >= depth {
            match self.next()? {
                Event::Text(part) => text.push_str(&part),
                Event::CData(part) => text.push_str(&part),
                Event::GeneralRef(name) => match (name.resolve_char_ref(), resolve_xml_entity(&name)) {
                    (Ok(Some(character)), _) => text.push(character),
                    (_, Some(entity)) => text.push_str(entity),
                    _ => text.push(char::REPLACEMENT_CHARACTER),
                },
                _ => {}
            }
        }
        Ok(if text.trim().len() == text.len() { text } else { text.trim().to_owned() })
    }

    fn next(&mut self) -> Parsed<Event<'a>> {
        let event = self.reader.read_event().map_err(|_| Malformed::Syntax)?;
        match event {
            Event::Start(_) => self.depth += 1,
            Event::End(_) => self.depth = self.depth.checked_sub(1).ok_or(Malformed::Syntax)?,
            Event::Eof => return Err(Malformed::Syntax),
            _ => {}
        }
        Ok(event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_direct_children_are_read_and_entities_are_resolved() {
        let body = b"<?xml version='1.0'?><r><x><a>inner</a></x><a> R&amp;D&#33; </a><b/></r>";
        let (mut xml, root) = Xml::open(body).unwrap();
        assert_eq!(root, "r");
        assert_eq!(xml.fields(["a", "b", "c"]).unwrap(), ["R&D!", "", ""]);
    }

    #[test]
    fn deep_nesting_needs_no_stack() {
        let body = format!("<r>{}{}<a>1</a></r>", "<x>".repeat(50_000), "</x>".repeat(50_000));
        assert_eq!(Xml::open(body.as_bytes()).unwrap().0.fields(["a"]).unwrap(), ["1"]);
    }
}
