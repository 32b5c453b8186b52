//! Finds the shortest line of policy that mends many Nodes: a network or subnet before a range, and a range before
//! single addresses. Each line is tried on the whole cluster before it is recommended.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::rc::Rc;

use ipnet::IpNet;
use mooring_core::{Family, LabelSelector, Policy, Selector};

use super::goal::Goal;
use super::remedy::{Amendment, Remedy};
use super::selectors::Selectors;
use super::trial::{ByPrimary, Testbed, Trial};

/// Nobody would keep a longer line up to date.
const MOST_SELECTORS: usize = 100;
/// So few ranges say more than one that covers them all.
const FEW_RANGES: usize = 3;
/// An excluded range may have this many addresses for each that it is meant for. The rest may be future Nodes'.
const EXCLUDED_RANGE_SLACK: u128 = 4;

pub(super) struct Advisor<'a> {
    pub testbed: Testbed<'a>,
    pub policy: &'a Policy,
    pub selectors: &'a Selectors,
}

#[derive(Clone, Copy, PartialEq)]
enum Line<'a> {
    /// At the top level, unless it is in a pool.
    Prefer {
        pool: Option<&'a LabelSelector>,
        goes_first: bool,
    },
    /// Networks or ranges, which must take nothing from other Nodes.
    ExcludeWidely,
    ExcludeAddresses,
}

/// A line that harms no Node.
struct Found {
    amendment: Rc<Amendment>,
    mended: Vec<(usize, Family)>,
}

impl Advisor<'_> {
    /// One remedy for each goal, in order.
    pub fn remedies(&self, goals: &[Goal]) -> Vec<Remedy> {
        let of_networks: Vec<&Goal> = goals.iter().filter(|goal| !goal.why.is_vip()).collect();
        let mut amendments = ByPrimary::new();
        note(self.prefer(None, &primaries(&of_networks, |goal| goal.wanted)), &mut amendments);
        // A pool may have a `prefer` of its own, or want another network than the rest.
        for (pool, goals) in
            self.by_pool(of_networks.iter().copied().filter(|goal| !amendments.contains_key(&key(goal))))
        {
            note(self.prefer(Some(pool), &primaries(&goals, |goal| goal.wanted)), &mut amendments);
        }
        // What `prefer` cannot mend is excluded, with one line for each kind of finding.
        let mut unmended: BTreeMap<&str, Vec<&Goal>> = BTreeMap::new();
        for goal in goals.iter().filter(|goal| goal.present != goal.wanted && !amendments.contains_key(&key(goal))) {
            unmended.entry(goal.why.code()).or_default().push(goal);
        }
        for goals in unmended.values() {
            note(self.exclude(goals), &mut amendments);
        }
        let mut to_keep = ByPrimary::new();
        if of_networks.iter().any(|goal| goal.present != goal.wanted) {
            note(self.keep(&of_networks), &mut to_keep);
        }
        let remedy =
            |goal| Remedy { amendment: amendments.get(&key(goal)).cloned(), to_keep: to_keep.get(&key(goal)).cloned() };
        goals.iter().map(remedy).collect()
    }

    fn by_pool<'g>(&self, goals: impl Iterator<Item = &'g Goal>) -> Vec<(&LabelSelector, Vec<&'g Goal>)> {
        let mut pools: Vec<(&LabelSelector, Vec<&Goal>)> = Vec::new();
        for goal in goals {
            let case = &self.testbed.cases[goal.case];
            let Some(pool) = self.policy.pool_for(&case.node, Some(case.machine)) else { continue };
            match pools.iter_mut().find(|(selector, _)| *selector == pool) {
                Some((_, goals)) => goals.push(goal),
                None => pools.push((pool, vec![goal])),
            }
        }
        pools
    }

    /// A `prefer` under which new Nodes get what these have now.
    fn keep(&self, goals: &[&Goal]) -> Option<Found> {
        let present = primaries(goals, |goal| goal.present);
        let line = Line::Prefer { pool: None, goes_first: false };
        let found = self.verify(line, &self.selectors_of(&present), &present)?;
        found.amendment.moves.is_empty().then_some(found)
    }

    /// What the operator already prefers stays first, unless it is so wide that it decides nothing.
    fn prefer(&self, pool: Option<&LabelSelector>, wanted: &ByPrimary<IpAddr>) -> Option<Found> {
        let mut best = self.best_selectors(Line::Prefer { pool, goes_first: false }, wanted);
        if best.as_ref().is_none_or(|best| best.mended.len() < wanted.len()) && !self.preferred(pool).is_empty() {
            keep_better(&mut best, self.best_selectors(Line::Prefer { pool, goes_first: true }, wanted));
        }
        best
    }

    fn preferred(&self, pool: Option<&LabelSelector>) -> Vec<Selector> {
        pool.map_or_else(|| self.policy.preferred(), |pool| self.policy.preferred_in(pool))
    }

    fn best_selectors(&self, line: Line<'_>, wanted: &ByPrimary<IpAddr>) -> Option<Found> {
        let selectors = self.selectors_of(wanted);
        let mut best: Option<Found> = None;
        let attempts: [&dyn Fn() -> Vec<Selector>; 4] = [
            &|| Vec::from_iter(covering_range(&selectors).filter(|_| selectors.len() > FEW_RANGES)),
            &|| selectors.clone(),
            &|| self.with_better_networks(&selectors, wanted),
            &|| self.harmless_of(line, &selectors, wanted),
        ];
        for attempt in attempts {
            keep_better(&mut best, self.verify(line, &attempt(), wanted));
            if best.as_ref().is_some_and(|best| best.mended.len() == wanted.len()) {
                break;
            }
        }
        best
    }

    fn exclude(&self, goals: &[&Goal]) -> Option<Found> {
        let wanted = primaries(goals, |goal| goal.wanted);
        let ips: BTreeSet<IpAddr> = goals.iter().map(|goal| goal.present).collect();
        let addresses: Vec<Selector> = ips.iter().map(|&ip| Selector::Range(ip.into())).collect();
        let networks = self.selectors_of(&primaries(goals, |goal| goal.present));
        let largest = EXCLUDED_RANGE_SLACK * ips.len() as u128;
        let is_tight = |range: &Selector| matches!(range, Selector::Range(range) if size(range) <= largest);
        let range = Vec::from_iter(covering_range(&addresses).filter(is_tight));
        for wide in [networks, range] {
            let found = self.verify(Line::ExcludeWidely, &wide, &wanted);
            if found.as_ref().is_some_and(|found| found.mended.len() == wanted.len()) {
                return found;
            }
        }
        self.verify(Line::ExcludeAddresses, &self.harmless_of(Line::ExcludeAddresses, &addresses, &wanted), &wanted)
    }

    /// The selectors of these addresses' networks, the one with the best standing first.
    fn selectors_of(&self, addresses: &ByPrimary<IpAddr>) -> Vec<Selector> {
        let selector =
            |(&(case, _), &ip): (&(usize, Family), &IpAddr)| self.selectors.widest_for(&self.testbed.cases[case], ip);
        self.by_standing(addresses.iter().filter_map(selector).collect())
    }

    /// A healthy Node may have one of the wanted networks besides its own, which must then come first.
    fn with_better_networks(&self, selectors: &[Selector], wanted: &ByPrimary<IpAddr>) -> Vec<Selector> {
        let mut all: BTreeSet<String> = selectors.iter().map(Selector::to_string).collect();
        for (key, choice) in self.testbed.peers_choices {
            let machine = self.testbed.cases[key.0].machine;
            if !wanted.contains_key(key) && selectors.iter().any(|selector| selector.matches_machine(machine)) {
                all.insert(choice.selector.clone());
            }
        }
        if all.len() > selectors.len() { self.by_standing(all) } else { Vec::new() }
    }

    fn by_standing(&self, selectors: BTreeSet<String>) -> Vec<Selector> {
        let mut standings = BTreeMap::new();
        for choice in self.testbed.peers_choices.values() {
            let best = standings.entry(choice.selector.as_str()).or_insert(choice.standing);
            *best = choice.standing.max(*best);
        }
        let mut sorted = Vec::from_iter(selectors);
        sorted.sort_by_key(|selector| Reverse(standings.get(selector.as_str()).copied()));
        sorted.iter().filter_map(|text| Selector::parse(text).ok()).collect()
    }

    /// Those of `selectors` that each mend some Node and harm none.
    fn harmless_of(&self, line: Line<'_>, selectors: &[Selector], wanted: &ByPrimary<IpAddr>) -> Vec<Selector> {
        let is_harmless = |selector: &&Selector| {
            let policy = self.amended(line, std::slice::from_ref(selector));
            let trial = Trial { policy: &policy, wanted, only: Some(selector), must_keep_lists: false };
            self.testbed.run(&trial).is_some_and(|effect| !effect.mended.is_empty())
        };
        if selectors.len() > MOST_SELECTORS {
            Vec::new()
        } else {
            selectors.iter().filter(is_harmless).cloned().collect()
        }
    }

    fn verify(&self, line: Line<'_>, selectors: &[Selector], wanted: &ByPrimary<IpAddr>) -> Option<Found> {
        if selectors.is_empty() || selectors.len() > MOST_SELECTORS {
            return None;
        }
        let policy = self.amended(line, selectors);
        let trial = Trial { policy: &policy, wanted, only: None, must_keep_lists: line == Line::ExcludeWidely };
        let effect = self.testbed.run(&trial).filter(|effect| !effect.mended.is_empty())?;
        let (text, pool) = match line {
            Line::Prefer { pool: None, .. } => (policy.prefer_line()?, None),
            Line::Prefer { pool: Some(pool), .. } => (policy.prefer_line_of(pool)?, Some(pool.to_string())),
            Line::ExcludeWidely | Line::ExcludeAddresses => (policy.exclude_line()?, None),
        };
        let amendment = Amendment {
            line: text,
            pool,
            file: policy.file_text(),
            replaces_flag: matches!(line, Line::Prefer { pool: None, .. }) && self.policy.prefers_by_flag(),
            moves: effect.moved.iter().map(|&case| self.testbed.cases[case].node.name.to_owned()).collect(),
        };
        Some(Found { amendment: Rc::new(amendment), mended: effect.mended })
    }

    fn amended(&self, line: Line<'_>, selectors: &[Selector]) -> Policy {
        let Line::Prefer { pool, goes_first } = line else { return self.policy.excluding(selectors.iter().cloned()) };
        let earlier = self.preferred(pool);
        let (first, rest) = if goes_first { (selectors, &*earlier) } else { (&*earlier, selectors) };
        let all = first.iter().chain(rest.iter().filter(|selector| !first.contains(selector))).cloned();
        match pool {
            Some(pool) => self.policy.preferring_in(pool, all),
            None => self.policy.preferring(all),
        }
    }
}

fn key(goal: &Goal) -> (usize, Family) {
    (goal.case, Family::of(goal.present))
}

fn primaries(goals: &[&Goal], address: fn(&Goal) -> IpAddr) -> ByPrimary<IpAddr> {
    goals.iter().map(|goal| (key(goal), address(goal))).collect()
}

fn note(found: Option<Found>, amendments: &mut ByPrimary<Rc<Amendment>>) {
    if let Some(Found { amendment, mended }) = found {
        amendments.extend(mended.into_iter().map(|key| (key, amendment.clone())));
    }
}

/// The earlier one is the shorter, and stands unless the other mends more.
fn keep_better(best: &mut Option<Found>, other: Option<Found>) {
    let mended = |found: &Option<Found>| found.as_ref().map_or(0, |found| found.mended.len());
    if mended(&other) > mended(best) {
        *best = other;
    }
}

/// The smallest range that holds them all, if all are ranges of one family.
fn covering_range(selectors: &[Selector]) -> Option<Selector> {
    let mut covering: Option<IpNet> = None;
    for selector in selectors {
        let Selector::Range(range) = selector else { return None };
        let mut widened = covering.unwrap_or(*range);
        while !widened.contains(range) {
            widened = widened.supernet()?;
        }
        covering = Some(widened);
    }
    covering.map(Selector::Range)
}

fn size(range: &IpNet) -> u128 {
    1_u128.checked_shl((range.max_prefix_len() - range.prefix_len()).into()).unwrap_or(u128::MAX)
}
