//! Finds policy lines that fix a Node. Each is tried on the whole cluster before it is recommended.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;

use mooring_core::{Decision, Family, Fleet, Node, Policy, Reason, Verdict, decide};

use super::case::Case;
use super::remedy::{MoveBy, PolicyLine, Remedy};
use super::selectors::Selectors;
use crate::decisions::{as_new, candidate, primary};

/// The policy that is audited, and the means to try another `prefer` in it.
pub struct Policies<'a> {
    /// The policy file with the flags laid over it.
    pub effective: &'a Policy,
    /// `--node-ips` overrides the file's `prefer`.
    pub flag_overrides_prefer: bool,
    /// The same policy with this comma list of selectors in place of what it prefers, unless the list is invalid.
    pub preferring: &'a dyn Fn(&str) -> Option<Policy>,
}

/// The policy that prefers the networks of kubelets' `--node-ip`, the most used first.
#[derive(Debug, PartialEq, Eq)]
pub struct Suggestion {
    /// A whole policy file.
    pub policy: PolicyLine,
    pub pinned_nodes: usize,
    /// How many of those would get their pin from this policy alone.
    pub reproduced: usize,
    /// The Nodes whose primary it would move.
    pub moves: Vec<String>,
}

pub(super) struct Advisor<'a> {
    cases: &'a [Case<'a>],
    policies: &'a Policies<'a>,
    fleet: &'a Fleet,
    selectors: Selectors,
    /// For each selector tried so far, the policy that prefers it, if that disturbs no Node.
    harmless: HashMap<String, Option<Trial<'a>>>,
    implied_by_pins: Option<(Suggestion, Trial<'a>)>,
}

impl<'a> Advisor<'a> {
    pub fn new(cases: &'a [Case<'a>], policies: &'a Policies<'a>, fleet: &'a Fleet) -> Self {
        let selectors = Selectors::new(cases);
        let mut advisor = Self { cases, policies, fleet, selectors, harmless: HashMap::new(), implied_by_pins: None };
        advisor.implied_by_pins = advisor.suggest_from_pins();
        advisor
    }

    pub fn into_suggestion(self) -> Option<Suggestion> {
        self.implied_by_pins.map(|(suggestion, _)| suggestion)
    }

    /// How to take an address off a Node.
    pub fn move_off(&self, unwanted: IpAddr, better: IpAddr) -> MoveBy {
        if self.can_exclude(unwanted) {
            MoveBy::Excluding(PolicyLine::Exclude(unwanted))
        } else {
            MoveBy::NodeIp(better)
        }
    }

    /// How to make a Node that keeps one primary agree with a new Node that would get another.
    pub fn reconcile(&mut self, case: &Case<'_>, kept: IpAddr, fresh: IpAddr) -> Remedy {
        let replaces_flag = self.policies.flag_overrides_prefer;
        if let Some((suggestion, trial)) = &self.implied_by_pins
            && trial.always_chooses(case, kept)
        {
            let line = suggestion.policy.clone();
            return Remedy::FollowPins { line, replaces_flag, other_nodes_moved: suggestion.moves.len() };
        }
        let to_move = match self.preference_for(case, fresh) {
            Some(line) => MoveBy::Preferring { line, replaces_flag },
            None => self.move_off(kept, fresh),
        };
        Remedy::MoveOrKeep { to_move, to_keep: self.preference_for(case, kept) }
    }

    /// False if excluding the address would leave some Node with none of that family.
    fn can_exclude(&self, ip: IpAddr) -> bool {
        let mut policy = self.policies.effective.clone();
        if policy.add_prefer_flag("exclude", &format!("!{ip}")).is_err() {
            return false;
        }
        let trial = Trial { policy, fleet: self.fleet };
        let mut affected = self.cases.iter().filter(|case| candidate(&case.planned, ip).is_some());
        affected.all(|case| primary(&trial.decide(&case.node, case), Family::of(ip)).is_some())
    }

    /// A `prefer` line that gives this Node `ip`, and disturbs no Node.
    fn preference_for(&mut self, case: &Case<'_>, ip: IpAddr) -> Option<PolicyLine> {
        let selector = self.selectors.widest_for(case, ip)?;
        if !self.harmless.contains_key(&selector) {
            self.harmless.insert(selector.clone(), self.harmless_trial(&selector));
        }
        let trial = self.harmless.get(&selector)?.as_ref()?;
        trial.always_chooses(case, ip).then(|| PolicyLine::Prefer(vec![selector]))
    }

    fn harmless_trial(&self, selector: &str) -> Option<Trial<'a>> {
        let trial = self.trial_preferring(selector)?;
        let disturbs_a_node = self.cases.iter().any(|case| trial.disturbs(case));
        (!disturbs_a_node).then_some(trial)
    }

    fn trial_preferring(&self, selectors: &str) -> Option<Trial<'a>> {
        Some(Trial { policy: (self.policies.preferring)(selectors)?, fleet: self.fleet })
    }

    fn suggest_from_pins(&self) -> Option<(Suggestion, Trial<'a>)> {
        let pinned: Vec<&Case<'_>> = self.cases.iter().filter(|case| pins_on_nics(case).next().is_some()).collect();
        let selectors = self.most_pinned_first(&pinned);
        if selectors.is_empty() {
            return None;
        }
        let trial = self.trial_preferring(&selectors.join(","))?;
        let moved = self.cases.iter().filter(|case| trial.adds_a_move(case));
        let suggestion = Suggestion {
            policy: PolicyLine::Prefer(selectors),
            pinned_nodes: pinned.len(),
            reproduced: pinned.iter().filter(|case| trial.reproduces_pins(case)).count(),
            moves: moved.map(|case| case.node.name.to_owned()).collect(),
        };
        Some((suggestion, trial))
    }

    /// The selectors of the pins' networks, by how many Nodes use each.
    fn most_pinned_first(&self, pinned: &[&Case<'_>]) -> Vec<String> {
        let mut uses: BTreeMap<String, usize> = BTreeMap::new();
        for case in pinned {
            // A dual-stack Node with both pins on one network counts once.
            let own: HashSet<String> =
                pins_on_nics(case).filter_map(|pin| self.selectors.widest_for(case, pin)).collect();
            for selector in own {
                *uses.entry(selector).or_default() += 1;
            }
        }
        let mut selectors: Vec<String> = uses.keys().cloned().collect();
        selectors.sort_by_key(|selector| Reverse(uses[selector]));
        selectors
    }
}

/// A policy that is being tried on the cluster.
struct Trial<'a> {
    policy: Policy,
    fleet: &'a Fleet,
}

impl Trial<'_> {
    fn decide(&self, node: &Node<'_>, case: &Case<'_>) -> Decision {
        decide(node, case.machine, &self.policy, self.fleet)
    }

    fn chooses(&self, node: &Node<'_>, case: &Case<'_>, ip: IpAddr) -> bool {
        primary(&self.decide(node, case), Family::of(ip)) == Some(ip)
    }

    /// Whether both the Node as it is and a new one on its machine get this primary.
    fn always_chooses(&self, case: &Case<'_>, ip: IpAddr) -> bool {
        self.chooses(&case.node, case, ip) && self.chooses(&as_new(&case.node), case, ip)
    }

    /// Whether it gives the Node, or a new one like it, a primary that neither gets now.
    fn disturbs(&self, case: &Case<'_>) -> bool {
        [case.node, as_new(&case.node)].iter().any(|node| has_unforeseen_primary(&self.decide(node, case), case))
    }

    /// Whether a new Node with no `--node-ip` gets the addresses that this one is pinned to.
    fn reproduces_pins(&self, case: &Case<'_>) -> bool {
        let unpinned = Node { pin: None, ..as_new(&case.node) };
        pins_on_nics(case).all(|pin| self.chooses(&unpinned, case, pin))
    }

    /// Whether it moves the Node in a way that the present policy does not.
    fn adds_a_move(&self, case: &Case<'_>) -> bool {
        let is_planned_anyway = |to| case.planned.moves.iter().any(|planned| planned.to == to);
        self.decide(&case.node, case).moves.iter().any(|moved| !is_planned_anyway(moved.to))
    }
}

fn has_unforeseen_primary(decision: &Decision, case: &Case<'_>) -> bool {
    Family::BOTH.into_iter().any(|family| {
        let chosen = primary(decision, family);
        chosen != primary(&case.planned, family) && chosen != primary(&case.fresh, family)
    })
}

/// The primaries that come from kubelet's `--node-ip`, and that the provider lists on a NIC.
fn pins_on_nics(case: &Case<'_>) -> impl Iterator<Item = IpAddr> {
    let pinned = case.planned.candidates.iter().filter(|each| each.reason == Reason::Pinned);
    pinned.filter(|each| each.verdict == Verdict::Primary && each.nic.is_some()).map(|each| each.ip)
}
