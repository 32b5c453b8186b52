//! Chooses each Node's member address. Octavia takes any address with any subnet, so nothing else checks this.

mod chooser;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;

use mooring_cloud::load_balancer::{self, Backend, Notice};

use crate::model::Observed;
use crate::wanted::Wanted;
use chooser::{Chooser, Verdict, label};

const NAMES_IN_A_WARNING: usize = 5;

/// Where one Node takes traffic.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    pub node: String,
    pub ip: IpAddr,
    pub subnet: Option<String>,
    /// The Neutron port that has the address, where that is known.
    pub port: Option<String>,
}

pub(crate) struct Membership {
    /// By Node name. No two have the same address.
    pub targets: Vec<Target>,
    /// The targets that only the present pools tell of. One that left every pool could not be put back.
    pub kept: HashSet<IpAddr>,
    pub explained: Vec<load_balancer::Member>,
    pub warnings: Vec<Notice>,
}

/// `vip_subnet` is the load balancer's own, where that is known.
pub(crate) fn choose(
    wanted: &Wanted<'_>,
    backends: &[Backend],
    observed: &Observed,
    vip_subnet: Option<&str>,
) -> Membership {
    let chooser = Chooser::new(wanted, backends, &observed.listeners);
    let mut warnings = Vec::new();
    let home = chooser.home(backends, &observed.subnets, &mut warnings);
    let verdicts: Vec<_> = backends.iter().map(|node| (node, chooser.verdict_with_routing(node, home))).collect();
    let mut taken: HashMap<IpAddr, &str> = HashMap::new();
    for (node, verdict) in &verdicts {
        if let Verdict::Chosen(target, _) | Verdict::Routed(target) = verdict {
            taken.entry(target.ip).or_insert(&node.name);
        }
    }
    let chosen: HashSet<IpAddr> = taken.keys().copied().collect();
    // A subnet that fits no machine is a slip in the settings, which must not cost the Service all its members.
    let fits_nobody = taken.is_empty();
    let lack = match home.filter(|_| wanted.placement.member_subnet.is_some()) {
        Some(home) => format!("no {} address on the member subnet {}", chooser.family, home.label),
        None => format!("no {} address", chooser.family),
    };

    let (mut targets, mut explained) = (Vec::new(), Vec::new());
    for (node, verdict) in &verdicts {
        let kept = || chooser.present_target(node);
        let (target, reason) = match verdict {
            Verdict::Chosen(target, reason) => (Some(target.clone()), reason.clone()),
            Verdict::Routed(target) => {
                (Some(target.clone()), "the Node's primary address, as its machine is not on subnet-id".to_owned())
            }
            Verdict::Unsure(why) => (kept(), format!("left as it is: {why}")),
            Verdict::Unfit if fits_nobody && kept().is_some() => {
                (kept(), format!("left as it is: every Node has {lack}"))
            }
            Verdict::Unfit => (None, format!("it has {lack}")),
            Verdict::Out(why) => (None, (*why).to_owned()),
        };
        let (mut target, reason) = match target.as_ref().map(|target| *taken.entry(target.ip).or_insert(&node.name)) {
            Some(owner) if *owner != *node.name => (None, format!("its address is the member of {owner}")),
            _ => (target, reason),
        };
        let present = chooser.present_addresses(&node.name);
        let own_subnet = target.as_ref().and_then(|target| observed.subnets.get(target.subnet.as_ref()?));
        let mut right_range = home.filter(|_| wanted.placement.member_subnet.is_some()).and_then(|home| home.range);
        if let (Some(target), Verdict::Chosen(..) | Verdict::Routed(_)) = (&mut target, verdict) {
            right_range = own_subnet.map(|subnet| subnet.cidr);
            let reached_from = match home {
                Some(home) => Some(home.id),
                // The load balancer has one port on a network, and Neutron keeps a port within one segment.
                None if own_subnet.is_some_and(|subnet| subnet.segment_id.is_some()) => vip_subnet,
                None => target.subnet.as_deref(),
            };
            target.subnet = chooser.member_subnet(target, reached_from);
        }
        let subnet = target.as_ref().and_then(|target| target.subnet.as_deref());
        explained.push(load_balancer::Member {
            name: node.name.to_string(),
            address: target.as_ref().map(|target| target.ip),
            subnet: subnet.map(|id| label(id, &observed.subnets).to_owned()),
            reason,
            on_wrong_network: right_range.is_some_and(|range| present.iter().any(|ip| !range.contains(ip))),
            present,
        });
        targets.extend(target);
    }
    explained.extend(chooser.strangers(backends));

    let names = |test: fn(&Backend, &Verdict) -> bool| {
        some_of(verdicts.iter().filter(|(node, verdict)| test(node, verdict)).map(|(node, _)| &*node.name))
    };
    if let Some(names) = names(|_, verdict| matches!(verdict, Verdict::Unfit)) {
        let problem = match fits_nobody {
            true => format!("Every Node has {lack}, so members stay as they are: {names}"),
            false => format!("Nodes with {lack} are left out: {names}"),
        };
        let fix = "attach their machines to it, correct member-subnet-id, or leave them out with node-selector";
        warnings.push(Notice::new("LoadBalancerMemberSkipped", problem, fix));
    }
    if let Some(names) = names(|node, verdict| node.initialised && matches!(verdict, Verdict::Unsure(_))) {
        let problem =
            format!("The addresses of these Nodes' machines are not known, so their members stay as they are: {names}");
        warnings.push(Notice::new(
            "LoadBalancerMemberUnknown",
            problem,
            "run mooring explain on this Service to see why",
        ));
    }
    let kept = targets.iter().map(|target| target.ip).filter(|ip| !chosen.contains(ip)).collect();
    Membership { targets, kept, explained, warnings }
}

/// The subnet that most Nodes have their primary address on, for a load balancer whose own is not set.
pub(crate) fn commonest_subnet(wanted: &Wanted<'_>, backends: &[Backend], targets: &[Target]) -> Option<String> {
    let chooser = Chooser::new(wanted, &[], &[]);
    let of_primary = |node| match chooser.verdict(node, None) {
        Verdict::Chosen(target, _) => target.subnet,
        _ => None,
    };
    let commonest = |subnets: Vec<String>| {
        let mut counts = BTreeMap::<String, usize>::new();
        subnets.into_iter().for_each(|subnet| *counts.entry(subnet).or_default() += 1);
        counts.into_iter().rev().max_by_key(|(_, count)| *count).map(|(subnet, _)| subnet)
    };
    commonest(backends.iter().filter_map(of_primary).collect())
        .or_else(|| commonest(targets.iter().filter_map(|target| target.subnet.clone()).collect()))
}

/// `a, b, c, d, e and 7 more`, or `None` for no names.
fn some_of<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<String> {
    let shown = names.by_ref().take(NAMES_IN_A_WARNING).collect::<Vec<_>>().join(", ");
    match names.count() {
        _ if shown.is_empty() => None,
        0 => Some(shown),
        more => Some(format!("{shown} and {more} more")),
    }
}
