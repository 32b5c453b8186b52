//! Turns parser events into a [`Node`] tree.

use std::collections::HashMap;
use std::sync::Arc;

use granit_parser::{Event, Options, Parser, ScalarStyle, ScanError, StrInput, Tag};

use super::tree::{Entry, Node, TAG_FIX, TAG_PROBLEM, Value};
use crate::{Diagnostic, MIB, Source, same_key};

const MAX_DEPTH: usize = 64;
/// Counted with aliases expanded, which is what a reader of the tree would walk.
const MAX_VALUES: usize = 5_000_000;
/// A reader of the tree makes a copy for each alias, so together they may stand for only this many bytes, plus
/// [`ALIASED_PER_BYTE`] for each byte of the file.
const ALIASED_ALLOWANCE: usize = MIB;
const ALIASED_PER_BYTE: usize = 4;
/// What a value counts for besides its text, so that empty ones are not free.
const BYTES_PER_VALUE: usize = 8;

/// A top-level list whose items are handed over one by one, and not kept.
pub(super) struct StreamedList<'a> {
    pub key: &'a str,
    pub take: &'a mut dyn FnMut(&Node) -> Result<(), Diagnostic>,
}

/// With `warnings`, it reads as [`Node::parse_lenient`] says.
pub(super) fn document<'a>(
    source: &'a Source,
    streamed: Option<StreamedList<'a>>,
    warnings: Option<&'a mut Vec<Diagnostic>>,
) -> Result<Node, Diagnostic> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut builder = Builder {
        source,
        streamed,
        in_streamed_key: false,
        file: source.name().into(),
        events: Parser::new_from_str_with_options(source.text(), options),
        anchors: HashMap::new(),
        warnings,
        values: 0,
        bytes: 0,
        aliased_bytes: 0,
        deepest: 0,
    };
    let mut root = builder.node(1, Value::Null);
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => return Ok(root),
            (Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd, _) => {}
            (event, line) => match builder.value(event, line, 0)? {
                document if document.is_null() => {}
                document if root.is_null() => root = document,
                document => {
                    builder
                        .tolerate(document.error("a second YAML document", "remove the --- line and merge the two"))?;
                }
            },
        }
    }
}

struct Builder<'a> {
    source: &'a Source,
    streamed: Option<StreamedList<'a>>,
    in_streamed_key: bool,
    file: Arc<str>,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Anchored>,
    /// `None` for a strict reading.
    warnings: Option<&'a mut Vec<Diagnostic>>,
    values: usize,
    /// The size of the values so far with aliases expanded, and the part of it that aliases stand for.
    bytes: usize,
    aliased_bytes: usize,
    /// The greatest depth within the value that is being read, with aliases expanded.
    deepest: usize,
}

struct Anchored {
    value: Value,
    values: usize,
    bytes: usize,
    height: usize,
}

impl<'a> Builder<'a> {
    fn node(&self, line: usize, value: Value) -> Node {
        Node { file: self.file.clone(), line: line.try_into().unwrap_or(u32::MAX), value }
    }

    fn error(&self, line: usize, problem: impl Into<String>, fix: &str) -> Diagnostic {
        self.source.error(problem, fix).at_line(line)
    }

    /// A warning in a lenient reading, and an error in a strict one.
    fn tolerate(&mut self, fault: Diagnostic) -> Result<(), Diagnostic> {
        let Some(warnings) = &mut self.warnings else { return Err(fault) };
        warnings.push(fault);
        Ok(())
    }

    fn next(&mut self) -> Result<(Event<'a>, usize), Diagnostic> {
        match self.events.next() {
            Some(Ok((event, span))) => Ok((event, span.tag_start().unwrap_or(span.start).line())),
            Some(Err(error)) => Err(self.syntax_error(&error)),
            None => Ok((Event::StreamEnd, 0)),
        }
    }

    fn syntax_error(&self, error: &ScanError) -> Diagnostic {
        let line = error.marker().line();
        let text = self.source.text().lines().nth(line.saturating_sub(1)).unwrap_or_default();
        let starts_value = |(at, _): (usize, &str)| text[..at].trim_end().ends_with(['[', ',', ':', '-']);
        if text.match_indices('!').any(starts_value) {
            return self.tag_error(line);
        }
        // A space of another kind makes its line plain text, so the parser may stumble only on the next.
        let mut recent = self.source.text().lines().take(line).skip(line.saturating_sub(2));
        let fix = if text.trim_start_matches(' ').starts_with('\t') {
            "indent with spaces, not tabs"
        } else if text.contains('\0') {
            "save the file as UTF-8"
        } else if text.trim_start().starts_with("```") {
            "remove the ``` lines, which belong to Markdown"
        } else if recent.any(|text| text.contains(|c: char| c.is_whitespace() && !c.is_ascii())) {
            "this line or the one above has a no-break space or the like: type a plain space in its place"
        } else if text.match_indices(['*', '&', '@', '%', '`']).any(starts_value) {
            "put a value that starts with *, &, @, % or ` in quotes"
        } else {
            "check the indentation, brackets and quotes on this line and the one above"
        };
        self.error(line, format!("not valid YAML: {}", error.info()), fix)
    }

    fn too_deep(&self, line: usize) -> Diagnostic {
        self.error(line, format!("nested more than {MAX_DEPTH} deep"), "check the brackets and aliases")
    }

    fn tag_error(&self, line: usize) -> Diagnostic {
        self.error(line, TAG_PROBLEM, TAG_FIX)
    }

    fn check_limits(&self, line: usize) -> Result<(), Diagnostic> {
        let aliased_limit = ALIASED_ALLOWANCE + ALIASED_PER_BYTE * self.source.text().len();
        if self.aliased_bytes > aliased_limit {
            let problem = format!(
                "the aliases expand to more than {} KiB of values, the limit for a file of this size",
                aliased_limit / 1024
            );
            return Err(self.error(line, problem, "use fewer or smaller aliases, or write the values out"));
        }
        if self.values > MAX_VALUES {
            return Err(self.error(
                line,
                format!("more than {MAX_VALUES} values"),
                "check that this is the file you meant",
            ));
        }
        if self.deepest > MAX_DEPTH {
            return Err(self.too_deep(line));
        }
        Ok(())
    }

    fn value(&mut self, event: Event<'a>, line: usize, depth: usize) -> Result<Node, Diagnostic> {
        if depth > MAX_DEPTH {
            return Err(self.too_deep(line));
        }
        let is_tagged = event.tag().is_some_and(|tag| !Tag::is_yaml_core_schema(tag));
        let may_be_tagged = self.warnings.is_some() && matches!(event, Event::Scalar(..));
        if is_tagged && !may_be_tagged {
            return Err(self.tag_error(line));
        }
        let (values_before, bytes_before) = (self.values, self.bytes);
        let deepest_before = std::mem::replace(&mut self.deepest, depth);
        self.values += 1;
        self.bytes += BYTES_PER_VALUE;
        let anchor = event.anchor_id();
        let value = match event {
            Event::Scalar(..) if is_tagged => Value::Tagged,
            Event::Scalar(text, ScalarStyle::Plain, ..) if matches!(&*text, "" | "~" | "null" | "Null" | "NULL") => {
                Value::Null
            }
            Event::Scalar(text, ..) => {
                self.bytes += text.len();
                Value::Text(text.into())
            }
            Event::SequenceStart(..) => self.list(depth)?,
            Event::MappingStart(..) => self.map(depth)?,
            Event::Alias(id) if let Some(anchored) = self.anchors.get(&id) => {
                self.values += anchored.values;
                self.bytes += anchored.bytes;
                self.aliased_bytes += anchored.bytes;
                self.deepest += anchored.height;
                anchored.value.clone()
            }
            _ => return Err(self.error(line, "an alias with no finished anchor", "quote a value that starts with *")),
        };
        self.check_limits(line)?;
        if let Some(id) = anchor {
            let anchored = Anchored {
                value: value.clone(),
                values: self.values - values_before,
                bytes: self.bytes - bytes_before,
                height: self.deepest - depth,
            };
            self.anchors.insert(id, anchored);
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(self.node(line, value))
    }

    fn list(&mut self, depth: usize) -> Result<Value, Diagnostic> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Value::List(items.into())),
                (event, line) => {
                    let item = self.value(event, line, depth + 1)?;
                    match &mut self.streamed {
                        Some(streamed) if self.in_streamed_key && depth == 1 => (streamed.take)(&item)?,
                        _ => items.push(item),
                    }
                }
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Value, Diagnostic> {
        let mut entries: Vec<Entry> = Vec::new();
        let mut merged = Vec::new();
        let mut positions: HashMap<Box<str>, usize> = HashMap::new();
        loop {
            let key = match self.next()? {
                (Event::MappingEnd, _) => break,
                (event, line) => self.value(event, line, depth + 1)?,
            };
            if depth == 0
                && let Some(streamed) = &self.streamed
            {
                self.in_streamed_key = key.text().is_ok_and(|name| same_key(name, streamed.key));
            }
            let (event, line) = self.next()?;
            let value = self.value(event, line, depth + 1)?;
            let Ok(name) = key.text() else {
                return Err(key.error("a key is not plain text", "write key: value, and fill in any {{ template }}"));
            };
            if name == "<<" {
                for base in value.items() {
                    merged.extend_from_slice(base.entries()?);
                }
            } else if let Some(&position) = positions.get(name) {
                let problem = format!("this key is already set on line {}", entries[position].line);
                self.tolerate(key.error(problem, "keep one of the two"))?;
                entries[position] = Entry { key: name.into(), line: key.line, value };
            } else {
                positions.insert(name.into(), entries.len());
                entries.push(Entry { key: name.into(), line: key.line, value });
            }
        }
        for entry in merged {
            if positions.insert(entry.key.clone(), entries.len()).is_none() {
                entries.push(entry);
            }
        }
        Ok(Value::Map(entries.into()))
    }
}
