//! The INI dialect of the stock controllers' config files.
//!
//! A file that Go's gcfg accepts means the same here. Beyond it, a byte order mark and `_` in names are accepted.

use std::collections::HashMap;
use std::iter::Peekable;
use std::str::Chars;
use std::sync::Arc;
use std::time::Duration;

use crate::values::{folded, unknown_key};
use crate::{Diagnostic, Source, parse_bool, parse_duration, same_key};

/// A parsed file. It has no `Debug`, as it may hold secrets.
pub struct Config {
    sections: Vec<Section>,
}

/// Everything under one header. A header that is repeated adds to its first section.
pub struct Section {
    file: Arc<str>,
    pub line: usize,
    pub name: String,
    /// The quoted part of `[Name "subsection"]`.
    pub subsection: Option<String>,
    entries: Vec<Entry>,
}

/// One `key = value` line.
pub struct Entry {
    file: Arc<str>,
    pub line: usize,
    pub key: String,
    /// `None` for a bare key.
    value: Option<String>,
    /// A `#` or `;` stood right against the value and ended it: the usual way to lose half a password.
    pub cut_by_comment: bool,
}

impl Config {
    pub fn parse(source: &Source) -> Result<Self, Diagnostic> {
        let mut reader = Reader { file: source.name().into(), chars: source.text().chars().peekable(), line: 1 };
        let mut sections: Vec<Section> = Vec::new();
        let mut positions = HashMap::new();
        let mut open = None;
        while let Some(first) = reader.next_statement() {
            if first == '[' {
                let new = reader.header()?;
                let header = (folded(&new.name).collect::<String>(), new.subsection.clone());
                open = Some(*positions.entry(header).or_insert_with(|| {
                    sections.push(new);
                    sections.len() - 1
                }));
            } else {
                let entry = reader.entry()?;
                let Some(index) = open else {
                    return Err(entry.error("a key comes before any section", "put a header such as [Global] above it"));
                };
                sections[index].entries.push(entry);
            }
        }
        Ok(Self { sections })
    }

    pub fn all_sections(&self) -> &[Section] {
        &self.sections
    }

    /// The section `[name]`.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.subsection.is_none() && same_key(&section.name, name))
    }

    /// Each `[name "subsection"]`, with its subsection.
    pub fn subsections<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, &'a Section)> {
        let named = self.sections.iter().filter(move |section| same_key(&section.name, name));
        named.filter_map(|section| Some((section.subsection.as_deref()?, section)))
    }

    /// A warning for each section that is not in `known`.
    pub fn unknown_sections(&self, known: &[&str]) -> Vec<Diagnostic> {
        let unknown = self.sections.iter().filter(|section| !known.iter().any(|name| same_key(name, &section.name)));
        let warning = |section: &Section| {
            let fix = match crate::nearest(&section.name, known) {
                Some(name) => format!("did you mean [{name}]?"),
                None => "remove it, unless another program reads it".to_owned(),
            };
            section.error(format!("unknown section [{}]", section.name), fix)
        };
        unknown.map(warning).collect()
    }
}

impl Section {
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// A single-valued key: the last line wins.
    pub fn get(&self, key: &str) -> Option<&Entry> {
        self.entries.iter().rfind(|entry| same_key(&entry.key, key))
    }

    /// A list key: each line adds an item, and a bare key empties the list.
    pub fn list(&self, key: &str) -> Vec<&Entry> {
        let mut items = Vec::new();
        for entry in self.entries.iter().filter(|entry| same_key(&entry.key, key)) {
            match entry.value {
                Some(_) => items.push(entry),
                None => items.clear(),
            }
        }
        items
    }

    /// A warning for each key that is not in `known`.
    pub fn unknown_keys(&self, known: &[&str]) -> Vec<Diagnostic> {
        let unknown = self.entries.iter().filter(|entry| !known.iter().any(|key| same_key(key, &entry.key)));
        let warning = |entry: &Entry| {
            let has_value = entry.value.as_ref().is_some_and(|value| !value.trim_matches('=').is_empty());
            let (problem, fix) = unknown_key(&entry.key, has_value, known);
            entry.error(format!("{problem} in [{}]", self.name), fix)
        };
        unknown.map(warning).collect()
    }

    pub fn error(&self, problem: impl Into<String>, fix: impl Into<String>) -> Diagnostic {
        Diagnostic::new(&*self.file, problem, fix).at_line(self.line)
    }
}

impl Entry {
    pub fn text(&self) -> Result<&str, Diagnostic> {
        let key = &self.key;
        self.value.as_deref().ok_or_else(|| self.error(format!("{key} has no value"), format!("write {key} = VALUE")))
    }

    /// A bare key is true.
    pub fn bool(&self) -> Result<bool, Diagnostic> {
        self.value.as_deref().map_or(Some(true), parse_bool).ok_or_else(|| self.must_be("true or false"))
    }

    /// Decimal, or hexadecimal after `0x`.
    pub fn integer(&self) -> Result<i64, Diagnostic> {
        let text = self.text()?.trim();
        let parsed = text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| i64::from_str_radix(hex, 16));
        parsed.map_err(|_| self.must_be("a whole number"))
    }

    pub fn duration(&self) -> Result<Duration, Diagnostic> {
        parse_duration(self.text()?).ok_or_else(|| self.must_be("a duration with its unit, such as 30s or 1m30s"))
    }

    pub fn error(&self, problem: impl Into<String>, fix: impl Into<String>) -> Diagnostic {
        Diagnostic::new(&*self.file, problem, fix).at_line(self.line)
    }

    fn must_be(&self, kind: &str) -> Diagnostic {
        self.error(format!("the value of {} is not valid", self.key), format!("write {kind}"))
    }
}

struct Reader<'a> {
    file: Arc<str>,
    chars: Peekable<Chars<'a>>,
    line: usize,
}

impl Reader<'_> {
    fn error(&self, problem: &str, fix: &str) -> Diagnostic {
        Diagnostic::new(&*self.file, problem, fix).at_line(self.line)
    }

    fn next_on_line(&mut self) -> Option<char> {
        self.chars.next_if(|&c| c != '\n')
    }

    fn skip_spaces(&mut self) {
        while self.chars.next_if(|&c| c != '\n' && c.is_whitespace()).is_some() {}
    }

    fn skip_rest_of_line(&mut self) {
        while self.next_on_line().is_some() {}
    }

    fn take_newline(&mut self) -> bool {
        let taken = self.chars.next_if_eq(&'\n').is_some();
        self.line += usize::from(taken);
        taken
    }

    fn at_statement_end(&mut self) -> bool {
        self.skip_spaces();
        matches!(self.chars.peek(), None | Some('\n' | '#' | ';'))
    }

    /// Passes blank lines and comments, and shows the first character after them.
    fn next_statement(&mut self) -> Option<char> {
        while self.at_statement_end() {
            self.skip_rest_of_line();
            if !self.take_newline() {
                return None;
            }
        }
        self.chars.peek().copied()
    }

    fn name(&mut self) -> Option<String> {
        let mut name = String::from(self.chars.next_if(|c| c.is_alphabetic())?);
        while let Some(c) = self.chars.next_if(|&c| c.is_alphanumeric() || matches!(c, '-' | '_')) {
            name.push(c);
        }
        Some(name)
    }

    fn header(&mut self) -> Result<Section, Diagnostic> {
        let malformed = self.error("malformed section header", "write [Name] or [Name \"label\"], alone on its line");
        self.chars.next();
        self.skip_spaces();
        let Some(name) = self.name() else { return Err(malformed) };
        self.skip_spaces();
        let mut subsection = None;
        if self.chars.next_if_eq(&'"').is_some() {
            self.quoted(subsection.insert(String::new()))?;
            self.skip_spaces();
        }
        if subsection.as_deref() == Some("") || self.next_on_line() != Some(']') || !self.at_statement_end() {
            return Err(malformed);
        }
        Ok(Section { file: self.file.clone(), line: self.line, name, subsection, entries: Vec::new() })
    }

    fn entry(&mut self) -> Result<Entry, Diagnostic> {
        let malformed =
            |reader: &Self| reader.error("this line is not a setting", "write key = value, or start a comment with #");
        let key = self.name().ok_or_else(|| malformed(self))?;
        let mut entry = Entry { file: self.file.clone(), line: self.line, key, value: None, cut_by_comment: false };
        if self.at_statement_end() {
            return Ok(entry);
        }
        match self.chars.next() {
            Some('=') => self.value(&mut entry).map(|()| entry),
            Some(':') => Err(self.error("a colon stands between key and value", "write key = value")),
            _ => Err(malformed(self)),
        }
    }

    fn value(&mut self, entry: &mut Entry) -> Result<(), Diagnostic> {
        self.skip_spaces();
        let mut value = String::new();
        // Spaces count only once something follows them.
        let mut kept = 0;
        while let Some(c) = self.next_on_line() {
            match c {
                '#' | ';' => {
                    entry.cut_by_comment = kept > 0 && kept == value.len();
                    self.skip_rest_of_line();
                    break;
                }
                '"' => self.quoted(&mut value)?,
                '\\' if self.take_newline() => continue,
                '\\' if self.chars.next_if_eq(&'"').is_some() => value.push('"'),
                '\\' => {
                    return Err(
                        self.error("a backslash outside quotes", "put the value in double quotes and write \\\\")
                    );
                }
                _ => value.push(c),
            }
            if !c.is_whitespace() {
                kept = value.len();
            }
        }
        value.truncate(kept);
        entry.value = Some(value);
        Ok(())
    }

    /// Reads on from just after an opening quote.
    fn quoted(&mut self, text: &mut String) -> Result<(), Diagnostic> {
        loop {
            text.push(match self.next_on_line() {
                None => {
                    return Err(self.error("a double quote is not closed", "close it, or write \\\" for a quote mark"));
                }
                Some('"') => return Ok(()),
                Some('\\') => match self.next_on_line() {
                    Some('n') => '\n',
                    Some('t') => '\t',
                    Some(c @ ('\\' | '"')) => c,
                    _ => return Err(self.error("unknown escape after a backslash", "write \\\\ for a backslash")),
                },
                Some(c) => c,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config, Diagnostic> {
        Config::parse(&Source::new("cloud.conf", text))
    }

    #[test]
    fn values_read_as_in_go() {
        let cases = [
            ("a b  ", "a b"),
            ("a#b", "a"),
            ("a ; note", "a"),
            ("\"a#b\" # note", "a#b"),
            ("\" a \"", " a "),
            ("a\"b;\"c=d", "ab;c=d"),
            ("'a'", "'a'"),
            (r#""a\\\"\n\t""#, "a\\\"\n\t"),
            ("a\\\nb", "ab"),
            ("", ""),
        ];
        for (written, read) in cases {
            let config = parse(&format!("\u{feff}[global]\r\n KEY = {written}\r\n")).unwrap();
            assert_eq!(config.section("Global").unwrap().get("key").unwrap().text().unwrap(), read, "{written}");
        }
    }

    #[test]
    fn repeats_merge_and_a_bare_key_resets_a_list() {
        let config = parse("[A]\nk=1\nk\nk=2\nflag\n[B \"x]\"]\nk=9\n[a]\nk=0x10").unwrap();
        let a = config.section("A").unwrap();
        assert_eq!(a.list("k").iter().map(|entry| entry.integer().unwrap()).collect::<Vec<_>>(), [2, 16]);
        assert!(a.get("flag").unwrap().bool().unwrap());
        assert_eq!(
            config.subsections("b").map(|(label, section)| (label, section.line)).collect::<Vec<_>>(),
            [("x]", 6)]
        );
    }

    #[test]
    fn errors_give_the_line_and_never_the_value() {
        for line in
            ["password: hunter2", "password=\"hunter2", "password=hunter2\\x", "!hunter2", "[hunter2", "a.b=hunter2"]
        {
            let error = parse(&format!("[Global]\n\n{line}\n")).err().unwrap().to_string();
            assert!(
                error.starts_with("cloud.conf:3: ") && error.contains("Fix: ") && !error.contains("hunter2"),
                "{error}"
            );
        }
    }

    #[test]
    fn a_wrapped_password_is_not_quoted_as_an_unknown_key() {
        let config = parse("[Global]\npassword=\nhunter\naHVudGVy==\nregoin=x\n").unwrap();
        let warnings = config.section("Global").unwrap().unknown_keys(&["password", "region"]);
        let text = warnings.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
        assert_eq!(warnings.len(), 3);
        assert!(
            !text.contains("hunter") && !text.contains("aHVud") && text.contains("did you mean \"region\""),
            "{text}"
        );
    }
}
