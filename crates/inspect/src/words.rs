//! Counts and lists as messages show them.

use std::fmt;
use std::time::Duration;

/// `1 Node`, `2 Nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// In its largest unit, as kubectl shows an age.
pub fn short_age(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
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
        Self::at_most(Self::SHOWN, items)
    }

    pub fn at_most(most: usize, items: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut items = items.into_iter();
        let shown = items.by_ref().take(most).map(|item| item.to_string()).collect();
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
