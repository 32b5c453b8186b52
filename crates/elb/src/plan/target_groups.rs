//! The target group of each port of a network load balancer, and its targets.

use std::collections::BTreeMap;
use std::sync::Arc;

use mooring_cloud::load_balancer::Notice;

use super::planner::{Facts, Planner, count};
use super::roster::Roster;
use crate::change::NetworkWrite;
use crate::model::{GroupCheck, Health, Network, Target, TargetGroup};
use crate::wanted::{NetworkPort, NetworkWanted, Wanted};

const MOST_TARGETS_IN_A_CALL: usize = 200;

/// How near a target group is to taking traffic.
pub(super) struct Readiness {
    pub has_all_targets: bool,
    pub has_attributes: bool,
}

/// One that the load balancer uses for the node port is kept whatever its name, since older controllers chose others.
pub(super) fn find<'a>(
    facts: Facts<'a>,
    network: Option<&'a Network>,
    port: &NetworkPort,
) -> Result<Option<&'a TargetGroup>, Notice> {
    let mut attached = network.into_iter().flat_map(|network| facts.cloud.attached_groups(network));
    if let Some(group) = attached.find(|group| group.shape == port.group) {
        return Ok(Some(group));
    }
    let Some(group) = facts.cloud.inventory.target_groups.get(&facts.names.target_group(port.port, &port.group)) else {
        return Ok(None);
    };
    if group.balancers.iter().any(|arn| network.is_none_or(|network| network.arn != *arn)) {
        let problem = format!(
            "The target group {} serves another load balancer, as that of an earlier Service of this name",
            group.name
        );
        return Err(Notice::failure(problem, "delete that load balancer, or give the port another nodePort"));
    }
    Ok(Some(group))
}

/// Returns its name.
pub(super) fn create(planner: &mut Planner<'_>, wanted: &Wanted, shape: &NetworkWanted, port: &NetworkPort) -> String {
    let name = planner.facts.names.target_group(port.port, &port.group);
    let group = TargetGroup {
        name: name.clone(),
        shape: port.group.clone(),
        check: shape.check.clone(),
        ..TargetGroup::default()
    };
    let write = NetworkWrite::CreateTargetGroup {
        group: Box::new(group),
        vpc: planner.facts.cluster.vpc.clone(),
        tags: planner.tags(wanted),
    };
    planner.change(format!("create the target group {name} for the node port {}", port.group.port), write);
    name
}

/// A check moves to another port only once `nodes_are_open` to it.
pub(super) fn update(
    planner: &mut Planner<'_>,
    wanted: &Wanted,
    shape: &NetworkWanted,
    group: &TargetGroup,
    roster: &Roster<'_>,
    nodes_are_open: bool,
) -> Readiness {
    let TargetGroup { name, arn, .. } = group;
    if has_other_check(group, &shape.check) && (nodes_are_open || group.check.port == shape.check.port) {
        planner.change(
            format!("set the health check of {name}"),
            NetworkWrite::SetCheck { arn: arn.clone(), check: shape.check.clone() },
        );
    }
    if let Some(tags) = planner.missing_tags(wanted, arn) {
        planner.change(
            format!("add {} to {name}", count(tags.len(), "tag")),
            NetworkWrite::AddTags { arn: arn.clone(), tags },
        );
    }
    Readiness {
        has_attributes: ensure_attributes(planner, shape, group),
        has_all_targets: ensure_targets(planner, group, roster),
    }
}

fn has_other_check(group: &TargetGroup, wanted: &GroupCheck) -> bool {
    let mut present = group.check.clone();
    // What is not asked for is AWS's to choose.
    present.timeout = present.timeout.filter(|_| wanted.timeout.is_some());
    present.path = present.path.filter(|_| wanted.path.is_some());
    present != *wanted
}

/// Returns whether they are as wanted.
fn ensure_attributes(planner: &mut Planner<'_>, shape: &NetworkWanted, group: &TargetGroup) -> bool {
    let differing = planner.differing_attributes(&shape.group_attributes, &group.arn);
    let is_read = planner.facts.cloud.attributes.contains_key(&group.arn);
    if shape.group_attributes.is_empty() || (is_read && differing.is_none()) {
        return true;
    }
    match differing.filter(|_| planner.facts.rights.may_set_group_attributes) {
        Some(words) => {
            let write =
                NetworkWrite::SetGroupAttributes { arn: group.arn.clone(), attributes: shape.group_attributes.clone() };
            planner.change(format!("set {words} on {}", group.name), write);
        }
        None => {
            let keys = shape.group_attributes.keys().map(String::as_str).collect::<Vec<_>>().join(" and ");
            let fix = "allow elasticloadbalancing:DescribeTargetGroupAttributes and ModifyTargetGroupAttributes";
            planner.warn("LoadBalancerRightMissing", format!("Mooring may not set {keys} on the target groups"), fix);
        }
    }
    false
}

/// Returns whether none is missing.
fn ensure_targets(planner: &mut Planner<'_>, group: &TargetGroup, roster: &Roster<'_>) -> bool {
    let TargetGroup { name, arn, shape, .. } = group;
    let Some(present) = planner.facts.cloud.targets.get(arn) else { return false };
    let target = |id: &Arc<str>| Target { id: id.clone(), port: shape.port };
    let on_its_port = present.keys().filter(|target| target.port == shape.port);
    let difference = roster.difference(on_its_port.map(|target| &target.id), |id| present.get(&target(id)).copied());
    planner.planned.awaits_health |= difference.awaits_health;

    let missing: Vec<Target> = difference.missing.iter().map(target).collect();
    let mut surplus: Vec<Target> = difference.surplus.iter().map(target).collect();
    surplus.extend(present.keys().filter(|target| target.port != shape.port).cloned());
    for targets in missing.chunks(MOST_TARGETS_IN_A_CALL) {
        let write = NetworkWrite::Register { arn: arn.clone(), targets: targets.to_vec() };
        planner.change(format!("register {} in {name}", count(targets.len(), "target")), write);
    }
    for targets in surplus.chunks(MOST_TARGETS_IN_A_CALL) {
        let write = NetworkWrite::Deregister { arn: arn.clone(), targets: targets.to_vec() };
        planner.change(format!("deregister {} from {name}", count(targets.len(), "target")), write);
    }
    missing.is_empty()
}

/// The ids of its targets, as far as they have been read.
pub(super) fn target_ids<'a>(facts: Facts<'a>, group: &TargetGroup) -> impl Iterator<Item = &'a Arc<str>> + use<'a> {
    facts.cloud.targets.get(&group.arn).into_iter().flat_map(BTreeMap::<Target, Health>::keys).map(|target| &target.id)
}
