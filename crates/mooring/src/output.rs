//! Results, which go to standard output: in colour on a terminal, plain in a pipe or under `NO_COLOR`.

use std::io::{ErrorKind, Write};

use anstyle::{AnsiColor, Style};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const INFO: Style = AnsiColor::Cyan.on_default();
pub const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// A reader that stops early, such as `head`, is no error.
pub fn print(text: &str) -> std::io::Result<()> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(print(&(serde_json::to_string_pretty(value)? + "\n"))?)
}

/// Styles text that may come from outside, whose control characters must not reach the terminal.
pub fn paint(style: Style, text: impl ToString) -> String {
    format!("{style}{}{style:#}", printable(text))
}

fn printable(text: impl ToString) -> String {
    text.to_string().replace(char::is_control, "\u{fffd}")
}

/// Aligned columns with no borders, as kubectl prints them.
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
        let length = |text: &str| text.chars().count();
        let columns = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        let width = |column| {
            self.rows.iter().filter_map(|row| row.get(column)).map(|(_, text): &(_, String)| length(text)).max()
        };
        let widths: Vec<usize> = (0..columns).filter_map(width).collect();
        let mut text = String::new();
        for row in &self.rows {
            let mut padding = indent.to_owned();
            for ((style, cell), width) in row.iter().zip(&widths) {
                if !cell.is_empty() {
                    text += &format!("{}{style}{cell}{style:#}", std::mem::take(&mut padding));
                }
                padding += &" ".repeat(width - length(cell) + 2);
            }
            text.push('\n');
        }
        text
    }
}
