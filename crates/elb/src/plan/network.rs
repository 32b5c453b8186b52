//! A network load balancer and its listeners.

use std::collections::BTreeSet;

use mooring_balance::annotations::IGNORED;
use mooring_cloud::load_balancer::{Ingress, Notice};

use super::network_rules::{self, InUse};
use super::planner::{Planner, SETTING_FIXED, count};
use super::roster::Roster;
use super::target_groups::{self, Readiness, target_ids};
use super::{own_group, placements, removal};
use crate::change::NetworkWrite;
use crate::model::{Kind, Listener, ListenerSettings, Network, TargetGroup};
use crate::wanted::{NetworkPort, NetworkWanted, PRESERVE_CLIENT_IP, TargetType, Wanted, hides_clients};

pub(super) fn ensure(planner: &mut Planner<'_>, wanted: &Wanted, shape: &NetworkWanted) -> Result<(), Notice> {
    let facts = planner.facts;
    let existing = facts.cloud.inventory.network.get(&facts.names.balancer);
    planner.planned.report.id = existing.map(|network| network.name.clone());
    let roster = Roster::new(planner, wanted, shape.target_type);
    let attached: Vec<&TargetGroup> =
        existing.into_iter().flat_map(|network| facts.cloud.attached_groups(network)).collect();
    let present: Vec<_> = attached.iter().flat_map(|group| target_ids(facts, group)).collect();
    if planner.lists_members {
        planner.planned.report.members = roster.members(facts, &present);
    }

    // AWS gives no security group to one that was made without.
    let takes_groups = facts.config.manages_network_groups && existing.is_none_or(|network| !network.groups.is_empty());
    let groups = takes_groups.then(|| own_group::ensure(planner, wanted, &[])).transpose()?;
    let mut nodes_are_open = false;
    match existing {
        Some(network) => {
            update(planner, wanted, shape, network, groups.as_ref())?;
            placements::follow_zones(planner, wanted, shape, network, &roster)?;
            let has_other_targets = present.iter().any(|id| !roster.has_chosen(id));
            let in_use = InUse { target_groups: attached.clone(), has_other_targets };
            nodes_are_open = network_rules::open_nodes(planner, wanted, shape, network, &roster, &in_use);
        }
        None => create(planner, wanted, shape, groups.as_ref())?,
    }

    let mut kept_groups = BTreeSet::new();
    for port in &shape.ports {
        let Some(group) = target_groups::find(facts, existing, port)? else {
            let name = target_groups::create(planner, wanted, shape, port);
            planner.planned.loose_parts.insert(name);
            continue;
        };
        kept_groups.insert(group.name.as_str());
        if attached.iter().all(|other| other.arn != group.arn) {
            planner.planned.loose_parts.insert(group.name.clone());
        }
        let readiness = target_groups::update(planner, wanted, shape, group, &roster, nodes_are_open);
        // Until the Nodes see clients' own addresses, the rule for health checks would let every client through.
        let would_let_all_in = shape.target_type == TargetType::PrimaryAddresses
            && !readiness.has_attributes
            && !wanted.allows_every_client();
        if let Some(network) = existing.filter(|_| !would_let_all_in) {
            let may_leave = |old: &TargetGroup| can_switch(planner, old, group, &readiness, &roster, nodes_are_open);
            let listener = facts.cloud.listeners.get(&network.arn).and_then(|listeners| listeners.get(&port.port));
            let old_group =
                listener.and_then(|listener| attached.iter().find(|old| old.arn == listener.settings.target_group));
            if old_group.is_none_or(|old| old.arn == group.arn || may_leave(old)) {
                ensure_listener(planner, wanted, network, port, group, listener);
            }
        }
    }
    removal::remove_target_groups(planner, &kept_groups);
    let own_kind = (takes_groups && wanted.groups.is_empty()).then_some(Kind::Network);
    removal::remove_own_groups(planner, &wanted.groups, own_kind);
    Ok(())
}

fn create(
    planner: &mut Planner<'_>,
    wanted: &Wanted,
    shape: &NetworkWanted,
    groups: Option<&own_group::Groups>,
) -> Result<(), Notice> {
    let placements = placements::for_new(planner.facts, wanted, shape)?;
    if groups.is_some_and(|groups| groups.ids.is_empty()) {
        return Ok(());
    }
    let balancer = Network {
        name: planner.facts.names.balancer.clone(),
        is_internal: wanted.is_internal,
        placements,
        groups: groups.map(|groups| groups.ids.clone()).unwrap_or_default(),
        ..Network::default()
    };
    let summary = format!("create the {} {}", Kind::Network, balancer.name);
    planner.change(summary, NetworkWrite::Create { balancer: Box::new(balancer), tags: planner.tags(wanted) });
    Ok(())
}

fn update(
    planner: &mut Planner<'_>,
    wanted: &Wanted,
    shape: &NetworkWanted,
    network: &Network,
    groups: Option<&own_group::Groups>,
) -> Result<(), Notice> {
    let arn = || network.arn.clone();
    if network.state == "failed" {
        return Err(Notice::failure(
            "AWS could not set the load balancer up",
            "delete it in AWS, and Mooring makes a new one",
        ));
    }
    planner.planned.report.ingress = Some(Ingress::Hostname(network.dns_name.clone()));
    match groups {
        Some(groups)
            if groups.are_ready && groups.ids.iter().collect::<BTreeSet<_>>() != network.groups.iter().collect() =>
        {
            let summary = format!("set the security groups to {}", groups.ids.join(", "));
            planner.change(summary, NetworkWrite::SetGroups { arn: arn(), groups: groups.ids.clone() });
        }
        None if !wanted.groups.is_empty() => {
            let problem =
                "The load balancer was made without a security group, so the annotation security-groups has no effect";
            planner.warn(SETTING_FIXED, problem, "remove the annotation, or make a new Service");
        }
        _ => {}
    }
    if hides_clients(&shape.group_attributes) && !wanted.allows_every_client() && network.groups.is_empty() {
        let problem = format!(
            "The source ranges have no effect, since with {PRESERVE_CLIENT_IP}=false the Nodes see only the load balancer"
        );
        planner.warn(
            IGNORED,
            problem,
            "remove that attribute, or make a new Service under NLBSecurityGroupMode = Managed",
        );
    }
    if let Some(words) = planner.differing_attributes(&wanted.attributes, &network.arn) {
        planner.change(
            format!("set {words}"),
            NetworkWrite::SetAttributes { arn: arn(), attributes: wanted.attributes.clone() },
        );
    }
    if let Some(tags) = planner.missing_tags(wanted, &network.arn) {
        planner.change(
            format!("add {} to the load balancer", count(tags.len(), "tag")),
            NetworkWrite::AddTags { arn: arn(), tags },
        );
    }
    for (port, listener) in planner.facts.cloud.listeners.get(&network.arn).into_iter().flatten() {
        if shape.ports.iter().all(|wanted| wanted.port != *port) {
            planner.change(
                format!("delete the listener on {port}"),
                NetworkWrite::DeleteListener { arn: arn(), listener: listener.clone() },
            );
        }
    }
    Ok(())
}

/// While the old group's node port still works, the new group must lose none of its targets.
fn can_switch(
    planner: &Planner<'_>,
    old: &TargetGroup,
    new: &TargetGroup,
    readiness: &Readiness,
    roster: &Roster<'_>,
    nodes_are_open: bool,
) -> bool {
    if old.shape.port != new.shape.port {
        return readiness.has_all_targets || target_ids(planner.facts, new).next().is_some();
    }
    nodes_are_open && readiness.has_all_targets && !target_ids(planner.facts, old).any(|id| roster.is_unknown(id))
}

fn ensure_listener(
    planner: &mut Planner<'_>,
    wanted: &Wanted,
    network: &Network,
    port: &NetworkPort,
    group: &TargetGroup,
    present: Option<&Listener>,
) {
    let settings = ListenerSettings {
        port: port.port,
        protocol: port.protocol.to_owned(),
        certificate: port.certificate.clone(),
        tls_policy: wanted.tls_policy.clone().filter(|_| port.certificate.is_some()),
        target_group: group.arn.clone(),
    };
    let (arn, words) = (network.arn.clone(), format!("on {}, {} to {}", port.port, port.protocol, group.name));
    match present {
        Some(listener) if is_satisfied(&listener.settings, &settings) => {}
        Some(listener) => {
            let listener = Listener { arn: listener.arn.clone(), settings };
            planner.change(format!("change the listener {words}"), NetworkWrite::ModifyListener { arn, listener });
        }
        None => planner.change(
            format!("add a listener {words}"),
            NetworkWrite::CreateListener { arn, settings, tags: planner.tags(wanted) },
        ),
    }
}

/// Without the annotation, a TLS listener keeps the policy that it has.
fn is_satisfied(present: &ListenerSettings, wanted: &ListenerSettings) -> bool {
    present.protocol == wanted.protocol
        && present.target_group == wanted.target_group
        && (wanted.certificate.is_none() || present.certificate == wanted.certificate)
        && (wanted.tls_policy.is_none() || present.tls_policy == wanted.tls_policy)
}
