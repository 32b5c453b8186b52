//! The security group that lets a load balancer reach its members, under `manage-security-groups`.

use std::collections::{BTreeSet, HashSet};

use ipnet::IpNet;
use mooring_core::Family;

use super::Planner;
use super::blueprint::Blueprint;
use crate::change::{Change, Write};
use crate::members::Membership;
use crate::model::{LoadBalancer, Rule, SecurityGroup, describe_odd};
use crate::names::cut;

pub(super) struct GroupPlan {
    /// Every rule and attachment that traffic needs is there already.
    pub is_open: bool,
    /// What takes access away.
    pub tightening: Vec<Change>,
}

impl Planner<'_> {
    /// Plans what lets traffic in, and hands back the rest.
    pub(super) fn open_security_group(
        &mut self,
        balancer: &LoadBalancer,
        blueprint: &Blueprint,
        membership: &Membership,
    ) -> GroupPlan {
        let (wanted, observed) = (self.wanted, self.observed);
        if !wanted.config.manage_security_groups {
            return GroupPlan { is_open: true, tightening: self.dissolve(&observed.security_groups) };
        }
        let Some((group, twins)) = observed.security_groups.split_first() else {
            let (name, service) = (wanted.names.security_group.clone(), wanted.service);
            let description =
                cut(format!("Lets the load balancer of {}/{} reach its Nodes", service.namespace, service.name));
            self.push(Write::CreateSecurityGroup { name, description }, "create the security group");
            return GroupPlan { is_open: false, tightening: Vec::new() };
        };
        let before = self.changes.len();
        let (rules, are_all_known) = self.rules(balancer, blueprint, membership);
        if !are_all_known && !membership.targets.is_empty() {
            let problem = "The range of a member's subnet cannot be read, so the security group has no rule for it";
            self.warn("LoadBalancerMemberUnknown", problem, "check that the credentials may read that subnet");
        }
        if let Some(odd) = observed.odd_ports.first() {
            let problem =
                format!("A port's security groups are left as they are, since {}", describe_odd("port", &odd.record));
            self.warn("LoadBalancerMemberUnknown", problem, "ask the cloud's operator to look at that port");
        }
        for rule in rules.iter().filter(|rule| !group.security_group_rules.iter().any(|old| old.is_like(rule))) {
            let write = Write::CreateRule { group: group.id.clone(), rule: rule.clone() };
            self.push(write, format!("add the security group rule for {}", describe(rule)));
        }
        let needed: HashSet<_> = membership.targets.iter().filter_map(|target| target.port.as_ref()).collect();
        let addresses: HashSet<_> = membership.targets.iter().map(|target| target.ip).collect();
        let mut tightening = Vec::new();
        for port in &observed.ports {
            let is_needed = needed.contains(&port.id);
            // Where a machine cannot be read, its member's address is all that tells its port.
            let holds_a_member = port.fixed_ips.iter().any(|fixed| addresses.contains(&fixed.ip_address));
            match port.security_groups.contains(&group.id) {
                false if is_needed && port.port_security_enabled != Some(false) => {
                    self.changes.push(place(&port.id, group, true))
                }
                true if !is_needed && !holds_a_member => tightening.push(place(&port.id, group, false)),
                _ => {}
            }
        }
        let is_open = self.changes.len() == before;
        if is_open {
            let is_surplus = |old: &&Rule| are_all_known && !rules.iter().any(|rule| rule.is_like(old));
            tightening.extend(group.security_group_rules.iter().filter(is_surplus).map(|rule| {
                let summary = format!("delete the security group rule for {}", describe(rule));
                Write::DeleteRule { id: rule.id.clone() }.described(summary)
            }));
            tightening.extend(self.dissolve(twins));
        }
        GroupPlan { is_open, tightening }
    }

    /// The rules that the members need, and whether the range of every member's subnet is known.
    fn rules(&self, balancer: &LoadBalancer, blueprint: &Blueprint, membership: &Membership) -> (Vec<Rule>, bool) {
        let service = self.wanted.service;
        let subnets =
            membership.targets.iter().map(|target| target.subnet.as_ref().or(balancer.vip_subnet_id.as_ref()));
        let ranges: BTreeSet<_> = subnets.map(|id| Some(self.observed.subnets.get(id?)?.cidr)).collect();
        let from_balancer: Vec<IpNet> = ranges.iter().flatten().copied().collect();
        // Under ovn, packets keep the client's address. Its monitors still come from the members' subnet.
        let mut from_clients =
            if blueprint.features.is_ovn { blueprint.sources.clone() } else { from_balancer.clone() };
        if blueprint.features.is_ovn && self.wanted.timing.is_some() {
            let is_covered = |range: &IpNet| blueprint.sources.iter().any(|source| source.contains(range));
            from_clients.extend(from_balancer.iter().filter(|range| !is_covered(range)));
        }
        let mut rules = Vec::new();
        for port in &service.ports {
            let node_port = port.node_port.into_iter();
            rules.extend(
                node_port.flat_map(|number| {
                    from_clients.iter().map(move |source| rule(port.protocol.name(), number, source))
                }),
            );
        }
        if let Some(number) = service.health_check_port {
            rules.extend(from_balancer.iter().map(|source| rule("TCP", number, source)));
        }
        (rules, !ranges.is_empty() && !ranges.contains(&None))
    }

    /// Neutron refuses to delete a group that a port is in.
    pub(super) fn dissolve(&self, groups: &[SecurityGroup]) -> Vec<Change> {
        let mut changes = Vec::new();
        for group in groups {
            let before = changes.len();
            let ports = self.observed.ports.iter().filter(|port| port.security_groups.contains(&group.id));
            changes.extend(ports.map(|port| place(&port.id, group, false)));
            let odd_ports = self.observed.odd_ports.iter().filter(|port| port.group.as_ref() == Some(&group.id));
            changes.extend(odd_ports.filter_map(|port| Some(place(port.record.text("id")?, group, false))));
            if changes.len() == before {
                changes
                    .push(Write::DeleteSecurityGroup { id: group.id.clone() }.described("delete the security group"));
            }
        }
        changes
    }
}

fn place(port: &str, group: &SecurityGroup, is_member: bool) -> Change {
    let summary = match is_member {
        true => format!("put the port {port} in the security group"),
        false => format!("take the port {port} out of the security group"),
    };
    Write::SetPortInGroup { port: port.to_owned(), group: group.id.clone(), is_member }.described(summary)
}

fn rule(protocol: &str, port: u16, source: &IpNet) -> Rule {
    Rule {
        direction: "ingress".to_owned(),
        ethertype: Family::of(source.addr()).to_string(),
        protocol: Some(protocol.to_ascii_lowercase()),
        port_range_min: Some(port),
        port_range_max: Some(port),
        remote_ip_prefix: Some(source.to_string()),
        ..Rule::default()
    }
}

fn describe(rule: &Rule) -> String {
    match (&rule.protocol, rule.port_range_min, &rule.remote_ip_prefix) {
        (Some(protocol), Some(port), Some(source)) => format!("{protocol} port {port} from {source}"),
        _ => format!("{} {}", rule.ethertype, rule.direction),
    }
}
