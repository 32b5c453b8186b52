//! YAML as a tree that remembers lines.
//!
//! Scalars stay text, so `012345` and `no` survive until a caller asks for a number or a boolean.

mod build;

use std::sync::Arc;

use crate::values::unknown_key;
use crate::{Diagnostic, Source, parse_bool, same_key};

/// A value and its place in the file. It has no `Debug`, as it may hold secrets.
#[derive(Clone)]
pub struct Node {
    file: Arc<str>,
    line: u32,
    value: Value,
}

#[derive(Clone)]
enum Value {
    Null,
    Text(Box<str>),
    /// A scalar that starts with an unquoted `!`. Only [`Node::parse_lenient`] keeps one.
    Tagged,
    List(Arc<[Node]>),
    Map(Arc<[Entry]>),
}

/// One `key: value` of a mapping.
#[derive(Clone)]
pub struct Entry {
    pub key: Box<str>,
    line: u32,
    pub value: Node,
}

/// A mapping whose keys match in any near spelling (see [`same_key`]).
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    node: &'a Node,
    entries: &'a [Entry],
}

impl Node {
    /// Reads one document. An empty file gives a null.
    pub fn parse(source: &Source) -> Result<Self, Diagnostic> {
        build::document(source, None, None)
    }

    /// As [`parse`](Self::parse), for a file that is mostly one long list. Each item of the list under the top-level
    /// `key` goes to `take` as soon as it is read, and is left out of the tree, which would be many times the file's size.
    pub fn parse_streaming(
        source: &Source,
        key: &str,
        mut take: impl FnMut(&Self) -> Result<(), Diagnostic>,
    ) -> Result<Self, Diagnostic> {
        build::document(source, Some(build::StreamedList { key, take: &mut take }), None)
    }

    /// Reads a file that a stock controller reads too, so that what its reader lets pass only adds a warning: the last
    /// of a repeated key counts, and so does the first document. A value with an unquoted `!` fails only when it is used.
    pub fn parse_lenient(source: &Source, warnings: &mut Vec<Diagnostic>) -> Result<Self, Diagnostic> {
        build::document(source, None, Some(warnings))
    }

    pub fn line(&self) -> usize {
        self.line as usize
    }

    pub fn error(&self, problem: impl Into<String>, fix: impl Into<String>) -> Diagnostic {
        Diagnostic::new(&*self.file, problem, fix).at_line(self.line())
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    /// Whether it starts with an unquoted `!`, which makes it a YAML tag and loses its text.
    pub fn is_tagged(&self) -> bool {
        matches!(self.value, Value::Tagged)
    }

    pub fn text(&self) -> Result<&str, Diagnostic> {
        match &self.value {
            Value::Text(text) => Ok(text),
            Value::Tagged => Err(self.error(build::TAG_PROBLEM, build::TAG_FIX)),
            Value::Null => Err(self.error("a value is missing", "write one, or remove the line")),
            Value::List(_) => Err(self.error("expected one value, found a list", "write a single value")),
            Value::Map(_) => Err(self.error(
                "expected one value, found keys and values",
                "check the indentation, and quote a value that ends in \":\" or contains \": \"",
            )),
        }
    }

    pub fn bool(&self) -> Result<bool, Diagnostic> {
        parse_bool(self.text()?).ok_or_else(|| self.error("the value is not a boolean", "write true or false"))
    }

    pub fn integer(&self) -> Result<i64, Diagnostic> {
        self.text()?.trim().parse().map_err(|_| self.error("the value is not a number", "write a whole number"))
    }

    /// The items of a list. A single value stands for a list of one, and a null for an empty one.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::Null => &[],
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// The entries of a mapping as written, for keys that are names. A null is an empty mapping.
    pub fn entries(&self) -> Result<&[Entry], Diagnostic> {
        match &self.value {
            Value::Null => Ok(&[]),
            Value::Map(entries) => Ok(entries),
            _ => Err(self.error("expected keys and values", "write key: value, with a space after the colon")),
        }
    }

    /// A mapping of our own format, where a key that is not in `known` is an error.
    pub fn strict_fields(&self, known: &[&str]) -> Result<Fields<'_>, Diagnostic> {
        let mut unknown = Vec::new();
        let fields = self.fields(known, &mut unknown)?;
        unknown.into_iter().next().map_or(Ok(fields), Err)
    }

    /// A mapping that other programs may share, where a key that is not in `known` adds a warning.
    pub fn fields(&self, known: &[&str], warnings: &mut Vec<Diagnostic>) -> Result<Fields<'_>, Diagnostic> {
        let mut repeats = Vec::new();
        let fields = self.check_keys(known, &[], warnings, &mut repeats)?;
        repeats.into_iter().next().map_or(Ok(fields), Err)
    }

    /// As [`fields`](Self::fields), but the keys in `foreign` are passed over and never suggested, and a key in two
    /// spellings only adds a warning.
    pub fn lenient_fields(
        &self,
        known: &[&str],
        foreign: &[&str],
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Fields<'_>, Diagnostic> {
        let mut repeats = Vec::new();
        let fields = self.check_keys(known, foreign, warnings, &mut repeats)?;
        warnings.append(&mut repeats);
        Ok(fields)
    }

    fn check_keys(
        &self,
        known: &[&str],
        foreign: &[&str],
        unknown: &mut Vec<Diagnostic>,
        repeats: &mut Vec<Diagnostic>,
    ) -> Result<Fields<'_>, Diagnostic> {
        let entries = self.entries()?;
        let mut first_lines = vec![None; known.len()];
        for entry in entries.iter().filter(|entry| !foreign.iter().any(|key| same_key(key, &entry.key))) {
            let Some(index) = known.iter().position(|key| same_key(key, &entry.key)) else {
                let (problem, fix) = unknown_key(&entry.key, !entry.value.is_null(), known);
                unknown.push(entry.error(problem, fix));
                continue;
            };
            if let Some(first) = first_lines[index].replace(entry.line) {
                let problem = format!("{} is already set on line {first}", known[index]);
                repeats.push(entry.error(problem, "keep one of the two"));
            }
        }
        Ok(Fields { node: self, entries })
    }
}

impl Entry {
    pub fn error(&self, problem: impl Into<String>, fix: impl Into<String>) -> Diagnostic {
        Diagnostic::new(&*self.value.file, problem, fix).at_line(self.line as usize)
    }
}

impl<'a> Fields<'a> {
    /// The entry of a key, with the spelling that the file used. Of two spellings, the exact one counts.
    pub fn entry(&self, key: &str) -> Option<&'a Entry> {
        self.entries.iter().filter(|entry| same_key(&entry.key, key)).min_by_key(|entry| &*entry.key != key)
    }

    /// The value of a key. A key with no value counts as absent.
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        self.entry(key).map(|entry| &entry.value).filter(|value| !value.is_null())
    }

    pub fn require(&self, key: &str) -> Result<&'a Node, Diagnostic> {
        self.get(key)
            .ok_or_else(|| self.node.error(format!("{key} is missing"), format!("add \"{key}:\" with a value")))
    }

    /// The text of a key as written.
    pub fn text(&self, key: &str) -> Result<Option<&'a str>, Diagnostic> {
        self.get(key).map(Node::text).transpose()
    }

    pub fn bool(&self, key: &str) -> Result<Option<bool>, Diagnostic> {
        self.get(key).map(Node::bool).transpose()
    }

    /// The items of a key's list; none if it is absent.
    pub fn items(&self, key: &str) -> &'a [Node] {
        self.get(key).map_or(&[], Node::items)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Node, Diagnostic> {
        Node::parse(&Source::new("f.yaml", text))
    }

    fn error(text: &str) -> String {
        parse(text).err().expect(text).to_string()
    }

    #[test]
    fn scalars_stay_text_and_keys_match_in_near_spellings() {
        let root = parse("# note\n---\nCA_FILE: 012345 # note\nlist: no\nempty:\nquoted: 'null'\n---\n").unwrap();
        let fields = root.strict_fields(&["caFile", "list", "empty", "quoted"]).unwrap();
        assert_eq!(fields.text("caFile").unwrap(), Some("012345"));
        assert_eq!(fields.items("list")[0].text().unwrap(), "no");
        assert_eq!(fields.text("empty").unwrap(), None);
        assert_eq!(fields.text("quoted").unwrap(), Some("null"));
    }

    #[test]
    fn anchors_and_merge_keys_are_followed() {
        let root = parse("base: &b {x: 1, y: 2}\nown:\n  <<: *b\n  y: 3\n").unwrap();
        let own = root.entries().unwrap()[1].value.strict_fields(&["x", "y"]).unwrap();
        assert_eq!((own.text("x").unwrap(), own.text("y").unwrap()), (Some("1"), Some("3")));
    }

    #[test]
    fn an_unquoted_exclamation_mark_is_explained_and_never_dropped() {
        for value in
            ["!10.0.0.5", "[!10.0.0.5]", "[a, !10.0.0.5/32 ]", "\n  - !network=x", "! 10.0.0.5", "[!fd00::1, a]"]
        {
            let message = error(&format!("prefer: {value}\n"));
            assert!(message.contains("YAML tag") && message.contains("quotes"), "{value}: {message}");
        }
    }

    #[test]
    fn errors_give_the_line_and_never_the_value() {
        for line in
            ["password: !hunter2", "password: \"hunter2", "password: *hunter2", "password: a: hunter2", "a: hunter2"]
        {
            let message = error(&format!("a: 1\n{line}"));
            assert!(message.starts_with("f.yaml:2: ") && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn a_second_document_or_spelling_is_not_lost() {
        assert!(error("a: 1\n---\nb: 2\n").contains("second YAML document"));
        let twice = parse("ca-file: a\ncaFile: b\n").unwrap().strict_fields(&["caFile"]).err().unwrap();
        assert_eq!(twice.to_string(), "f.yaml:2: caFile is already set on line 1. Fix: keep one of the two");
    }

    #[test]
    fn nesting_and_alias_bombs_are_refused() {
        assert!(error(&format!("{}{}", "[".repeat(200), "]".repeat(200))).contains("nested"));
        let levels = (1..30).map(|n| format!("k{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
        assert!(error(&format!("k0: &a0 x\n{}", levels.collect::<String>())).contains("values"));
        let chain = (1..100).map(|n| format!("k{n}: &a{n} [*a{}]\n", n - 1));
        assert!(error(&format!("k0: &a0 x\n{}", chain.collect::<String>())).contains("nested more"));
        let copies = format!("a: &a {}\nb: [{}]", "x".repeat(200_000), "*a,".repeat(1000));
        assert!(error(&copies).contains("values"));
    }

    #[test]
    fn aliases_are_limited_by_what_they_expand_to_and_plain_text_is_not() {
        let addresses = "10.0.0.1,".repeat(1000);
        for anchored in [format!("[{addresses}]"), format!("'{addresses}'"), format!("[{}]", "{},".repeat(1000))] {
            let message = error(&format!("a: &a {anchored}\nb: [{}]", "*a,".repeat(2000)));
            assert!(message.starts_with("f.yaml:2: the aliases expand"), "{message}");
        }
        let machine = "- {name: worker-0001, <<: *common, nics: [{addresses: [10.0.0.1/24]}]}\n";
        let common = "- &common {zone: rack-4, region: ams, type: r650, labels: {example.com/team: blue}}\n";
        assert_eq!(parse(&(common.to_owned() + &machine.repeat(20_000))).unwrap().items().len(), 20_001);
        let written_out = format!("- {}\n", "x".repeat(997)).repeat(10_000);
        assert_eq!(parse(&written_out).unwrap().items().len(), 10_000);
    }

    #[test]
    fn slips_from_pasting_are_named() {
        for (text, fix) in [
            ("a:\u{a0}1\nb: 2\n", "no-break space"),
            ("a: 1\nb:\u{a0}2\nc: 3\n", "no-break space"),
            ("```yaml\na: 1\n```\n", "Markdown"),
            ("a\0:\0 \x001\0\n\0", "as UTF-8"),
            ("password: *x\n", "in quotes"),
            ("password: @x\n", "in quotes"),
            ("password: %x\n", "in quotes"),
            ("password: `x\n", "in quotes"),
        ] {
            assert!(error(text).contains(fix), "{text}: {}", error(text));
        }
    }
}
