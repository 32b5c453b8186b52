//! Finds each Node's server with as little work for Nova as it can.
//!
//! Nova cannot list by id, but it can by the start of a name. So Nodes are sought in a listing of the names that
//! theirs share, the rest in a listing of the project, and the last few one by one. A listing is given up once it has
//! cost as much as reading its Nodes one by one would.

mod misses;
mod outcome;
mod target;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;

use futures::future::try_join_all;
use mooring_cloud::{Need, NodeQuery, OptionalCall, Trouble, TroubleKind};

use crate::api::CallError;
use crate::nova::{Listing, Nova};
use crate::one_by_one;
use crate::server::ServerRecord;
use misses::Misses;
pub(crate) use outcome::Outcome;
use target::{Namesakes, is_random_uuid, lowercase};
pub(crate) use target::{Target, short};

/// For each lookup. OpenStack's services run few workers, and other tenants share them.
const CONCURRENT_CALLS: usize = 8;
/// This many Nodes or fewer are read one by one.
const FEW: usize = 4;
/// The number of listed servers that are taken to cost as much as one read by id.
const LISTED_PER_READ: usize = 25;
/// With more families of names than this, the project is listed instead.
const MOST_PREFIXES: usize = 8;
/// A search by name fails past this many results.
const NAMESAKE_LIMIT: usize = 1000;

/// What searches keep for later ones.
#[derive(Default)]
pub(crate) struct History {
    misses: Misses,
    listing: OptionalCall,
}

/// One outcome for each Node, in order.
pub(crate) async fn locate(
    nova: &Nova,
    history: &History,
    nodes: &[NodeQuery],
    region: Option<&str>,
    need: Need,
) -> Vec<Outcome> {
    let mut search =
        Search { nova, history, targets: Vec::new(), outcomes: Vec::new(), unlisted: vec![false; nodes.len()] };
    for node in nodes {
        let (target, outcome) = match Target::new(node, region) {
            Ok(target) => (target, None),
            Err(trouble) => (Target { node: "", ids: Vec::new(), by_name: false }, Some(Outcome::Failed(trouble))),
        };
        search.targets.push(target);
        search.outcomes.push(outcome);
    }
    search.run(need).await;
    // The last step of a search reads every Node that is left.
    let unread = || Outcome::Failed(Trouble::new(TroubleKind::MachineUnreadable, "the server was not read"));
    search.outcomes.into_iter().map(|outcome| outcome.unwrap_or_else(unread)).collect()
}

struct Search<'a> {
    nova: &'a Nova,
    history: &'a History,
    targets: Vec<Target<'a>>,
    outcomes: Vec<Option<Outcome>>,
    /// Whether a whole listing had nothing that fits the Node.
    unlisted: Vec<bool>,
}

impl<'a> Search<'a> {
    async fn run(&mut self, need: Need) {
        let mut worth_listing = vec![true; self.targets.len()];
        for group in self.name_groups() {
            let prefix = self.common_prefix(&group);
            if !prefix.is_empty() && !self.scan(&group, prefix).await {
                group.into_iter().for_each(|index| worth_listing[index] = false);
            }
        }
        let rest: Vec<usize> = self.pending().filter(|&index| worth_listing[index]).collect();
        let listed_project = rest.len() > FEW && self.scan(&rest, "").await;
        // After a mass deletion, one listing of proofs saves a read for each Node.
        let proofs_first = listed_project && self.pending().count() > FEW;
        if proofs_first {
            self.prove_deleted().await;
        }
        self.history.misses.drop_old();
        // A Node can be deleted on an answer about its existence, so that one rests on no earlier read.
        if need == Need::Addresses {
            self.settle_known_misses();
        }
        self.read_each().await;
        if need == Need::Existence && !proofs_first {
            self.prove_deleted().await;
        }
    }

    fn pending(&self) -> impl Iterator<Item = usize> {
        (0..self.outcomes.len()).filter(|&index| self.outcomes[index].is_none())
    }

    /// Pending Nodes by the first word of their names, where there are enough of them to list.
    fn name_groups(&self) -> Vec<Vec<usize>> {
        let mut groups: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for index in self.pending() {
            let word = self.targets[index].node.split(|c: char| !c.is_ascii_alphabetic()).next();
            groups.entry(word.unwrap_or_default()).or_default().push(index);
        }
        let groups: Vec<_> = groups.into_values().filter(|group| group.len() > FEW).collect();
        if groups.len() > MOST_PREFIXES { Vec::new() } else { groups }
    }

    /// It ends before any dot, so that it also fits a server that is named without the domain.
    fn common_prefix(&self, group: &[usize]) -> &'a str {
        let shared =
            |a: &'a str, b: &'a str| &a[..a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b && a.is_ascii()).count()];
        group.iter().map(|&index| short(self.targets[index].node)).reduce(shared).unwrap_or_default()
    }

    /// Seeks a group in one listing. Returns whether the listing ran to its end.
    async fn scan(&mut self, group: &[usize], prefix: &str) -> bool {
        let Self { nova, history, targets, outcomes, unlisted } = self;
        let by_id = Index::of_ids(targets, group);
        let named = group.iter().filter(|&&index| targets[index].by_name);
        let by_name = Index::new(named.map(|&index| (lowercase(short(targets[index].node)), index)));
        let mut namesakes: HashMap<usize, Namesakes> = HashMap::new();
        // Where a Node has no namesake, a record without a name may still be its server's.
        let mut nameless = Namesakes::default();
        let mut left = group.len();

        let listing = Listing { prefix, whole_label: false, with_deleted: false, budget: LISTED_PER_READ * left };
        let each = |record: &ServerRecord| {
            if let Some(id) = record.id() {
                for index in by_id.get(id) {
                    nova.witness.set(id);
                    left -= usize::from(outcomes[index].replace(record.into()).is_none());
                }
            }
            match record.name() {
                None => nameless.offer("", record),
                Some(name) => {
                    for index in by_name.get(short(name)).filter(|&index| outcomes[index].is_none()) {
                        namesakes.entry(index).or_default().offer(targets[index].node, record);
                    }
                }
            }
            if left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let is_whole = match nova.list(listing, each).await {
            Ok(is_whole) => is_whole,
            Err(error) => {
                self.give_up_listing(group, &error);
                return false;
            }
        };
        history.listing.succeeded();
        if !is_whole {
            return false;
        }

        for &index in group {
            if outcomes[index].is_some() {
                continue;
            }
            let Target { node, ids, by_name } = &targets[index];
            let named = match namesakes.remove(&index).unwrap_or_default().outcome(node) {
                Outcome::Missing if *by_name => nameless.clone().outcome(node),
                outcome => outcome,
            };
            unlisted[index] = matches!(named, Outcome::Missing);
            // A listing silently leaves out the servers of a cell that is down and, for an administrator, of other
            // projects. So an id that it lacks is still read, unless the name settles the matter.
            let name_settles = ids.is_empty() || (prefix.is_empty() && !unlisted[index]);
            if name_settles {
                outcomes[index] = Some(named);
            }
        }
        true
    }

    /// Leaves the group to be read one by one, as the stock controller does. Listing has a policy of its own, and can
    /// fail because of one cell or one server.
    fn give_up_listing(&mut self, group: &[usize], error: &CallError) {
        if error.trouble().kind == TroubleKind::Throttled {
            // More calls would only add to the load.
            for &index in group {
                self.outcomes[index].get_or_insert_with(|| Outcome::Failed(error.trouble().clone()));
            }
        } else if one_by_one::may_concern_one_server(error) {
            self.history.listing.refused(format_args!(
                "Servers are read one by one, which takes longer, because {error}. \
                 Fix: ask the cloud's operator whether a cell is down, or a policy denies GET /servers/detail"
            ));
        }
    }

    fn settle_known_misses(&mut self) {
        for index in self.pending().collect::<Vec<_>>() {
            if self.unlisted[index] && self.history.misses.has(&self.targets[index]) {
                self.outcomes[index] = Some(Outcome::Missing);
            }
        }
    }

    /// Looks for Nova's record of deleting the servers that were not found. Without one, nothing changes.
    async fn prove_deleted(&mut self) {
        let mut prefix = self.common_prefix(&self.unproven());
        loop {
            let group = self.unproven();
            if group.is_empty() {
                return;
            }
            let Self { nova, targets, outcomes, .. } = self;
            let by_id = Index::of_ids(targets, &group);
            let mut left = group.len();
            let budget = LISTED_PER_READ * left.max(FEW);
            let each = |record: &ServerRecord| {
                for index in record.id().filter(|_| record.is_deleted()).into_iter().flat_map(|id| by_id.get(id)) {
                    outcomes[index] = Some(record.into());
                    left = left.saturating_sub(1);
                }
                if left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            if let Err(trouble) =
                nova.list(Listing { prefix, whole_label: false, with_deleted: true, budget }, each).await
            {
                return tracing::debug!("no proof of deletion can be read: {trouble}");
            }
            if std::mem::take(&mut prefix).is_empty() {
                return;
            }
        }
    }

    fn unproven(&self) -> Vec<usize> {
        let is_open = |index: usize| matches!(self.outcomes[index], None | Some(Outcome::Missing));
        (0..self.targets.len()).filter(|&index| is_open(index) && !self.targets[index].by_name).collect()
    }

    async fn read_each(&mut self) {
        let (nova, targets) = (self.nova, &self.targets);
        let mut pending: Vec<usize> = self.pending().collect();
        // Ids are random, so this mixes the cells. Names come last, as they need a listing, which may be what fails.
        pending.sort_by_key(|&index| std::cmp::Reverse(targets[index].ids.first()));
        let read = |place: usize| read_one(nova, &targets[pending[place]]);
        let results = one_by_one::read_each(pending.len(), CONCURRENT_CALLS, read, || nova.answers_for_witness()).await;
        for (&index, result) in pending.iter().zip(results) {
            let outcome = result.unwrap_or_else(Outcome::Failed);
            self.history.misses.note(&targets[index], matches!(outcome, Outcome::Missing));
            self.outcomes[index] = Some(outcome);
        }
    }
}

/// The likely id costs one call. Only if it misses are the other id and the name tried, side by side.
async fn read_one(nova: &Nova, target: &Target<'_>) -> Result<Outcome, CallError> {
    let ids = target.ids.iter().map(|id| &**id);
    let (likely, unlikely): (Vec<&str>, Vec<&str>) = ids.partition(|id| !target.by_name || is_random_uuid(id));
    if let Some(found) = read_ids(nova, likely).await? {
        return Ok(found);
    }
    if !target.by_name {
        return Ok(Outcome::Missing);
    }
    let (by_id, by_name) = futures::join!(read_ids(nova, unlikely), read_name(nova, target.node));
    by_id?.map_or(by_name, Ok)
}

async fn read_ids(nova: &Nova, ids: Vec<&str>) -> Result<Option<Outcome>, CallError> {
    let reads: Vec<_> = ids.into_iter().map(|id| nova.server(id)).collect();
    Ok(try_join_all(reads).await?.iter().flatten().next().map(Outcome::from))
}

async fn read_name(nova: &Nova, node: &str) -> Result<Outcome, CallError> {
    let mut namesakes = Namesakes::default();
    let listing = Listing { prefix: short(node), whole_label: true, with_deleted: false, budget: NAMESAKE_LIMIT };
    let each = |record: &ServerRecord| {
        namesakes.offer(node, record);
        ControlFlow::Continue(())
    };
    if nova.list(listing, each).await? {
        return Ok(namesakes.outcome(node));
    }
    let message = format!("over {NAMESAKE_LIMIT} servers have a name like {node}. Start kubelet with --provider-id");
    Ok(Outcome::Failed(Trouble::new(TroubleKind::Ambiguous, message)))
}

/// Nodes by a key in lower case that several may share. A sorted list takes a third of a map's memory.
struct Index<'a>(Vec<(Cow<'a, str>, usize)>);

impl<'a> Index<'a> {
    fn new(entries: impl Iterator<Item = (Cow<'a, str>, usize)>) -> Self {
        let mut entries: Vec<_> = entries.collect();
        entries.sort_unstable();
        Self(entries)
    }

    fn of_ids(targets: &'a [Target<'_>], group: &[usize]) -> Self {
        Self::new(group.iter().flat_map(|&index| targets[index].ids.iter().map(move |id| (Cow::from(&**id), index))))
    }

    fn get(&self, key: &str) -> impl Iterator<Item = usize> {
        let key = lowercase(key);
        let first = self.0.partition_point(|(own, _)| *own < key);
        self.0[first..].iter().take_while(move |(own, _)| *own == key).map(|(_, index)| *index)
    }
}
