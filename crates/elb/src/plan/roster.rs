//! Which Nodes take a load balancer's traffic, and on which ENI.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Arc;

use mooring_aws::api::{Eni, Instance};
use mooring_balance::members::{exclusion, no_members, short_list, unknown_machines};
use mooring_cloud::load_balancer::{Backend, Member, Wiring};
use mooring_core::{Family, NodeAddress, parse_ip, primary_of};

use super::planner::{Facts, Planner};
use crate::keys::TARGETS;
use crate::model::{Health, Kind, instance_id};
use crate::wanted::{TargetType, Wanted};

const SELECTOR: &str = "the annotation target-node-labels";

pub(super) struct Roster<'a> {
    nodes: Vec<(&'a Backend, Verdict<'a>)>,
    chosen_ids: HashSet<Arc<str>>,
}

enum Verdict<'a> {
    Chosen(Choice<'a>),
    /// Nothing can be said of it just now, so a target that it has stays.
    Unknown(String),
    /// It should be a target, and cannot be made one. A target that it has stays.
    Unfit(&'static str),
    Excluded(String),
}

pub(super) struct Choice<'a> {
    /// The instance's id, or the address.
    pub id: Arc<str>,
    pub instance: &'a Instance,
    /// The one that takes the traffic.
    pub eni: &'a Eni,
    address: Option<IpAddr>,
}

/// How the targets that a load balancer has differ from those that it should have.
#[derive(Default)]
pub(super) struct Difference {
    pub missing: Vec<Arc<str>>,
    pub surplus: Vec<Arc<str>>,
    /// A Node's old address stays until its new one is healthy.
    pub awaits_health: bool,
}

impl<'a> Roster<'a> {
    pub fn new(planner: &mut Planner<'a>, wanted: &Wanted, target_type: TargetType) -> Self {
        let facts = planner.facts;
        let nodes: Vec<_> = facts.nodes.iter().map(|node| (node, verdict(facts, wanted, target_type, node))).collect();
        let mut roster = Self { nodes, chosen_ids: HashSet::new() };
        roster.chosen_ids = roster.chosen().map(|choice| choice.id.clone()).collect();
        roster.warn(planner, wanted.kind());
        roster
    }

    pub fn chosen(&self) -> impl Iterator<Item = &Choice<'a>> {
        self.nodes.iter().filter_map(|(_, verdict)| match verdict {
            Verdict::Chosen(choice) => Some(choice),
            _ => None,
        })
    }

    pub fn has_chosen(&self, id: &str) -> bool {
        self.chosen_ids.contains(id)
    }

    /// Whether the target is that of a Node of which nothing can be said just now.
    pub fn is_unknown(&self, id: &str) -> bool {
        !self.has_chosen(id) && matches!(self.verdict_on(id), Some(Verdict::Unknown(_)))
    }

    /// `health_of` tells of a target that the load balancer has.
    pub fn difference<'p>(
        &self,
        present: impl Iterator<Item = &'p Arc<str>>,
        health_of: impl Fn(&Arc<str>) -> Option<Health>,
    ) -> Difference {
        // One instance that is not running would fail the whole registration.
        let running = self.chosen().filter(|choice| choice.instance.is_running);
        let mut missing: Vec<_> =
            running.filter(|choice| health_of(&choice.id).is_none()).map(|choice| choice.id.clone()).collect();
        missing.sort_unstable();
        missing.dedup();
        let mut difference = Difference { missing, ..Difference::default() };
        for id in present.filter(|id| !self.has_chosen(id)) {
            match self.verdict_on(id) {
                Some(Verdict::Unknown(_) | Verdict::Unfit(_)) => {}
                Some(Verdict::Chosen(new)) if health_of(&new.id).is_none() => {}
                Some(Verdict::Chosen(new)) => {
                    difference.awaits_health = true;
                    let would_lose_traffic =
                        health_of(id) == Some(Health::Healthy) && health_of(&new.id) != Some(Health::Healthy);
                    if !would_lose_traffic {
                        difference.surplus.push(id.clone());
                    }
                }
                Some(Verdict::Excluded(_)) | None => difference.surplus.push(id.clone()),
            }
        }
        difference
    }

    /// That on the Node whose instance or address this is.
    fn verdict_on(&self, id: &str) -> Option<&Verdict<'a>> {
        let address = parse_ip(id);
        self.nodes.iter().find(|(node, _)| owns(node, id, address)).map(|(_, verdict)| verdict)
    }

    /// `present` are the targets that the load balancer has.
    pub fn members(&self, facts: Facts<'_>, present: &[&Arc<str>]) -> Vec<Member> {
        let first_address = |id: &str| facts.cloud.instances.get(id)?.enis.first()?.address;
        let mut unclaimed: Vec<(&str, Option<IpAddr>)> = present.iter().map(|id| (&***id, parse_ip(id))).collect();
        unclaimed.sort_unstable();
        unclaimed.dedup();
        let mut members = Vec::new();
        for (node, verdict) in &self.nodes {
            let own = unclaimed.extract_if(.., |(id, address)| owns(node, id, *address));
            let primary = primary_of(&node.addresses, Some(Family::V4));
            let present: Vec<IpAddr> =
                own.filter_map(|(id, address)| address.or_else(|| first_address(id)).or(primary)).collect();
            let (address, subnet, reason) = match verdict {
                Verdict::Chosen(choice) if !choice.instance.is_running => {
                    (present.first().copied(), None, "left as it is: its instance is not running".to_owned())
                }
                Verdict::Chosen(choice) if *choice.id == choice.instance.id => (
                    choice.address,
                    Some(choice.eni.subnet.clone()),
                    format!("the first ENI of the instance {}", choice.id),
                ),
                Verdict::Chosen(choice) => {
                    (choice.address, Some(choice.eni.subnet.clone()), "the Node's primary address".to_owned())
                }
                Verdict::Unknown(reason) => (present.first().copied(), None, format!("left as it is: {reason}")),
                Verdict::Unfit(reason) => (present.first().copied(), None, format!("left as it is: it has {reason}")),
                Verdict::Excluded(reason) => (None, None, reason.clone()),
            };
            members.push(Member {
                name: node.name.to_string(),
                address,
                subnet,
                reason,
                present,
                on_wrong_network: false,
            });
        }
        members.extend(unclaimed.into_iter().map(|(id, address)| Member {
            name: id.to_owned(),
            address: None,
            subnet: None,
            reason: "there is no such Node".to_owned(),
            present: address.into_iter().collect(),
            on_wrong_network: false,
        }));
        members
    }

    fn warn(&self, planner: &mut Planner<'_>, kind: Kind) {
        let names = |is_wanted: &dyn Fn(&Backend, &Verdict<'_>) -> bool| -> Vec<&str> {
            self.nodes.iter().filter(|(node, verdict)| is_wanted(node, verdict)).map(|(node, _)| &*node.name).collect()
        };
        // Every Node is unknown for a moment after it joins, which is no news.
        let unknown = names(&|node, verdict| node.initialised && matches!(verdict, Verdict::Unknown(_)));
        if !unknown.is_empty() {
            planner.planned.report.warnings.push(unknown_machines(&unknown));
        }
        if names(&|_, verdict| matches!(verdict, Verdict::Chosen(_) | Verdict::Unknown(_))).is_empty() {
            planner.planned.report.warnings.push(no_members());
        }
        for lack in [NO_TAG, OTHER_VPC, NO_ADDRESS] {
            let unfit = names(&|_, verdict| matches!(verdict, Verdict::Unfit(reason) if *reason == lack));
            if !unfit.is_empty() {
                let problem = format!("Nodes with {lack} are not registered: {}", short_list(&unfit));
                planner.warn(
                    "LoadBalancerMemberSkipped",
                    problem,
                    format!("correct that, or leave them out with {SELECTOR}"),
                );
            }
        }
        let elsewhere =
            names(&|node, verdict| matches!(verdict, Verdict::Chosen(choice) if has_primary_elsewhere(node, choice)));
        // It names one Node only, since each new text is an Event on every Service.
        if let Some(first) = elsewhere.first() {
            let problem = format!(
                "Traffic goes to each instance's first ENI, and some Nodes have their primary address on another, such as {first}"
            );
            let remedy = if kind == Kind::Network { "set" } else { "use a network load balancer with" };
            let fix = format!(
                "make sure that kube-proxy takes node ports on the first ENI, or {remedy} the annotation {TARGETS}: primary-addresses"
            );
            planner.warn("LoadBalancerPrimaryOnOtherInterface", problem, fix);
        }
    }
}

const NO_TAG: &str = "no cluster tag on the instance";
const OTHER_VPC: &str = "the ENI outside the cluster's VPC";
const NO_ADDRESS: &str = "no IPv4 primary address on an ENI";

fn verdict<'a>(facts: Facts<'a>, wanted: &Wanted, target_type: TargetType, node: &'a Backend) -> Verdict<'a> {
    if let Some(reason) = exclusion(node, &wanted.selector, SELECTOR) {
        return Verdict::Excluded(reason);
    }
    match &node.wiring {
        Wiring::Known(_) => {}
        Wiring::Unknown(reason) => return Verdict::Unknown(reason.to_string()),
        Wiring::Gone => return Verdict::Excluded("its machine is gone".to_owned()),
        Wiring::Foreign => return Verdict::Excluded("it is no EC2 instance of this region".to_owned()),
    }
    let Some(id) = instance_id(node) else { return Verdict::Unknown("the Node has no providerID yet".to_owned()) };
    let Some((id, instance)) = facts.cloud.instances.get_key_value(id) else {
        return Verdict::Unknown("EC2 did not show its instance".to_owned());
    };
    let Some(first_eni) = instance.enis.first() else {
        return Verdict::Unknown("its instance shows no ENI".to_owned());
    };
    if !instance.clusters.contains(&facts.cluster.id) {
        return Verdict::Unfit(NO_TAG);
    }
    if target_type == TargetType::Instances {
        let choice = Choice { id: id.clone(), instance, eni: first_eni, address: first_eni.address };
        return if instance.vpc == facts.cluster.vpc { Verdict::Chosen(choice) } else { Verdict::Unfit(OTHER_VPC) };
    }
    if !node.initialised {
        return Verdict::Unknown("the Node is not initialised, so its primary address may still change".to_owned());
    }
    let Some(address) = primary_of(&node.addresses, Some(Family::V4)) else { return Verdict::Unfit(NO_ADDRESS) };
    let subnet_of = |eni: &Eni| facts.cloud.inventory.subnets.get(&eni.subnet);
    // An address of a delegated prefix is listed on no ENI.
    let is_in_subnet =
        |eni: &&Eni| subnet_of(eni).and_then(|subnet| subnet.range).is_some_and(|range| range.contains(&address));
    match eni_that_lists(node, instance, address).or_else(|| instance.enis.iter().find(is_in_subnet)) {
        Some(eni) if eni.vpc != facts.cluster.vpc => Verdict::Unfit(OTHER_VPC),
        Some(eni) => Verdict::Chosen(Choice { id: address.to_string().into(), instance, eni, address: Some(address) }),
        None => Verdict::Unfit(NO_ADDRESS),
    }
}

fn eni_that_lists<'a>(node: &Backend, instance: &'a Instance, ip: IpAddr) -> Option<&'a Eni> {
    let Wiring::Known(nics) = &node.wiring else { return None };
    let nic = nics.iter().find(|nic| nic.addresses.iter().any(|address| address.ip == ip && !address.public))?;
    instance.enis.iter().find(|eni| eni.id == nic.id)
}

fn has_primary_elsewhere(node: &Backend, choice: &Choice<'_>) -> bool {
    let eni = primary_of(&node.addresses, None).and_then(|primary| eni_that_lists(node, choice.instance, primary));
    *choice.id == choice.instance.id && eni.is_some_and(|eni| eni.id != choice.eni.id)
}

/// `address` is the target's id as an address, if it is one.
fn owns(node: &Backend, id: &str, address: Option<IpAddr>) -> bool {
    let Some(ip) = address else { return instance_id(node) == Some(id) };
    let is_on_machine = match &node.wiring {
        Wiring::Known(nics) => nics.iter().flat_map(|nic| &nic.addresses).any(|address| address.ip == ip),
        _ => false,
    };
    is_on_machine || node.addresses.iter().filter_map(NodeAddress::ip).any(|listed| listed == ip)
}
