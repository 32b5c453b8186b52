//! One Node that is asked to move, and how that ends.

use std::net::IpAddr;

use mooring_core::{NodeAddress, primaries_of};
use mooring_k8s::NodeRecord;

pub struct Target {
    pub node: String,
    pub uid: String,
    /// The primary of each family, the leading one first.
    pub from: Vec<IpAddr>,
    pub to: Vec<IpAddr>,
    /// For an approval, the whole list that the plan showed.
    pub addresses: Vec<NodeAddress>,
    /// `None` while it is open.
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Moved,
    AlreadyThere,
    NotMoved { reason: String, message: String },
}

impl Outcome {
    pub fn left_out(reason: &str, message: String) -> Self {
        Self::NotMoved { reason: reason.to_owned(), message }
    }

    pub(super) fn deleted() -> Self {
        Self::left_out("Changed", "The Node has been deleted".to_owned())
    }
}

impl Target {
    /// What a state of the Node from after the request says. `None` if the request is still there.
    pub(super) fn outcome_on(&self, node: &NodeRecord, request_id: &str) -> Option<Outcome> {
        let is_still_asked = matches!(node.move_request(), Some(Ok(request)) if request.id == request_id);
        if *node.uid != self.uid {
            Some(Outcome::deleted())
        } else if primaries_of(&node.addresses) == self.to {
            Some(Outcome::Moved)
        } else if is_still_asked {
            None
        } else if let Some(refusal) = node.move_refusal().filter(|refusal| refusal.request == request_id) {
            Some(Outcome::left_out(&refusal.reason, refusal.message.clone()))
        } else {
            Some(Outcome::left_out("Replaced", "Someone else has removed or replaced the request".to_owned()))
        }
    }
}
