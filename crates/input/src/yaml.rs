//! YAML as a tree that remembers lines.
//!
//! Scalars stay text, so `012345` and `no` survive until a caller asks for a number or a boolean.

mod build;
mod tree;

use crate::{Diagnostic, Source};
pub use tree::{Entry, Fields, Node};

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
