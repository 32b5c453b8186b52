//! Judges each state of the cloud against what operators have really done.

use std::collections::BTreeSet;

use super::{Route, Survey};
use crate::chaos::{Promise, Violation};

/// What a drill has seen. It tells one that passed from one in which nothing happened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub writes: usize,
    pub routes_opened: usize,
    pub routes_closed_with_cause: usize,
}

/// Something that an operator did, for which routes may close.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    Machine(String),
    Service(String),
    Port { service: String, port: u16 },
}

pub(super) struct Ledger {
    /// What was there before any Service.
    foreign: Survey,
    routes: BTreeSet<Route>,
    pub causes: BTreeSet<Cause>,
    pub violations: Vec<Violation>,
    pub tally: Tally,
}

impl Ledger {
    pub fn new(foreign: Survey) -> Self {
        Self {
            foreign,
            routes: BTreeSet::new(),
            causes: BTreeSet::new(),
            violations: Vec::new(),
            tally: Tally::default(),
        }
    }

    pub fn on_write(&mut self, survey: Survey) {
        self.tally.writes += 1;
        self.tally.routes_opened += survey.routes.difference(&self.routes).count();
        let old_routes = std::mem::replace(&mut self.routes, survey.routes);
        let (excused, dropped): (Vec<_>, Vec<_>) =
            old_routes.difference(&self.routes).partition(|route| self.has_cause(route));
        self.tally.routes_closed_with_cause += excused.len();
        let dropped = dropped.iter().map(|route| format!("{route:?} was closed without cause")).collect();
        self.violate(Promise::SteadyMembers, dropped);
        let touched = self.foreign.parts.extract_if(.., |part| !survey.parts.contains(part));
        let touched = touched.map(|part| format!("this was changed or deleted: {part}")).collect();
        self.violate(Promise::ForeignUntouched, touched);
    }

    /// For when all has settled, so that a cause excuses no later loss.
    pub fn forget_causes(&mut self, survey: Survey) {
        self.causes.clear();
        self.routes = survey.routes;
    }

    pub fn unused_parts(&self, survey: &Survey) -> Vec<String> {
        survey.unused.difference(&self.foreign.unused).map(|id| format!("nothing uses {id}")).collect()
    }

    /// For when every Service has gone.
    pub fn check_nothing_is_left(&mut self, survey: &Survey) {
        let left = survey.parts.difference(&self.foreign.parts).map(|part| format!("this is left: {part}")).collect();
        self.violate(Promise::NoLeak, left);
    }

    fn has_cause(&self, Route { service, port, machine }: &Route) -> bool {
        let of_port = Cause::Port { service: service.clone(), port: *port };
        let possible = [Cause::Machine(machine.clone()), Cause::Service(service.clone()), of_port];
        possible.iter().any(|cause| self.causes.contains(cause))
    }

    fn violate(&mut self, promise: Promise, details: Vec<String>) {
        self.violations.extend(details.into_iter().map(|detail| Violation { promise, detail }));
    }
}
