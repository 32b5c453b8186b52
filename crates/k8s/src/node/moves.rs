//! What a Node carries about moves of its primary address: the record of the last, a request for one, and why one waits.
//!
//! A kubelet may write all of these on its own Node, so none is believed further than the controller checks it.

use std::net::IpAddr;

use jiff::Timestamp;
use mooring_core::{Cause, NodeAddress};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub const RECORD_ANNOTATION: &str = "mooring.node.cluster.x-k8s.io/last-move";
pub const REQUEST_ANNOTATION: &str = "mooring.node.cluster.x-k8s.io/move-request";
pub const REFUSAL_ANNOTATION: &str = "mooring.node.cluster.x-k8s.io/move-refusal";
pub const PROBLEM_CONDITION: &str = "AddressProblem";
/// In bytes, for each annotation and for the condition's message. A request with 200 addresses fits.
pub const SIZE_LIMIT: usize = 16 * 1024;

/// Most Nodes have none of these.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct MoveNotes {
    pub record: Option<MoveRecord>,
    pub request: Option<Result<MoveRequest, UnreadableRequest>>,
    pub refusal: Option<RequestRefusal>,
    pub problem: Option<Problem>,
    pub not_ready_since: Option<Timestamp>,
}

/// The latest move. It is written together with the addresses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MoveRecord {
    /// The primary of each family, the leading one first.
    pub from: Vec<IpAddr>,
    pub to: Vec<IpAddr>,
    pub cause: Cause,
    pub time: Timestamp,
    /// The latest move that used the budget. That is an earlier one if this move was forced or an undo.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paced: Option<PacedMove>,
}

/// What the next leader needs to keep the pace and the halt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PacedMove {
    pub time: Timestamp,
    /// The fingerprint of the policy.
    pub policy: String,
    /// The Node was Ready and not cordoned.
    pub was_in_service: bool,
    /// The Node's own annotation asked for the move.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_annotation: bool,
}

/// What `mooring apply` or `mooring undo` asks of the leader, which removes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MoveRequest {
    /// The same for all that one command asks.
    pub id: String,
    pub action: RequestedAction,
    pub time: Timestamp,
    /// The primaries that the Node must have now.
    pub from: Vec<IpAddr>,
    pub to: Vec<IpAddr>,
    /// For an approval, the whole list that the plan showed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<NodeAddress>,
    /// The leader adds it to a request that waits for its turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Acceptance>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RequestedAction {
    Approve,
    Undo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Acceptance {
    /// The running policy's `moves.interval`, so that the one who waits knows what silence to expect.
    pub interval_seconds: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnreadableRequest;

/// Takes the place of a request that the leader will not carry out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestRefusal {
    /// The request's id.
    pub request: String,
    pub reason: String,
    pub message: String,
}

/// The `AddressProblem` condition, while it is true.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: String,
    pub message: String,
}

/// `None` for text that is too long or not what it should be.
pub(super) fn from_annotation<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_str(Some(text).filter(|text| text.len() <= SIZE_LIMIT)?).ok()
}

/// The text of a record, a request or a refusal.
pub fn to_annotation(note: &impl Serialize) -> String {
    serde_json::to_string(note).expect("these types have only text as keys")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::NodeRecord;

    fn node(annotations: &serde_json::Value) -> NodeRecord {
        serde_json::from_str(&json!({"metadata": {"annotations": annotations}}).to_string()).unwrap()
    }

    #[test]
    fn a_record_keeps_its_stored_form() {
        let text = r#"{"from":["10.0.0.1"],"to":["10.1.0.1"],"cause":"cloud-config","time":"2027-01-01T00:00:00.5Z","paced":{"time":"2027-01-01T00:00:00.5Z","policy":"0d921fb04087","wasInService":true}}"#;
        let node = node(&json!({RECORD_ANNOTATION: text}));
        let record = node.last_move().unwrap();
        assert_eq!((to_annotation(record), record.cause.code()), (text.to_owned(), "cloud-config"));
    }

    #[test]
    fn annotations_that_cannot_be_read_leave_the_node_readable() {
        for text in ["", "{}", "[", "null", r#"{"from":["x"]}"#, &" ".repeat(SIZE_LIMIT + 1)] {
            let node = node(&json!({RECORD_ANNOTATION: text, REQUEST_ANNOTATION: text, REFUSAL_ANNOTATION: text}));
            assert_eq!((node.last_move(), node.move_refusal()), (None, None));
            assert_eq!(node.move_request(), Some(Err(UnreadableRequest)));
        }
    }
}
