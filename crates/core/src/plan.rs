//! From chosen addresses to the changes that a Node needs.

use std::sync::OnceLock;

use crate::{Labels, Machine, Node, NodeAddress, is_label_key, label_value};

/// Each well-known label, with the older key that the stock controller still writes beside it.
const TWINS: [[&str; 2]; 3] = [
    ["node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"],
    ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"],
    ["topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"],
];

/// What to write, in this order: the addresses first, then all the rest in one request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Writes {
    pub addresses: Option<Vec<NodeAddress>>,
    pub provider_id: Option<String>,
    pub labels: Vec<(String, String)>,
    pub remove_taint: bool,
}

impl Writes {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A Node's labels with those that initialisation will add, so that a pool keyed on the zone applies from the start.
pub(crate) struct LabelsOnceInitialised<'a> {
    node: &'a Node<'a>,
    machine: &'a Machine,
    added: OnceLock<Vec<(String, String)>>,
}

impl<'a> LabelsOnceInitialised<'a> {
    pub fn new(node: &'a Node<'a>, machine: &'a Machine) -> Self {
        Self { node, machine, added: OnceLock::new() }
    }
}

impl Labels for LabelsOnceInitialised<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        let added = self.added.get_or_init(|| plan_writes(self.node, self.machine, self.node.addresses, &[]).labels);
        added
            .iter()
            .find(|(added, _)| added == key)
            .map(|(_, value)| value.as_str())
            .or_else(|| self.node.labels.get(key))
    }
}

/// The least change that gives a Node these addresses and, if it is new, initialises it.
/// `own_labels` are the operator's labels for every new Node.
pub fn plan_writes(
    node: &Node<'_>,
    machine: &Machine,
    addresses: &[NodeAddress],
    own_labels: &[(String, String)],
) -> Writes {
    let mut writes =
        Writes { addresses: (addresses != node.addresses).then(|| addresses.to_vec()), ..Writes::default() };
    if node.initialised {
        // Nodes from before the present keys existed have only the older ones.
        let lacking = TWINS.iter().filter(|[key, _]| node.labels.get(key).is_none());
        writes.labels =
            lacking.filter_map(|[key, older]| Some(((*key).to_owned(), node.labels.get(older)?.to_owned()))).collect();
        return writes;
    }
    writes.remove_taint = true;
    writes.provider_id = node.provider_id.is_none().then(|| machine.provider_id.clone()).filter(|id| !id.is_empty());
    writes.labels = well_known(machine).filter(|(key, value)| node.labels.get(key) != Some(value)).collect();
    writes.labels.extend(additional(machine.extra_labels.iter().chain(own_labels), node.labels));
    writes
}

/// The machine's labels that a Node lacks, for one that was initialised while some could not be read.
pub fn missing_labels(labels: &dyn Labels, machine: &Machine) -> Vec<(String, String)> {
    let well_known = well_known(machine).filter(|(key, _)| labels.get(key).is_none());
    well_known.chain(additional(machine.extra_labels.iter(), labels)).collect()
}

/// Whether a key lies in Kubernetes' own namespaces, where additional labels are not written.
pub fn is_reserved_label(key: &str) -> bool {
    let in_domain =
        |domain: &str, own| domain.strip_suffix(own).is_some_and(|sub: &str| sub.is_empty() || sub.ends_with('.'));
    key.split_once('/').is_some_and(|(domain, _)| in_domain(domain, "kubernetes.io") || in_domain(domain, "k8s.io"))
}

fn well_known(machine: &Machine) -> impl Iterator<Item = (String, String)> {
    let values = [&machine.instance_type, &machine.zone, &machine.region]
        .map(|value| label_value(value.as_deref().unwrap_or_default()));
    let known = TWINS.into_iter().zip(values).filter(|(_, value)| !value.is_empty());
    known.flat_map(|(keys, value)| keys.map(|key| (key.to_owned(), value.clone())))
}

fn additional<'a>(
    offered: impl Iterator<Item = &'a (String, String)>,
    present: &dyn Labels,
) -> impl Iterator<Item = (String, String)> {
    let writable =
        offered.filter(|(key, _)| is_label_key(key) && !is_reserved_label(key) && present.get(key).is_none());
    writable.map(|(key, value)| (key.clone(), label_value(value)))
}
