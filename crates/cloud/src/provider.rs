use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use mooring_core::Machine;
use mooring_input::printable;

use crate::{Origin, lock};

/// A source of facts about machines. It decides nothing.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Whether this Node may be one of the provider's. A Node with another cloud's providerID, or another region's,
    /// is not, and is left alone.
    fn owns(&self, node: &NodeQuery) -> bool;

    /// Reads the present state of many Nodes' machines at once, and gives one answer for each, in order.
    ///
    /// `nodes` may be one Node or the whole cluster, and several lookups may run at once: a small one must not wait
    /// behind a large one. It returns within a bounded time, and never answers from a cache that may be stale.
    async fn lookup(&self, nodes: &[NodeQuery], need: Need) -> Vec<Answer>;

    /// The same as [`lookup`](Self::lookup), for a caller that cannot hold every machine at once. `take` gets each
    /// Node's position and answer as soon as that is known. A second answer for a position replaces the first.
    async fn lookup_each(&self, nodes: &[NodeQuery], need: Need, take: &TakeAnswer<'_>) {
        self.lookup(nodes, need).await.into_iter().enumerate().for_each(|(position, answer)| take(position, answer));
    }

    /// The one region that it looks in, as the label `topology.kubernetes.io/region` spells it. `None` if it has no such
    /// region, or has not learnt it yet. That a machine is not found says nothing about a Node of another region.
    fn region(&self) -> Option<String> {
        None
    }

    /// Whether a Node may be deleted because this provider lacks its machine.
    fn allows_deletion(&self) -> bool {
        true
    }

    /// The Node has left the cluster, so whatever is kept for it can go.
    fn forget(&self, _node: &str) {}

    /// Ends sessions and background work, at exit or when a reloaded config replaces this provider.
    async fn close(&self) {}
}

/// See [`Provider::lookup_each`].
pub type TakeAnswer<'a> = dyn Fn(usize, Answer) + Sync + 'a;

/// The answers of [`Provider::lookup_each`] in order, each converted as it comes.
#[doc(hidden)]
pub async fn gather_answers<T: From<Answer> + Send>(
    provider: &dyn Provider,
    nodes: &[NodeQuery],
    need: Need,
) -> Vec<T> {
    let unanswered = Answer::Unknown(Trouble::new(TroubleKind::Unreachable, "the provider gave no answer"));
    let answers = Mutex::new(nodes.iter().map(|_| T::from(unanswered.clone())).collect::<Vec<_>>());
    let take = |position: usize, answer: Answer| {
        if let Some(place) = lock(&answers).get_mut(position) {
            *place = answer.into();
        }
    };
    provider.lookup_each(nodes, need, &take).await;
    std::mem::take(&mut lock(&answers))
}

/// What identifies a Node's machine.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeQuery {
    pub name: String,
    pub provider_id: Option<String>,
    /// `status.nodeInfo.systemUUID`, as kubelet reported it.
    pub system_uuid: Option<String>,
    /// Labels are written only at initialisation, so calls that serve labels alone can be skipped otherwise.
    pub wants_labels: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// The whole machine.
    Addresses,
    /// Only whether it exists and runs, so NICs and labels may be left out. The provider looks harder for proof of
    /// [`Answer::Gone`].
    Existence,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Found(Box<Machine>),
    /// The cloud itself says that the machine was terminated.
    Gone,
    /// The cloud's own API answered in full, without it. Wrong credentials can look the same.
    NotFound,
    /// Any error, failed page or reply that is not the API's own.
    Unknown(Trouble),
}

/// Why there is no answer. The message is for the operator and holds no secret.
#[derive(Clone, Debug, Eq)]
pub struct Trouble {
    pub kind: TroubleKind,
    message: Arc<str>,
    /// It is kept out of the message, which must read the same for each try if repeats are to be noticed.
    origin: Option<Arc<Origin>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TroubleKind {
    /// No reply, or a server error.
    Unreachable,
    /// The login failed, or lacks a right.
    Denied,
    Throttled,
    /// A reply that is not the API's own, is cut short or is too large.
    BadReply,
    /// Several machines fit this Node. The message names them.
    Ambiguous,
    /// This machine exists but cannot be read now: it is still being built, or is inaccessible.
    MachineUnreadable,
    /// This Node's providerID cannot be read.
    BadProviderId,
}

impl Trouble {
    pub fn new(kind: TroubleKind, message: impl Into<String>) -> Self {
        Self { kind, message: printable(&message.into()).into(), origin: None }
    }

    #[must_use]
    pub fn with_origin(self, origin: Option<Origin>) -> Self {
        Self { origin: origin.map(Arc::new), ..self }
    }

    /// The same trouble, with `context` before its message.
    #[must_use]
    pub fn in_context(self, context: &str) -> Self {
        Self { message: printable(&format!("{context}: {self}")).into(), ..self }
    }

    pub fn endpoint(&self) -> Option<&str> {
        self.origin.as_ref().map(|origin| origin.endpoint.as_str())
    }

    pub fn request_id(&self) -> Option<&str> {
        self.origin.as_ref()?.request_id.as_deref()
    }

    /// The message with the endpoint and the request id, for text that is shown once.
    pub fn in_full(&self) -> String {
        match &self.origin {
            Some(origin) => format!("{self} ({origin})"),
            None => self.to_string(),
        }
    }
}

/// Two tries that fail alike are the same trouble, although their request ids differ.
impl PartialEq for Trouble {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.message == other.message
    }
}

impl TroubleKind {
    /// What a status means that is not the one expected, where the reply's body says nothing more.
    pub fn of_status(status: http::StatusCode) -> Self {
        match status.as_u16() {
            401 | 403 => Self::Denied,
            429 => Self::Throttled,
            500.. => Self::Unreachable,
            _ => Self::BadReply,
        }
    }

    /// Whether it concerns the cloud as a whole, as opposed to one Node.
    pub fn is_cloud_wide(self) -> bool {
        matches!(self, Self::Unreachable | Self::Denied | Self::Throttled | Self::BadReply)
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Trouble {}

impl From<Machine> for Answer {
    fn from(machine: Machine) -> Self {
        Self::Found(Box::new(machine))
    }
}
