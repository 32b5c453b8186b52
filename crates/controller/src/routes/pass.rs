//! One pass: read the tables, look up the hops in doubt, write round by round, and judge.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use mooring_cloud::routes::{Survey, Write};
use mooring_cloud::{Refusal, RefusalKind, Trouble};

use super::node::RouteNode;
use super::plan::{self, Plan};
use super::preview::all_changes;
use super::round::Round;
use super::step::{Pass, Phase, RouteController};
use crate::action::{Reply, Request, RequestId};
use crate::controller::Context;

/// EC2's reads can lag behind its writes. For this long, a write is believed rather than a read.
const READ_LAG: Duration = Duration::from_secs(5);

impl RouteController {
    pub(super) fn begin_pass(&mut self, context: &mut Context<'_>) {
        let now = context.now.instant;
        if self.schedule.resync_at <= now {
            self.schedule.resync_at = now + self.settings.resync;
            self.unread
                .extend(self.nodes.values().chain(&self.departed).filter_map(RouteNode::machine_to_read).cloned());
        }
        (self.schedule.changed, self.schedule.retry_at) = (None, None);
        self.journal.retain(|(written, _)| now < *written + READ_LAG);
        let asked: Vec<String> = std::mem::take(&mut self.unread).into_iter().collect();
        let id = context.request(Request::ReadRoutes(asked.clone()));
        self.pass = Some(Pass { began: now, phase: Phase::Reading { id, asked }, rounds: 0, has_written: false });
    }

    /// A reply that no phase awaits is from before a reload of the cloud config.
    pub(super) fn on_reply(&mut self, replied: RequestId, reply: Reply, context: &mut Context<'_>) {
        let Some(mut pass) = self.pass.take() else { return };
        self.pass = match (&mut pass.phase, reply) {
            (Phase::Reading { id, asked }, Reply::RoutesRead(survey)) if *id == replied => {
                let asked = std::mem::take(asked);
                self.on_survey(pass, asked, survey, context)
            }
            (Phase::Tracing { id, hops }, Reply::HopsTraced(hosts)) if *id == replied => {
                let trouble = hosts.map(|hosts| self.facts.take_traces(std::mem::take(hops), hosts)).err();
                if let Some(trouble) = trouble {
                    self.log_once(format!(
                        "Routes that may be left over stay, as their next hops are unknown: {trouble}"
                    ));
                    self.schedule.retry_at =
                        Some(context.now.instant + self.read_retries.next_delay_with(context.random));
                }
                self.next_round(pass, context)
            }
            (Phase::Writing(round), Reply::CloudWritten(result)) => {
                if let Some(batch) = round.take_sent(replied) {
                    pass.has_written |= result.is_ok();
                    self.on_written(round, batch, result, pass.began, context);
                }
                round.send(context);
                if round.is_over() { self.next_round(pass, context) } else { Some(pass) }
            }
            _ => Some(pass),
        };
    }

    fn on_survey(
        &mut self,
        pass: Pass,
        asked: Vec<String>,
        survey: Result<Survey, Trouble>,
        context: &mut Context<'_>,
    ) -> Option<Pass> {
        let survey = match survey {
            Ok(survey) => survey,
            Err(trouble) => {
                self.unread.extend(asked);
                self.schedule.not_before = context.now.instant + self.read_retries.next_delay_with(context.random);
                self.schedule.retry_at = Some(self.schedule.not_before);
                self.verdicts.note_trouble(&trouble, self.nodes.values(), context);
                count_pass("failed", context);
                return None;
            }
        };
        self.facts.take_survey(asked, survey);
        self.journal.iter().for_each(|(_, write)| self.facts.apply(write));
        let hops = plan::hops_to_trace(self.scene());
        if hops.is_empty() {
            return self.next_round(pass, context);
        }
        let id = context.request(Request::TraceHops(hops.clone()));
        Some(Pass { phase: Phase::Tracing { id, hops }, ..pass })
    }

    fn next_round(&mut self, pass: Pass, context: &mut Context<'_>) -> Option<Pass> {
        let plan = plan::plan(self.scene());
        let may_write = !context.cache.is_dry_run && pass.rounds < plan::MOST_ROUNDS;
        let batch_size = context.cache.cloud.routes_per_write.filter(|_| may_write);
        let Some(mut round) = batch_size.and_then(|size| Round::of(self.setbacks.due(&plan.changes, pass.began), size))
        else {
            self.end_pass(&pass, &plan, context);
            return None;
        };
        round.send(context);
        Some(Pass { phase: Phase::Writing(round), rounds: pass.rounds + 1, ..pass })
    }

    fn on_written(
        &mut self,
        round: &mut Round,
        mut batch: Vec<Write>,
        result: Result<(), Refusal>,
        began: Instant,
        context: &mut Context<'_>,
    ) {
        let Err(refusal) = result else {
            for write in batch {
                tracing::info!("Changed the routes: {write}");
                self.facts.apply(&write);
                self.setbacks.note_success(&write);
                self.journal.push_back((context.now.instant, write));
            }
            return;
        };
        if batch.len() > 1 && matches!(refusal.kind, RefusalKind::Rejected | RefusalKind::Quota) {
            return round.retry_in_halves(batch);
        }
        if self.logged_refusals.is_new(&refusal.message) {
            tracing::warn!("Cannot {}: {}", batch[0], refusal.message);
        }
        if refusal.kind == RefusalKind::Outage {
            batch.extend(round.give_up_where(|_| true));
        }
        for write in &batch {
            // Writes that were under way together meet a full table together, which is one setback.
            if !self.setbacks.holds_back(write, began) {
                self.setbacks.note_refusal(write, refusal.clone(), context);
            }
        }
        round.give_up_where(|write| self.setbacks.holds_back(write, began));
    }

    fn end_pass(&mut self, pass: &Pass, plan: &Plan, context: &mut Context<'_>) {
        let now = context.now.instant;
        self.setbacks.keep_only(&plan.changes);
        if plan.changes.is_empty() {
            self.logged_refusals.clear();
        }
        self.verdicts.take_plan(plan, &self.setbacks, context);
        self.log_lasting_states(plan, context.cache.is_dry_run);

        // A refusal may mean that the machine has changed, and one that was not shown may be about to be.
        let refused = plan.changes.iter().filter_map(|change| self.nodes.get(change.node.as_ref()?));
        let unrouted = plan.nodes.iter().filter(|(_, routes)| routes.is_routed() == Some(false));
        let unrouted = unrouted.filter_map(|(name, _)| self.nodes.get(name));
        let unseen: Vec<_> = unrouted.filter(|node| self.facts.host_of(node).is_none()).collect();
        let is_waiting = !unseen.is_empty();
        self.unread.extend(refused.chain(unseen).filter_map(RouteNode::machine_to_read).cloned());
        if is_waiting && self.schedule.retry_at.is_none() {
            self.schedule.retry_at = Some(now + self.read_retries.next_delay_with(context.random));
        }
        if self.schedule.retry_at.is_none() {
            self.read_retries.reset();
        }
        self.schedule.retry_at =
            self.schedule.retry_at.into_iter().chain(self.setbacks.next_retry(&plan.changes)).min();

        let result = match (plan.changes.is_empty(), pass.has_written) {
            _ if context.cache.is_dry_run => "dry_run",
            (false, _) => "failed",
            (true, true) => "changed",
            (true, false) => "settled",
        };
        count_pass(result, context);
        self.forget_old_departures(pass.began);
    }

    fn log_lasting_states(&mut self, plan: &Plan, is_dry_run: bool) {
        let strays = plan.strays.iter().map(|stray| format!("A route is left alone: {stray}"));
        let mut lines: Vec<String> = strays.collect();
        if is_dry_run {
            lines.extend(all_changes(self.scene()).iter().map(|change| format!("Dry run: would {}", change.write)));
        }
        for line in lines.iter().filter(|line| !self.logged.contains(*line)) {
            tracing::info!("{line}");
        }
        self.logged = BTreeSet::from_iter(lines);
    }

    fn log_once(&mut self, warning: String) {
        if self.logged_refusals.is_new(&warning) {
            tracing::warn!("{warning}");
        }
    }
}

fn count_pass(result: &'static str, context: &Context<'_>) {
    context.metrics.route_syncs.get_or_create(&[("result", result)]).inc();
}
