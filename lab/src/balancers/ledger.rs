//! Judges each state of the cloud against what operators have really done.

use std::collections::BTreeSet;

use super::{Flow, Survey};
use crate::chaos::{Promise, Violation};

/// What a drill has seen. It tells one that passed from one in which nothing happened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub writes: usize,
    pub flows_opened: usize,
    pub flows_closed_with_cause: usize,
}

/// Something that an operator did, for which flows may close.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    Machine(String),
    Service(String),
    Port { service: String, port: u16 },
}

pub(super) struct Ledger {
    /// What was there before any Service.
    foreign: Survey,
    flows: BTreeSet<Flow>,
    pub causes: BTreeSet<Cause>,
    pub violations: Vec<Violation>,
    pub tally: Tally,
}

impl Ledger {
    pub fn new(foreign: Survey) -> Self {
        Self {
            foreign,
            flows: BTreeSet::new(),
            causes: BTreeSet::new(),
            violations: Vec::new(),
            tally: Tally::default(),
        }
    }

    pub fn on_write(&mut self, survey: Survey) {
        self.tally.writes += 1;
        self.tally.flows_opened += survey.flows.difference(&self.flows).count();
        let old_flows = std::mem::replace(&mut self.flows, survey.flows);
        let (excused, dropped): (Vec<_>, Vec<_>) =
            old_flows.difference(&self.flows).partition(|flow| self.has_cause(flow));
        self.tally.flows_closed_with_cause += excused.len();
        let dropped = dropped.iter().map(|flow| format!("{flow:?} was closed without cause")).collect();
        self.violate(Promise::SteadyMembers, dropped);
        let touched = self.foreign.parts.extract_if(.., |part| !survey.parts.contains(part));
        let touched = touched.map(|part| format!("this was changed or deleted: {part}")).collect();
        self.violate(Promise::ForeignUntouched, touched);
    }

    /// For when all has settled, so that a cause excuses no later loss.
    pub fn forget_causes(&mut self, survey: Survey) {
        self.causes.clear();
        self.flows = survey.flows;
    }

    pub fn unused_parts(&self, survey: &Survey) -> Vec<String> {
        survey.unused.difference(&self.foreign.unused).map(|id| format!("nothing uses {id}")).collect()
    }

    /// For when every Service has gone.
    pub fn check_nothing_is_left(&mut self, survey: &Survey) {
        let left = survey.parts.difference(&self.foreign.parts).map(|part| format!("this is left: {part}")).collect();
        self.violate(Promise::NoLeak, left);
    }

    fn has_cause(&self, Flow { service, port, machine }: &Flow) -> bool {
        let of_port = Cause::Port { service: service.clone(), port: *port };
        let possible = [Cause::Machine(machine.clone()), Cause::Service(service.clone()), of_port];
        possible.iter().any(|cause| self.causes.contains(cause))
    }

    fn violate(&mut self, promise: Promise, details: Vec<String>) {
        self.violations.extend(details.into_iter().map(|detail| Violation { promise, detail }));
    }
}
