//! Steps through a plan's changes, and tells what each failure means for the rest.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mooring_aws::api::Failure;
use mooring_cloud::TroubleKind;
use mooring_cloud::load_balancer::{Goal, Plan, Report, Step, Upcoming};
use tokio::time::Instant;

use crate::apply::Writer;
use crate::change::{self, Change, ClassicWrite, GroupWrite, NetworkWrite, Write};
use crate::failure::{self, Meaning};
use crate::observe::{LAG, Observer, Postponement};

pub(crate) struct Execution {
    observer: Arc<Observer>,
    balancer: String,
    goal: Goal,
    changes: VecDeque<Change>,
    report: Report,
    /// Something that exists, as a refused create has shown, and that no listing has shown yet.
    awaited: Option<String>,
    failure_may_land: bool,
}

impl Execution {
    pub fn new(observer: Arc<Observer>, balancer: String, goal: Goal, changes: Vec<Change>, report: Report) -> Self {
        Self { observer, balancer, goal, changes: changes.into(), report, awaited: None, failure_may_land: false }
    }

    /// Ends this plan. The next one follows at once, unless `step` is a failure.
    fn abandon(&mut self, step: Step) -> Step {
        self.changes.clear();
        step
    }

    fn try_again(&mut self, change: Change) -> Step {
        self.changes.push_front(change);
        Step::Busy
    }

    async fn look_for(&mut self, creation: String) -> Step {
        let Ok(cluster) = self.observer.cluster(false).await else { return Step::Done };
        let read = self.observer.read_inventory(&cluster.vpc, Some(Duration::from_secs(1))).await;
        if read.is_err() || self.has_landed(&creation) {
            return self.abandon(Step::Done);
        }
        self.awaited = Some(creation);
        Step::Busy
    }

    fn fail(&mut self, change: Change, failure: &Failure) -> Step {
        self.failure_may_land = failure.may_have_landed();
        let meaning = failure::meaning(&change.write, failure);
        // The picture has lost a shared rule before the call, and must get it back.
        let was_anticipated = matches!(change.write, Write::Group(GroupWrite::Revoke { is_shared: true, .. }));
        let follows_own_write =
            self.observer.state().memory(&self.balancer).last_write.is_some_and(|time| time.elapsed() < LAG);
        match meaning {
            Meaning::NameTaken => {
                self.awaited = change.write.creation();
                return Step::Busy;
            }
            Meaning::Unknown if follows_own_write && !was_anticipated => return self.try_again(change),
            Meaning::Unknown => {
                self.observer.state().distrust(&self.balancer, false);
                return self.abandon(Step::Done);
            }
            Meaning::InUse if self.goal == Goal::Absent => return self.try_again(change),
            // Waiting here would keep the members from following the Nodes.
            Meaning::InUse => {
                self.postpone(&change, self.observer.resync / 2, None);
                return self.abandon(Step::Done);
            }
            _ if failure.lacks_permission() && self.note_missing_right(&change.write) => {
                return self.abandon(Step::Done);
            }
            _ => {}
        }
        if self.failure_may_land || was_anticipated || failure.trouble.kind == TroubleKind::Unreachable {
            self.observer.state().distrust(&self.balancer, self.failure_may_land);
        }
        // The Event is posted once and must not vary, so each try's request id goes to the log.
        let (endpoint, request_id) = (failure.trouble.endpoint(), failure.trouble.request_id());
        tracing::info!(endpoint, request_id, "A change of a load balancer failed: {}", failure.trouble);
        let text = failure::describe(&change, failure);
        let is_outage = failure.code.is_empty()
            || matches!(failure.trouble.kind, TroubleKind::Unreachable | TroubleKind::Throttled);
        if is_outage {
            return self.abandon(Step::Failed(text));
        }
        // Each try closes the port for a moment.
        if matches!(change.write, Write::Classic(ClassicWrite::ReplaceListener { .. })) {
            self.postpone(&change, self.observer.long_age(), Some(text.clone()));
        }
        Step::Failed(text)
    }

    fn postpone(&self, change: &Change, delay: Duration, failure: Option<String>) {
        let postponement = Postponement { until: Instant::now() + delay, failure };
        self.observer.state().memory(&self.balancer).postponed.insert(change.summary.clone(), postponement);
    }

    /// Returns whether the next plan can do without the write, and will say so.
    fn note_missing_right(&self, write: &Write) -> bool {
        let (call, action) = match write {
            Write::Network(NetworkWrite::SetSubnets { .. }) => (&self.observer.set_subnets, "SetSubnets"),
            Write::Network(NetworkWrite::SetGroupAttributes { .. }) => {
                (&self.observer.group_attributes, "ModifyTargetGroupAttributes")
            }
            _ => return false,
        };
        call.refused(format_args!(
            "A Service needs a right that Mooring lacks. Fix: allow elasticloadbalancing:{action}"
        ));
        true
    }
}

#[async_trait]
impl Plan for Execution {
    fn report(&self) -> &Report {
        &self.report
    }

    async fn advance(&mut self) -> Step {
        if let Some(creation) = self.awaited.take() {
            return self.look_for(creation).await;
        }
        let Some(change) = self.changes.pop_front() else { return Step::Done };
        let writer = Writer { observer: &self.observer, balancer: &self.balancer };
        match writer.write(&change.write).await {
            Ok(true) => Step::Applied(change.summary),
            Ok(false) => self.abandon(Step::Done),
            Err(failure) => self.fail(change, &failure),
        }
    }

    fn upcoming(&self) -> Option<Upcoming> {
        let write = &self.changes.front().filter(|_| self.awaited.is_none())?.write;
        Some(match write.creation() {
            Some(name) => Upcoming::Creation(name),
            None if write.changes_members() => Upcoming::Members,
            None => Upcoming::Other,
        })
    }

    fn upcoming_lock(&self) -> Option<String> {
        match &self.changes.front()?.write {
            Write::Group(
                GroupWrite::Authorize { id, is_shared: true, .. } | GroupWrite::Revoke { id, is_shared: true, .. },
            ) => Some(format!("security-group/{id}")),
            _ => None,
        }
    }

    fn skip(&mut self) {
        self.changes.pop_front();
    }

    fn failure_may_land(&self) -> bool {
        self.failure_may_land
    }

    fn can_repeat_creates(&self) -> bool {
        true
    }

    fn has_landed(&self, creation: &str) -> bool {
        change::exists(creation, &self.balancer, &self.observer.state().cloud.inventory)
    }
}
