//! Makes a plan of what the controllers say they would do.

use std::sync::Arc;

use anyhow::anyhow;
use mooring_controller::preview::{self, Forecast, NodeForecast, ServiceForecast, ServicePreview, Timing};
use mooring_core::{Cause, NodeAddress, primaries_of};
use mooring_inspect::audit::policy_findings;
use mooring_inspect::snapshot::{Reading, Snapshot};
use mooring_inspect::{Absence, explain};
use mooring_k8s::NodeRecord;

use super::document::{Finding, KIND, ListChange, LoadBalancer, Move, Note, Plan, RouteMove, VERSION};
use crate::routes::{self, RouteForecast};
use crate::sources::{Answers, Sources};
use crate::{changes, live};

pub(super) async fn plan(sources: &Sources, snapshot: &Snapshot<'_>, answers: &Answers) -> anyhow::Result<Plan> {
    let forecast = changes::forecast(sources, snapshot);
    let mut services = Vec::new();
    if let Some(cluster) = sources.cluster()
        && sources.cloud.load_balancers.is_some()
        && !forecast.changes.is_empty()
    {
        let read = changes::services(sources, cluster, None, answers, changes::planned_addresses(&forecast)).await;
        let unplanned =
            |error| anyhow!("load balancer members cannot be planned: {}", live::lacking("list services", &error));
        services = read.map_err(unplanned)?;
    }
    let mut notes = notes(sources, snapshot, &forecast);
    let routes = route_moves(sources, &forecast).await.unwrap_or_else(|why| {
        notes.push(format!("Routes are not shown, because {why}"));
        Vec::new()
    });
    let policy = &sources.settings.policy;
    let managed = snapshot.nodes.iter().filter(|entry| entry.is_managed()).count();
    let of_policy = policy_findings(snapshot, policy).unwrap_or_default().into_iter().map(|finding| Finding {
        note: Note { code: finding.code.to_owned(), message: format!("{}. Fix: {}", finding.message, finding.fix) },
        nodes: Vec::new(),
    });
    Ok(Plan {
        kind: KIND,
        version: VERSION,
        time: sources.time,
        settings: sources.settings.source.clone(),
        nodes: managed,
        budget: policy.guards().budget(managed),
        interval_seconds: policy.guards().interval.as_secs(),
        moves: moves(&forecast),
        lists: list_changes(&forecast),
        left_alone: left_alone(&forecast, snapshot),
        load_balancers: services.iter().filter_map(load_balancer).collect(),
        routes,
        notes,
        warnings: of_policy.chain(findings(forecast.warnings)).collect(),
    })
}

async fn route_moves(sources: &Sources, nodes: &Forecast) -> Reading<Vec<RouteMove>> {
    let mut moves = Vec::new();
    if nodes.changes.is_empty() {
        return Ok(moves);
    }
    let read = routes::read(sources, None, &changes::planned_addresses(nodes)).await.transpose()?;
    let Some(RouteForecast { before, after }) = read else { return Ok(moves) };
    for (node, own) in after.nodes {
        let anyway = before.nodes.get(&node).map(|own| own.routes.as_slice()).unwrap_or_default();
        let changed = own.routes.into_iter().filter(|route| route.planned.is_some() && !anyway.contains(route));
        moves.extend(changed.map(|route| RouteMove { node: node.clone(), route }));
    }
    Ok(moves)
}

fn notes(sources: &Sources, snapshot: &Snapshot<'_>, forecast: &Forecast) -> Vec<String> {
    let mut notes = Vec::new();
    if let Err(why) = &snapshot.api_endpoints {
        notes.push(explain::Note::ApiEndpointUnread { why: why.clone() }.to_string());
    }
    if let Some(why) = &sources.running.leases_unread {
        notes.push(format!("The running controller's settings are unknown, because {why}"));
    }
    if let Some(why) = sources.load_balancers_unread().filter(|_| !forecast.changes.is_empty()) {
        notes.push(format!("Load balancers are not shown, because {why}"));
    }
    if sources.gaps.is_some_and(|gaps| gaps.ports) {
        notes
            .push("The listing lacks subports and address pairs, so the plan is wrong for a Node that uses one".into());
    }
    if !sources.settings.is_policy_known {
        notes.push("This is the default policy. To plan for another, pass --policy".to_owned());
    }
    notes
}

pub fn moves(forecast: &Forecast) -> Vec<Move> {
    forecast.changes.iter().filter_map(|change| Some(planned_move(change, change.cause?))).collect()
}

fn planned_move(change: &NodeForecast, cause: Cause) -> Move {
    let node = &change.node;
    let certified = [&node.addresses, change.meanwhile.as_deref().unwrap_or_default()].concat();
    let mut planned = Move {
        node: node.name.to_string(),
        uid: node.uid.to_string(),
        from: primaries_of(&node.addresses),
        to: primaries_of(&change.addresses),
        cause,
        node_ip: node.pin.as_deref().map(str::to_owned),
        annotation: node.prefer.as_deref().map(str::to_owned),
        addresses: change.addresses.clone(),
        new_certificate_for: preview::added_addresses(&certified, &change.addresses),
        guarded: change.timing != Timing::AtOnce,
        probed: false,
        needs_approval: false,
        after_seconds: None,
        hold: None,
    };
    match &change.timing {
        Timing::AtOnce => planned.after_seconds = Some(0),
        Timing::InTurn { after, is_probed, needs_approval } => {
            planned.after_seconds = Some(after.as_secs());
            planned.probed = *is_probed;
            planned.needs_approval = *needs_approval;
        }
        Timing::Held(hold) => planned.hold = Some(Note { code: hold.code().to_owned(), message: hold.to_string() }),
    }
    planned
}

pub fn list_changes(forecast: &Forecast) -> Vec<ListChange> {
    let list_change = |node: &NodeRecord, addresses: &[NodeAddress]| ListChange {
        node: node.name.to_string(),
        initialised: node.is_initialised(),
        present: node.addresses.to_vec(),
        addresses: addresses.to_vec(),
        new_certificate_for: preview::added_addresses(&node.addresses, addresses),
    };
    let mut lists = Vec::new();
    for change in &forecast.changes {
        let at_once = if change.cause.is_none() { Some(&change.addresses) } else { change.meanwhile.as_ref() };
        lists.extend(at_once.map(|addresses| list_change(&change.node, addresses)));
    }
    lists.sort_by(|a, b| a.node.cmp(&b.node));
    lists
}

fn left_alone(forecast: &Forecast, snapshot: &Snapshot<'_>) -> Vec<Finding> {
    let mut by_cause = forecast.left_alone.clone();
    for entry in snapshot.nodes.iter().filter(|entry| entry.is_managed()) {
        if let Some(absence) = Absence::of(entry, &snapshot.provider) {
            let message = format!("{}. Fix: {}", absence.problem(), absence.fix());
            by_cause.entry((absence.code(), message)).or_default().push(entry.node.name.into());
        }
    }
    findings(by_cause)
}

fn findings(by_cause: preview::NodesByCause) -> Vec<Finding> {
    let finding = |((code, message), nodes): ((&str, String), Vec<Arc<str>>)| Finding {
        note: Note { code: code.to_owned(), message },
        nodes: nodes.iter().map(ToString::to_string).collect(),
    };
    by_cause.into_iter().map(finding).collect()
}

/// `None` if the change of addresses leaves it as it would be anyway.
fn load_balancer(forecast: &ServiceForecast) -> Option<LoadBalancer> {
    let problem = match (&forecast.before, forecast.after.as_ref()?) {
        (ServicePreview::Unknown(trouble), _) | (_, ServicePreview::Unknown(trouble)) => Some(trouble.in_full()),
        (_, ServicePreview::Planned(after)) => after.obstacle.as_ref().map(ToString::to_string),
        (_, ServicePreview::Unmanaged(_)) => None,
    };
    let members = changes::member_moves(forecast);
    (!members.is_empty() || problem.is_some()).then(|| LoadBalancer {
        service: forecast.service.clone(),
        members,
        problem,
    })
}
