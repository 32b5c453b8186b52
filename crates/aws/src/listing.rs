//! Splits one search into DescribeInstances calls: by the size of their replies, and by zone when one is disrupted.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering};

use mooring_cloud::Trouble;

use crate::ec2::{Ec2, LARGEST_REPLY, MOST_FILTER_VALUES, Priority, Selection};
use crate::instance::Instance;

pub(crate) const ID_FILTER: &str = "instance-id";

/// Small enough for the memory targets, and it leaves room for instances that are larger than the last.
const WANTED_REPLY: usize = LARGEST_REPLY / 4;
/// After this many failed calls in a row, the rest of a search is not sent.
const FAILURES_TO_GIVE_UP: usize = 3;
/// For one failed call. It is enough to try 20 ids of unknown zones one by one.
const MOST_CALLS_BY_ZONE: usize = 40;

/// One value of a filter. Sorting puts those of one zone together.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Wanted {
    /// The instance's zone, if a providerID tells it.
    pub zone: Option<String>,
    pub value: String,
}

/// Takes the instances of each reply, so that no more than one reply is held at its full size.
pub(crate) type Keep<'a> = dyn FnMut(Vec<Instance>) + Send + 'a;

pub(crate) struct Lister {
    /// An instance takes from 4 kB to over 100 kB of a reply, so this follows the replies seen.
    values_per_call: AtomicUsize,
}

impl Lister {
    pub(crate) fn new() -> Self {
        Self { values_per_call: AtomicUsize::new(MOST_FILTER_VALUES) }
    }

    /// Lists what fits the sorted `wanted`. Gives the values that EC2 did not answer for, each with the reason.
    pub(crate) async fn list(
        &self,
        ec2: &Ec2,
        filter: &'static str,
        wanted: &[Wanted],
        priority: Priority,
        keep: &mut Keep<'_>,
    ) -> HashMap<String, Trouble> {
        let mut unanswered = HashMap::new();
        let mut rest = wanted;
        let mut halved_to = None;
        let mut failures_in_a_row = 0;
        while !rest.is_empty() {
            let size = halved_to.take().unwrap_or_else(|| self.values_per_call.load(Ordering::Relaxed));
            // Even shares take no more calls, and the largest reply is smaller.
            let (asked, later) = rest.split_at(rest.len().div_ceil(rest.len().div_ceil(size)));
            let selection = Selection::Filter { name: filter, values: values_of(asked) };
            match ec2.instances(&selection, priority).await {
                Ok(listed) => {
                    self.learn(asked.len(), listed.bytes);
                    keep(listed.items);
                    failures_in_a_row = 0;
                }
                Err(failure) if failure.is_too_large && asked.len() > 1 => {
                    self.values_per_call.fetch_min(asked.len() / 2, Ordering::Relaxed);
                    halved_to = Some(asked.len() / 2);
                    continue;
                }
                Err(failure) if failure.is_server_error() && filter == ID_FILTER => {
                    let listed = list_by_zone(ec2, asked, keep).await;
                    let missed = asked.iter().filter(|each| !listed.contains(&each.value));
                    unanswered.extend(missed.map(|each| (each.value.clone(), failure.trouble.clone())));
                }
                Err(failure) => {
                    failures_in_a_row += 1;
                    let gives_up = failures_in_a_row >= FAILURES_TO_GIVE_UP;
                    let missed = if gives_up { rest } else { asked };
                    unanswered.extend(missed.iter().map(|each| (each.value.clone(), failure.trouble.clone())));
                    if gives_up {
                        break;
                    }
                }
            }
            rest = later;
        }
        unanswered
    }

    fn learn(&self, values: usize, bytes: usize) {
        // A short reply about a few Nodes says little about the others.
        let was_half_full = 2 * values >= self.values_per_call.load(Ordering::Relaxed);
        if was_half_full || bytes > WANTED_REPLY {
            let fitting = WANTED_REPLY * values / bytes.max(1);
            self.values_per_call.store(fitting.clamp(1, MOST_FILTER_VALUES), Ordering::Relaxed);
        }
    }
}

/// While a zone is disrupted, EC2 answers only calls that name instance ids, all of them in healthy zones.
///
/// Gives the ids that were listed. The others stay unknown: an EC2 in trouble is no witness that one is absent.
async fn list_by_zone(ec2: &Ec2, ids: &[Wanted], keep: &mut Keep<'_>) -> HashSet<String> {
    let mut listed_ids = HashSet::new();
    let mut groups: VecDeque<&[Wanted]> = ids.chunk_by(|a, b| a.zone == b.zone).collect();
    for _ in 0..MOST_CALLS_BY_ZONE {
        let Some(group) = groups.pop_front() else { break };
        let selection = Selection::Ids(values_of(group));
        match ec2.instances(&selection, Priority::Optional).await {
            Ok(listed) => {
                listed_ids.extend(listed.items.iter().map(|instance| instance.instance_id.clone()));
                keep(listed.items);
            }
            Err(failure) => {
                let may_mix_zones = failure.is_server_error() && group[0].zone.is_none();
                let half_may_work = may_mix_zones || failure.rejects_an_id() || failure.is_too_large;
                if half_may_work && group.len() > 1 {
                    groups.extend(group.chunks(group.len().div_ceil(2)));
                }
            }
        }
    }
    listed_ids
}

fn values_of(wanted: &[Wanted]) -> Vec<&str> {
    wanted.iter().map(|each| each.value.as_str()).collect()
}
