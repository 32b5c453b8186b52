//! Policy lines that mend a Node, and the policy that the pins imply. The core tries each line before it is shown.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;

use mooring_core::{Address, Family, Fleet, Named, Nic, NicKind, Node, Policy, Reason, Selector, Verdict, decide};

use super::addresses::{Case, FAMILIES, primary};
use crate::cli::shared::PolicyArgs;
use crate::{live, output};

pub(super) struct Mend {
    pub fix: String,
    /// The line of a policy file that `fix` recommends.
    pub line: Option<String>,
}

/// The networks that kubelets are pinned on, the most used first.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Suggestion {
    /// A whole policy file.
    pub policy: String,
    pub pinned_nodes: usize,
    /// How many of those would get their pin from this policy alone.
    pub reproduced: usize,
    /// The Nodes whose primary it would move.
    pub moves: Vec<String>,
    #[serde(skip)]
    trial: Policy,
}

pub(super) struct Mender<'a> {
    cases: &'a [Case<'a>],
    policy_file: &'a Policy,
    policy: &'a Policy,
    flags: &'a PolicyArgs,
    fleet: &'a Fleet,
    /// Selectors that cover two NICs or subnets of some machine, as a VPC does, and so tell nothing apart.
    vague: HashSet<String>,
    /// For each selector tried so far, the policy that prefers it, if that disturbs no Node.
    harmless: HashMap<String, Option<Policy>>,
    suggestion: Option<Suggestion>,
}

impl<'a> Mender<'a> {
    pub fn new(
        cases: &'a [Case<'a>],
        policy_file: &'a Policy,
        policy: &'a Policy,
        flags: &'a PolicyArgs,
        fleet: &'a Fleet,
    ) -> Self {
        let vague = vague_selectors(cases);
        let mut mender =
            Self { cases, policy_file, policy, flags, fleet, vague, harmless: HashMap::new(), suggestion: None };
        mender.suggestion = mender.suggest();
        mender
    }

    pub fn into_suggestion(self) -> Option<Suggestion> {
        self.suggestion
    }

    /// Takes an address that is not the Node's own out of the running.
    pub fn drop(&self, unwanted: IpAddr, better: IpAddr) -> Mend {
        match self.exclusion(unwanted) {
            Some(line) => Mend { fix: format!("drain the Node, then add `{line}` to the policy"), line: Some(line) },
            None => Mend { fix: format!("drain the Node, then give kubelet --node-ip={better}"), line: None },
        }
    }

    /// Makes a Node and a fresh choice agree. Only the operator knows which is right, unless other Nodes' pins say so.
    pub fn realign(&mut self, case: &Case<'_>, kept: IpAddr, fresh: IpAddr) -> Mend {
        let place = if self.flags.prefers() { "in the policy, in place of --node-ips" } else { "in the policy" };
        if let Some(Suggestion { policy: line, moves, trial, .. }) = &self.suggestion
            && self.leads(case, trial, kept)
        {
            let effect = match moves.len() {
                0 => String::new(),
                moved => format!(", which moves {}", output::count(moved, "other Node")),
            };
            let fix = format!("the pinned Nodes agree with the present address, so set `{line}` {place}{effect}");
            return Mend { fix, line: Some(line.clone()) };
        }
        let moving = match self.preference(case, fresh) {
            Some(line) => Mend { fix: format!("drain the Node, then set `{line}` {place}"), line: Some(line) },
            None => self.drop(kept, fresh),
        };
        let keeping = match self.preference(case, kept) {
            Some(line) => format!("set `{line}`"),
            None => "make it kubelet's --node-ip".to_owned(),
        };
        Mend { fix: format!("to move it, {}. If the present address is right, {keeping}", moving.fix), ..moving }
    }

    /// An `exclude` line, unless it would leave some Node with no address.
    fn exclusion(&self, ip: IpAddr) -> Option<String> {
        let mut trial = self.policy.clone();
        trial.add_prefer_flag("exclude", &format!("!{ip}")).ok()?;
        let mut affected = self.cases.iter().filter(|case| case.planned.candidates.iter().any(|each| each.ip == ip));
        let keeps_one = |case: &Case<'_>| self.primary_under(&trial, &case.node, case, Family::of(ip)).is_some();
        affected.all(keeps_one).then(|| line("exclude", &[ip.to_string()]))
    }

    /// A `prefer` line under which this Node, as it is and as a new one, leads with `ip`.
    fn preference(&mut self, case: &Case<'_>, ip: IpAddr) -> Option<String> {
        let selector = self.selector(case, ip)?;
        if !self.harmless.contains_key(&selector) {
            let trial = self.preferring(&selector).filter(|trial| !self.cases.iter().any(|c| self.disturbs(c, trial)));
            self.harmless.insert(selector.clone(), trial);
        }
        let trial = self.harmless.get(&selector)?.as_ref()?;
        self.leads(case, trial, ip).then(|| line("prefer", &[selector]))
    }

    fn preferring(&self, selectors: &str) -> Option<Policy> {
        self.flags.lay_over_preferring(self.policy_file.clone(), selectors).ok()
    }

    fn primary_under(&self, trial: &Policy, node: &Node<'_>, case: &Case<'_>, family: Family) -> Option<IpAddr> {
        primary(&decide(node, case.machine, trial, self.fleet), family)
    }

    fn leads(&self, case: &Case<'_>, trial: &Policy, ip: IpAddr) -> bool {
        let states = [case.node, live::as_new(&case.node)];
        states.iter().all(|node| self.primary_under(trial, node, case, Family::of(ip)) == Some(ip))
    }

    /// Whether it would give the Node, or a new one like it, a primary that neither gets now.
    fn disturbs(&self, case: &Case<'_>, trial: &Policy) -> bool {
        [case.node, live::as_new(&case.node)].iter().any(|node| {
            let decision = decide(node, case.machine, trial, self.fleet);
            let is_new = |family| {
                ![&case.planned, &case.fresh].map(|now| primary(now, family)).contains(&primary(&decision, family))
            };
            FAMILIES.into_iter().any(is_new)
        })
    }

    /// The widest selector that tells this address's network from the machine's others.
    fn selector(&self, case: &Case<'_>, ip: IpAddr) -> Option<String> {
        let (position, nic, address) = case.place(ip)?;
        let by_position = || format!("nic={position}");
        Some(selectors(nic, address).find(|selector| !self.vague.contains(selector)).unwrap_or_else(by_position))
    }

    fn suggest(&self) -> Option<Suggestion> {
        let pinned: Vec<(&Case<'_>, Vec<IpAddr>)> =
            self.cases.iter().map(|case| (case, pins_on_nics(case))).filter(|(_, pins)| !pins.is_empty()).collect();
        let mut uses: BTreeMap<String, usize> = BTreeMap::new();
        for (case, pins) in &pinned {
            for selector in pins.iter().filter_map(|&pin| self.selector(case, pin)).collect::<HashSet<_>>() {
                *uses.entry(selector).or_default() += 1;
            }
        }
        let mut selectors: Vec<String> = uses.keys().cloned().collect();
        selectors.sort_by_key(|selector| Reverse(uses[selector]));
        let trial = self.preferring(&selectors.join(",")).filter(|_| !selectors.is_empty())?;
        let needs_no_pin = |(case, pins): &&(&Case<'_>, Vec<IpAddr>)| {
            let unpinned = Node { pin: None, ..live::as_new(&case.node) };
            pins.iter().all(|&pin| self.primary_under(&trial, &unpinned, case, Family::of(pin)) == Some(pin))
        };
        let would_move = |case: &&Case<'_>| {
            let moves = decide(&case.node, case.machine, &trial, self.fleet).moves;
            moves.iter().any(|moved| case.planned.moves.iter().all(|anyway| anyway.to != moved.to))
        };
        Some(Suggestion {
            policy: line("prefer", &selectors),
            pinned_nodes: pinned.len(),
            reproduced: pinned.iter().filter(needs_no_pin).count(),
            moves: self.cases.iter().filter(would_move).map(|case| case.node.name.to_owned()).collect(),
            trial,
        })
    }
}

fn pins_on_nics(case: &Case<'_>) -> Vec<IpAddr> {
    let pinned = case.planned.candidates.iter().filter(|each| each.reason == Reason::Pinned);
    pinned.filter(|each| each.verdict == Verdict::Primary && each.nic.is_some()).map(|each| each.ip).collect()
}

/// The ways to name an address's network, widest first.
fn selectors(nic: &Nic, address: &Address) -> impl Iterator<Item = String> {
    let spellings = |key: &'static str, named: Option<&Named>| {
        let words = named.map(|named| [named.name.clone(), named.id.clone()]).into_iter().flatten();
        words.filter(|word| can_be_typed(word)).map(move |word| format!("{key}={word}"))
    };
    let range = address.range().filter(|range| range.prefix_len() < range.max_prefix_len());
    spellings("network", nic.network.as_deref())
        .chain(spellings("subnet", address.subnet.as_deref()))
        .chain(range.map(|range| Selector::Range(range).to_string()))
}

/// Whether a name survives a comma list and a trip through the clipboard.
fn can_be_typed(word: &str) -> bool {
    !word.is_empty() && word.trim() == word && !word.contains(|c: char| c.is_control() || ",\"'`".contains(c))
}

fn vague_selectors(cases: &[Case<'_>]) -> HashSet<String> {
    let mut vague = HashSet::new();
    for case in cases {
        let mut first_place = HashMap::new();
        let rivals = case.fresh.candidates.iter().filter(|each| each.verdict != Verdict::Excluded);
        for (position, nic, address) in rivals.filter_map(|each| case.place(each.ip)) {
            if nic.kind != NicKind::Machine || address.public || address.borrowed {
                continue;
            }
            // A lone /32 has no subnet of its own to be told apart by.
            let range = address.range();
            if range.is_some_and(|range| range.prefix_len() == range.max_prefix_len()) {
                continue;
            }
            let place = (position, range, address.subnet.as_deref());
            for selector in selectors(nic, address) {
                if *first_place.entry((selector.to_lowercase(), Family::of(address.ip))).or_insert(place) != place {
                    vague.insert(selector);
                }
            }
        }
    }
    vague
}

/// `key: [a, b]`, quoted where YAML needs it.
fn line(key: &str, selectors: &[String]) -> String {
    let item = |text: &String| match text.chars().all(|c| c.is_ascii_alphanumeric() || "=./_-".contains(c)) {
        true => text.clone(),
        false => serde_json::Value::from(text.as_str()).to_string(),
    };
    format!("{key}: [{}]", selectors.iter().map(item).collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use mooring_input::Source;

    use super::*;

    #[test]
    fn a_line_reads_back_as_the_selectors_that_it_was_made_from() {
        let selectors = ["network=VM Network", "network=a: [b] #c", "subnet=réseau\\1", "2001:db8::/64", "10.0.0.0/8"];
        let text = line("prefer", &selectors.map(String::from));
        let parsed = format!("{:?}", Policy::parse(&Source::new("policy", &text)).unwrap());
        for selector in selectors {
            assert!(parsed.contains(&format!("{:?}", Selector::parse(selector).unwrap())), "{selector} in {text}");
        }
    }

    #[test]
    fn a_name_that_a_list_would_split_gives_way_to_the_id() {
        let nic = Nic { network: Some(Named::new("net-1", "red, green")), ..Nic::default() };
        let address = Address { prefix_len: Some(24), ..Address::new([10, 1, 0, 5].into()) };
        assert_eq!(selectors(&nic, &address).collect::<Vec<_>>(), ["network=net-1", "10.1.0.0/24"]);
    }
}
