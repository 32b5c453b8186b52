//! A plan in the making. The other modules of `plan` each add their part to it.

use mooring_cloud::load_balancer::{Backend, Notice, Report};

use crate::change::{Change, Write};
use crate::model::Observed;
use crate::wanted::Wanted;

pub(super) struct Planner<'a> {
    pub wanted: &'a Wanted<'a>,
    pub backends: &'a [Backend],
    pub observed: &'a Observed,
    pub changes: Vec<Change>,
    pub report: Report,
}

impl Planner<'_> {
    pub fn push(&mut self, write: Write, summary: impl Into<String>) {
        self.changes.push(write.described(summary));
    }

    pub fn warn(&mut self, reason: &'static str, problem: impl Into<String>, fix: impl Into<String>) {
        self.report.warnings.push(Notice::new(reason, problem, fix));
    }

    pub fn warn_of_fixed_setting(&mut self, setting: &str, asked: &str, actual: &str) {
        let problem = format!("{setting} is {asked}, but the load balancer was made with {actual} and keeps that");
        self.warn("LoadBalancerSettingFixed", problem, "delete the Service and create it again, or set it back");
    }
}
