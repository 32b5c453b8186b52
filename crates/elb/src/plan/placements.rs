//! A network load balancer's zones and fixed addresses.

use std::collections::BTreeSet;

use mooring_cloud::load_balancer::Notice;
use mooring_core::parse_ip;

use super::planner::{Facts, Planner, SETTING_FIXED};
use super::roster::Roster;
use super::subnets;
use crate::change::NetworkWrite;
use crate::keys::PREFIX;
use crate::model::{Network, Placement, Subnet, scheme};
use crate::wanted::{NetworkWanted, Wanted};

pub(super) fn for_new(facts: Facts<'_>, wanted: &Wanted, shape: &NetworkWanted) -> Result<Vec<Placement>, Notice> {
    let subnets = subnets::for_new(facts, wanted)?;
    let ids: Vec<&str> = subnets.iter().map(|subnet| subnet.id.as_str()).collect();
    let refusal = |name: &str, problem: String, fix: &str| {
        Notice::failure(format!("The annotation {PREFIX}{name} {problem}"), fix)
    };
    for (name, items, needs_internal) in
        [("eip-allocations", &shape.allocations, false), ("private-ipv4-addresses", &shape.private_addresses, true)]
    {
        if !items.is_empty() && needs_internal != wanted.is_internal {
            return Err(refusal(
                name,
                format!("is only for an {} load balancer", scheme(needs_internal)),
                "remove it, or change the annotation internal",
            ));
        }
        if !items.is_empty() && items.len() != subnets.len() {
            let problem = format!("lists {}, and the load balancer's subnets are {}", items.len(), ids.join(", "));
            return Err(refusal(name, problem, "list one for each subnet, in that order"));
        }
    }
    for (address, subnet) in shape.private_addresses.iter().zip(&subnets) {
        if !subnet.range.zip(parse_ip(address)).is_some_and(|(range, ip)| range.contains(&ip)) {
            let fix = format!("list the addresses in the order of {}", ids.join(", "));
            return Err(refusal(
                "private-ipv4-addresses",
                format!("has {address}, which lies outside {}", subnet.id),
                &fix,
            ));
        }
    }
    let placement = |(position, subnet): (usize, &&Subnet)| Placement {
        subnet: subnet.id.clone(),
        allocation: shape.allocations.get(position).cloned(),
        private_address: shape.private_addresses.get(position).cloned(),
    };
    Ok(subnets.iter().enumerate().map(placement).collect())
}

/// Adds the zones that have Nodes, since a target outside the load balancer's zones gets no traffic. No subnet is
/// ever taken away, which would end the connections through it.
pub(super) fn follow_zones(
    planner: &mut Planner<'_>,
    wanted: &Wanted,
    shape: &NetworkWanted,
    network: &Network,
    roster: &Roster<'_>,
) -> Result<(), Notice> {
    if !planner.check_scheme(wanted, network.is_internal) {
        return Ok(());
    }
    let facts = planner.facts;
    let present: BTreeSet<String> = network.placements.iter().map(|placement| placement.subnet.clone()).collect();
    let chosen = subnets::choose(facts, wanted, &present)?;
    warn_of_edits(planner, wanted, shape, network, &chosen);

    let zones: Option<BTreeSet<&String>> =
        present.iter().map(|id| Some(&facts.cloud.inventory.subnets.get(id)?.zone)).collect();
    let Some(zones) = zones else { return Ok(()) };
    let lacking: BTreeSet<&String> =
        roster.chosen().map(|choice| &choice.instance.zone).filter(|zone| !zones.contains(zone)).collect();
    let has_fixed_addresses =
        !shape.private_addresses.is_empty() || network.placements.iter().any(|each| each.allocation.is_some());
    let mut placements = network.placements.clone();
    let mut added = Vec::new();
    for zone in lacking {
        let fix = match chosen.iter().find(|subnet| subnet.zone == *zone) {
            _ if has_fixed_addresses => {
                "its addresses are fixed, so add the zone in AWS with an address of your choice"
            }
            None if wanted.subnets.is_empty() => "give the zone a subnet that the load balancer may use",
            None => "add a subnet of that zone to the annotation subnets",
            Some(_) if !facts.rights.may_add_zones => "allow elasticloadbalancing:SetSubnets, or add the zone in AWS",
            Some(subnet) => {
                placements.push(Placement { subnet: subnet.id.clone(), ..Placement::default() });
                added.push(subnet.id.as_str());
                continue;
            }
        };
        planner.warn(
            "LoadBalancerZoneMissing",
            format!("The Nodes in {zone} get no traffic, since the load balancer is not in that zone"),
            fix,
        );
    }
    if !added.is_empty() {
        planner.change(
            format!("add the subnet {}", added.join(" and ")),
            NetworkWrite::SetSubnets { arn: network.arn.clone(), placements },
        );
    }
    Ok(())
}

fn warn_of_edits(
    planner: &mut Planner<'_>,
    wanted: &Wanted,
    shape: &NetworkWanted,
    network: &Network,
    chosen: &[&Subnet],
) {
    let placements = &network.placements;
    let lacks = |asked: &[String], field: fn(&Placement) -> &Option<String>| {
        asked.iter().any(|item| placements.iter().all(|placement| field(placement).as_ref() != Some(item)))
    };
    let has_other_subnet = placements.iter().any(|placement| chosen.iter().all(|subnet| subnet.id != placement.subnet));
    for (name, differs) in [
        ("subnets", !wanted.subnets.is_empty() && has_other_subnet),
        ("eip-allocations", lacks(&shape.allocations, |placement| &placement.allocation)),
        ("private-ipv4-addresses", lacks(&shape.private_addresses, |placement| &placement.private_address)),
    ] {
        if differs {
            let problem = format!(
                "The load balancer differs from the annotation {PREFIX}{name}, and keeps what it was made with"
            );
            planner.warn(SETTING_FIXED, problem, "put the annotation back, or make a new Service");
        }
    }
}
