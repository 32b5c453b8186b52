//! What a step asks the shell to do, and the replies that come back.

use std::sync::Arc;

use mooring_cloud::load_balancer::{Backend, Goal, Plan, Service, Step};
use mooring_cloud::routes::{Host, NextHop, Survey, Write};
use mooring_cloud::tags::TagWrite;
use mooring_cloud::{Need, NodeQuery, Refusal, Trouble};
use mooring_k8s::events::{Severity, Subject};
use mooring_k8s::{ApiError, Cluster, NodeRecord};
use serde_json::Value;

use crate::moves::{Probe, Trade};

/// The stock controller's ServiceAccount for a job, as used under `--use-service-account-credentials`.
pub(crate) type Account = &'static str;

pub(crate) enum Action {
    RecordEvent {
        account: Account,
        subject: Subject,
        severity: Severity,
        reason: &'static str,
        message: String,
    },
    /// Drops Warnings that could not be posted yet and are no longer true.
    EndWarnings {
        account: Account,
        subject: Subject,
        ended: Reasons,
    },
    Request {
        account: Account,
        id: RequestId,
        request: Request,
    },
    ReadMachines {
        id: ReadId,
        queries: Vec<NodeQuery>,
        need: Need,
        /// Nothing waits for this read, so it must leave the thread to work that is more urgent.
        in_background: bool,
    },
    AbortRead(ReadId),
    /// Frees what the provider keeps for this Node.
    ForgetMachine(Arc<str>),
}

/// A set of Event reasons.
pub(crate) enum Reasons {
    All,
    AllBut(Vec<&'static str>),
    Only(&'static str),
}

impl Reasons {
    pub fn contains(&self, reason: &str) -> bool {
        match self {
            Self::All => true,
            Self::AllBut(others) => !others.contains(&reason),
            Self::Only(only) => *only == reason,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ReadId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RequestId {
    /// The position of the controller that asked, and that alone gets the reply.
    pub controller: usize,
    pub serial: u64,
}

/// Each gets exactly one [`Reply`].
pub(crate) enum Request {
    Patch(Patches),
    /// It takes effect only on this very version of the Node.
    DeleteNode(Arc<NodeRecord>),
    /// Reads a Node past the watch, which may lag. Every controller hears of the result.
    GetNode(Arc<str>),
    Probe(Probe),
    PlanLoadBalancer {
        service: Box<Service>,
        goal: Goal,
        backends: Arc<[Backend]>,
    },
    /// Makes the plan's next change.
    ChangeCloud(Box<dyn Plan>),
    /// Reads the route tables, and the machines with these providerIDs.
    ReadRoutes(Vec<String>),
    TraceHops(Vec<NextHop>),
    WriteCloud(CloudWrite),
}

/// A change that a controller has planned itself.
#[derive(Debug)]
pub(crate) enum CloudWrite {
    Routes(Vec<Write>),
    Tags(TagWrite),
}

impl CloudWrite {
    /// What it shares with other writes, which must then wait for it.
    pub fn lock(&self) -> Option<String> {
        match self {
            Self::Routes(writes) => writes.first()?.lock(),
            Self::Tags(_) => None,
        }
    }
}

pub(crate) enum Reply {
    /// The object's new resourceVersion.
    Patched(Result<String, PatchError>),
    Deleted(Result<(), ApiError>),
    Node(Result<Arc<NodeRecord>, ApiError>),
    /// The trade that failed the probe, if any did.
    Probed(Option<Trade>),
    Planned(Result<Box<dyn Plan>, Trouble>),
    CloudChanged {
        plan: Box<dyn Plan>,
        /// An error if the change was refused or cut short for want of the Lease.
        step: Result<Step, ApiError>,
    },
    RoutesRead(Result<Survey, Trouble>),
    HopsTraced(Result<Vec<Host>, Trouble>),
    CloudWritten(Result<(), Refusal>),
}

/// Patches for one object, sent in order until one fails.
///
/// The first names `version`, and each of the others the version that the one before it returned. So none lands on a
/// state that it was not planned for.
#[derive(Debug)]
pub(crate) struct Patches {
    pub path: String,
    pub version: String,
    pub patches: Vec<Patch>,
}

impl Patches {
    pub fn of_node(node: &NodeRecord, patches: Vec<Patch>) -> Self {
        Self { path: Cluster::node_path(&node.name), version: node.resource_version.to_string(), patches }
    }
}

/// A JSON merge patch, unless it says otherwise.
#[derive(Debug, PartialEq)]
pub(crate) enum Patch {
    Object(Value),
    Status(Value),
    /// A strategic merge patch, in which `conditions` names only those that change.
    StrategicStatus(Value),
    /// It names no version, and its failure is ignored.
    Cleanup(Value),
}

impl Patch {
    /// What follows the object's path.
    pub fn subresource(&self) -> &'static str {
        match self {
            Self::Status(_) | Self::StrategicStatus(_) => "/status",
            Self::Object(_) | Self::Cleanup(_) => "",
        }
    }

    pub fn is_strategic(&self) -> bool {
        matches!(self, Self::StrategicStatus(_))
    }

    pub fn may_fail(&self) -> bool {
        matches!(self, Self::Cleanup(_))
    }

    pub fn into_body(self, version: &str) -> Value {
        match self {
            Self::Object(mut body) | Self::Status(mut body) | Self::StrategicStatus(mut body) => {
                body["metadata"]["resourceVersion"] = version.into();
                body
            }
            Self::Cleanup(body) => body,
        }
    }
}

#[derive(Debug)]
pub(crate) struct PatchError {
    /// The resourceVersion that the failed patch named.
    pub version: String,
    pub cause: ApiError,
}

/// Whether a write failed because its object changed or went. The watch will show how, so there is nothing to report.
pub(crate) fn is_outdated(error: &ApiError) -> bool {
    matches!(error.code(), Some(404 | 409))
}
