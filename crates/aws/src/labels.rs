//! The labels that take calls of their own: zone id and network topology. Neither can cost a Node its initialisation.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::{join, join_all};
use mooring_cloud::{Trouble, TroubleKind};
use mooring_core::Machine;
use regex_lite::Regex;
use tokio::time::{Instant, timeout};

use crate::ec2::{Ec2, MOST_TOPOLOGY_IDS};
use crate::lazy::lock;
use crate::query::Failure;

pub(crate) const ZONE_ID_LABEL: &str = "topology.k8s.aws/zone-id";
const LAYER_LABEL: &str = "topology.k8s.aws/network-node-layer-";

const ZONES_DENIED: &str = "The label topology.k8s.aws/zone-id is left out, because the IAM policy does not allow \
                            ec2:DescribeAvailabilityZones.";
const TOPOLOGY_DENIED: &str = "The topology.k8s.aws/network-node-layer labels are left out, because the IAM policy \
                               does not allow ec2:DescribeInstanceTopology.";

/// The longest that a Node waits for a label call. A later refresh brings what is missed.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long a refusal stands. It is short, so that a mended IAM policy needs no restart.
const REFUSAL_STANDS: Duration = Duration::from_secs(5 * 60);
/// How long an instance type counts as having no topology.
const ABSENCE_STANDS: Duration = Duration::from_secs(60 * 60);

pub(crate) struct Labeller {
    expected_types: Regex,
    /// Held during the call, so that a burst of Nodes makes one.
    zones: tokio::sync::Mutex<Zones>,
    topology: Mutex<Topology>,
    /// The failure last logged, so that one that lasts is not logged at every refresh.
    logged: Mutex<Option<Trouble>>,
}

#[derive(Default)]
struct Zones {
    ids: HashMap<String, String>,
    last: Option<(Instant, Outcome)>,
}

#[derive(Default)]
struct Topology {
    refused: Option<(Instant, Outcome)>,
    types: HashMap<String, Support>,
}

#[derive(Clone, Copy, PartialEq)]
enum Support {
    Seen,
    AbsentAt(Instant),
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Answered,
    Denied,
    /// The region or endpoint lacks the call.
    Unsupported,
    Failed,
}

/// What one source adds to one machine.
#[derive(Clone, Default)]
struct Addition {
    labels: Vec<(String, String)>,
    note: Option<&'static str>,
    pending: bool,
}

impl Labeller {
    pub(crate) fn new(expected_types: Regex) -> Self {
        Self { expected_types, zones: Default::default(), topology: Mutex::default(), logged: Mutex::default() }
    }

    pub(crate) async fn label(&self, ec2: &Ec2, machines: Vec<&mut Machine>) {
        let seen: Vec<&Machine> = machines.iter().map(|machine| &**machine).collect();
        let chunks = seen.chunks(MOST_TOPOLOGY_IDS).map(|chunk| self.layers(ec2, chunk));
        let (zone_ids, layers) = join(self.zone_ids(ec2, &seen), join_all(chunks)).await;
        for ((machine, zone_id), layers) in machines.into_iter().zip(zone_ids).zip(layers.into_iter().flatten()) {
            for addition in [zone_id, layers] {
                machine.extra_labels.extend(addition.labels);
                machine.notes.extend(addition.note.map(str::to_owned));
                machine.labels_pending |= addition.pending;
            }
        }
    }

    async fn zone_ids(&self, ec2: &Ec2, machines: &[&Machine]) -> Vec<Addition> {
        // EC2 may have given the id with the instance.
        let lacks_id = |machine: &Machine| machine.extra_labels.iter().all(|(key, _)| key != ZONE_ID_LABEL);
        let wanted: Vec<_> =
            machines.iter().map(|machine| machine.zone.as_ref().filter(|_| lacks_id(machine))).collect();
        let queued_at = Instant::now();
        let mut zones = self.zones.lock().await;
        let still_stands = |&(when, outcome): &(Instant, Outcome)| {
            when > queued_at
                || (matches!(outcome, Outcome::Denied | Outcome::Unsupported) && when.elapsed() < REFUSAL_STANDS)
        };
        if wanted.iter().flatten().any(|&zone| !zones.ids.contains_key(zone))
            && !zones.last.as_ref().is_some_and(still_stands)
        {
            let (listed, outcome) = self.attempt(ec2.zones()).await;
            zones.ids.extend(listed.into_iter().filter(|[_, id]| !id.is_empty()).map(|[name, id]| (name, id)));
            zones.last = Some((Instant::now(), outcome));
        }
        let addition = |zone: Option<&String>| match (zone.map(|zone| zones.ids.get(zone)), zones.last) {
            (Some(Some(id)), _) => {
                Addition { labels: vec![(ZONE_ID_LABEL.to_owned(), id.clone())], ..Addition::default() }
            }
            (Some(None), Some((_, outcome))) => Addition::after(outcome, ZONES_DENIED),
            _ => Addition::default(),
        };
        wanted.into_iter().map(addition).collect()
    }

    async fn layers(&self, ec2: &Ec2, machines: &[&Machine]) -> Vec<Addition> {
        let (ids, refusal) = {
            let topology = lock(&self.topology);
            let asked = machines.iter().filter(|machine| topology.is_worth_asking(machine));
            let refusal = topology.refused.filter(|(when, _)| when.elapsed() < REFUSAL_STANDS);
            (asked.map(|machine| machine.name.clone()).collect::<Vec<_>>(), refusal)
        };
        let (listed, outcome) = match refusal {
            Some((_, outcome)) => (Vec::new(), outcome),
            None if ids.is_empty() => (Vec::new(), Outcome::Answered),
            None => self.attempt(ec2.topology(&ids)).await,
        };
        let listed: HashMap<_, _> = listed.into_iter().filter(|(_, nodes)| !nodes.is_empty()).collect();
        let mut topology = lock(&self.topology);
        if refusal.is_none() && matches!(outcome, Outcome::Denied | Outcome::Unsupported) {
            topology.refused = Some((Instant::now(), outcome));
        }
        for machine in machines.iter().filter(|machine| listed.contains_key(&machine.name)) {
            topology.types.extend(machine.instance_type.clone().map(|name| (name, Support::Seen)));
        }
        let addition = |machine: &&Machine| {
            let Some(instance_type) = machine.instance_type.as_ref().filter(|_| ids.contains(&machine.name)) else {
                return Addition::default();
            };
            if let Some(nodes) = listed.get(&machine.name) {
                let labels = (1..).zip(nodes).map(|(layer, node)| (format!("{LAYER_LABEL}{layer}"), node.clone()));
                return Addition { labels: labels.collect(), ..Addition::default() };
            }
            let has_topology = topology.types.get(instance_type) == Some(&Support::Seen);
            match outcome {
                // Others of its type have one, so EC2 has not caught up with this instance yet.
                Outcome::Answered if has_topology => Addition { pending: true, ..Addition::default() },
                _ if has_topology || self.expected_types.is_match(instance_type) => {
                    Addition::after(outcome, TOPOLOGY_DENIED)
                }
                Outcome::Answered => {
                    topology.types.insert(instance_type.clone(), Support::AbsentAt(Instant::now()));
                    Addition::default()
                }
                // Most types have no topology, so a missing permission is not worth a Warning on their Nodes.
                _ => Addition { note: None, ..Addition::after(outcome, TOPOLOGY_DENIED) },
            }
        };
        machines.iter().map(addition).collect()
    }

    async fn attempt<T>(&self, call: impl Future<Output = Result<Vec<T>, Failure>>) -> (Vec<T>, Outcome) {
        let too_slow = |_| Err(Trouble::new(TroubleKind::Unreachable, format!("no answer within {PATIENCE:?}")).into());
        let failure = match timeout(PATIENCE, call).await.unwrap_or_else(too_slow) {
            Ok(listed) => return (listed, Outcome::Answered),
            Err(failure) => failure,
        };
        if lock(&self.logged).replace(failure.trouble.clone()).as_ref() != Some(&failure.trouble) {
            tracing::info!("An optional label cannot be read: {}", failure.trouble);
        }
        let outcome = match &*failure.code {
            _ if failure.lacks_permission() => Outcome::Denied,
            "UnsupportedOperation" | "InvalidAction" => Outcome::Unsupported,
            _ => Outcome::Failed,
        };
        (Vec::new(), outcome)
    }
}

impl Topology {
    fn is_worth_asking(&self, machine: &Machine) -> bool {
        let is_absent =
            |name| matches!(self.types.get(name), Some(Support::AbsentAt(when)) if when.elapsed() < ABSENCE_STANDS);
        !machine.stopped && machine.instance_type.as_ref().is_some_and(|name| !is_absent(name))
    }
}

impl Addition {
    fn after(outcome: Outcome, denied: &'static str) -> Self {
        Self {
            labels: Vec::new(),
            note: (outcome == Outcome::Denied).then_some(denied),
            pending: outcome == Outcome::Failed,
        }
    }
}
