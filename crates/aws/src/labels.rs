//! The labels that take calls of their own: zone id and network topology. Neither can cost a Node its initialisation.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::{join, join_all};
use mooring_cloud::{OptionalCall, RepeatFilter, Trouble, TroubleKind, lock};
use mooring_core::Machine;
use regex_lite::Regex;
use tokio::time::{Instant, timeout};

use crate::ec2::{Ec2, MOST_TOPOLOGY_IDS};
use crate::query::Failure;

pub(crate) const ZONE_ID_LABEL: &str = "topology.k8s.aws/zone-id";
const LAYER_LABEL: &str = "topology.k8s.aws/network-node-layer-";

const ZONES_DENIED: &str = "The label topology.k8s.aws/zone-id is left out, because the IAM policy does not allow \
                            ec2:DescribeAvailabilityZones.";
const TOPOLOGY_DENIED: &str = "The topology.k8s.aws/network-node-layer labels are left out, because the IAM policy \
                               does not allow ec2:DescribeInstanceTopology.";

/// The longest that a Node waits for a label call. A later refresh brings what is missed.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// How long an instance type counts as having no topology.
const ABSENCE_LIFETIME: Duration = Duration::from_secs(60 * 60);

pub(crate) struct Labeller {
    expected_types: Regex,
    /// Held during the call, so that a burst of Nodes makes one.
    zones: tokio::sync::Mutex<Zones>,
    topology: Mutex<Topology>,
    zones_call: LabelCall,
    topology_call: LabelCall,
}

struct LabelCall {
    /// The labels that it gives, for the log.
    labels: &'static str,
    optional: OptionalCall,
    /// It stands for the calls that are left out after a refusal.
    last_failure: Mutex<Outcome>,
    logged: Mutex<RepeatFilter>,
}

#[derive(Default)]
struct Zones {
    ids: HashMap<String, String>,
    last: Option<(Instant, Outcome)>,
}

#[derive(Default)]
struct Topology {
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
        Self {
            expected_types,
            zones: Default::default(),
            topology: Mutex::default(),
            zones_call: LabelCall::new("zone id"),
            topology_call: LabelCall::new("network topology"),
        }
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
        let was_asked_meanwhile = zones.last.is_some_and(|(when, _)| when > queued_at);
        if wanted.iter().flatten().any(|&zone| !zones.ids.contains_key(zone)) && !was_asked_meanwhile {
            let (listed, outcome) = self.zones_call.attempt(ec2.zones()).await;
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
        let ids: Vec<String> = {
            let topology = lock(&self.topology);
            let asked = machines.iter().filter(|machine| topology.is_worth_asking(machine));
            asked.map(|machine| machine.name.clone()).collect()
        };
        let (listed, outcome) = match ids.is_empty() {
            true => (Vec::new(), Outcome::Answered),
            false => self.topology_call.attempt(ec2.topology(&ids)).await,
        };
        let listed: HashMap<_, _> = listed.into_iter().filter(|(_, nodes)| !nodes.is_empty()).collect();
        let mut topology = lock(&self.topology);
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
}

impl LabelCall {
    fn new(labels: &'static str) -> Self {
        Self {
            labels,
            optional: OptionalCall::default(),
            last_failure: Mutex::new(Outcome::Failed),
            logged: Mutex::default(),
        }
    }

    async fn attempt<T>(&self, call: impl Future<Output = Result<Vec<T>, Failure>>) -> (Vec<T>, Outcome) {
        if !self.optional.is_due() {
            return (Vec::new(), *lock(&self.last_failure));
        }
        let too_slow =
            |_| Err(Trouble::new(TroubleKind::Unreachable, format!("no answer within {CALL_TIMEOUT:?}")).into());
        let failure = match timeout(CALL_TIMEOUT, call).await.unwrap_or_else(too_slow) {
            Ok(listed) => {
                self.optional.succeeded();
                return (listed, Outcome::Answered);
            }
            Err(failure) => failure,
        };
        let outcome = Outcome::of(&failure);
        let message = format!("New Nodes get no {} label: {}", self.labels, failure.trouble);
        let is_repeat = !lock(&self.logged).is_change(&message);
        match outcome {
            Outcome::Denied => self.optional.refused(format_args!("{message} Fix: allow that action, to have it")),
            Outcome::Unsupported => self.optional.refused(message),
            _ if is_repeat => {}
            _ => tracing::info!("An optional label cannot be read: {}", failure.trouble),
        }
        *lock(&self.last_failure) = outcome;
        (Vec::new(), outcome)
    }
}

impl Outcome {
    fn of(failure: &Failure) -> Self {
        match &*failure.code {
            _ if failure.lacks_permission() => Self::Denied,
            "UnsupportedOperation" | "InvalidAction" => Self::Unsupported,
            _ => Self::Failed,
        }
    }
}

impl Topology {
    fn is_worth_asking(&self, machine: &Machine) -> bool {
        let is_absent =
            |name| matches!(self.types.get(name), Some(Support::AbsentAt(when)) if when.elapsed() < ABSENCE_LIFETIME);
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
