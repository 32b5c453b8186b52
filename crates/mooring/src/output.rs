//! Results, which go to standard output: in colour on a terminal, plain in a pipe or under `NO_COLOR`.

use std::io::{ErrorKind, Write};

use anstyle::{AnsiColor, Style};
use jiff::SignedDuration;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const INFO: Style = AnsiColor::Cyan.on_default();
pub const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

const COLUMN_GAP: usize = 2;
/// With less room than this, the terminal's own wrapping reads better.
const NARROWEST_WRAP: usize = 20;

/// A reader that stops early, such as `head`, is no error.
pub fn print(text: &str) -> std::io::Result<()> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    let mut text = String::new();
    for c in serde_json::to_string_pretty(value)?.chars() {
        // JSON leaves some characters bare that a terminal acts on. Escaped, they keep their value for a program.
        if c == '\n' || mooring_input::is_printable(c) {
            text.push(c);
        } else {
            text += &format!("\\u{:04x}", u32::from(c));
        }
    }
    Ok(print(&(text + "\n"))?)
}

/// Styles text that may come from outside, whose control characters must not reach the terminal.
pub fn paint(style: Style, text: impl ToString) -> String {
    format!("{style}{}{style:#}", printable(text))
}

/// One line, as in `Note: a sentence.`
pub fn labelled(style: Style, label: &str, sentence: impl ToString) -> String {
    format!("{} {}.\n", paint(style, label), paint(PLAIN, sentence))
}

/// Starts the text with a capital, and ends it with one full stop unless it is a question.
pub fn sentence(text: &str) -> String {
    let mut rest = text.trim_end_matches('.').chars();
    let first: String = rest.next().into_iter().flat_map(char::to_uppercase).collect();
    format!("{first}{}{}", rest.as_str(), if text.ends_with('?') { "" } else { "." })
}

pub fn joined(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

/// As in `0s`, `1m` or `1h 5m 30s`.
pub fn duration(seconds: u64) -> String {
    format!("{:#}", SignedDuration::from_secs(seconds.try_into().unwrap_or(i64::MAX)))
}

fn printable(text: impl ToString) -> String {
    mooring_input::printable(&text.to_string()).into_owned()
}

/// Joins blocks of lines with an empty line between them, leaving out the empty ones.
pub fn sections(blocks: impl IntoIterator<Item = String>) -> String {
    blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n")
}

/// Aligned columns with no borders, as kubectl prints them. On a terminal the last column wraps within itself, and
/// never inside an address, where a table library would split one that is too long.
pub struct Table {
    rows: Vec<Vec<(Style, String)>>,
}

impl Table {
    /// With no headings there is no heading row.
    pub fn new(headings: &[&str]) -> Self {
        let mut table = Self { rows: Vec::new() };
        if !headings.is_empty() {
            table.push(headings.iter().map(|heading| (BOLD, (*heading).to_owned())));
        }
        table
    }

    pub fn push(&mut self, cells: impl IntoIterator<Item = (Style, String)>) {
        self.rows.push(cells.into_iter().map(|(style, text)| (style, printable(text))).collect());
    }

    pub fn render(&self, indent: &str) -> String {
        let terminal = terminal_size::terminal_size_of(std::io::stdout());
        self.render_within(indent, terminal.map_or(usize::MAX, |(width, _)| width.0.into()))
    }

    /// Indented, under a title.
    pub fn render_titled(&self, title: &str) -> String {
        format!("{}\n{}", paint(BOLD, title), self.render("  "))
    }

    fn render_within(&self, indent: &str, line_width: usize) -> String {
        let mut widths = self.column_widths();
        // The last column is wrapped, not padded.
        widths.pop();
        let margin = length(indent) + widths.iter().map(|width| width + COLUMN_GAP).sum::<usize>();
        let room = match line_width.saturating_sub(margin) {
            ..NARROWEST_WRAP => usize::MAX,
            room => room,
        };
        let line_break = format!("\n{:margin$}", "");
        let mut text = String::new();
        for row in &self.rows {
            let mut line = indent.to_owned();
            for (column, (style, cell)) in row.iter().enumerate() {
                line += &match widths.get(column) {
                    Some(width) => styled(*style, cell) + &" ".repeat(width - length(cell) + COLUMN_GAP),
                    None => styled(*style, &wrap(cell, room).join(&line_break)),
                };
            }
            text += line.trim_end_matches(' ');
            text.push('\n');
        }
        text
    }

    fn column_widths(&self) -> Vec<usize> {
        let mut widths = vec![0; self.rows.iter().map(Vec::len).max().unwrap_or(0)];
        for row in &self.rows {
            for (width, (_, cell)) in widths.iter_mut().zip(row) {
                *width = length(cell).max(*width);
            }
        }
        widths
    }
}

fn styled(style: Style, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{style}{text}{style:#}") }
}

fn length(text: &str) -> usize {
    text.chars().count()
}

/// Breaks only at spaces, so that an address stays whole.
fn wrap(text: &str, room: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if length(line) + length(word) < room => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_column_wraps_within_itself_where_there_is_room() {
        let mut table = Table::new(&[]);
        table.push([(PLAIN, "ab".to_owned()), (PLAIN, "10.1.0.5 is on an earlier NIC".to_owned())]);
        assert_eq!(table.render_within(" ", 25), " ab  10.1.0.5 is on an\n     earlier NIC\n");
        for width in [10, 34, usize::MAX] {
            assert_eq!(table.render_within(" ", width), " ab  10.1.0.5 is on an earlier NIC\n");
        }
    }
}
