//! The security group that lets a load balancer reach its members, under `manage-security-groups`.

use std::collections::{BTreeSet, HashSet};

use ipnet::IpNet;
use mooring_balance::firewall;
use mooring_core::Family;

use super::blueprint::Blueprint;
use super::planner::Planner;
use crate::change::{Change, Write};
use crate::members::Membership;
use crate::model::{LoadBalancer, Rule, SecurityGroup, describe_unreadable};
use crate::names::cut;

pub(super) struct GroupPlan {
    /// Every rule and attachment that traffic needs is there already.
    pub is_open: bool,
    /// What takes access away.
    pub revocations: Vec<Change>,
}

/// The ranges from which the load balancer reaches its members.
struct MemberRanges {
    known: Vec<IpNet>,
    /// There are members, and the range of each one's subnet is known. Otherwise no rule can be called surplus.
    is_complete: bool,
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
            return GroupPlan { is_open: true, revocations: self.delete_groups(&observed.security_groups) };
        }
        let Some((group, duplicates)) = observed.security_groups.split_first() else {
            let (name, service) = (wanted.names.security_group.clone(), wanted.service);
            let description =
                cut(format!("Lets the load balancer of {}/{} reach its Nodes", service.namespace, service.name));
            self.push(Write::CreateSecurityGroup { name, description }, "create the security group");
            return GroupPlan { is_open: false, revocations: Vec::new() };
        };
        let ranges = self.member_ranges(balancer, membership);
        if !ranges.is_complete && !membership.targets.is_empty() {
            let problem = "The range of a member's subnet cannot be read, so the security group has no rule for it";
            self.warn("LoadBalancerMemberUnknown", problem, "check that the credentials may read that subnet");
        }
        if let Some(unreadable) = observed.unreadable_ports.first() {
            let problem = format!(
                "A port's security groups are left as they are, since {}",
                describe_unreadable("port", &unreadable.record)
            );
            self.warn("LoadBalancerMemberUnknown", problem, "ask the cloud's operator to look at that port");
        }

        let rules = self.rules(blueprint, &ranges.known);
        let mut openings = missing_rules(group, &rules);
        openings.extend(self.ports_to_add(group, membership));
        let is_open = openings.is_empty();
        self.changes.extend(openings);

        let mut revocations = self.ports_to_remove(group, membership);
        // An old rule or a duplicate group may be what carries the traffic, until the new ones are in place.
        if is_open {
            if ranges.is_complete {
                revocations.extend(surplus_rules(group, &rules));
            }
            revocations.extend(self.delete_groups(duplicates));
        }
        GroupPlan { is_open, revocations }
    }

    fn member_ranges(&self, balancer: &LoadBalancer, membership: &Membership) -> MemberRanges {
        let mut known = BTreeSet::new();
        let mut is_complete = !membership.targets.is_empty();
        for target in &membership.targets {
            let id = target.subnet.as_ref().or(balancer.vip_subnet_id.as_ref());
            match id.and_then(|id| self.observed.subnets.get(id)) {
                Some(subnet) => known.extend([subnet.cidr]),
                None => is_complete = false,
            }
        }
        MemberRanges { known: known.into_iter().collect(), is_complete }
    }

    fn rules(&self, blueprint: &Blueprint, member_ranges: &[IpNet]) -> Vec<Rule> {
        let traffic_sources = self.traffic_sources(blueprint, member_ranges);
        firewall::rules(self.wanted.service, &traffic_sources, member_ranges).into_iter().map(neutron_rule).collect()
    }

    /// The ranges that packets for the node ports come from.
    fn traffic_sources(&self, blueprint: &Blueprint, member_ranges: &[IpNet]) -> Vec<IpNet> {
        if !blueprint.features.is_ovn {
            return member_ranges.to_vec();
        }
        // Under ovn, packets keep the client's address. Its monitors still come from the members' subnet.
        let mut sources = blueprint.sources.clone();
        if self.wanted.timing.is_some() {
            let is_covered = |range: &IpNet| blueprint.sources.iter().any(|source| source.contains(range));
            sources.extend(member_ranges.iter().filter(|range| !is_covered(range)));
        }
        sources
    }

    fn ports_to_add(&self, group: &SecurityGroup, membership: &Membership) -> Vec<Change> {
        let needed = member_ports(membership);
        let mut changes = Vec::new();
        for port in &self.observed.ports {
            let takes_groups = port.port_security_enabled != Some(false);
            if needed.contains(&port.id) && takes_groups && !port.security_groups.contains(&group.id) {
                changes.push(add_to_group(&port.id, group));
            }
        }
        changes
    }

    fn ports_to_remove(&self, group: &SecurityGroup, membership: &Membership) -> Vec<Change> {
        let needed = member_ports(membership);
        let addresses: HashSet<_> = membership.targets.iter().map(|target| target.ip).collect();
        let mut changes = Vec::new();
        for port in &self.observed.ports {
            // Where a machine cannot be read, its member's address is all that tells its port.
            let holds_a_member = port.fixed_ips.iter().any(|fixed| addresses.contains(&fixed.ip_address));
            if port.security_groups.contains(&group.id) && !needed.contains(&port.id) && !holds_a_member {
                changes.push(remove_from_group(&port.id, group));
            }
        }
        changes
    }

    /// Neutron refuses to delete a group that a port is in, so one plan empties it and the next deletes it.
    pub(super) fn delete_groups(&self, groups: &[SecurityGroup]) -> Vec<Change> {
        let mut changes = Vec::new();
        for group in groups {
            let before = changes.len();
            let ports = self.observed.ports.iter().filter(|port| port.security_groups.contains(&group.id));
            changes.extend(ports.map(|port| remove_from_group(&port.id, group)));
            let unreadable_ports =
                self.observed.unreadable_ports.iter().filter(|port| port.group.as_ref() == Some(&group.id));
            changes.extend(unreadable_ports.filter_map(|port| Some(remove_from_group(port.record.text("id")?, group))));
            if changes.len() == before {
                changes
                    .push(Write::DeleteSecurityGroup { id: group.id.clone() }.described("delete the security group"));
            }
        }
        changes
    }
}

fn member_ports(membership: &Membership) -> HashSet<&String> {
    membership.targets.iter().filter_map(|target| target.port.as_ref()).collect()
}

fn missing_rules(group: &SecurityGroup, needed: &[Rule]) -> Vec<Change> {
    let mut changes = Vec::new();
    for rule in needed.iter().filter(|rule| !is_among(rule, &group.security_group_rules)) {
        let write = Write::CreateRule { group: group.id.clone(), rule: rule.clone() };
        changes.push(write.described(format!("add the security group rule for {}", describe(rule))));
    }
    changes
}

fn surplus_rules(group: &SecurityGroup, needed: &[Rule]) -> Vec<Change> {
    let mut changes = Vec::new();
    for rule in group.security_group_rules.iter().filter(|rule| !is_among(rule, needed)) {
        let write = Write::DeleteRule { id: rule.id.clone() };
        changes.push(write.described(format!("delete the security group rule for {}", describe(rule))));
    }
    changes
}

fn is_among(rule: &Rule, rules: &[Rule]) -> bool {
    rules.iter().any(|other| other.is_equivalent(rule))
}

fn add_to_group(port: &str, group: &SecurityGroup) -> Change {
    let write = Write::SetPortInGroup { port: port.to_owned(), group: group.id.clone(), is_member: true };
    write.described(format!("put the port {port} in the security group"))
}

fn remove_from_group(port: &str, group: &SecurityGroup) -> Change {
    let write = Write::SetPortInGroup { port: port.to_owned(), group: group.id.clone(), is_member: false };
    write.described(format!("take the port {port} out of the security group"))
}

fn neutron_rule(firewall::Rule { protocol, port, source }: firewall::Rule) -> Rule {
    Rule {
        direction: "ingress".to_owned(),
        ethertype: Family::of(source.addr()).to_string(),
        protocol: Some(protocol.name().to_ascii_lowercase()),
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
