//! Checks what `mooring apply` and `mooring undo` ask. A kubelet can ask the same for its own Node.

use jiff::SignedDuration;
use mooring_core::{Cause, Decision, Fleet, Machine, Stages, decide_undo, primaries_of};
use mooring_k8s::NodeRecord;
use mooring_k8s::node::moves::{MoveRequest, RequestRefusal, RequestedAction, UnreadableRequest};

use crate::controller::Context;
use crate::moves::WantedMove;

pub(super) const REFUSED_REASON: &str = "MoveRequestRefused";
/// The tools withdraw a request that nobody takes up. This is for one whose tool was killed.
const REQUEST_LIFE: SignedDuration = SignedDuration::from_mins(15);

/// The end of a request that is not carried out.
pub(super) struct RequestAnswer {
    /// The request's id, which is empty if it cannot be read.
    pub request: String,
    /// `None` if the Node is where it was asked to go.
    pub refusal: Option<RequestRefusal>,
}

impl RequestAnswer {
    pub fn refusal(request: String, reason: &str, message: String) -> Self {
        Self { refusal: Some(RequestRefusal { request: request.clone(), reason: reason.to_owned(), message }), request }
    }
}

/// The id by which a [`RequestAnswer`] names the Node's request.
pub(super) fn id_of(node: &NodeRecord) -> Option<&str> {
    node.move_request().map(|request| request.map_or("", |request| &request.id))
}

/// The move that the request stands for, with the decision that makes it.
pub(super) fn check(
    request: Result<&MoveRequest, UnreadableRequest>,
    node: &NodeRecord,
    stages: &Stages,
    machine: &Machine,
    fleet: &Fleet,
    context: &Context<'_>,
) -> Result<(WantedMove, Decision), RequestAnswer> {
    let request = request.map_err(|_| {
        let message = "The annotation cannot be read. Fix: use the controller's version of mooring apply or undo";
        RequestAnswer::refusal(String::new(), "Unreadable", message.to_owned())
    })?;
    let refuse = |reason, message: &str| RequestAnswer::refusal(request.id.clone(), reason, message.to_owned());
    let present = primaries_of(&node.addresses);
    if present == request.to {
        return Err(RequestAnswer { request: request.id.clone(), refusal: None });
    }
    if present != request.from {
        return Err(refuse("Changed", "The Node's primary address has changed since the request was made"));
    }
    if request.accepted.is_none() && context.now.wall.duration_since(request.time) > REQUEST_LIFE {
        return Err(refuse("Expired", "The request is over 15 minutes old. Fix: check your clock, and ask again"));
    }
    let (decision, cause) = match (request.action, &stages.chosen) {
        (RequestedAction::Approve, Some(chosen)) if chosen.decision.addresses() == Some(&request.addresses) => {
            (chosen.decision.clone(), chosen.cause)
        }
        (RequestedAction::Approve, _) => {
            let message = "The controller would not make the planned change, since its settings or the machine differ \
                from the plan's. Fix: give the controller the planned policy, or plan again with the controller's settings";
            return Err(refuse("NotAsPlanned", message));
        }
        (RequestedAction::Undo, _) => {
            let facts = node.facts_at(context.now.wall);
            let undone = decide_undo(&facts, &request.to, machine, &context.cache.policy, fleet);
            (undone.map_err(|refusal| refuse(refusal.code(), &refusal.to_string()))?, Cause::Undo)
        }
    };
    let wanted = WantedMove { request: Some(request.id.clone()), ..WantedMove::new(node, &decision, cause) };
    if wanted.to == wanted.from {
        return Err(RequestAnswer { request: request.id.clone(), refusal: None });
    }
    Ok((wanted, decision))
}
