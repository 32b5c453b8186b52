//! Whether a Node's region label says that its machine is somewhere that the provider does not look.
//!
//! A cluster may span regions, and many providerIDs name none. But a cluster may also invent its region labels, so a
//! label counts as local if it is the provider's own, or is on a Node whose machine the provider has found by its id.

use std::collections::BTreeSet;
use std::sync::Arc;

use mooring_cloud::Provider;
use mooring_core::{Machine, label_value};
use mooring_k8s::NodeRecord;

/// Firmware may reverse the bytes of a UUID's first three fields. The rest is this long, and always reads the same.
const UUID_TAIL: usize = 17;

/// A reloaded config may look elsewhere, so each provider has its own.
pub(crate) struct LocalRegions {
    provider: Arc<dyn Provider>,
    /// The region labels of Nodes whose machines were found.
    learnt: BTreeSet<Box<str>>,
}

impl LocalRegions {
    pub fn new(provider: Arc<dyn Provider>) -> Self {
        Self { provider, learnt: BTreeSet::new() }
    }

    /// Notes that `machine` was found for `node`. Call it for a whole batch before judging any of its Nodes.
    pub fn learn(&mut self, node: &NodeRecord, machine: &Machine) {
        let Some(label) = node.region() else { return };
        if !self.learnt.contains(label) && is_identified_with(node, machine) {
            self.learnt.insert(label.into());
        }
    }

    /// Whether the Node has a region label that nothing shows to be local. Not finding its machine then proves nothing.
    pub fn is_elsewhere(&self, node: &NodeRecord) -> bool {
        let Some(label) = node.region() else { return false };
        !self.learnt.contains(label) && !is_label_of(label, self.provider.region().as_deref())
    }

    /// Whether `machine` only shares a name with a Node of another region.
    pub fn is_namesake(&self, node: &NodeRecord, machine: &Machine) -> bool {
        let Some(label) = node.region() else { return false };
        if is_identified_with(node, machine) || is_label_of(label, machine.region.as_deref()) {
            return false;
        }
        // With no region to differ from, the first Nodes of a cluster could never start.
        let knows_a_region = self.provider.region().is_some() || !self.learnt.is_empty();
        knows_a_region && self.is_elsewhere(node)
    }

    /// The start of a sentence on a Node that [is elsewhere](Self::is_elsewhere).
    pub fn describe_other_region(&self, node: &NodeRecord) -> String {
        let label = node.region().unwrap_or_default();
        match self.provider.region() {
            Some(own) => format!("This Node is labelled with the region {label}, and the provider looks only in {own}"),
            None => {
                format!("This Node is labelled with the region {label}, in which the provider has found no machine")
            }
        }
    }
}

fn is_label_of(label: &str, region: Option<&str>) -> bool {
    region.is_some_and(|region| label_value(region).eq_ignore_ascii_case(label))
}

/// Whether an id ties the Node to this machine. A name or an address can repeat in another region.
fn is_identified_with(node: &NodeRecord, machine: &Machine) -> bool {
    if node.provider_id.is_some() {
        return true;
    }
    let id = machine.provider_id.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    let is_named_by_id = node.name.split('.').next() == Some(&*id);
    let uuid_tail = node.system_uuid.as_deref().and_then(|uuid| uuid.get(uuid.len().checked_sub(UUID_TAIL)?..));
    is_named_by_id || uuid_tail.is_some_and(|tail| id.ends_with(&tail.to_ascii_lowercase()))
}

#[cfg(test)]
mod tests {
    use mooring_cloud::{Answer, Need, NodeQuery};
    use mooring_k8s::node::REGION_LABELS;
    use serde_json::{Value, json};

    use super::*;

    const UUID: &str = "4210c0de-5eed-4ab1-8000-00000000abcd";

    struct InRegion(Option<&'static str>);

    #[async_trait::async_trait]
    impl Provider for InRegion {
        fn owns(&self, _: &NodeQuery) -> bool {
            true
        }

        async fn lookup(&self, nodes: &[NodeQuery], _: Need) -> Vec<Answer> {
            vec![Answer::NotFound; nodes.len()]
        }

        fn region(&self) -> Option<String> {
            self.0.map(str::to_owned)
        }
    }

    fn provider(region: Option<&'static str>) -> Arc<dyn Provider> {
        Arc::new(InRegion(region))
    }

    fn node(name: &str, labels: &Value, provider_id: &str, uuid: &str) -> NodeRecord {
        let node = json!({
            "metadata": {"name": name, "labels": labels},
            "spec": {"providerID": provider_id}, "status": {"nodeInfo": {"systemUUID": uuid}},
        });
        serde_json::from_str(&node.to_string()).unwrap()
    }

    fn labelled(region: &str) -> NodeRecord {
        node("n", &json!({REGION_LABELS[0]: region}), "cloud:///id", "")
    }

    fn machine(id: &str) -> Machine {
        Machine { provider_id: format!("cloud:///{id}"), ..Machine::default() }
    }

    #[test]
    fn a_label_is_local_if_it_is_the_provider_s_or_that_of_a_node_that_was_found() {
        // The provider's region, the label of a Node that was found, this Node's label, and whether it is elsewhere.
        for (own, found, label, is_elsewhere) in [
            (Some("north"), "", "north", false),
            (Some("north"), "", "", false),
            (Some("Far North"), "", "far-north", false),
            (Some("north"), "north", "south", true),
            (Some("north"), "invented", "invented", false),
            (Some("north"), "invented", "north", false),
            (Some("north"), "invented", "south", true),
            (None, "", "", false),
            (None, "", "south", true),
            (None, "north", "north", false),
            (None, "north", "south", true),
        ] {
            let mut regions = LocalRegions::new(provider(own));
            regions.learn(&labelled(found), &machine("id"));
            assert_eq!(regions.is_elsewhere(&labelled(label)), is_elsewhere, "{own:?}, {found}, {label}");
        }
    }

    #[test]
    fn the_beta_label_counts_where_the_other_is_missing() {
        let [key, beta] = REGION_LABELS;
        assert_eq!(node("n", &json!({beta: "south"}), "", "").region(), Some("south"));
        assert_eq!(node("n", &json!({beta: "south", key: "north"}), "", "").region(), Some("north"));
    }

    #[test]
    fn what_one_config_found_is_not_local_to_the_next() {
        let mut before = LocalRegions::new(provider(Some("south")));
        before.learn(&labelled("south"), &machine("id"));
        assert!(LocalRegions::new(provider(Some("north"))).is_elsewhere(&labelled("south")));
    }

    #[test]
    fn only_an_id_ties_a_node_of_another_region_to_a_machine_and_makes_its_label_local() {
        let south = json!({REGION_LABELS[0]: "south"});
        for (name, provider_id, uuid, id, is_namesake) in [
            ("worker", "", "", UUID, true),
            ("worker", "", "4210c0de-5eed-4ab1-8000-00000000ffff", UUID, true),
            ("worker", "", "d", UUID, true),
            ("worker", "", UUID, UUID, false),
            ("worker", "", "DEC01042-ED5E-B14A-8000-00000000ABCD", UUID, false),
            ("worker", "cloud:///i-1", "", "i-1", false),
            ("i-1.example", "", "", "i-1", false),
        ] {
            let mut regions = LocalRegions::new(provider(Some("north")));
            let node = node(name, &south, provider_id, uuid);
            regions.learn(&node, &machine(id));
            assert_eq!(regions.is_namesake(&node, &machine(id)), is_namesake, "{name} {uuid}");
            assert_eq!(regions.is_elsewhere(&node), is_namesake, "{name} {uuid}");
        }
    }

    #[test]
    fn a_provider_with_no_region_matches_by_name_until_it_knows_a_local_label() {
        let mut regions = LocalRegions::new(provider(None));
        let node = node("worker", &json!({REGION_LABELS[0]: "south"}), "", "");
        assert!(!regions.is_namesake(&node, &machine("id")));
        regions.learn(&labelled("north"), &machine("id"));
        assert!(regions.is_namesake(&node, &machine("id")));
        assert!(!regions.is_namesake(&node, &Machine { region: Some("south".into()), ..machine("id") }));
    }
}
