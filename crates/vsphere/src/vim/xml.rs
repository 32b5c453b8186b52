//! XML as a tree that borrows from the reply. Each object of a long reply is handed out and dropped as it ends, so
//! that the tree never holds more than one.

use std::borrow::Cow;

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

/// Real replies nest about 15 deep.
const DEPTH_LIMIT: usize = 64;
/// A VM with every device that it can have takes about 10,000.
const ELEMENT_LIMIT: usize = 200_000;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum XmlError {
    #[error("it is not well-formed XML")]
    Malformed,
    #[error("its XML is nested more than {DEPTH_LIMIT} deep")]
    TooDeep,
    #[error("it has more than {ELEMENT_LIMIT} XML elements")]
    TooLarge,
}

struct Entry<'a> {
    /// What stands between the angle brackets.
    tag: &'a str,
    /// Without its prefix.
    name: &'a str,
    /// Still escaped. Empty if the element has children.
    text: &'a str,
    /// The number of entries that the element and its descendants take.
    size: usize,
    /// It is an object, and what lay past a limit is missing from it.
    cut_short: bool,
}

/// An element followed by its descendants, in document order.
#[derive(Clone, Copy)]
pub(crate) struct Element<'a>(&'a [Entry<'a>]);

impl<'a> Element<'a> {
    pub fn name(self) -> &'a str {
        self.0[0].name
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        let mut rest = &self.0[1..];
        std::iter::from_fn(move || rest.split_off(..rest.first()?.size).map(Self))
    }

    pub fn all(self, name: &str) -> impl Iterator<Item = Self> {
        self.children().filter(move |child| child.name() == name)
    }

    pub fn child(self, name: &str) -> Option<Self> {
        self.all(name).next()
    }

    /// Whether this object passed a limit, so that some of its descendants are missing.
    pub fn is_cut_short(self) -> bool {
        self.0[0].cut_short
    }

    /// If it has a reference that XML forbids, such as `&#0;`, U+FFFD stands for the `&` of each reference.
    pub fn text(self) -> Cow<'a, str> {
        let text = self.0[0].text;
        if text.contains('<') { without_markup(text).into() } else { unescaped(text) }
    }

    /// The plain `type` attribute, which a reference has.
    pub fn reference_type(self) -> Option<String> {
        self.attribute(|key| key == "type")
    }

    /// `xsi:type`, under whatever prefix the server chose.
    pub fn schema_type(self) -> Option<String> {
        let name = self.attribute(|key| key.ends_with(":type") && !key.starts_with("xmlns:"))?;
        Some(local(&name).to_owned())
    }

    fn attribute(self, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
        let tag = self.0[0].tag;
        let start = BytesStart::from_content(tag, tag.find([' ', '\t', '\r', '\n'])?);
        let mut attributes = start.attributes();
        let mut readable = attributes.with_checks(false).map_while(Result::ok);
        readable.find(|attribute| is_wanted(attribute.key.as_ref())).map(|attribute| attribute.value.into_owned())
    }
}

fn unescaped(text: &str) -> Cow<'_, str> {
    unescape(text).unwrap_or_else(|_| text.replace('&', "\u{fffd}").into())
}

/// For text with comments or CDATA sections in it.
fn without_markup(content: &str) -> String {
    let (mut reader, mut text) = (Reader::from_str(content), String::new());
    loop {
        match reader.read_event() {
            Ok(Event::Text(part)) => text.push_str(&part),
            Ok(Event::CData(part)) => text.push_str(&part),
            Ok(Event::GeneralRef(name)) => text.push_str(&unescaped(&format!("&{};", &*name))),
            Ok(Event::Eof) | Err(_) => return text,
            Ok(_) => {}
        }
    }
}

fn local(name: &str) -> &str {
    name.rsplit(':').next().unwrap_or(name)
}

/// Calls `visit` with each element that `is_object` picks by depth and name, and `finish` with the root less those.
/// A limit that is passed or a reference that is forbidden within an object harms only that object.
pub(super) fn parse<T>(
    bytes: &[u8],
    is_object: impl Fn(usize, &str) -> bool,
    mut visit: impl FnMut(Element<'_>),
    finish: impl FnOnce(Element<'_>) -> T,
) -> Result<T, XmlError> {
    // One VM with a badly encoded name must not hide all the others.
    let decoded = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
    let xml = decoded.trim_start_matches('\u{feff}');
    let mut reader = Reader::from_str(xml);
    let mut entries: Vec<Entry<'_>> = Vec::new();
    // The index of each open element, and where its content starts.
    let mut open: Vec<(usize, usize)> = Vec::new();
    // How many elements are open that lie past a limit.
    let mut skipped = 0_usize;
    loop {
        let event = reader.read_event().map_err(|_| XmlError::Malformed)?;
        let position = reader.buffer_position() as usize;
        if skipped > 0 {
            match event {
                Event::Start(_) => skipped += 1,
                Event::End(_) => skipped -= 1,
                Event::Eof => return Err(XmlError::Malformed),
                _ => {}
            }
            continue;
        }
        if let Event::Start(start) | Event::Empty(start) = &event {
            if open.is_empty() && !entries.is_empty() {
                return Err(XmlError::Malformed);
            }
            if open.len() == DEPTH_LIMIT || entries.len() == ELEMENT_LIMIT {
                let error = if open.len() == DEPTH_LIMIT { XmlError::TooDeep } else { XmlError::TooLarge };
                let object = open_object(&entries, &open, &is_object).ok_or(error)?;
                entries[object].cut_short = true;
                skipped = usize::from(matches!(event, Event::Start(_)));
                continue;
            }
            let end = position.saturating_sub(if matches!(event, Event::Empty(_)) { "/>".len() } else { ">".len() });
            let tag = xml.get(end.saturating_sub(start.len())..end).ok_or(XmlError::Malformed)?;
            let name = tag.get(..start.name().as_ref().len()).ok_or(XmlError::Malformed)?;
            open.push((entries.len(), position));
            entries.push(Entry { tag, name: local(name), text: "", size: 1, cut_short: false });
        }
        match event {
            Event::End(_) | Event::Empty(_) => {
                let (index, content) = open.pop().ok_or(XmlError::Malformed)?;
                entries[index].size = entries.len() - index;
                if entries[index].size == 1 {
                    let content = xml.get(content..position).ok_or(XmlError::Malformed)?;
                    entries[index].text = content.rsplit_once('<').map_or("", |(text, _)| text);
                }
                if !open.is_empty() && is_object(open.len(), entries[index].name) {
                    visit(Element(&entries[index..]));
                    entries.truncate(index);
                }
            }
            Event::GeneralRef(name) if unescape(&format!("&{};", &*name)).is_err() => {
                open_object(&entries, &open, &is_object).ok_or(XmlError::Malformed)?;
            }
            Event::Eof if open.is_empty() && !entries.is_empty() => return Ok(finish(Element(&entries))),
            Event::Eof | Event::DocType(_) => return Err(XmlError::Malformed),
            _ => {}
        }
    }
}

/// The index of the object that is being read, if any is.
fn open_object(
    entries: &[Entry<'_>],
    open: &[(usize, usize)],
    is_object: impl Fn(usize, &str) -> bool,
) -> Option<usize> {
    let mut below_root = open.iter().enumerate().skip(1);
    below_root.find_map(|(depth, &(index, _))| is_object(depth, entries[index].name).then_some(index))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(xml: &str) -> Result<(), XmlError> {
        parse(xml.as_bytes(), |_, _| false, |_| (), |_| ())
    }

    #[test]
    fn text_and_both_kinds_of_type_attribute_are_read() {
        let xml = "\u{feff}<?xml version='1.0'?>\n<s:a>\n<b q:type='v:Ref'\ntype='Host'>x &amp; &#233;</b><c/>\
                   <d><![CDATA[<&>]]></d></s:a>";
        let inspect = |root: Element<'_>| {
            let children: Vec<_> = root.children().map(|child| format!("{}={}", child.name(), child.text())).collect();
            assert_eq!((root.name(), children.join("|").as_str()), ("a", "b=x & é|c=|d=<&>"));
            let b = root.child("b").unwrap();
            assert_eq!((b.schema_type().unwrap(), b.reference_type().unwrap()), ("Ref".into(), "Host".into()));
        };
        parse(xml.as_bytes(), |_, _| false, |_| (), inspect).unwrap();
    }

    #[test]
    fn objects_are_handed_out_and_do_not_count_towards_the_limit() {
        let xml = format!("<r><token>t</token>{}</r>", "<o><p>1</p></o>".repeat(ELEMENT_LIMIT));
        let mut seen = 0;
        let left = parse(xml.as_bytes(), |_, name| name == "o", |_| seen += 1, |root| root.children().count());
        assert_eq!((seen, left), (ELEMENT_LIMIT, Ok(1)));
        assert_eq!(check(&xml), Err(XmlError::TooLarge));
    }

    #[test]
    fn a_byte_that_is_not_utf8_spoils_only_its_own_text() {
        let texts = |root: Element<'_>| root.children().map(|child| child.text().into_owned()).collect::<Vec<_>>();
        assert_eq!(parse(b"<a><b>\xe9</b><b>x</b></a>", |_, _| false, |_| (), texts).unwrap(), ["\u{fffd}", "x"]);
    }

    #[test]
    fn malformed_and_deep_documents_are_errors() {
        let entities = "<!DOCTYPE a [<!ENTITY x 'y'>]><a>&x;</a>";
        for xml in ["", "plain", "<a>", "</a>", "<a></b>", "<a/><a/>", "<a><b></b>", "<a>&x;</a>", "<a", entities] {
            assert_eq!(check(xml), Err(XmlError::Malformed), "{xml}");
        }
        assert_eq!(check(&"<a>".repeat(1_000_000)), Err(XmlError::TooDeep));
    }
}
