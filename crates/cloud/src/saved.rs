//! Saved listings of machines, and a provider that answers from them, so that the tools work without the cloud.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use mooring_core::Machine;
use mooring_input::{Diagnostic, Source};

use crate::{Answer, Connection, Context, Need, NodeQuery, Provider, Trouble, TroubleKind};

/// An error names this many of the machines that fit one Node.
const NAMED_MATCHES: usize = 5;

/// The output of a cloud's CLI or API.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SavedFormat {
    /// The command that lists every machine, to name in advice.
    pub command: &'static str,
    pub read: ReadListing,
    /// What a Node's machine is looked up by. It is given the listing's region, if that has just one.
    pub search_for: fn(&NodeQuery, Option<&str>) -> Search,
    /// The keys under which a machine is found.
    pub keys_of: fn(&Machine) -> Vec<String>,
    /// A top-level key that marks the command's YAML output.
    pub yaml_key: Option<&'static str>,
    /// The first key of the command's JSON. A large file that opens with it need not be tried on other readers.
    pub opening_key: Option<&'static str>,
    /// Whether `read` goes by the file's structure. Such readers are asked before those that look for a word, which
    /// another cloud's tags may hold too.
    pub is_recognised_by_structure: bool,
}

/// Reads a saved reply, or gives `None` if the text is not this cloud's. It takes the address keys from the config
/// file, if there is one, and needs no credentials.
pub type ReadListing = fn(&Source, &Context) -> Option<Result<Listing, Diagnostic>>;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Search {
    /// The Node is another provider's or region's.
    Foreign,
    BadProviderId(Trouble),
    /// The first key that any machine has decides.
    Keys(Vec<String>),
}

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    pub machines: Vec<(Machine, ListedState)>,
    /// Why a machine that it lacks may exist all the same.
    pub incomplete: Option<&'static str>,
    pub gaps: ListingGaps,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ListedState {
    Usable,
    Terminated,
    /// The controller would not act on it, for this reason.
    Unreadable(String),
    /// It can be no Node's machine, as a template cannot.
    Ignored,
}

/// What the cloud's API tells the controller, and this kind of listing does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListingGaps {
    /// Subnets, the ids of networks and NICs, and the further addresses that a NIC may use.
    pub ports: bool,
    /// Which of a network's addresses share a NIC, and which are floating.
    pub address_kinds: bool,
    pub nic_order: bool,
}

impl SavedFormat {
    pub fn new(
        command: &'static str,
        read: ReadListing,
        search_for: fn(&NodeQuery, Option<&str>) -> Search,
        keys_of: fn(&Machine) -> Vec<String>,
    ) -> Self {
        Self {
            command,
            read,
            search_for,
            keys_of,
            yaml_key: None,
            opening_key: None,
            is_recognised_by_structure: false,
        }
    }

    /// A cloud that has only these machines, and no load balancers.
    pub fn connect(self, listing: Listing) -> Connection {
        let machines = || listing.machines.iter().map(|(machine, _)| machine);
        let regions: BTreeSet<&String> = machines().filter_map(|machine| machine.region.as_ref()).collect();
        let region = regions.first().filter(|_| regions.len() == 1).map(|&region| region.clone());
        let address_settings = machines().next().map(|machine| machine.stock_rules.settings()).unwrap_or_default();
        let index = index(&listing, self.keys_of);
        let mut connection = Connection::new(Arc::new(SavedProvider { format: self, listing, index, region }));
        connection.address_settings = address_settings;
        connection
    }
}

impl Listing {
    pub fn append(&mut self, other: Self) {
        self.machines.extend(other.machines);
        self.incomplete = self.incomplete.or(other.incomplete);
        self.gaps.ports |= other.gaps.ports;
        self.gaps.address_kinds |= other.gaps.address_kinds;
        self.gaps.nic_order |= other.gaps.nic_order;
    }

    /// Those that can be explained. It warns of each that is terminated.
    pub fn into_machines(self, source: &Source) -> Result<Vec<Machine>, Diagnostic> {
        let is_terminated = |(_, state): &(Machine, ListedState)| *state == ListedState::Terminated;
        if !self.machines.is_empty() && self.machines.iter().all(is_terminated) {
            return Err(source.error("every instance in it is terminated", "save one that exists"));
        }
        for (machine, _) in self.machines.iter().filter(|listed| is_terminated(listed)) {
            tracing::warn!("{}: {} is terminated, and is left out", source.name(), machine.name);
        }
        Ok(self.machines.into_iter().filter(|listed| !is_terminated(listed)).map(|(machine, _)| machine).collect())
    }
}

/// The positions of the machines that have each key.
fn index(listing: &Listing, keys_of: fn(&Machine) -> Vec<String>) -> HashMap<String, Vec<usize>> {
    let mut index: HashMap<String, Vec<usize>> = HashMap::new();
    for (position, (machine, state)) in listing.machines.iter().enumerate() {
        if *state != ListedState::Ignored {
            keys_of(machine).into_iter().for_each(|key| index.entry(key).or_default().push(position));
        }
    }
    index
}

struct SavedProvider {
    format: SavedFormat,
    listing: Listing,
    index: HashMap<String, Vec<usize>>,
    region: Option<String>,
}

impl SavedProvider {
    fn search_for(&self, node: &NodeQuery) -> Search {
        (self.format.search_for)(node, self.region.as_deref())
    }

    fn answer(&self, node: &NodeQuery) -> Answer {
        let keys = match self.search_for(node) {
            Search::Keys(keys) => keys,
            Search::BadProviderId(trouble) => return Answer::Unknown(trouble),
            Search::Foreign => Vec::new(),
        };
        let unreadable = |why: &str| Answer::Unknown(Trouble::new(TroubleKind::MachineUnreadable, why));
        let Some(positions) = keys.iter().find_map(|key| self.index.get(key)) else {
            return self.listing.incomplete.map_or(Answer::NotFound, unreadable);
        };
        let mut fitting: Vec<_> = positions.iter().map(|&position| &self.listing.machines[position]).collect();
        // Two files may list one machine, and a stopped replica may share a running machine's id.
        fitting.sort_by_key(|(machine, _)| (&machine.provider_id, &machine.name));
        fitting.dedup_by_key(|(machine, _)| (&machine.provider_id, &machine.name));
        let runs = |(machine, state): &&(Machine, ListedState)| *state == ListedState::Usable && !machine.stopped;
        if fitting.iter().any(runs) {
            fitting.retain(runs);
        }
        match fitting[..] {
            [(_, ListedState::Terminated)] => Answer::Gone,
            [(_, ListedState::Unreadable(why))] => unreadable(why),
            [(machine, _)] => machine.clone().into(),
            _ => {
                let named = fitting.iter().take(NAMED_MATCHES).map(|(machine, _)| machine.provider_id.as_str());
                let named = named.collect::<Vec<_>>().join(", ");
                let message = format!("{} machines of the listing fit this Node: {named}", fitting.len());
                Answer::Unknown(Trouble::new(TroubleKind::Ambiguous, message))
            }
        }
    }
}

#[async_trait]
impl Provider for SavedProvider {
    fn owns(&self, node: &NodeQuery) -> bool {
        self.search_for(node) != Search::Foreign
    }

    async fn lookup(&self, nodes: &[NodeQuery], _need: Need) -> Vec<Answer> {
        nodes.iter().map(|node| self.answer(node)).collect()
    }

    fn region(&self) -> Option<String> {
        self.region.as_deref().map(mooring_core::label_value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(machines: &[(&str, bool, ListedState)], incomplete: Option<&'static str>) -> String {
        let machine = |(id, stopped, state): &(&str, bool, ListedState)| {
            let machine =
                Machine { provider_id: (*id).into(), name: "a".into(), stopped: *stopped, ..Machine::default() };
            (machine, state.clone())
        };
        let listing = Listing { machines: machines.iter().map(machine).collect(), incomplete, ..Listing::default() };
        let by_name = |node: &NodeQuery, _: Option<&str>| Search::Keys(vec![node.name.clone()]);
        let format = SavedFormat::new("list", |_, _| None, by_name, |machine| vec![machine.name.clone()]);
        let provider = SavedProvider { index: index(&listing, format.keys_of), format, listing, region: None };
        match provider.answer(&NodeQuery { name: "a".into(), ..NodeQuery::default() }) {
            Answer::Found(machine) => machine.provider_id,
            Answer::Unknown(trouble) => trouble.to_string(),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn a_node_gets_the_one_machine_that_can_be_its_own_and_a_partial_listing_proves_no_absence() {
        use ListedState::*;
        assert_eq!(answer(&[("1", false, Usable), ("1", false, Usable), ("2", true, Usable)], None), "1");
        assert_eq!(answer(&[("1", false, Terminated)], None), "Gone");
        assert_eq!(answer(&[("1", false, Ignored)], None), "NotFound");
        assert_eq!(answer(&[], Some("one page")), "one page");
        assert_eq!(answer(&[("1", false, Unreadable("building".into()))], None), "building");
        assert_eq!(
            answer(&[("1", false, Usable), ("2", false, Usable)], None),
            "2 machines of the listing fit this Node: 1, 2"
        );
    }
}
