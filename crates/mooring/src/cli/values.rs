//! Flag values in Go's spellings.

use std::time::Duration;

use clap::{Arg, ArgAction};
use mooring_core::{LabelSelector, LabelSelectorError, is_label_key, label_value};

/// Builders for kinds of flag, for use in `#[arg(...)]`.
pub trait GoFlag {
    /// A boolean that is true when bare and takes a value only after `=`.
    #[must_use]
    fn go_bool(self, default: bool) -> Self;
}

impl GoFlag for Arg {
    fn go_bool(self, default: bool) -> Self {
        self.action(ArgAction::Set)
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .default_value(default.to_string())
            .required(false)
            .value_parser(|text: &str| mooring_input::parse_bool(text).ok_or("write true or false"))
    }
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    mooring_input::parse_duration(text).ok_or("write a duration with its unit, such as 30s or 1m30s")
}

/// A duration that a loop repeats at.
pub fn period(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|period| !period.is_zero()).ok_or("write a duration above zero")
}

pub fn label_selector(text: &str) -> Result<LabelSelector, String> {
    LabelSelector::parse(text).map_err(|error| format!("{error}; {}", LabelSelectorError::FIX))
}

pub fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = mooring_input::unquote(text).split_once('=').ok_or("write key=value")?;
    let (key, value) = (key.trim(), value.trim());
    match is_label_key(key) && label_value(value) == value {
        true => Ok((key.to_owned(), value.to_owned())),
        false => Err("a label's name and value have up to 63 letters, digits, '-', '_' or '.'"),
    }
}
