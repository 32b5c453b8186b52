//! A plan in the making. The other modules of `plan` each add their part to it.

use mooring_cloud::load_balancer::{Backend, Notice, Report};

use crate::change::{Change, Write};
use crate::model::{Listener, LoadBalancer, Observed};
use crate::sharing::Others;
use crate::wanted::Wanted;

pub(super) struct Planner<'a> {
    pub wanted: &'a Wanted<'a>,
    pub backends: &'a [Backend],
    pub observed: &'a Observed,
    /// The load balancer is not the Service's own.
    pub is_guest: bool,
    pub changes: Vec<Change>,
    pub report: Report,
}

impl<'a> Planner<'a> {
    pub fn others<'b>(&self, balancer: &'b LoadBalancer) -> Others<'b>
    where
        'a: 'b,
    {
        Others::on(balancer, &self.observed.listeners, &self.wanted.names)
    }

    pub fn may_change(&self, listener: &Listener) -> bool {
        self.wanted.may_change(listener, self.is_guest)
    }

    /// Whether it is there by right, so that it is no cause for a Warning unless it holds one of the Service's ports.
    pub fn belongs_to_others(&self, listener: &Listener) -> bool {
        self.wanted.is_anothers(listener) || (self.is_guest && !self.may_change(listener))
    }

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
