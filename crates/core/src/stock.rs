//! The address keys of a stock controller's config file, with their meaning kept.

use std::fmt;

use crate::{Family, Selector};

/// The weakest layer of policy. A provider fills it in from its config file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StockRules {
    pub dialect: Dialect,
    pub prefer: Vec<Rule>,
    pub internal: Vec<Rule>,
    pub external: Vec<Rule>,
    pub exclude: Vec<Rule>,
    pub exclude_internal: Vec<Rule>,
    pub exclude_external: Vec<Rule>,
    /// In order; empty means both.
    pub families: Vec<Family>,
    /// `families` is only a default, which gives way on a machine that has no address of those families.
    pub families_give_way: bool,
}

impl StockRules {
    /// Each rule in words, so that two configs can be compared.
    pub fn settings(&self) -> Vec<String> {
        let lists = [
            &self.prefer,
            &self.internal,
            &self.external,
            &self.exclude,
            &self.exclude_internal,
            &self.exclude_external,
        ];
        let mut settings: Vec<String> = lists.into_iter().flatten().map(Rule::to_string).collect();
        if !self.families.is_empty() && !self.families_give_way {
            let families: Vec<String> = self.families.iter().map(Family::to_string).collect();
            settings.push(format!("IP families: {}", families.join(", ")));
        }
        settings
    }
}

/// How a stock controller reads its own `internal` and `external` rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// Both are filters with no order. An external address is no InternalIP, unless the machine has no other.
    #[default]
    Filters,
    /// vSphere's: each role takes one address per family by its own ordered rules, and with no rule for a family
    /// the primary is the ExternalIP too.
    OnePerRole,
}

/// A selector and the setting that it came from, so that a reason can name it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub setting: &'static str,
    pub selector: Selector,
}

impl Rule {
    pub fn new(setting: &'static str, selector: Selector) -> Self {
        Self { setting, selector }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.setting, self.selector)
    }
}
