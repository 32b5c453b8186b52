//! The rule that lets a classic load balancer reach the Nodes: all traffic from one of its groups, its source.
//!
//! The rule has no description. So if the source is a supplied group, only its use tells whose the rule is.

use std::collections::BTreeSet;

use super::node_groups;
use super::own_group::{self, authorize, revoke};
use super::planner::{Facts, Planner};
use super::roster::Roster;
use crate::model::{Classic, Kind, Rule, SecurityGroup};
use crate::wanted::supplied_groups;

/// `groups` are the load balancer's, source first. Returns whether every Node lets it in.
pub(super) fn open_nodes<'a>(
    planner: &mut Planner<'a>,
    groups: &[String],
    classic: &Classic,
    roster: &Roster<'a>,
) -> bool {
    let facts = planner.facts;
    let Some(source) = groups.first() else { return false };
    if facts.config.leaves_node_groups_alone {
        return true;
    }
    let is_own = own_group::find(facts, Kind::Classic).is_some_and(|own| own.id == *source);
    let is_tagged =
        |id: &&String| facts.cloud.inventory.groups.get(*id).is_some_and(|group| facts.cluster.has_tag_in(&group.tags));
    // The stock controller may have taken any group with the cluster's tag for the source.
    let equivalents: Vec<Rule> =
        [source].into_iter().chain(groups.iter().filter(is_tagged)).map(|id| Rule::all_from(id)).collect();
    let mut needed = BTreeSet::from([Rule::all_from(source)]);

    let has_other_targets = classic.instances.iter().any(|id| !roster.has_chosen(id));
    let mut node_groups = node_groups::find(planner, roster, has_other_targets);
    let has_switched = classic.groups.contains(source);
    // Targets that cannot be read sit behind the groups that let the load balancer in now.
    if !has_switched && !node_groups.are_all {
        let lets_it_in = |group: &&SecurityGroup| classic.groups.iter().any(|id| has_plain_rule(facts, group, id));
        let groups = facts.cloud.inventory.groups.values().filter(lets_it_in);
        node_groups.to_open.extend(groups.map(|group| (group.id.as_str(), group)));
    }
    let mut is_open = true;
    for group in node_groups.to_open.values() {
        let rule = equivalents.iter().find(|rule| group.rules.contains_key(rule)).unwrap_or(&equivalents[0]);
        needed.insert(rule.clone());
        is_open &= authorize(planner, group, vec![(rule.clone(), String::new())], !is_own);
    }
    if is_own && node_groups.are_all {
        let is_unused = |group: &SecurityGroup| {
            facts.cluster.has_tag_in(&group.tags) && !node_groups.to_open.contains_key(&*group.id)
        };
        revoke_source(planner, source, is_unused);
    }

    if !has_switched {
        // Until the load balancer has the group, nothing else leads to its rule.
        if !is_own && (!is_open || planner.noted_parts.contains(source)) {
            planner.planned.loose_parts.insert(source.clone());
        }
        let former = supplied_source(facts, classic);
        planner.noted_parts.extend(former.map(str::to_owned));
    }
    let mut former_sources = planner.noted_groups();
    former_sources.retain(|id| !needed.contains(&Rule::all_from(id)));
    for former in former_sources {
        if has_switched && is_open {
            release_source(planner, &former);
        } else {
            needed.insert(Rule::all_from(&former));
            planner.planned.loose_parts.insert(former);
        }
    }
    planner.planned.needed_rules = Some(needed);
    is_open
}

/// The supplied group that the Nodes let in for this load balancer. `None` if it has its own, or it is unclear which.
pub(super) fn supplied_source<'a>(facts: Facts<'a>, classic: &'a Classic) -> Option<&'a str> {
    let has_own = own_group::find(facts, Kind::Classic).is_some_and(|own| classic.groups.contains(&own.id));
    if has_own || facts.config.leaves_node_groups_alone {
        return None;
    }
    let (supplied, extra) = supplied_groups(facts.service, facts.config);
    let attached = || classic.groups.iter().map(String::as_str);
    if let Some(first) = attached().find(|id| supplied.first() == Some(id)) {
        return Some(first);
    }
    let is_let_in = |id: &&str| facts.cloud.inventory.groups.values().any(|group| has_plain_rule(facts, group, id));
    let mut candidates = attached().filter(|id| !extra.contains(id)).filter(is_let_in);
    candidates.next().filter(|_| candidates.next().is_none())
}

/// Revokes the rule for a supplied group that is no longer this load balancer's source, unless anything else needs it.
pub(super) fn release_source(planner: &mut Planner<'_>, source: &str) {
    let facts = planner.facts;
    // Such a rule is what lets the Nodes reach each other.
    if facts.cloud.is_node_group(source) {
        return;
    }
    if revoke_source(planner, source, |group| group.id != source && has_plain_rule(facts, group, source)) {
        planner.planned.loose_parts.insert(source.to_owned());
    }
}

/// Whether it is a Node's kind of group, and has the rule as a controller writes it.
fn has_plain_rule(facts: Facts<'_>, group: &SecurityGroup, source: &str) -> bool {
    group.rules.get(&Rule::all_from(source)).is_some_and(String::is_empty)
        && (facts.cluster.has_tag_in(&group.tags) || facts.cloud.is_node_group(&group.id))
}

/// Returns whether there was any to revoke.
pub(super) fn revoke_source(
    planner: &mut Planner<'_>,
    source: &str,
    is_wanted: impl Fn(&SecurityGroup) -> bool,
) -> bool {
    let (Facts { cloud, names, .. }, rule) = (planner.facts, Rule::all_from(source));
    let holders = cloud.inventory.groups.values().filter(|group| group.rules.contains_key(&rule) && is_wanted(group));
    let holders: Vec<&SecurityGroup> = holders.collect();
    if holders.is_empty() || cloud.is_needed_elsewhere(&rule, &names.balancer) {
        return false;
    }
    for group in holders {
        revoke(planner, group, vec![rule.clone()], true);
    }
    true
}
