//! Counts and lists as messages show them.

use std::fmt;

/// `1 Node`, `2 Nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few names of a list, and how many more there are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FirstFew {
    shown: Vec<String>,
    more: usize,
}

impl FirstFew {
    const SHOWN: usize = 5;

    pub fn of(items: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut items = items.into_iter();
        let shown = items.by_ref().take(Self::SHOWN).map(|item| item.to_string()).collect();
        Self { shown, more: items.count() }
    }

    pub fn total(&self) -> usize {
        self.shown.len() + self.more
    }
}

impl fmt::Display for FirstFew {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown.join(", "))?;
        if self.more > 0 {
            write!(f, " and {} more", self.more)?;
        }
        Ok(())
    }
}
