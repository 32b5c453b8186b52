//! The tree of a document, and reading values from it.

use std::sync::Arc;

use crate::values::unknown_key;
use crate::{Diagnostic, parse_bool, same_key};

pub(super) const TAG_PROBLEM: &str = "an unquoted ! starts a YAML tag";
pub(super) const TAG_FIX: &str = "put the value in quotes, as in \"!192.0.2.1\"";

/// A value and its place in the file. It has no `Debug`, as it may hold secrets.
#[derive(Clone)]
pub struct Node {
    pub(super) file: Arc<str>,
    pub(super) line: u32,
    pub(super) value: Value,
}

#[derive(Clone)]
pub(super) enum Value {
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
    pub(super) line: u32,
    pub value: Node,
}

/// A mapping whose keys match in any near spelling (see [`same_key`]).
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    node: &'a Node,
    entries: &'a [Entry],
}

impl Node {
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
            Value::Tagged => Err(self.error(TAG_PROBLEM, TAG_FIX)),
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
