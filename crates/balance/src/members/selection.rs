//! From a verdict on each Node to the members of the whole load balancer.

use std::collections::HashMap;
use std::net::IpAddr;

use mooring_cloud::load_balancer::{Backend, Member, Notice};

use super::present::{PresentMember, PresentMembers, addresses_of};
use super::request::{Request, Subnet, SubnetRule};
use super::verdict::{Chooser, Target, Verdict};
use super::warnings;

pub struct Selection<'a> {
    /// One for each Node, in the Nodes' order, and then one for each member that belongs to no Node.
    pub choices: Vec<Choice<'a>>,
    /// The id of the subnet that addresses were chosen on. `None` if they are the Nodes' primary addresses.
    pub subnet: Option<&'a str>,
    pub warnings: Vec<Notice>,
}

pub struct Choice<'a> {
    /// `None` if it is left out.
    pub target: Option<Target<'a>>,
    /// Its `subnet` is left for the cloud to fill in.
    pub explanation: Member,
}

impl<'a> Selection<'a> {
    /// No two have the same address.
    pub fn targets(&self) -> impl Iterator<Item = &Target<'a>> {
        self.choices.iter().filter_map(|choice| choice.target.as_ref())
    }
}

pub fn select<'a>(request: &Request<'a>, nodes: &'a [Backend]) -> Selection<'a> {
    let chooser = Chooser { request, present: PresentMembers::new(&request.present, nodes) };
    let subnet = member_subnet(&chooser, nodes);
    let verdicts: Vec<_> = nodes.iter().map(|node| verdict_with_fallback(&chooser, node, subnet)).collect();

    // Chosen addresses are claimed first, so that a kept member never stands in the way of one.
    let mut owners: HashMap<IpAddr, &str> = HashMap::new();
    for verdict in &verdicts {
        if let Verdict::Chosen { target, .. } = verdict {
            owners.entry(target.ip).or_insert(&target.node.name);
        }
    }
    let none_is_chosen = owners.is_empty();

    let mut warnings = Vec::new();
    if subnet.is_none()
        && !none_is_chosen
        && let SubnetRule::Preferred(subnets) = &request.subnet_rule
        && let Some(&own_subnet) = subnets.last()
    {
        warnings.push(warnings::no_machine_on(own_subnet, request));
    }
    warnings.extend(node_warnings(request, nodes, &verdicts, none_is_chosen));

    let mut choices = Vec::new();
    for (node, verdict) in nodes.iter().zip(verdicts) {
        let (mut target, mut reason) = target_and_reason(&chooser, node, verdict, none_is_chosen);
        if let Some(Target { ip, .. }) = target {
            let owner = *owners.entry(ip).or_insert(&node.name);
            if owner != &*node.name {
                target = None;
                reason = format!("its address is the member of {owner}");
            }
        }
        let present = addresses_of(chooser.present.of(node));
        let explanation = Member {
            name: node.name.to_string(),
            address: target.map(|target| target.ip),
            subnet: None,
            reason,
            on_wrong_network: is_on_wrong_network(request, target, &present),
            present,
        };
        choices.push(Choice { target, explanation });
    }
    choices.extend(chooser.present.without_node().iter().map(|(name, members)| without_node(name, members)));
    Selection { choices, subnet: subnet.map(|subnet| subnet.id), warnings }
}

/// The subnet of each eligible Node's primary address, where the cloud knows it.
pub fn subnets_of_primaries<'a>(request: &Request<'a>, nodes: &'a [Backend]) -> Vec<&'a str> {
    let chooser = Chooser { request, present: PresentMembers::default() };
    let subnet_of_primary = |node| match chooser.verdict(node, None) {
        Verdict::Chosen { target, .. } => target.subnet,
        _ => None,
    };
    nodes.iter().filter_map(subnet_of_primary).collect()
}

fn member_subnet<'a>(chooser: &Chooser<'_, 'a>, nodes: &'a [Backend]) -> Option<Subnet<'a>> {
    match &chooser.request.subnet_rule {
        SubnetRule::Required(subnet) => Some(*subnet),
        SubnetRule::Preferred(subnets) => {
            subnets.iter().copied().find(|&subnet| nodes.iter().any(|node| is_on_subnet(chooser, node, subnet)))
        }
    }
}

fn is_on_subnet<'a>(chooser: &Chooser<'_, 'a>, node: &'a Backend, subnet: Subnet<'a>) -> bool {
    match chooser.verdict(node, Some(subnet)) {
        Verdict::Chosen { .. } => true,
        // Its present member speaks for it, so that an outage does not move the members to another subnet.
        Verdict::Unknown(_) => {
            chooser.kept_target(node).is_some_and(|kept| subnet.range.is_none() || subnet.contains(kept.ip))
        }
        Verdict::NoAddress | Verdict::Excluded(_) => false,
    }
}

/// A machine that is not on a subnet that is only preferred falls back to its Node's primary address.
fn verdict_with_fallback<'a>(chooser: &Chooser<'_, 'a>, node: &'a Backend, subnet: Option<Subnet<'a>>) -> Verdict<'a> {
    let verdict = chooser.verdict(node, subnet);
    let is_only_preferred = subnet.is_some() && chooser.request.required_subnet().is_none();
    if !is_only_preferred || !matches!(verdict, Verdict::NoAddress) {
        return verdict;
    }
    match chooser.verdict(node, None) {
        Verdict::Chosen { target, reason } => {
            let setting = chooser.request.setting_names.preferred_subnet;
            Verdict::Chosen { target, reason: format!("{reason}, as its machine is not on {setting}") }
        }
        other => other,
    }
}

fn target_and_reason<'a>(
    chooser: &Chooser<'_, 'a>,
    node: &'a Backend,
    verdict: Verdict<'a>,
    none_is_chosen: bool,
) -> (Option<Target<'a>>, String) {
    match verdict {
        Verdict::Chosen { target, reason } => (Some(target), reason),
        Verdict::Excluded(reason) => (None, reason),
        Verdict::Unknown(reason) => (chooser.kept_target(node), format!("left as it is: {reason}")),
        Verdict::NoAddress => {
            let missing = warnings::missing_address(chooser.request);
            match chooser.kept_target(node) {
                // A subnet that fits no machine is a slip in the settings, which must not cost all the members.
                Some(kept) if none_is_chosen => (Some(kept), format!("left as it is: every Node has {missing}")),
                _ => (None, format!("it has {missing}")),
            }
        }
    }
}

/// Whether one of a Node's present members lies outside the subnet of its chosen address, or else the required one.
fn is_on_wrong_network(request: &Request<'_>, target: Option<Target<'_>>, present: &[IpAddr]) -> bool {
    let right_range = match target {
        Some(chosen) if !chosen.is_kept => chosen.subnet.and_then(|id| request.ranges.get(id).copied()),
        _ => request.required_subnet().and_then(|subnet| subnet.range),
    };
    right_range.is_some_and(|range| present.iter().any(|ip| !range.contains(ip)))
}

fn node_warnings(
    request: &Request<'_>,
    nodes: &[Backend],
    verdicts: &[Verdict<'_>],
    none_is_chosen: bool,
) -> Vec<Notice> {
    let mut without_address = Vec::new();
    let mut unknown = Vec::new();
    for (node, verdict) in nodes.iter().zip(verdicts) {
        match verdict {
            Verdict::NoAddress => without_address.push(&*node.name),
            // Every Node is unknown for a moment after it joins, which is no news.
            Verdict::Unknown(_) if node.initialised => unknown.push(&*node.name),
            _ => {}
        }
    }
    let mut notices = Vec::new();
    if !without_address.is_empty() {
        notices.push(warnings::nodes_without_address(&without_address, none_is_chosen, request));
    }
    if !unknown.is_empty() {
        notices.push(warnings::unknown_machines(&unknown));
    }
    notices
}

fn without_node<'a>(name: &str, members: &[PresentMember<'_>]) -> Choice<'a> {
    let explanation = Member {
        name: name.to_owned(),
        address: None,
        subnet: None,
        reason: "there is no such Node".to_owned(),
        present: addresses_of(members),
        on_wrong_network: false,
    };
    Choice { target: None, explanation }
}
