//! An explanation as JSON. Fields may be added, but none renamed or removed.

use mooring_controller::preview::MoveHold;
use mooring_core::{AddressType, Candidate, Machine, Node, NodeAddress, Outcome};
use mooring_inspect::Absence;
use mooring_inspect::explain::{Explanation, NodeExplanation};
use mooring_inspect::snapshot::{NodeRoutes, Route};
use mooring_k8s::NodeRecord;
use mooring_k8s::node::moves::MoveRecord;
use serde::Serialize;

use crate::candidates::{network_of, subnet_of};
use crate::settings::SettingsSource;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report<'a> {
    name: &'a str,
    #[serde(rename = "providerID")]
    provider_id: &'a str,
    /// Empty if the Node would be left alone.
    addresses: &'a [NodeAddress],
    #[serde(skip_serializing_if = "Option::is_none")]
    present: Option<&'a [NodeAddress]>,
    candidates: Vec<CandidateReport<'a>>,
    moves: Vec<String>,
    warnings: Vec<Note<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    refusal: Option<Note<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hold: Option<Note<'a>>,
}

/// A [`Report`] on a Node of a running cluster.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct NodeReport<'a> {
    #[serde(flatten)]
    report: Report<'a>,
    initialised: bool,
    /// What a new Node on the same machine would get.
    fresh: &'a [NodeAddress],
    notes: Vec<String>,
    /// The move that the running controller holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    held_move: Option<Note<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_move: Option<&'a MoveRecord>,
    /// The Node's `AddressProblem` condition.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<Note<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    settings: Option<&'a SettingsSource>,
    /// `None` unless it has a pod range, and routes are managed.
    #[serde(skip_serializing_if = "Option::is_none")]
    routes: Option<RoutesReport<'a>>,
}

#[derive(Serialize)]
struct RoutesReport<'a> {
    routes: &'a [Route],
    changes: &'a [String],
    obstacle: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CandidateReport<'a> {
    address: String,
    prefix_length: Option<u8>,
    nic: Option<usize>,
    nic_name: Option<&'a str>,
    network: Option<&'a str>,
    subnet: Option<&'a str>,
    verdict: &'static str,
    types: &'a [AddressType],
    reason_code: &'static str,
    reason: String,
    suspected_vip: bool,
}

#[derive(Serialize)]
struct Note<'a> {
    code: &'a str,
    message: String,
}

pub(super) fn report<'a>(explanation: &'a Explanation<'a>) -> Report<'a> {
    let Explanation { name, machine, present, decision } = explanation;
    let (refusal, hold) = match &decision.outcome {
        Outcome::Publish(_) => (None, None),
        Outcome::Refuse(refusal) => (Some(Note { code: refusal.code(), message: refusal.to_string() }), None),
        Outcome::Hold(hold) => (None, Some(Note { code: hold.code(), message: hold.to_string() })),
    };
    Report {
        name,
        provider_id: &machine.provider_id,
        addresses: decision.addresses().unwrap_or_default(),
        present: *present,
        candidates: decision.candidates.iter().map(|each| candidate(each, machine)).collect(),
        moves: decision.moves.iter().map(ToString::to_string).collect(),
        warnings: decision.warnings.iter().map(|each| Note { code: each.code(), message: each.to_string() }).collect(),
        refusal,
        hold,
    }
}

pub(super) fn node_report<'a>(
    node: &'a NodeExplanation<'a>,
    record: &'a NodeRecord,
    routes: &'a NodeRoutes,
    settings: &'a SettingsSource,
) -> NodeReport<'a> {
    let problem = || record.problem().map(|problem| Note { code: &problem.reason, message: problem.message.clone() });
    NodeReport {
        report: report(&node.explanation),
        initialised: node.initialised,
        fresh: node.fresh.addresses().unwrap_or_default(),
        notes: node.notes.iter().map(ToString::to_string).collect(),
        held_move: problem().filter(|problem| MoveHold::is_code(problem.code)),
        problem: problem(),
        settings: Some(settings),
        last_move: record.last_move(),
        routes: (!routes.routes.is_empty()).then(|| RoutesReport {
            routes: &routes.routes,
            changes: &routes.changes,
            obstacle: routes.obstacle.as_ref().map(|notice| format!("{}. Fix: {}", notice.problem, notice.fix)),
        }),
    }
}

pub(super) fn absence<'a>(node: &Node<'a>, absence: &Absence) -> NodeReport<'a> {
    let report = Report {
        name: node.name,
        provider_id: node.provider_id.unwrap_or_default(),
        present: Some(node.addresses),
        hold: Some(Note { code: absence.code(), message: format!("{}. Fix: {}", absence.problem(), absence.fix()) }),
        ..Report::default()
    };
    NodeReport {
        report,
        initialised: node.initialised,
        fresh: &[],
        notes: Vec::new(),
        held_move: None,
        last_move: None,
        problem: None,
        settings: None,
        routes: None,
    }
}

fn candidate<'a>(candidate: &'a Candidate, machine: &'a Machine) -> CandidateReport<'a> {
    let nic = candidate.nic.and_then(|position| machine.nics.get(position));
    CandidateReport {
        address: candidate.ip.to_string(),
        prefix_length: candidate.prefix_len,
        nic: candidate.nic,
        nic_name: nic.map(|nic| nic.name.as_str()).filter(|name| !name.is_empty()),
        network: network_of(candidate, machine),
        subnet: subnet_of(candidate, machine),
        verdict: candidate.verdict.name(),
        types: &candidate.types,
        reason_code: candidate.reason.code(),
        reason: candidate.reason.to_string(),
        suspected_vip: candidate.suspicion.is_some(),
    }
}
