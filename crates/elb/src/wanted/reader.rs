//! Reads annotations' values. One that is not valid refuses the Service, as it does in the stock controller.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use mooring_balance::annotations::{Annotations, IGNORED};
use mooring_cloud::load_balancer::{Notice, Service};
use mooring_input::split_list;

use crate::keys::PREFIX;

/// In characters. A Warning quotes no more of a value.
const LONGEST_QUOTE: usize = 100;
/// In bytes. Fifty tags of the greatest length take 20 kB.
const LONGEST_VALUE: usize = 32 * 1024;

pub(super) struct Reader<'a> {
    pub annotations: Annotations<'a>,
    pub doubts: Vec<Notice>,
}

impl<'a> Reader<'a> {
    pub fn new(service: &'a Service) -> Self {
        Self { annotations: Annotations::new(&service.annotations, PREFIX), doubts: Vec::new() }
    }

    /// `None` if it is absent or empty.
    pub fn text(&self, name: &str) -> Option<&'a str> {
        self.annotations.raw(name).filter(|text| !text.is_empty())
    }

    /// The fix for a value that `parse` refuses is to write `expected`.
    pub fn parsed<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl Fn(&'a str) -> Option<T>,
    ) -> Result<Option<T>, Notice> {
        let Some(text) = self.text(name) else { return Ok(None) };
        if text.len() > LONGEST_VALUE {
            return Err(self.refusal(name, "is longer than the limit of 32 KiB", "shorten it"));
        }
        parse(text).map(Some).ok_or_else(|| self.refusal(name, "is not valid", &format!("write {expected}")))
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>, Notice> {
        self.parsed(name, "true or false", |text| match &*text.to_ascii_lowercase() {
            "true" | "t" | "1" => Some(true),
            "false" | "f" | "0" => Some(false),
            _ => None,
        })
    }

    pub fn number(&self, name: &str, range: RangeInclusive<u16>) -> Result<Option<u16>, Notice> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.parsed(name, &expected, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    /// Gives the choice as `choices` spells it.
    pub fn one_of(&self, name: &str, choices: &[&'static str]) -> Result<Option<&'static str>, Notice> {
        let expected = format!("one of {}", choices.join(", "));
        self.parsed(name, &expected, |text| choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(text)))
    }

    pub fn list(&self, name: &str, items: &str, is_valid: impl Fn(&str) -> bool) -> Result<Vec<String>, Notice> {
        let parse = |text| split_list(text).map(|item| is_valid(item).then(|| item.to_owned())).collect();
        Ok(self.parsed(name, &format!("{items}, with commas between them"), parse)?.unwrap_or_default())
    }

    /// `key=value,key`. As in the stock controller, a value ends at a second `=`.
    pub fn map(&self, name: &str) -> Result<BTreeMap<String, String>, Notice> {
        let pair = |item: &str| {
            let mut parts = item.split('=').map(str::to_owned);
            Some((parts.next().filter(|key| !key.is_empty())?, parts.next().unwrap_or_default()))
        };
        let parse = |text| split_list(text).map(pair).collect();
        Ok(self.parsed(name, "key=value, with commas between them", parse)?.unwrap_or_default())
    }

    /// `problem` ends the sentence "The annotation has this value, which".
    pub fn refusal(&self, name: &str, problem: &str, fix: &str) -> Notice {
        let value: String = self.text(name).unwrap_or_default().chars().take(LONGEST_QUOTE).collect();
        let name = self.annotations.full_name(name);
        Notice::failure(format!("The annotation {name} has the value {value:?}, which {problem}"), fix)
    }

    pub fn doubt(&mut self, name: &str, problem: &str, fix: &str) {
        self.doubts.push(Notice { reason: IGNORED, ..self.refusal(name, problem, fix) });
    }
}
