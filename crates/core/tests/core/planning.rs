//! The writes that follow from a choice.

use mooring_core::*;

use crate::fixtures::*;

fn case() -> Case {
    let mut case = Case::new([nic("a", &["10.0.0.5"])]);
    case.machine.provider_id = "metal://node".into();
    case.machine.zone = Some("Zone A".into());
    case.machine.extra_labels =
        ["a.example/rack", "kept", "x.k8s.io/no", "not a key"].map(|key| (key.into(), "1".into())).into();
    case.labels =
        [("kept", "0"), ("topology.kubernetes.io/zone", "old")].map(|(key, value)| (key.into(), value.into())).into();
    case
}

fn writes(case: &Case) -> Writes {
    plan_writes(&case.node(), &case.machine, case.decide().addresses().unwrap(), &[])
}

#[test]
fn initialisation_overwrites_well_known_labels_and_only_adds_others() {
    let writes = writes(&case());
    let labels: Vec<String> = writes.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    assert_eq!(
        labels,
        ["topology.kubernetes.io/zone=Zone-A", "failure-domain.beta.kubernetes.io/zone=Zone-A", "a.example/rack=1"]
    );
    assert_eq!((writes.provider_id.as_deref(), writes.remove_taint), (Some("metal://node"), true));
}

#[test]
fn an_initialised_node_gets_only_a_label_that_its_older_twin_implies() {
    let mut case = case().settled("10.0.0.5");
    assert!(writes(&case).is_empty());
    case.labels.insert("beta.kubernetes.io/instance-type".into(), "small".into());
    assert_eq!(writes(&case).labels, [("node.kubernetes.io/instance-type".into(), "small".into())]);
}
