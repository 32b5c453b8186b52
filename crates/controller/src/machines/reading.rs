//! What the store tells the controllers.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use mooring_cloud::{Answer, Trouble, digest};
use mooring_k8s::NodeRecord;

use super::lanes::Lane;
use super::packed::PackedMachine;
use crate::action::ReadId;

/// The answers of one read.
pub(crate) struct Batch {
    pub lane: Lane,
    pub began: Instant,
    /// How many Nodes were asked about.
    pub size: usize,
    /// The cloud as a whole could be read, whatever it said of single machines.
    pub is_complete: bool,
    /// It leaves out each Node that has become another machine's, or that a later read has answered for.
    pub readings: Vec<Reading>,
}

pub(crate) struct Reading {
    pub node: Arc<str>,
    pub state: MachineState,
    /// The provider was asked for the labels too.
    pub has_labels: bool,
}

/// An [`Answer`] that subscribers can keep without a copy.
pub(crate) enum MachineState {
    Found(Arc<PackedMachine>),
    Gone,
    NotFound,
    Unknown(Trouble),
}

impl MachineState {
    pub fn into_answer(self) -> Answer {
        match self {
            Self::Found(machine) => machine.unpack().into(),
            Self::Gone => Answer::Gone,
            Self::NotFound => Answer::NotFound,
            Self::Unknown(trouble) => Answer::Unknown(trouble),
        }
    }

    /// The trouble, if it is with the cloud as a whole and so says nothing of this machine.
    pub fn cloud_trouble(&self) -> Option<&Trouble> {
        match self {
            Self::Unknown(trouble) if trouble.kind.is_cloud_wide() => Some(trouble),
            _ => None,
        }
    }
}

impl From<Answer> for MachineState {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Found(machine) => Self::Found(PackedMachine::new(*machine).into()),
            Answer::Gone => Self::Gone,
            Answer::NotFound => Self::NotFound,
            Answer::Unknown(trouble) => Self::Unknown(trouble),
        }
    }
}

/// The answers of a read that was made for one controller alone, as a deletion needs.
pub(crate) struct ExistenceCheck {
    pub id: ReadId,
    pub during: Range<Instant>,
    /// Each Node is as it was when the read began.
    pub answers: Vec<(Arc<NodeRecord>, Answer)>,
}

/// A digest of all that says which machine is the Node's. An answer is void once that has changed.
pub(crate) fn identity(node: &NodeRecord) -> u64 {
    digest((&node.uid, &node.provider_id, &node.system_uuid))
}
