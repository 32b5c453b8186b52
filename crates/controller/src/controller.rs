//! What a controller is: one step function from an event to actions.
//!
//! A step does no I/O, never waits and reads no clock. It may log and count, since neither feeds back into a decision.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use mooring_core::NodeAddress;
use mooring_k8s::NodeRecord;
use mooring_k8s::events::{Severity, Subject};
use mooring_k8s::leader::Health;

use crate::action::{Account, Action, ReadId, Reasons, Reply, Request, RequestId};
use crate::cache::Cache;
use crate::machines::{Batch, ExistenceCheck, Lane, MachineStore, Subscription};
use crate::metrics::ControllerMetrics;
use crate::service_record::ServiceChange;
use crate::time::Now;

pub(crate) trait Controller: Send {
    fn account(&self) -> Account;

    /// Which machines it wants kept fresh, if any. A subscriber hears of every read, whoever asked for it.
    fn subscription(&self) -> Option<Subscription> {
        None
    }

    fn step(&mut self, event: Event<'_>, context: &mut Context<'_>);

    /// Adds what it knows to what the leader publishes for `mooring status`.
    fn describe(&self, _health: &mut Health) {}
}

/// The cache already shows what an event tells of.
pub(crate) enum Event<'a> {
    /// The first event, and one after each reload of the cloud config. No earlier read of machines will be answered.
    CloudConnected,
    PolicyChanged,
    ApiEndpoints(&'a [IpAddr]),
    NodeChanged {
        node: &'a Arc<NodeRecord>,
        /// It comes from a fresh list, which is right even if its version is lower, as after a restore of etcd.
        is_relisted: bool,
    },
    /// A Node that is created again under the same name is deleted first.
    NodeDeleted(&'a Arc<str>),
    DryRunAddressesChanged,
    Service(&'a ServiceChange),
    MachinesRead(&'a Batch),
    /// A read of these Nodes' machines is long overdue. Its error may be minutes away.
    MachinesUnanswered(&'a [Arc<str>]),
    ExistenceChecked(&'a ExistenceCheck),
    Reply(RequestId, Reply),
    /// It follows every other event, and comes by itself at the time given to [`Context::wake_at`].
    Tick,
}

/// What a step may look at, and where its actions go.
pub(crate) struct Context<'a> {
    pub now: Now,
    pub cache: &'a Cache,
    pub metrics: &'a ControllerMetrics,
    pub random: &'a mut fastrand::Rng,
    pub machines: &'a mut MachineStore,
    pub output: &'a mut Output,
    pub account: Account,
    /// The id for this controller's next request.
    pub next_request: &'a mut RequestId,
}

#[derive(Default)]
pub(crate) struct Output {
    pub actions: Vec<Action>,
    /// When to step again if nothing happens before then.
    pub wake_at: Option<Instant>,
    /// Changes to the cache's [`dry_run_addresses`](Cache::dry_run_addresses), which the engine makes itself.
    pub dry_run_addresses: Vec<(Arc<str>, Option<Vec<NodeAddress>>)>,
}

impl Output {
    pub fn wake_by(&mut self, time: Option<Instant>) {
        self.wake_at = self.wake_at.into_iter().chain(time).min();
    }
}

impl Context<'_> {
    pub fn request(&mut self, request: Request) -> RequestId {
        let id = *self.next_request;
        self.next_request.serial += 1;
        self.output.actions.push(Action::Request { account: self.account, id, request });
        id
    }

    pub fn record(&mut self, subject: Subject, severity: Severity, reason: &'static str, message: String) {
        self.output.actions.push(Action::RecordEvent { account: self.account, subject, severity, reason, message });
    }

    pub fn end_warnings(&mut self, subject: Subject, ended: Reasons) {
        self.output.actions.push(Action::EndWarnings { account: self.account, subject, ended });
    }

    /// The answer comes in an [`Event::MachinesRead`], batched with others.
    pub fn read_machine(&mut self, node: &Arc<str>, lane: Lane) {
        self.machines.request(node, lane);
    }

    /// Starts a read of its own at once. The answers come in an [`Event::ExistenceChecked`] with this id.
    pub fn check_existence(&mut self, nodes: Vec<Arc<NodeRecord>>) -> ReadId {
        self.machines.check_existence(nodes, self.now.instant, &mut self.output.actions)
    }

    /// Notes the addresses that a dry run keeps a Node from getting, or that there are none.
    pub fn suppose_addresses(&mut self, node: &Arc<str>, addresses: Option<&[NodeAddress]>) {
        if self.cache.dry_run_addresses.get(node).map(Vec::as_slice) != addresses {
            self.output.dry_run_addresses.push((node.clone(), addresses.map(<[_]>::to_vec)));
        }
    }

    pub fn forget_machine(&mut self, node: &Arc<str>) {
        self.output.actions.push(Action::ForgetMachine(node.clone()));
    }

    /// It holds only until the next tick, so call it in each.
    pub fn wake_at(&mut self, time: Option<Instant>) {
        self.output.wake_by(time);
    }
}
