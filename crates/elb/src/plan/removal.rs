//! Takes away what the Service no longer needs. It goes by what the cloud holds, whatever the annotations now say.

use std::collections::BTreeSet;

use mooring_cloud::load_balancer::Notice;

use super::planner::{Facts, Planner};
use super::{classic_rules, network_rules, own_group};
use crate::change::{ClassicWrite, GroupWrite, NetworkWrite};
use crate::model::{Kind, Rule, SecurityGroup, TargetGroup};

/// The load balancers go first, so that one whose deletion is refused goes on working.
pub(super) fn remove_all(planner: &mut Planner<'_>) {
    let facts = planner.facts;
    let (inventory, name) = (&facts.cloud.inventory, &facts.names.balancer);
    let (classic, network) = (inventory.classic.get(name), inventory.network.get(name));
    if let Some(classic) = classic {
        planner.planned.loose_parts.extend(classic_rules::supplied_source(facts, classic).map(str::to_owned));
        planner.change(format!("delete the {} {name}", Kind::Classic), ClassicWrite::Delete);
    }
    if let Some(network) = network {
        planner
            .change(format!("delete the {} {name}", Kind::Network), NetworkWrite::Delete { arn: network.arn.clone() });
    }
    remove_target_groups(planner, &BTreeSet::new());
    let noted_groups = planner.noted_groups();
    if classic.is_some() || network.is_some() {
        planner.planned.report.id = Some(name.clone());
        planner.planned.loose_parts.extend(noted_groups);
    } else {
        network_rules::revoke_unneeded(planner, |_, _| false, true);
        for source in noted_groups {
            classic_rules::release_source(planner, &source);
        }
    }
    // Last, since AWS holds a group for minutes after its load balancer has gone.
    remove_own_groups(planner, &[], None);
}

/// Deletes the Service's target groups but the `kept` ones, each once no listener sends to it.
pub(super) fn remove_target_groups(planner: &mut Planner<'_>, kept: &BTreeSet<&str>) {
    let facts = planner.facts;
    let network = facts.cloud.inventory.network.get(&facts.names.balancer);
    let attached: Vec<&TargetGroup> =
        network.into_iter().flat_map(|network| facts.cloud.attached_groups(network)).collect();
    for group in facts.cloud.inventory.target_groups.values().filter(|group| !kept.contains(&*group.name)) {
        if attached.iter().any(|other| other.arn == group.arn) {
            if is_made_by_a_controller(facts, group) {
                planner.planned.loose_parts.insert(group.name.clone());
            }
            continue;
        }
        // One that still names a load balancer that is gone has yet to be let go by it.
        let serves_another = facts.cloud.inventory.network.values().any(|other| group.balancers.contains(&other.arn));
        if (planner.noted_parts.contains(&group.name) || facts.names.is_own_target_group(group)) && !serves_another {
            planner.planned.loose_parts.insert(group.name.clone());
            planner.change(
                format!("delete the target group {}", group.name),
                NetworkWrite::DeleteTargetGroup { arn: group.arn.clone() },
            );
        }
    }
}

/// A group that someone put behind a listener of their own is theirs.
fn is_made_by_a_controller(facts: Facts<'_>, group: &TargetGroup) -> bool {
    group.name.starts_with("k8s-") || facts.service.ports.iter().any(|port| port.node_port == Some(group.shape.port))
}

/// Deletes the security groups that were made for the Service, but those in `kept` and that of `kept_kind`.
pub(super) fn remove_own_groups(planner: &mut Planner<'_>, kept: &[String], kept_kind: Option<Kind>) {
    let facts = planner.facts;
    let kinds = [Kind::Classic, Kind::Network].into_iter().filter(|&kind| Some(kind) != kept_kind);
    let mut groups: Vec<&SecurityGroup> = kinds.filter_map(|kind| own_group::find(facts, kind)).collect();
    let noted = planner.noted_parts.iter().filter_map(|id| facts.cloud.inventory.groups.get(id));
    let has_no_other_user =
        |group: &&SecurityGroup| facts.cloud.inventory.users_of(&group.id).all(|user| user == facts.names.balancer);
    groups.extend(noted.filter(|group| own_group::is_under_other_name(facts, group)).filter(has_no_other_user));
    groups.sort_by_key(|group| &group.id);
    groups.dedup_by_key(|group| &group.id);
    let in_use = kept_kind.and_then(|kind| own_group::find(facts, kind));
    for group in
        groups.into_iter().filter(|group| !kept.contains(&group.id) && in_use.is_none_or(|used| used.id != group.id))
    {
        if group.name != facts.names.classic_group() && group.name != facts.names.network_group() {
            planner.planned.loose_parts.insert(group.id.clone());
        }
        if let Err(obstacle) = remove_group(planner, group) {
            planner.planned.not_found = Some(obstacle.problem.clone());
            planner.planned.report.obstacle.get_or_insert(obstacle);
        }
    }
}

fn remove_group(planner: &mut Planner<'_>, group: &SecurityGroup) -> Result<(), Notice> {
    let Facts { cloud, names, .. } = planner.facts;
    let users: Vec<&str> = cloud.inventory.users_of(&group.id).collect();
    if users.contains(&&*names.balancer) {
        return Ok(());
    }
    let problem = format!("The security group {} cannot be deleted", group.id);
    if let Some(user) = users.first() {
        return Err(Notice::failure(
            format!("{problem}, since the load balancer {user} has it too"),
            "give that one another group",
        ));
    }
    if classic_rules::revoke_source(planner, &group.id, |holder| holder.id != group.id) {
        return Ok(());
    }
    for holder in cloud.inventory.groups.values().filter(|holder| holder.id != group.id) {
        if let Some(rule) = holder.rules.keys().find(|rule: &&Rule| rule.source_group() == Some(&group.id)) {
            let problem = format!("{problem}, since {} has a rule that Mooring did not make: {rule}", holder.id);
            return Err(Notice::failure(problem, "remove that rule"));
        }
    }
    planner.change(format!("delete the security group {}", group.id), GroupWrite::Delete { id: group.id.clone() });
    Ok(())
}
