//! The alarm for credentials that do not see the cluster, such as those of another project.
//!
//! They get whole and proper replies, so nothing else fails until a Node joins or stops being Ready.

use super::Controller;
use super::tracked::Sighting;
use mooring_k8s::events::Severity;

/// One machine can vanish a moment before its Node stops being Ready.
const FEWEST_MISSED: usize = 2;

#[derive(Default)]
pub(super) struct Sight {
    is_lost: bool,
    /// Something has changed that could raise or end the alarm.
    needs_count: bool,
}

impl Sight {
    /// Notes a change in what is known of a Node, which has this sighting.
    pub fn note(&mut self, sighting: Sighting) {
        self.needs_count |= self.is_lost || sighting == Sighting::Missed;
    }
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
struct Blindness {
    missed: usize,
    of: usize,
}

impl Count {
    fn blindness(&self) -> Option<Blindness> {
        // If no machine at all is seen, it may be the config that names the wrong region.
        let unexplained = if self.seen == 0 { self.elsewhere } else { 0 };
        let (missed, of) = (self.missed + unexplained, self.ready + unexplained);
        (missed >= FEWEST_MISSED && missed * 2 > of).then_some(Blindness { missed, of })
    }
}

impl Controller {
    pub(super) fn check_sight(&mut self) {
        if !std::mem::take(&mut self.sight.needs_count) {
            return;
        }
        let provider = self.shared.provider();
        let mut count = Count::default();
        let mut missed_names = Vec::new();
        for tracked in self.nodes.values() {
            count.seen += usize::from(tracked.sighting == Sighting::Seen);
            let node = &tracked.node;
            if !node.ready || !node.is_initialised() || node.provider_id.is_none() {
                continue;
            }
            if tracked.sighting != Sighting::Missed {
                count.ready += 1;
                continue;
            }
            missed_names.push(&node.name);
            if self.regions.is_elsewhere(&provider, node) {
                count.elsewhere += 1;
            } else {
                count.ready += 1;
                count.missed += 1;
            }
        }
        let blindness = count.blindness();
        let unseen = blindness.as_ref().map_or(0, |blindness| blindness.missed);
        self.shared.metrics.machines_unseen.set(unseen.try_into().unwrap_or(i64::MAX));
        let was_lost = std::mem::replace(&mut self.sight.is_lost, blindness.is_some());
        // One Node carries the Event for all.
        match (blindness, missed_names.into_iter().min()) {
            (Some(Blindness { missed, of }), Some(name)) if !was_lost => {
                let message = format!(
                    "The provider does not find the machines of {missed} of the {of} Nodes that are Ready, so it \
                     may not see this cluster. Fix: check the project, account and region in the cloud config"
                );
                self.record(name, Severity::Warning, "MachinesUnseen", message);
            }
            (None, _) if was_lost => tracing::info!("The provider misses few Ready Nodes' machines, or none"),
            _ => {}
        }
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
            let expected = alarm.map(|(missed, of)| Blindness { missed, of });
            assert_eq!(count.blindness(), expected, "{seen} seen, {missed} missed, {elsewhere} elsewhere");
        }
    }
}
