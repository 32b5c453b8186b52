//! Reads the cluster and its cloud, and has the controllers say what they would do.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use mooring_cloud::Answer;
use mooring_controller::preview::{self, Forecast, NodeForecast, ServiceForecast, ServicePreview, Timing};
use mooring_core::{Cause, NodeAddress, Policy, primaries_of};
use mooring_inspect::audit::check_provider;
use mooring_inspect::snapshot::{Lookup, Snapshot};
use mooring_inspect::words::count;
use mooring_inspect::{Absence, explain};
use mooring_k8s::NodeRecord;

use super::document::{Finding, KIND, ListChange, LoadBalancer, MemberChange, Move, Note, Plan, VERSION};
use crate::live::{self, Live, Progress};

pub(super) async fn plan(live: &Live, nodes: Vec<NodeRecord>, policy: Policy) -> anyhow::Result<Plan> {
    let progress = Progress::for_cluster_of(nodes.len());
    let mut snapshot = live.snapshot(&nodes);
    check_provider(&snapshot.nodes)?;
    // A Node outside `--node-selector` is a member of the load balancers all the same.
    let has_load_balancers = live.cloud.load_balancers.is_some();
    let is_read = |position: &usize| {
        snapshot.nodes[*position].is_managed()
            || (has_load_balancers && live.cloud.provider.owns(&nodes[*position].query()))
    };
    let read: Vec<usize> = (0..nodes.len()).filter(is_read).collect();
    let step = format!("Reading {}", count(read.len(), "machine"));
    let answers = progress.during(&step, live.machines(&live::pick(&nodes, &read))).await?;
    let mut machines: Vec<(Arc<NodeRecord>, Option<Answer>)> =
        nodes.iter().map(|node| (Arc::new(node.clone()), None)).collect();
    let mut managed = Vec::new();
    for (&position, answer) in read.iter().zip(&answers) {
        machines[position].1 = Some(answer.clone());
        if snapshot.nodes[position].is_managed() {
            snapshot.nodes[position].machine = live::lookup_of(answer);
            let machine = if let Lookup::Found(machine) = live::lookup_of(answer) { Some(machine) } else { None };
            managed.push((machines[position].0.clone(), machine));
        }
    }

    let mut notes = Vec::new();
    let api_endpoints = live.api_endpoints().await.unwrap_or_else(|why| {
        notes.push(explain::Note::ApiEndpointUnread { why }.to_string());
        Vec::new()
    });
    let (time, policy) = (Timestamp::now(), Arc::new(policy));
    let all_nodes: Vec<_> = machines.iter().map(|(node, _)| node.clone()).collect();
    let forecast = preview::forecast(&all_nodes, &managed, &policy, api_endpoints, time);

    let mut load_balancers = Vec::new();
    if has_load_balancers && !forecast.changes.is_empty() {
        let services =
            preview::forecast_services(&live.cluster, &live.cloud, &live.cluster_name, &machines, &forecast.changes);
        match progress.during("Reading load balancers", services).await {
            Ok(services) => load_balancers.extend(services.into_iter().filter_map(load_balancer)),
            Err(error) => {
                anyhow::bail!("load balancer members cannot be planned: {}", live::lacking("list services", &error))
            }
        }
    }
    snapshot.provider = live.provider_facts();
    Ok(Plan {
        kind: KIND,
        version: VERSION,
        time,
        nodes: managed.len(),
        budget: policy.guards().budget(managed.len()),
        interval_seconds: policy.guards().interval.as_secs(),
        moves: forecast.changes.iter().filter_map(|change| Some(planned_move(change, change.cause?))).collect(),
        lists: list_changes(&forecast),
        left_alone: left_alone(&forecast, &snapshot),
        warnings: findings(forecast.warnings),
        load_balancers,
        notes,
    })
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

fn list_changes(forecast: &Forecast) -> Vec<ListChange> {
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
fn load_balancer(ServiceForecast { service, before, after }: ServiceForecast) -> Option<LoadBalancer> {
    let (before, after) = match (before, after) {
        (ServicePreview::Planned(before), ServicePreview::Planned(after)) => (before, after),
        (ServicePreview::Unknown(trouble), _) | (_, ServicePreview::Unknown(trouble)) => {
            return Some(LoadBalancer { service, members: Vec::new(), problem: Some(trouble.to_string()) });
        }
        _ => return None,
    };
    let earlier: BTreeMap<_, _> = before.members.iter().map(|member| (&member.name, member.address)).collect();
    let mut members = Vec::new();
    for member in &after.members {
        let from = earlier.get(&member.name).copied().flatten();
        if from != member.address {
            members.push(MemberChange { node: member.name.clone(), from, to: member.address });
        }
    }
    let problem = after.obstacle.as_ref().map(ToString::to_string);
    (!members.is_empty() || problem.is_some()).then_some(LoadBalancer { service, members, problem })
}
