//! Advice can be followed by a project's user, and following it does no harm.

use super::world::read_config;
use super::*;

fn only_warning(keys: &str) -> String {
    let warnings = read_config(&format!("[LoadBalancer]\n{keys}")).unwrap().1;
    assert_eq!(warnings.len(), 1, "{keys}: {warnings:?}");
    warnings[0].to_string()
}

/// Renames the key as its warning says, or else removes it.
fn follow(line: &str, warning: &str) -> String {
    match warning.split_once("did you mean \"") {
        Some((_, rest)) => format!("{} ={}", rest.split('"').next().unwrap(), line.split_once('=').unwrap().1),
        None => String::new(),
    }
}

#[test]
fn a_key_that_is_known_elsewhere_has_no_effect_and_gets_no_rename() {
    const CLASS: &str = "[LoadBalancerClass \"edge\"]\n";
    for (section, line) in [
        ("", "node-security-group = 7d1c0a52"),
        ("", "Node-Security-Group = 7d1c0a52"),
        ("", "enable-health-monitor = false"),
        ("", "keep-floatingip = true"),
        (CLASS, "node-security-group = 7d1c0a52"),
        (CLASS, "flavor-id = big"),
        (CLASS, "port-id = mine"),
    ] {
        let warning = only_warning(&format!("{section}{line}"));
        assert!(warning.contains("has no effect") && !warning.contains("did you mean"), "{warning}");
        let mut world = World::built(&format!("{section}{line}"));
        world.keys = format!("{section}{}", follow(line, &warning));
        assert_eq!(world.settle(), NOTHING, "{line}");
    }
}

#[test]
fn a_real_slip_keeps_its_hint() {
    let line = "node-selecter = name=b";
    assert_eq!(World::built(&follow(line, &only_warning(line))).members(), ["b 10.2.0.2 storage"]);
    assert!(only_warning("[LoadBalancerClass \"edge\"]\nsubnet-ib = x").contains("did you mean \"subnet-id\""));
}

#[test]
fn an_annotation_is_never_renamed_to_one_that_means_something_else() {
    for name in ["node-security-group", "load-balancer-name", "load-balancer-tags", "lb-provider"] {
        let mut world = World::built("");
        world.annotate(name, "x");
        let fixes: Vec<_> = world.plan().warnings.into_iter().map(|warning| warning.fix).collect();
        assert_eq!(fixes, ["remove it"], "{name}");
    }
}

#[test]
fn one_in_error_is_for_the_operator_to_fail_over_and_on_ovn_can_only_be_deleted() {
    for (keys, has_failover) in [("", true), ("lb-provider = ovn", false)] {
        let mut world = World::built(keys);
        let ingress = world.service.ingress.clone();
        world.cloud.state.balancers[0].provisioning_status = Status::Error;
        let fix = world.plan().obstacle.unwrap().fix;
        assert_eq!([fix.contains("fail it over"), fix.contains("cloud's operator")], [has_failover; 2], "{fix}");

        assert!(fix.contains("delete it"), "{fix}");
        let id = world.cloud.state.balancers[0].id.clone();
        world.cloud.apply(Write::DeleteBalancer { id, cascade: true });
        world.settle();
        assert_eq!((world.notices(), &world.service.ingress), (Vec::new(), &ingress));
    }
}
