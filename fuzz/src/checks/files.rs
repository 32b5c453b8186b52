//! The three file syntaxes. Whatever is read must read the same when it is written out again.

use mooring_input::gcfg::Config;
use mooring_input::yaml::Node;
use mooring_input::{Diagnostic, Source};
use mooring_inspect::node_ip::EnvFile;

use super::read_file;

/// The seeds have it as a password.
const SECRET: &str = "hunter2";
/// Aliases can make a small file stand for millions of values.
const LONGEST_REWRITE: usize = 100_000;

pub fn gcfg(data: &[u8]) {
    check_rewrite(data, rewrite_gcfg);
    let source = Source::new("input", data);
    let file = Source::new("input", format!("[a]\nkey = {}\n", quote_gcfg(source.text())));
    let config = Config::parse(&file).expect("any text can be quoted");
    assert_eq!(config.all_sections()[0].entries()[0].text(), Ok(source.text()));
}

pub fn yaml(data: &[u8]) {
    check_rewrite(data, |source| {
        let mut text = String::new();
        rewrite_yaml(&Node::parse(source)?, &mut text);
        Ok(if text.len() > LONGEST_REWRITE { "~".to_owned() } else { text })
    });
}

pub fn env_file(data: &[u8]) {
    let parse = |bytes| EnvFile::parse("input".to_owned(), "KUBELET_EXTRA_ARGS", bytes);
    let Ok(file) = parse(data.to_vec()) else { return };
    let _ = file.node_ips();
    let Some(written) = file.updated("10.0.0.5") else { return };
    let shown = written.escape_ascii().to_string();
    let file = parse(written).unwrap_or_else(|error| panic!("{error}: {shown}"));
    assert_eq!(file.node_ips(), Ok(vec![[10, 0, 0, 5].into()]), "{shown}");
    assert_eq!(file.updated("10.0.0.5"), None, "the next run writes again: {shown}");
}

fn check_rewrite(data: &[u8], rewrite: impl Fn(&Source) -> Result<String, Diagnostic>) {
    match read_file(data, &rewrite) {
        Ok(text) => assert_eq!(rewrite(&Source::new("rewritten", &text)), Ok(text)),
        Err(error) => assert!(error.line().is_some() && !error.to_string().contains(SECRET), "{error}"),
    }
}

fn rewrite_gcfg(source: &Source) -> Result<String, Diagnostic> {
    let mut text = String::new();
    for section in Config::parse(source)?.all_sections() {
        text += &format!("[{} {}]\n", section.name, section.subsection.as_deref().map(quote_gcfg).unwrap_or_default());
        for entry in section.entries() {
            let errors = [entry.bool().err(), entry.integer().err(), entry.duration().err()];
            let quotes_value = |error: &Diagnostic| error.to_string().contains(SECRET) && !entry.key.contains(SECRET);
            assert!(!errors.iter().flatten().any(quotes_value), "{errors:?}");
            let value = entry.text().map(|value| format!("= {}", quote_gcfg(value)));
            text += &format!("{} {}\n", entry.key, value.unwrap_or_default());
        }
    }
    Ok(text)
}

fn quote_gcfg(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

fn rewrite_yaml(node: &Node, out: &mut String) {
    if node.is_null() || out.len() > LONGEST_REWRITE {
        out.push('~');
    } else if let Ok(text) = node.text() {
        quote_yaml(text, out);
    } else if let Ok(entries) = node.entries() {
        out.push('{');
        for entry in entries {
            out.push_str("? ");
            quote_yaml(&entry.key, out);
            out.push_str(" : ");
            rewrite_yaml(&entry.value, out);
            out.push(',');
        }
        out.push('}');
    } else {
        out.push('[');
        for item in node.items() {
            rewrite_yaml(item, out);
            out.push(',');
        }
        out.push(']');
    }
}

fn quote_yaml(text: &str, out: &mut String) {
    out.push('"');
    for c in text.chars() {
        if c.is_ascii_alphanumeric() { out.push(c) } else { out.push_str(&format!("\\U{:08x}", u32::from(c))) }
    }
    out.push('"');
}
