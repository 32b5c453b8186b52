//! The step function: starts a pass in each period, and untaints recovered Nodes without one.

use std::time::{Duration, Instant};

use super::cases::Cases;
use super::change::Change;
use super::pass::{Passes, our_nodes};
use super::writes::WriteQueue;
use crate::action::Account;
use crate::controller::{Context, Controller, Event};
use crate::settings::LifecycleSettings;
use crate::time::Now;

pub(crate) struct LifecycleController {
    period: Duration,
    next_period: Instant,
    /// A period has begun since the last pass did. The next starts as soon as that one is over.
    is_pass_due: bool,
    passes: Passes,
    cases: Cases,
    writes: WriteQueue,
}

impl LifecycleController {
    pub fn new(settings: LifecycleSettings, now: Now) -> Self {
        Self {
            period: settings.period,
            next_period: now.instant,
            is_pass_due: false,
            passes: Passes::new(settings.period, now.instant),
            cases: Cases::new(settings.deletion_delay),
            writes: WriteQueue::default(),
        }
    }

    fn tick(&mut self, context: &mut Context<'_>) {
        let now = context.now.instant;
        if self.next_period <= now {
            self.next_period = now + self.period;
            self.is_pass_due = true;
            // This tries again where a write failed. It needs no cloud, so it does not wait for a pass that hangs.
            for node in our_nodes(context.cache, |node| Change::Untaint.applies_to(node)) {
                self.writes.add(&node, Change::Untaint);
            }
        }
        self.writes.send(&self.cases, context);
        if self.is_pass_due && !self.passes.is_under_way() {
            self.is_pass_due = false;
            self.next_period = now + self.period;
            self.passes.start(&mut self.cases, context);
        }
        context.wake_at(Some(self.next_period));
    }
}

impl Controller for LifecycleController {
    fn account(&self) -> Account {
        "node-controller"
    }

    fn step(&mut self, event: Event<'_>, context: &mut Context<'_>) {
        match event {
            Event::CloudConnected => {
                // What other credentials failed to see proves nothing about these.
                self.cases.clear();
                self.passes = Passes::new(self.period, context.now.instant);
            }
            Event::NodeChanged { node, .. } if Change::Untaint.applies_to(node) => {
                self.writes.add(node, Change::Untaint);
            }
            Event::ExistenceChecked(check) => self.passes.on_answers(check, &mut self.cases, &mut self.writes, context),
            Event::Reply(id, reply) => self.writes.on_reply(id, reply, &mut self.cases, context),
            Event::Tick => self.tick(context),
            _ => {}
        }
    }
}
