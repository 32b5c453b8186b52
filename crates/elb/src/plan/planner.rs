//! What every part of the planner reads, and what it adds to.

use std::collections::BTreeSet;

use mooring_aws::api::Cluster;
use mooring_cloud::load_balancer::{Backend, Notice, Report, Service};

use crate::change::{Change, Write};
use crate::config::Config;
use crate::model::{Attributes, Cloud, Rule, Tags, scheme};
use crate::names::{Names, SERVICE_TAG};
use crate::wanted::Wanted;

/// The reason of a Warning about a setting that a load balancer cannot take once it exists.
pub(super) const SETTING_FIXED: &str = "LoadBalancerSettingFixed";

#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub service: &'a Service,
    pub names: &'a Names<'a>,
    pub cluster: &'a Cluster,
    pub config: &'a Config,
    pub cloud: &'a Cloud,
    pub nodes: &'a [Backend],
    pub rights: Rights,
    /// The last plan's loose parts.
    pub remembered_parts: &'a BTreeSet<String>,
}

/// Each holds until AWS refuses the call.
#[derive(Clone, Copy)]
pub(crate) struct Rights {
    pub may_add_zones: bool,
    pub may_set_group_attributes: bool,
}

#[derive(Default)]
pub(crate) struct Planned {
    pub changes: Vec<Change>,
    pub report: Report,
    /// On the Nodes' groups. `None` if the plan does not tell.
    pub needed_rules: Option<BTreeSet<Rule>>,
    /// Target groups' names and security groups' ids that nothing else would lead to after these changes.
    pub loose_parts: BTreeSet<String>,
    /// A target stays until the one that replaces it is healthy.
    pub awaits_health: bool,
    /// What the inventory lacks, and may have once it is read again.
    pub not_found: Option<String>,
}

pub(super) struct Planner<'a> {
    pub facts: Facts<'a>,
    /// The loose parts that earlier plans noted.
    pub noted_parts: BTreeSet<String>,
    pub lists_members: bool,
    pub planned: Planned,
}

impl Planned {
    pub fn summarise(&mut self) {
        self.report.changes = self.changes.iter().map(|change| change.summary.clone()).collect();
        self.report.only_members_change =
            !self.changes.is_empty() && self.changes.iter().all(|change| change.write.changes_members());
    }
}

impl<'a> Planner<'a> {
    pub fn new(facts: Facts<'a>, noted_parts: BTreeSet<String>, lists_members: bool) -> Self {
        Self { facts, noted_parts, lists_members, planned: Planned::default() }
    }

    /// The security groups among the noted parts.
    pub fn noted_groups(&self) -> Vec<String> {
        self.noted_parts.iter().filter(|part| part.starts_with("sg-")).cloned().collect()
    }

    pub fn change(&mut self, summary: impl Into<String>, write: impl Into<Write>) {
        self.planned.changes.push(Change { summary: summary.into(), write: write.into() });
    }

    pub fn warn(&mut self, reason: &'static str, problem: impl Into<String>, fix: impl Into<String>) {
        let notice = Notice::new(reason, problem, fix);
        if !self.planned.report.warnings.contains(&notice) {
            self.planned.report.warnings.push(notice);
        }
    }

    /// Drops all that was planned, so that a refused Service changes nothing and hears one thing.
    pub fn refuse(&mut self, refusal: Notice) {
        self.planned = Planned {
            not_found: Some(refusal.problem.clone()),
            loose_parts: self.noted_parts.clone(),
            report: Report { id: self.planned.report.id.take(), obstacle: Some(refusal), ..Report::default() },
            ..Planned::default()
        };
    }

    /// Those of a load balancer, a listener or a target group. Ours win over the annotation's.
    pub fn tags(&self, wanted: &Wanted) -> Tags {
        let mut tags = wanted.tags.clone();
        tags.extend(self.facts.cluster.tags());
        tags.insert(SERVICE_TAG.to_owned(), self.facts.names.service());
        tags
    }

    /// The annotation's tags that the thing with this key lacks. None is ever removed, since anyone may have set it.
    pub fn missing_tags(&self, wanted: &Wanted, key: &str) -> Option<Tags> {
        let present = self.facts.cloud.tags.get(key)?;
        let mut missing = self.tags(wanted);
        missing.retain(|key, value| wanted.tags.get(key) == Some(value) && present.get(key) != Some(value));
        (!missing.is_empty()).then_some(missing)
    }

    /// The attributes that differ, in words. `None` if none does, or they have not been read.
    pub fn differing_attributes(&self, wanted: &Attributes, key: &str) -> Option<String> {
        let present = self.facts.cloud.attributes.get(key)?;
        let differing = wanted.iter().filter(|&(key, value)| present.get(key).map_or("", String::as_str) != value);
        let words: Vec<String> = differing.map(|(key, value)| format!("{key}={value}")).collect();
        (!words.is_empty()).then(|| words.join(", "))
    }

    /// Returns whether the scheme is as wanted.
    pub fn check_scheme(&mut self, wanted: &Wanted, is_internal: bool) -> bool {
        if wanted.is_internal != is_internal {
            let scheme = scheme(is_internal);
            let problem = format!(
                "The load balancer is {scheme} and stays so, since the annotation internal counts only when it is made"
            );
            self.warn(SETTING_FIXED, problem, "put the annotation back, or make a new Service");
        }
        wanted.is_internal == is_internal
    }
}

/// As in `3 targets`.
pub(super) fn count(number: usize, noun: &str) -> String {
    if number == 1 { format!("1 {noun}") } else { format!("{number} {noun}s") }
}
