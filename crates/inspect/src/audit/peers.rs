//! Which network the cluster means its Nodes to lead with, where nothing but the order of their NICs decides.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::IpAddr;

use mooring_core::{Family, Reason, Test, primary_of};

use super::case::Case;
use super::selectors::Selectors;
use crate::decisions::{candidate, primary};

/// A Node's present address may be an accident of the last controller's, while someone chose the order of its NICs.
const PRESENT_VOTES: usize = 1;
const FRESH_VOTES: usize = 2;
/// Someone typed a `--node-ip` for the very purpose, so its Node counts twice.
const PIN_VOTES: usize = PRESENT_VOTES + FRESH_VOTES;

/// Peers are the Nodes of one pool of the policy.
#[derive(PartialEq, Eq, Hash)]
struct Ballot {
    pool: Option<String>,
    family: Family,
    selector: String,
}

/// The better standing is the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Standing {
    /// Some Node leads with it, and would again if it were new.
    has_undisputed_node: bool,
    votes: usize,
    pub leading_nodes: usize,
}

pub(super) struct Peers(HashMap<Ballot, Standing>);

/// The address of a machine that is on the network with the best standing.
#[derive(Clone)]
pub(super) struct PeersChoice {
    pub ip: IpAddr,
    pub selector: String,
    pub standing: Standing,
}

impl Peers {
    pub fn count(cases: &[Case<'_>], selectors: &Selectors) -> Self {
        let mut standings: HashMap<Ballot, Standing> = HashMap::new();
        for case in cases {
            for family in Family::BOTH {
                let present = primary_of(case.node.addresses, Some(family)).filter(|_| case.node.initialised);
                let fresh = primary(&case.fresh, family);
                if let Some(ballot) = present.and_then(|ip| Ballot::new(case, ip, selectors)) {
                    let standing = standings.entry(ballot).or_default();
                    standing.votes += PRESENT_VOTES;
                    standing.leading_nodes += 1;
                    standing.has_undisputed_node |= present == fresh;
                }
                if let Some(ballot) = fresh.and_then(|ip| Ballot::new(case, ip, selectors)) {
                    let pin_votes = if case.node.pin.is_some() { PIN_VOTES } else { 0 };
                    standings.entry(ballot).or_default().votes += FRESH_VOTES + pin_votes;
                }
            }
        }
        Self(standings)
    }

    /// `None` unless the machine has another address of this family that loses only by the order of the NICs.
    pub fn choice(&self, case: &Case<'_>, family: Family, selectors: &Selectors) -> Option<PeersChoice> {
        let fresh = primary(&case.fresh, family)?;
        let rivals = case.fresh.candidates.iter().map(|each| each.ip).filter(|&ip| loses_by_nic_order(case, ip, fresh));
        let mut addresses: Vec<IpAddr> = rivals.collect();
        if addresses.is_empty() {
            return None;
        }
        addresses.insert(0, fresh);
        let choice = |ip| {
            let ballot = Ballot::new(case, ip, selectors)?;
            let standing = self.0.get(&ballot).copied().unwrap_or_default();
            Some(PeersChoice { ip, selector: ballot.selector, standing })
        };
        // The name settles a tie, so that all machines agree. Within one network, the first address stands.
        addresses
            .into_iter()
            .filter_map(choice)
            .min_by_key(|choice| (Reverse(choice.standing), choice.selector.clone()))
    }
}

impl Ballot {
    fn new(case: &Case<'_>, ip: IpAddr, selectors: &Selectors) -> Option<Self> {
        Some(Self { pool: case.pool.clone(), family: Family::of(ip), selector: selectors.widest_for(case, ip)? })
    }
}

pub(super) fn loses_by_nic_order(case: &Case<'_>, ip: IpAddr, winner: IpAddr) -> bool {
    let is_machines_own = case.place(ip).is_some_and(|place| !place.address.borrowed && !place.address.public);
    let loses =
        candidate(&case.fresh, ip).is_some_and(|each| each.reason == Reason::Lost { to: winner, test: Test::NicOrder });
    is_machines_own && loses
}
