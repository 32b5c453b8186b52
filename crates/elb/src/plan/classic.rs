//! A classic load balancer.

use std::collections::BTreeSet;

use mooring_cloud::load_balancer::{Ingress, Notice};

use super::own_group::{self, Groups};
use super::planner::{Planner, SETTING_FIXED, count};
use super::roster::Roster;
use super::subnets::{self, FREE_ADDRESSES_NEEDED};
use super::{classic_rules, removal};
use crate::change::ClassicWrite;
use crate::model::{Classic, ClassicListener, Health, Kind, Subnet};
use crate::names::{PROXY_POLICY, TLS_POLICY_PREFIX};
use crate::wanted::{ClassicWanted, TargetType, Wanted};

const MOST_INSTANCES_IN_A_CALL: usize = 200;

pub(super) fn ensure(planner: &mut Planner<'_>, wanted: &Wanted, shape: &ClassicWanted) -> Result<(), Notice> {
    let facts = planner.facts;
    let existing = facts.cloud.inventory.classic.get(&facts.names.balancer);
    planner.planned.report.id = existing.map(|classic| classic.name.clone());
    let roster = Roster::new(planner, wanted, TargetType::Instances);
    if planner.lists_members {
        let present: Vec<_> = existing.iter().flat_map(|classic| &classic.instances).collect();
        planner.planned.report.members = roster.members(facts, &present);
    }
    let groups = own_group::ensure(planner, wanted, &shape.extra_groups)?;
    match existing {
        Some(classic) => update(planner, wanted, shape, classic, &groups, &roster)?,
        None => {
            let subnets = subnets::for_new(facts, wanted)?;
            create(planner, wanted, shape, &groups, &subnets);
            planner.planned.loose_parts.extend(planner.noted_groups());
        }
    }
    removal::remove_target_groups(planner, &BTreeSet::new());
    removal::remove_own_groups(planner, &groups.ids, wanted.groups.is_empty().then_some(Kind::Classic));
    Ok(())
}

fn create(planner: &mut Planner<'_>, wanted: &Wanted, shape: &ClassicWanted, groups: &Groups, subnets: &[&Subnet]) {
    if groups.ids.is_empty() {
        return;
    }
    let balancer = Classic {
        name: planner.facts.names.balancer.clone(),
        is_internal: wanted.is_internal,
        subnets: subnets.iter().map(|subnet| subnet.id.clone()).collect(),
        groups: groups.ids.clone(),
        listeners: shape.listeners.iter().map(|listener| (listener.port, listener.clone())).collect(),
        ..Classic::default()
    };
    let summary = format!("create the {} {}", Kind::Classic, balancer.name);
    planner.change(summary, ClassicWrite::Create { balancer: Box::new(balancer), tags: planner.tags(wanted) });
}

fn update<'a>(
    planner: &mut Planner<'a>,
    wanted: &Wanted,
    shape: &ClassicWanted,
    classic: &Classic,
    groups: &Groups,
    roster: &Roster<'a>,
) -> Result<(), Notice> {
    planner.planned.report.ingress = Some(Ingress::Hostname(classic.dns_name.clone()));
    let nodes_are_open = classic_rules::open_nodes(planner, &groups.ids, classic, roster);
    let has_them = groups.ids.iter().collect::<BTreeSet<_>>() == classic.groups.iter().collect();
    let keeps_source = groups.ids.first().is_some_and(|source| classic.groups.contains(source));
    if !has_them && (keeps_source || (groups.are_ready && nodes_are_open)) {
        planner.change(
            format!("set the security groups to {}", groups.ids.join(", ")),
            ClassicWrite::SetGroups(groups.ids.clone()),
        );
    }
    if planner.check_scheme(wanted, classic.is_internal) {
        follow_subnets(planner, classic, &subnets::choose(planner.facts, wanted, &classic.subnets)?);
    }
    ensure_listeners(planner, shape, classic);
    ensure_proxy_protocol(planner, shape, classic);
    ensure_tls_policy(planner, wanted, shape, classic);
    let mut check = classic.check.clone();
    // AWS keeps the protocol in the case that it was given.
    if let Some((protocol, rest)) = check.target.split_once(':') {
        check.target = format!("{}:{rest}", protocol.to_ascii_uppercase());
    }
    if check != shape.check {
        planner.change(
            format!("set the health check to {}", shape.check.target),
            ClassicWrite::SetCheck(shape.check.clone()),
        );
    }
    if let Some(words) = planner.differing_attributes(&wanted.attributes, &classic.name) {
        planner.change(format!("set {words}"), ClassicWrite::SetAttributes(wanted.attributes.clone()));
    }
    if let Some(tags) = planner.missing_tags(wanted, &classic.name) {
        planner.change(format!("add {} to the load balancer", count(tags.len(), "tag")), ClassicWrite::AddTags(tags));
    }
    let difference =
        roster.difference(classic.instances.iter(), |id| classic.instances.contains(id).then_some(Health::Unproven));
    for ids in difference.missing.chunks(MOST_INSTANCES_IN_A_CALL) {
        planner.change(format!("register {}", count(ids.len(), "instance")), ClassicWrite::Register(ids.to_vec()));
    }
    for ids in difference.surplus.chunks(MOST_INSTANCES_IN_A_CALL) {
        planner.change(format!("deregister {}", count(ids.len(), "instance")), ClassicWrite::Deregister(ids.to_vec()));
    }
    Ok(())
}

/// New zones come first, and then one old subnet goes at a time, so that the load balancer is never out of two zones.
fn follow_subnets(planner: &mut Planner<'_>, classic: &Classic, chosen: &[&Subnet]) {
    let known = &planner.facts.cloud.inventory.subnets;
    let zone_of = |id: &String| known.get(id).map(|subnet| &subnet.zone);
    let missing: Vec<&Subnet> = chosen.iter().copied().filter(|subnet| !classic.subnets.contains(&subnet.id)).collect();
    let in_free_zones: Vec<_> =
        missing.iter().filter(|subnet| classic.subnets.iter().all(|id| zone_of(id) != Some(&subnet.zone))).collect();
    for subnet in &in_free_zones {
        planner.change(format!("attach the subnet {}", subnet.id), ClassicWrite::AttachSubnet(subnet.id.clone()));
    }
    let unwanted = classic.subnets.iter().find(|id| chosen.iter().all(|subnet| subnet.id != **id));
    let Some(unwanted) = unwanted.filter(|_| in_free_zones.is_empty() && !chosen.is_empty()) else { return };
    let successor = missing.iter().find(|subnet| Some(&subnet.zone) == zone_of(unwanted));
    match successor {
        Some(new) if classic.subnets.len() == 1 => {
            let problem =
                format!("The load balancer cannot move from its only subnet {unwanted} to {} in the same zone", new.id);
            planner.warn(SETTING_FIXED, problem, "give it a subnet of another zone while it moves");
        }
        Some(new) if new.free_addresses < FREE_ADDRESSES_NEEDED => {
            let problem = format!("The load balancer stays in {unwanted}, since {} has too few free addresses", new.id);
            planner.warn(SETTING_FIXED, problem, format!("free {FREE_ADDRESSES_NEEDED} addresses there"));
        }
        _ => planner.change(format!("detach the subnet {unwanted}"), ClassicWrite::DetachSubnet(unwanted.clone())),
    }
}

fn ensure_listeners(planner: &mut Planner<'_>, shape: &ClassicWanted, classic: &Classic) {
    for &port in classic.listeners.keys().filter(|&&port| shape.listeners.iter().all(|listener| listener.port != port))
    {
        planner.change(format!("delete the listener on {port}"), ClassicWrite::DeleteListener(port));
    }
    for new in &shape.listeners {
        match classic.listeners.get(&new.port) {
            Some(old) if old == new => {}
            Some(old) => {
                let write = ClassicWrite::ReplaceListener { old: old.clone(), new: new.clone() };
                planner.change(format!("replace the listener on {} by {}", new.port, in_words(new)), write);
            }
            None => planner.change(
                format!("add a listener on {}, {}", new.port, in_words(new)),
                ClassicWrite::CreateListener(new.clone()),
            ),
        }
    }
}

fn in_words(listener: &ClassicListener) -> String {
    let certificate = listener.certificate.as_ref().map(|arn| format!(" with {arn}")).unwrap_or_default();
    format!("{} to {} {}{certificate}", listener.protocol, listener.node_protocol, listener.node_port)
}

/// Returns whether the load balancer has it already.
fn ensure_policy(planner: &mut Planner<'_>, classic: &Classic, policy: &str) -> bool {
    let exists = classic.policies.contains(policy);
    if !exists {
        planner.change(format!("create the policy {policy}"), ClassicWrite::CreatePolicy(policy.to_owned()));
    }
    exists
}

fn ensure_proxy_protocol(planner: &mut Planner<'_>, shape: &ClassicWanted, classic: &Classic) {
    let mut wanted_ports = BTreeSet::new();
    if shape.uses_proxy_protocol {
        if !ensure_policy(planner, classic, PROXY_POLICY) {
            return;
        }
        wanted_ports.extend(shape.listeners.iter().map(|listener| listener.node_port));
    }
    for &node_port in wanted_ports.iter().chain(classic.backend_policies.keys()).collect::<BTreeSet<_>>() {
        let mut policies = classic.backend_policies.get(&node_port).cloned().unwrap_or_default();
        let (is_on, is_wanted) =
            (policies.iter().any(|policy| policy == PROXY_POLICY), wanted_ports.contains(&node_port));
        if is_on != is_wanted {
            policies.retain(|policy| policy != PROXY_POLICY);
            policies.extend(is_wanted.then(|| PROXY_POLICY.to_owned()));
            let summary = format!(
                "turn the PROXY protocol {} for the node port {node_port}",
                if is_wanted { "on" } else { "off" }
            );
            planner.change(summary, ClassicWrite::SetBackendPolicies { node_port, policies });
        }
    }
}

/// Without the annotation, a listener keeps the policy that it has.
fn ensure_tls_policy(planner: &mut Planner<'_>, wanted: &Wanted, shape: &ClassicWanted, classic: &Classic) {
    let Some(reference) = &wanted.tls_policy else { return };
    let policy = format!("{TLS_POLICY_PREFIX}{reference}");
    let is_ready = |listener: &&ClassicListener| {
        listener.certificate.is_some() && classic.listeners.get(&listener.port) == Some(listener)
    };
    let lacks_it = |port: &u16| classic.listener_policies.get(port).is_none_or(|policies| !policies.contains(&policy));
    let ports: Vec<u16> =
        shape.listeners.iter().filter(is_ready).map(|listener| listener.port).filter(lacks_it).collect();
    if ports.is_empty() || !ensure_policy(planner, classic, &policy) {
        return;
    }
    for port in ports {
        planner.change(
            format!("give the listener on {port} the policy {reference}"),
            ClassicWrite::SetListenerPolicy { port, policy: policy.clone() },
        );
    }
}
