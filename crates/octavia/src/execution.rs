//! Steps through a plan's changes, and tells what each failure means for the rest.

use std::collections::{BTreeSet, VecDeque};

use async_trait::async_trait;
use mooring_cloud::TroubleKind;
use mooring_cloud::load_balancer::{Plan, Report, Step, Upcoming};
use mooring_openstack::api::CallError;

use crate::apply::Writer;
use crate::change::{Change, Write};
use crate::creation;
use crate::errors::is_api_fault;
use crate::model::Status;
use crate::observe::get_balancer;

pub(crate) struct Execution {
    writer: Writer,
    service_uid: String,
    changes: VecDeque<Change>,
    report: Report,
    /// See [`creation::existing`].
    existing: Vec<String>,
    /// See [`Planned::tags`].
    tags: Vec<String>,
    /// An earlier change, or another Service's, may have put the load balancer in a PENDING state.
    locked: bool,
    failure_may_land: bool,
}

/// A plan's changes, and what they rest on.
pub(crate) struct Planned {
    pub changes: Vec<Change>,
    pub report: Report,
    /// See [`creation::existing`].
    pub existing: Vec<String>,
    /// The load balancer's tags, which tell who uses it.
    pub tags: Vec<String>,
    pub is_shared: bool,
}

impl Execution {
    pub fn new(writer: Writer, service_uid: String, planned: Planned) -> Self {
        let Planned { changes, report, existing, tags, is_shared } = planned;
        let changes = changes.into();
        Self { writer, service_uid, changes, report, existing, tags, locked: is_shared, failure_may_land: false }
    }

    fn abandon(&mut self, step: Step) -> Step {
        self.changes.clear();
        step
    }

    fn fail(&mut self, change: &Change, error: &CallError) -> Step {
        // Once Octavia or Neutron itself has answered, its work is over, and the next read shows what came of it.
        self.failure_may_land = error.may_have_landed() && !is_api_fault(error);
        if matches!(change.write, Write::CreateBalancer(_)) && error.status().is_some() {
            self.writer.note_refusal_to_create(&self.service_uid);
        }
        // Only the text tells someone else's change in progress from a conflict that waiting cannot end.
        let is_locked = ["immutable", "Invalid state"].iter().any(|text| error.body().contains(text));
        if error.status() == Some(409) && is_locked {
            return self.abandon(Step::Done);
        }
        // The Event is posted once and must not vary, so each try's request id goes to the log.
        let (endpoint, request_id) = (error.trouble().endpoint(), error.trouble().request_id());
        tracing::info!(endpoint, request_id, "A change of a load balancer failed: {error}");
        let failed = Step::Failed(describe_failure(change, error));
        // The next change would meet the same outage.
        if concerns_only(&change.write, error) { failed } else { self.abandon(failed) }
    }
}

#[async_trait]
impl Plan for Execution {
    fn report(&self) -> &Report {
        &self.report
    }

    async fn advance(&mut self) -> Step {
        let Some(next) = self.changes.front() else { return Step::Done };
        let locks = locks_balancer(&next.write);
        let is_guarded = depends_on_users(&next.write);
        if (is_guarded || (locks && self.locked))
            && let Some(id) = &self.report.id
        {
            match get_balancer(&self.writer.session, id).await {
                Ok(Some(balancer)) if balancer.provisioning_status.pending().is_some() => return Step::Busy,
                // A Service has come or gone since the plan was made.
                Ok(Some(balancer)) if is_guarded && !have_same_items(&balancer.tags, &self.tags) => {
                    return self.abandon(Step::Done);
                }
                Ok(Some(balancer)) if is_guarded || balancer.provisioning_status == Status::Active => {}
                // The next plan finds out what happened, and says so.
                _ => return self.abandon(Step::Done),
            }
        }
        let Some(change) = self.changes.pop_front() else { return Step::Done };
        let result = self.writer.write(&change.write).await;
        if locks {
            self.locked = true;
        }
        match result {
            Ok(()) => Step::Applied(change.summary),
            Err(error) => self.fail(&change, &error),
        }
    }

    fn upcoming(&self) -> Option<Upcoming> {
        let write = &self.changes.front()?.write;
        Some(match creation::made_by(write) {
            Some(name) => Upcoming::Creation(name),
            None if write.follows_nodes() => Upcoming::Members,
            None => Upcoming::Other,
        })
    }

    fn upcoming_lock(&self) -> Option<String> {
        match &self.changes.front()?.write {
            // A port's groups are written as a whole list, so two Services' edits of one port must not overlap.
            Write::SetPortInGroup { port, .. } => Some(format!("port/{port}")),
            // The read before such a change must still hold when the change is made.
            write if locks_balancer(write) || depends_on_users(write) => {
                self.report.id.as_ref().map(|id| format!("load-balancer/{id}"))
            }
            _ => None,
        }
    }

    fn skip(&mut self) {
        self.changes.pop_front();
    }

    fn failure_may_land(&self) -> bool {
        self.failure_may_land
    }

    fn has_landed(&self, creation: &str) -> bool {
        self.existing.iter().any(|name| name == creation)
    }
}

/// Whether the error is about this one change, and not about the cloud.
fn concerns_only(write: &Write, error: &CallError) -> bool {
    let is_refusal = matches!(error.status(), Some(400 | 403..=409 | 412 | 501));
    let is_unreadable_record = error.status() == Some(500) || error.trouble().kind == TroubleKind::BadReply;
    is_refusal || (is_unreadable_record && matches!(write, Write::SetPortInGroup { .. }))
}

fn describe_failure(change: &Change, error: &CallError) -> String {
    // Each new text is an Event, and this change's summary counts the Nodes.
    let mut text = match &change.write {
        Write::CreateBalancer(new) => format!("Cannot create the load balancer {}: {error}", new.name),
        _ => format!("Cannot {change}: {error}"),
    };
    let body = error.body().to_ascii_lowercase();
    if error.status() == Some(501) && body.contains("ovn") && body.contains("source_ip") {
        text = format!(
            "{}. Fix: set lb-method to SOURCE_IP_PORT, the only method of this cloud's ovn driver",
            text.trim_end_matches('.')
        );
    }
    if error.status() == Some(400)
        && change.write.certificate().is_some_and(|reference| error.body().contains(reference))
    {
        text = format!(
            "{}. Fix: check default-tls-container-ref, and that Octavia may read it",
            text.trim_end_matches('.')
        );
    }
    text
}

/// Whether it could take something from a Service that has joined, or give something to one that must not have it.
fn depends_on_users(write: &Write) -> bool {
    matches!(
        write,
        Write::TagBalancer { .. }
            | Write::DeleteBalancer { .. }
            | Write::CreateFloatingIp(_)
            | Write::MoveFloatingIp { .. }
            | Write::DeleteFloatingIp { .. }
    )
}

fn have_same_items(one: &[String], other: &[String]) -> bool {
    BTreeSet::from_iter(one) == BTreeSet::from_iter(other)
}

/// Whether it is a write to Octavia, which puts the load balancer in a PENDING state.
fn locks_balancer(write: &Write) -> bool {
    !matches!(
        write,
        Write::CreateFloatingIp(_)
            | Write::MoveFloatingIp { .. }
            | Write::DeleteFloatingIp { .. }
            | Write::CreateSecurityGroup { .. }
            | Write::DeleteSecurityGroup { .. }
            | Write::CreateRule { .. }
            | Write::DeleteRule { .. }
            | Write::SetPortInGroup { .. }
    )
}
