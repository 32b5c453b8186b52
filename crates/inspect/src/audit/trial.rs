//! Tries another policy on the cluster, with the controller's own decision.

use std::collections::HashMap;
use std::net::IpAddr;

use mooring_core::{Decision, Family, Fleet, Policy, Selector, decide, primary_of};

use super::case::Case;
use super::peers::PeersChoice;
use crate::decisions::{as_new, primary};

/// A value for one family of one case, by the case's position.
pub(super) type ByPrimary<T> = HashMap<(usize, Family), T>;

/// The cluster that policies are tried on.
pub(super) struct Testbed<'a> {
    pub cases: &'a [Case<'a>],
    pub fleet: &'a Fleet,
    pub peers_choices: &'a ByPrimary<PeersChoice>,
}

pub(super) struct Trial<'a> {
    pub policy: &'a Policy,
    /// The primaries that it is meant to bring about.
    pub wanted: &'a ByPrimary<IpAddr>,
    /// Only machines that this matches are tried, which is quicker but not the last word.
    pub only: Option<&'a Selector>,
    /// The Nodes that it is not meant for must keep their whole list, and so their certificate.
    pub must_keep_lists: bool,
}

/// What a policy does that harms no Node.
#[derive(Default)]
pub(super) struct Effect {
    pub mended: Vec<(usize, Family)>,
    /// The positions of the initialised Nodes that get another primary.
    pub moved: Vec<usize>,
}

impl Testbed<'_> {
    /// `None` if the policy gives any Node, or a new one like it, a primary that is not meant.
    pub fn run(&self, trial: &Trial<'_>) -> Option<Effect> {
        let mut effect = Effect::default();
        for (position, case) in self.cases.iter().enumerate() {
            if trial.only.is_none_or(|selector| selector.matches_machine(case.machine)) {
                self.try_on(position, case, trial, &mut effect)?;
            }
        }
        Some(effect)
    }

    fn try_on(&self, position: usize, case: &Case<'_>, trial: &Trial<'_>, effect: &mut Effect) -> Option<()> {
        let as_it_is = decide(&case.node, case.machine, trial.policy, self.fleet);
        let if_new = decide(&as_new(&case.node), case.machine, trial.policy, self.fleet);
        let mut is_meant = false;
        let mut moves = false;
        for family in Family::BOTH {
            let key = (position, family);
            let (now, fresh) = (primary(&as_it_is, family), primary(&if_new, family));
            let planned = primary(&case.planned, family);
            moves |= now != planned;
            if trial.wanted.get(&key).is_some_and(|&wanted| now == Some(wanted) && fresh == now) {
                effect.mended.push(key);
                is_meant = true;
                continue;
            }
            let follows_peers =
                |ip: Option<IpAddr>| self.peers_choices.get(&key).is_some_and(|peers| Some(peers.ip) == ip);
            // A Node that is new, or about to move anyway, may as well go where its peers are.
            let is_unsettled =
                !case.node.initialised || case.planned.moves.iter().any(|moved| Family::of(moved.from) == family);
            let keeps_primary = now == planned || (is_unsettled && follows_peers(now));
            let keeps_fresh =
                fresh == primary(&case.fresh, family) || (fresh == now && now.is_some()) || follows_peers(fresh);
            if !keeps_primary || !keeps_fresh {
                return None;
            }
        }
        let keeps_list = is_meant || !trial.must_keep_lists || as_it_is.addresses() == case.planned.addresses();
        if !keeps_list || leading_family(&as_it_is) != leading_family(&case.planned) {
            return None;
        }
        if moves && case.node.initialised {
            effect.moved.push(position);
        }
        Some(())
    }
}

fn leading_family(decision: &Decision) -> Option<Family> {
    primary_of(decision.addresses()?, None).map(Family::of)
}
