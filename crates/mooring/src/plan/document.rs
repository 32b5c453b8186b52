//! A plan as JSON, which `mooring apply` reads back. Fields may be added, but none renamed or removed.

use std::net::IpAddr;

use jiff::Timestamp;
use mooring_core::{Cause, NodeAddress};
use mooring_input::{Diagnostic, MIB, Source};
use mooring_inspect::snapshot::{MemberMove, Route};
use serde::{Deserialize, Serialize};

use crate::settings::SettingsSource;

pub const KIND: &str = "MooringPlan";
pub const VERSION: u32 = 1;
/// A plan that moves 15,000 Nodes under a hundred load balancers fits.
pub const SIZE_LIMIT: usize = 512 * MIB;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub kind: &'static str,
    pub version: u32,
    pub time: Timestamp,
    pub settings: SettingsSource,
    /// How many Nodes the controller manages.
    pub nodes: usize,
    pub budget: usize,
    pub interval_seconds: u64,
    /// In the order in which they would be made.
    pub moves: Vec<Move>,
    /// The lists that change at once, with no move.
    pub lists: Vec<ListChange>,
    pub left_alone: Vec<Finding>,
    pub warnings: Vec<Finding>,
    /// Those whose members change, or cannot be planned.
    pub load_balancers: Vec<LoadBalancer>,
    /// Those that change because their Nodes do.
    pub routes: Vec<RouteMove>,
    pub notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Move {
    pub node: String,
    pub uid: String,
    /// The primary of each family, the leading one first.
    pub from: Vec<IpAddr>,
    pub to: Vec<IpAddr>,
    pub cause: Cause,
    /// Kubelet's `--node-ip`, and the `node-ips` annotation.
    #[serde(rename = "nodeIP")]
    pub node_ip: Option<String>,
    pub annotation: Option<String>,
    /// The whole list after the move.
    pub addresses: Vec<NodeAddress>,
    /// The addresses for which kubelet may request a new serving certificate.
    pub new_certificate_for: Vec<String>,
    /// False for a forced move, and under `when: immediately`.
    pub guarded: bool,
    pub probed: bool,
    pub needs_approval: bool,
    /// From the start of the rollout. `None` if the move is held.
    pub after_seconds: Option<u64>,
    pub hold: Option<Note>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListChange {
    pub node: String,
    pub initialised: bool,
    pub present: Vec<NodeAddress>,
    pub addresses: Vec<NodeAddress>,
    pub new_certificate_for: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Note {
    pub code: String,
    pub message: String,
}

#[derive(Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub note: Note,
    pub nodes: Vec<String>,
}

#[derive(Serialize)]
pub struct LoadBalancer {
    /// `namespace/name`.
    pub service: String,
    pub members: Vec<MemberMove>,
    /// Why the members are unknown, or would not follow.
    pub problem: Option<String>,
}

#[derive(Serialize)]
pub struct RouteMove {
    pub node: String,
    #[serde(flatten)]
    pub route: Route,
}

impl Plan {
    pub fn has_problems(&self) -> bool {
        !self.left_alone.is_empty() || self.load_balancers.iter().any(|each| each.problem.is_some())
    }
}

/// The moves of a saved plan.
pub fn parse_moves(source: &Source) -> Result<Vec<Move>, Diagnostic> {
    const FIX: &str = "make it with: mooring plan --policy FILE -o json > plan.json";
    #[derive(Deserialize)]
    struct Header {
        kind: Option<serde_json::Value>,
        version: Option<serde_json::Value>,
    }
    #[derive(Deserialize)]
    struct Body {
        moves: Vec<Move>,
    }
    let header: Header = serde_json::from_str(source.text()).map_err(|error| {
        // An error about a value quotes it, and the wrong file may hold a password.
        let problem =
            if error.is_data() { "this JSON is not a plan".to_owned() } else { format!("not valid JSON: {error}") };
        source.error(problem, FIX).at_line(error.line())
    })?;
    if header.kind != Some(KIND.into()) {
        return Err(source.error("this JSON is not a plan", FIX));
    }
    if header.version != Some(VERSION.into()) {
        return Err(
            source.error(format!("the plan's version is not {VERSION}"), "plan and apply with the same mooring")
        );
    }
    let body: Body = serde_json::from_str(source.text())
        .map_err(|error| source.error(format!("the plan is damaged: {error}"), FIX).at_line(error.line()))?;
    Ok(body.moves)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAVED: &str = r#"{"kind": "MooringPlan", "version": 1, "moves": [
        {"node": "a", "uid": "u", "from": ["10.0.0.1"], "to": ["10.1.0.1"], "cause": "policy", "nodeIP": null,
         "annotation": null, "addresses": [{"type": "InternalIP", "address": "10.1.0.1"}], "newCertificateFor": [],
         "guarded": true, "probed": false, "needsApproval": true, "afterSeconds": 0, "hold": null}]}"#;

    #[test]
    fn a_saved_plan_is_read_as_powershell_redirects_it_too() {
        let utf16 = SAVED.replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        for bytes in [SAVED.as_bytes().to_vec(), [&b"\xff\xfe"[..], &utf16].concat()] {
            assert_eq!(parse_moves(&Source::new("plan.json", bytes)).unwrap()[0].to, [IpAddr::from([10, 1, 0, 1])]);
        }
    }

    #[test]
    fn any_other_file_is_refused_with_its_line_and_a_fix() {
        for (text, expected) in [
            (
                "NODE  FROM  TO",
                "p:1: not valid JSON: expected value at line 1 column 1. Fix: make it with: mooring plan",
            ),
            (&SAVED[..200], "p:3: not valid JSON: EOF"),
            (&SAVED.replace("}]}", "},]}"), "p:4: not valid JSON: expected value at line 4"),
            ("\"hunter2\"", "p:1: this JSON is not a plan. Fix"),
            (r#"{"kind": "List", "items": []}"#, "p: this JSON is not a plan"),
            (&SAVED.replace("1, \"moves", "2, \"moves"), "p: the plan's version is not 1"),
            (&SAVED.replace("10.0.0.1", "10.0.0"), "p:2: the plan is damaged: invalid IP address"),
        ] {
            let message = parse_moves(&Source::new("p", text)).err().unwrap().to_string();
            assert!(message.starts_with(expected), "{message}");
        }
    }
}
