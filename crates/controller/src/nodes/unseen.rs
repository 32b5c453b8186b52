//! The alarm for credentials that do not see the cluster, such as those of another project.
//!
//! They get whole and proper replies, so nothing else fails until a Node joins or stops being Ready.

use std::collections::BTreeMap;
use std::sync::Arc;

use mooring_k8s::events::Severity;

use super::tracked::{TrackedNode, Visibility};
use crate::controller::Context;
use crate::region::LocalRegions;

/// One machine can vanish a moment before its Node stops being Ready.
const FEWEST_MISSED: usize = 2;

#[derive(Default)]
pub(super) struct UnseenAlarm {
    is_raised: bool,
    /// Something has changed that could raise or end the alarm. Counting goes through every Node, so it waits for that.
    needs_count: bool,
}

impl UnseenAlarm {
    /// Notes a change in what is known of a Node that has this visibility.
    pub fn note_change(&mut self, visibility: Visibility) {
        if self.is_raised || visibility == Visibility::Missed {
            self.needs_count = true;
        }
    }

    pub fn check(&mut self, nodes: &mut BTreeMap<Arc<str>, Box<TrackedNode>>, context: &mut Context<'_>) {
        if !self.needs_count {
            return;
        }
        self.needs_count = false;
        let Some(Unseen { missed, of }) =
            Count::of(nodes.values().map(Box::as_ref), &context.cache.cloud.regions).unseen()
        else {
            context.metrics.machines_unseen.set(0);
            if self.is_raised {
                tracing::info!("The provider misses few Ready Nodes' machines, or none");
            }
            self.is_raised = false;
            return;
        };
        context.metrics.machines_unseen.set(missed.try_into().unwrap_or(i64::MAX));
        // One Node carries the Event for all.
        let is_missed = |tracked: &TrackedNode| must_be_seen(tracked) && tracked.visibility == Visibility::Missed;
        if !self.is_raised
            && let Some(tracked) = nodes.values_mut().find(|tracked| is_missed(tracked))
        {
            let message = format!(
                "The provider does not find the machines of {missed} of the {of} Nodes that are Ready, so it \
                 may not see this cluster. Fix: check the project, account and region in the cloud config"
            );
            tracked.record(Severity::Warning, "MachinesUnseen", message, context);
        }
        self.is_raised = true;
    }
}

/// Whether the Node's machine surely exists, and is known by an id.
fn must_be_seen(tracked: &TrackedNode) -> bool {
    tracked.node.ready && tracked.node.is_initialised() && tracked.node.provider_id.is_some()
}

#[derive(Default)]
struct Count {
    ready: usize,
    seen: usize,
    missed: usize,
    /// Missed, and labelled with another region. They are in no other count.
    elsewhere: usize,
}

#[derive(Debug, PartialEq, Eq)]
struct Unseen {
    missed: usize,
    of: usize,
}

impl Count {
    fn of<'a>(nodes: impl Iterator<Item = &'a TrackedNode>, regions: &LocalRegions) -> Self {
        let mut count = Self::default();
        for tracked in nodes {
            if tracked.visibility == Visibility::Seen {
                count.seen += 1;
            }
            if !must_be_seen(tracked) {
                continue;
            }
            if tracked.visibility != Visibility::Missed {
                count.ready += 1;
            } else if regions.is_elsewhere(&tracked.node) {
                count.elsewhere += 1;
            } else {
                count.ready += 1;
                count.missed += 1;
            }
        }
        count
    }

    /// `Some` if the alarm is to be raised.
    fn unseen(&self) -> Option<Unseen> {
        // If no machine at all is seen, it may be the config that names the wrong region.
        let unexplained = if self.seen == 0 { self.elsewhere } else { 0 };
        let missed = self.missed + unexplained;
        let of = self.ready + unexplained;
        let misses_most = missed >= FEWEST_MISSED && missed * 2 > of;
        misses_most.then_some(Unseen { missed, of })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_alarm_takes_most_of_the_ready_nodes_and_more_than_one() {
        for (seen, missed, elsewhere, alarm) in [
            (0, 1, 0, None),
            (1, 1, 0, None),
            (2, 2, 0, None),
            (1, 0, 9, None),
            (0, 2, 0, Some((2, 2))),
            (2, 3, 0, Some((3, 5))),
            (1, 2, 9, Some((2, 3))),
            (0, 0, 3, Some((3, 3))),
        ] {
            let count = Count { ready: seen + missed, seen, missed, elsewhere };
            let expected = alarm.map(|(missed, of)| Unseen { missed, of });
            assert_eq!(count.unseen(), expected, "{seen} seen, {missed} missed, {elsewhere} elsewhere");
        }
    }
}
