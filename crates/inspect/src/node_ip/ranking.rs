//! The host as a machine, and the decision on it.

use std::net::IpAddr;
use std::sync::Arc;

use mooring_core::{
    AddressType, Candidate, Decision, Family, Fleet, Machine, Nic, NicKind, Node, NodeAddress, Verdict, decide,
};

use super::question::{HostNetwork, Question};

pub(super) struct Ranking<'a> {
    pub question: &'a Question<'a>,
    pub host: &'a dyn HostNetwork,
    pub machine: Machine,
    pub decision: Decision,
}

impl<'a> Ranking<'a> {
    pub fn new(question: &'a Question<'a>, host: &'a dyn HostNetwork) -> Self {
        // Whose default route counts depends on the leading family, which only a decision tells.
        let ipv4_first = Self::by_routes_of(Family::V4, question, host);
        let ipv6_leads = ipv4_first.primaries().next().is_some_and(|first| first.ip.is_ipv6());
        if ipv6_leads { Self::by_routes_of(Family::V6, question, host) } else { ipv4_first }
    }

    fn by_routes_of(leading: Family, question: &'a Question<'a>, host: &'a dyn HostNetwork) -> Self {
        let Question { policy, labels, earlier, .. } = *question;
        let mut machine = host.machine(leading, earlier);
        // A tunnel or a dummy device counts once the policy names it.
        for nic in &mut machine.nics {
            if nic.kind == NicKind::Guest && policy.names_nic(labels, nic) {
                nic.kind = NicKind::Machine;
            }
        }
        if earlier.is_empty() && routes_ask_for_ipv6(question, host, &machine) {
            // This is the weakest layer, so the policy's own `families` still overrides it.
            Arc::make_mut(&mut machine.stock_rules).families = vec![Family::V6, Family::V4];
        }
        // An earlier choice counts as an initialised Node's present addresses.
        let addresses: Vec<_> = earlier.iter().map(|ip| NodeAddress::new(AddressType::InternalIP, ip)).collect();
        let node = Node { initialised: !earlier.is_empty(), labels, addresses: &addresses, ..Node::default() };
        let decision = decide(&node, &machine, policy, &Fleet::default());
        Self { question, host, machine, decision }
    }

    /// The best address of each family, the leading family's first.
    pub fn primaries(&self) -> impl Iterator<Item = &Candidate> {
        self.decision.candidates.iter().filter(|candidate| candidate.verdict == Verdict::Primary)
    }

    pub fn nic_of(&self, candidate: &Candidate) -> Option<&Nic> {
        self.machine.nics.get(candidate.nic?)
    }
}

fn routes_ask_for_ipv6(question: &Question<'_>, host: &dyn HostNetwork, machine: &Machine) -> bool {
    if let Some(target) = question.toward {
        return target.is_ipv6();
    }
    let only_ipv6_has_default =
        host.default_interface(Family::V4).is_none() && host.default_interface(Family::V6).is_some();
    only_ipv6_has_default && machine.nics.first().is_some_and(|nic| !has_routable(nic, Family::V4))
}

pub(super) fn has_routable(nic: &Nic, family: Family) -> bool {
    nic.addresses.iter().any(|address| Family::of(address.ip) == family && is_routable(address.ip))
}

pub(super) fn is_routable(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => !ip.is_link_local(),
        IpAddr::V6(ip) => !ip.is_unicast_link_local(),
    }
}
