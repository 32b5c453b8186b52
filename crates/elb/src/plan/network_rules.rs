//! The rules that let a network load balancer's clients and health checks reach the Nodes.
//!
//! A rule's description names the load balancer that added it. EC2 keeps one copy of a rule whatever its description,
//! so others may have come to rest on it, and it stays while any does.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use mooring_balance::firewall;

use super::node_groups::{self, NodeGroups};
use super::own_group::{authorize, protocol_name, revoke};
use super::planner::{Facts, Planner};
use super::roster::Roster;
use crate::model::{Network, Rule, SecurityGroup, Source, TargetGroup};
use crate::names::{CLIENT_RULE, HEALTH_RULE, MTU_RULE, owner_of_rule};
use crate::wanted::{NetworkWanted, Wanted, hides_clients};

/// What the load balancer sends to just now.
pub(super) struct InUse<'a> {
    pub target_groups: Vec<&'a TargetGroup>,
    /// It has targets besides the chosen ones.
    pub has_other_targets: bool,
}

/// Returns whether every Node lets it in.
pub(super) fn open_nodes<'a>(
    planner: &mut Planner<'a>,
    wanted: &Wanted,
    shape: &NetworkWanted,
    network: &Network,
    roster: &Roster<'a>,
    in_use: &InUse<'_>,
) -> bool {
    let facts = planner.facts;
    if facts.config.leaves_node_groups_alone {
        return true;
    }
    let Some(own_ranges) = facts.cloud.inventory.ranges_of(network) else {
        planner.planned.not_found = Some(format!("a subnet of {}", network.name));
        return false;
    };
    let needed = needed_rules(facts, wanted, shape, &own_ranges);
    let NodeGroups { mut to_open, are_all } = node_groups::find(planner, roster, in_use.has_other_targets);
    if !are_all {
        let with_own_rules = facts.cloud.inventory.groups.values().filter(|group| has_own_rules(facts, group));
        to_open.extend(with_own_rules.map(|group| (group.id.as_str(), group)));
    }

    let own_ports: Vec<u16> =
        shape.ports.iter().map(|port| port.group.port).chain(facts.service.health_check_port).collect();
    let is_own = |rule: &Rule| own_ports.iter().any(|&port| rule.is_for_port(port));
    let (own, shared): (Vec<_>, Vec<_>) = needed.clone().into_iter().partition(|(rule, _)| is_own(rule));
    let mut is_open = true;
    for group in to_open.values() {
        is_open &= authorize(planner, group, own.clone(), false);
        is_open &= authorize(planner, group, shared.clone(), true);
    }

    // What the load balancer still sends or checks stays open until its listeners have been switched.
    let is_still_used = |rule: &Rule| {
        let is_from_balancer = matches!(&rule.source, Source::Range(range) if own_ranges.contains(range));
        in_use.target_groups.iter().any(|group| {
            let is_outgoing = !own_ports.contains(&group.shape.port);
            (is_outgoing && rule.is_for_port(group.shape.port))
                || (is_from_balancer && rule.is_for_port(group.check.port_number(group.shape.port)))
        })
    };
    let is_needed = |group: &SecurityGroup, rule: &Rule| {
        to_open.contains_key(&*group.id) && (needed.contains_key(rule) || is_still_used(rule))
    };
    // A load balancer that is right gets no write, even if others have left rules behind.
    let sweeps = planner.planned.changes.iter().any(|change| !change.write.changes_members());
    revoke_unneeded(planner, is_needed, sweeps);
    planner.planned.needed_rules = Some(needed.into_keys().collect());
    is_open
}

/// Each with its description.
fn needed_rules(
    facts: Facts<'_>,
    wanted: &Wanted,
    shape: &NetworkWanted,
    own_ranges: &[IpNet],
) -> BTreeMap<Rule, String> {
    let name = &facts.names.balancer;
    let mut rules = BTreeMap::new();
    let client_rules = firewall::rules(facts.service, &wanted.source_ranges, &[]);
    for rule in &client_rules {
        rules.insert(Rule::port(protocol_name(rule.protocol), rule.port, rule.source), format!("{CLIENT_RULE}{name}"));
        rules.insert(Rule::path_mtu(Source::Range(rule.source)), MTU_RULE.to_owned());
    }
    let traffic_ports: BTreeSet<u16> = shape.ports.iter().map(|port| port.group.port).collect();
    let mut check_ports: BTreeSet<u16> = traffic_ports.iter().map(|&port| shape.check.port_number(port)).collect();
    let is_all_tcp = shape.ports.iter().all(|port| !port.protocol.ends_with("UDP"));
    if wanted.source_ranges.len() == 1 && wanted.allows_every_client() && is_all_tcp && check_ports == traffic_ports {
        return rules;
    }
    // The traffic too then comes from the load balancer's own addresses.
    if hides_clients(&shape.group_attributes) && !wanted.allows_every_client() {
        check_ports.extend(traffic_ports);
    }
    for port in check_ports {
        for &range in own_ranges {
            rules.entry(Rule::port("tcp", port, range)).or_insert_with(|| format!("{HEALTH_RULE}{name}"));
        }
    }
    rules
}

fn has_own_rules(facts: Facts<'_>, group: &SecurityGroup) -> bool {
    group.rules.values().any(|description| owner_of_rule(description) == Some(&facts.names.balancer))
}

/// Revokes the load balancer's rules, but those that `is_needed` keeps or another needs. If it `sweeps`, the rules go
/// too that were kept for others after their own load balancer had gone.
pub(super) fn revoke_unneeded(
    planner: &mut Planner<'_>,
    is_needed: impl Fn(&SecurityGroup, &Rule) -> bool,
    sweeps: bool,
) {
    let facts @ Facts { cloud, names, cluster, config, .. } = planner.facts;
    let is_gone = |owner: &str| !cloud.inventory.network.contains_key(owner) && !cloud.needed_rules.contains_key(owner);
    for group in cloud.inventory.groups.values() {
        let can_go = |rule: &Rule| !is_needed(group, rule) && !cloud.is_needed_elsewhere(rule, &names.balancer);
        let is_managed = || {
            let is_the_nodes = cluster.has_tag_in(&group.tags) || cloud.is_node_group(&group.id);
            has_own_rules(facts, group) || (is_the_nodes && !config.leaves_node_groups_alone)
        };
        let mut surplus = Vec::new();
        for (rule, description) in &group.rules {
            let Some(owner) = owner_of_rule(description) else { continue };
            if (owner == names.balancer || (sweeps && is_gone(owner) && is_managed())) && can_go(rule) {
                surplus.push(rule.clone());
            }
        }
        let has_clients = |source: &Source| {
            let mut rules = group.rules.iter();
            rules.any(|(rule, description)| {
                rule.source == *source && description.starts_with(CLIENT_RULE) && !surplus.contains(rule)
            })
        };
        let mtu_rules = group.rules.iter().filter(|(_, description)| *description == MTU_RULE).map(|(rule, _)| rule);
        let unused: Vec<Rule> =
            mtu_rules.filter(|rule| !has_clients(&rule.source) && can_go(rule) && is_managed()).cloned().collect();
        surplus.extend(unused);
        revoke(planner, group, surplus, true);
    }
}
