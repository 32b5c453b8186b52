//! Services that share a load balancer or terminate TLS, with Octavia's real planner and several workers at once.

use std::time::Duration;

use mooring_lab::balancers::{BY_HAND, BalancerCloud};
use mooring_lab::fake::FakeMachine;
use mooring_lab::openstack::FakeOpenStack;
use serde_json::{Value, json};

use super::api::SERVICES;
use super::{Site, seconds};

const ID: &str = "loadbalancer.openstack.org/load-balancer-id";
const INTERNAL: &str = "service.beta.kubernetes.io/openstack-internal-load-balancer";
const CERTIFICATE: &str = "loadbalancer.openstack.org/default-tls-container-ref";
const FAILED: &str = "SyncLoadBalancerFailed";

/// The Service `owner` has its load balancer, on port 80.
fn site_with_owner(keys: &str, annotations: Value) -> Site<FakeOpenStack> {
    let mut site = Site::openstack();
    site.fake.add_octavia(keys, Duration::from_millis(300));
    site.add(&machine(1), &[]);
    site.start_leader();
    site.add_service("owner", 80, annotations);
    site.run_for(seconds(20));
    site
}

fn machine(number: u8) -> FakeMachine {
    FakeMachine::new(&format!("n{number}")).nic("workers", &[&format!("10.10.0.{number}")])
}

impl Site<FakeOpenStack> {
    fn add_service(&mut self, name: &str, port: u16, annotations: Value) {
        let spec =
            json!({"type": "LoadBalancer", "ports": [{"port": port, "protocol": "TCP", "nodePort": 30_000 + port}]});
        let metadata = json!({"name": name, "namespace": "default", "annotations": annotations});
        self.api.create(&format!("{SERVICES}{name}"), json!({"metadata": metadata, "spec": spec}));
    }

    fn add_guest(&mut self, name: &str, port: u16) {
        self.add_service(name, port, json!({ID: self.id_of("owner")}));
    }

    fn annotate(&mut self, name: &str, annotations: Value) {
        self.patch_service(name, json!({"metadata": {"annotations": annotations}}));
        self.run_for(seconds(70));
    }

    fn id_of(&self, name: &str) -> Value {
        self.service(name).unwrap()["metadata"]["annotations"][ID].clone()
    }

    fn address(&self, name: &str) -> Option<String> {
        self.service(name).unwrap()["status"]["loadBalancer"]["ingress"][0]["ip"].as_str().map(str::to_owned)
    }

    /// Each as `SERVICE:PORT MACHINE`.
    fn flows(&self) -> Vec<String> {
        self.fake.survey().flows.iter().map(|flow| format!("{}:{} {}", flow.service, flow.port, flow.machine)).collect()
    }

    fn failures(&self, name: &str) -> usize {
        self.reasons(name).into_iter().filter(|&reason| reason == FAILED).count()
    }

    fn counts(&self) -> [usize; 3] {
        ["loadbalancer", "listener", "floatingip"].map(|kind| self.fake.records(kind).len())
    }
}

#[test]
fn the_load_balancer_and_its_address_outlive_the_owner_and_go_with_the_last_guest() {
    for (keeps, floating_ips) in [("false", 0), ("true", 1)] {
        let mut site = site_with_owner("", json!({"loadbalancer.openstack.org/keep-floatingip": keeps}));
        let address = site.address("owner");
        site.add_guest("guest", 81);
        site.run_for(seconds(20));
        assert_eq!((site.flows(), site.address("guest")), (vec!["guest:81 n1".into(), "owner:80 n1".into()], address));
        site.delete_service("owner");
        site.run_for(seconds(20));
        assert_eq!((site.service("owner"), site.flows(), site.counts()), (None, vec!["guest:81 n1".into()], [1, 1, 1]));
        site.delete_service("guest");
        site.run_for(seconds(20));
        assert_eq!((site.service("guest"), site.counts()), (None, [0, 0, floating_ips]));
    }
}

#[test]
fn an_owner_that_is_made_again_is_the_owner_again() {
    let mut site = site_with_owner("", json!({}));
    site.add_guest("guest", 81);
    site.run_for(seconds(20));
    site.delete_service("owner");
    site.run_for(seconds(20));
    site.add_service("owner", 80, json!({}));
    site.run_for(seconds(20));
    assert_eq!((site.id_of("owner"), site.flows().len()), (site.id_of("guest"), 2));
}

#[test]
fn guests_that_come_at_once_keep_to_the_limit_and_leave_nothing_when_they_go_at_once() {
    let mut site = site_with_owner("max-shared-lb = 4", json!({}));
    let guests = ["a", "b", "c", "d", "e"];
    guests.iter().zip(81..).for_each(|(name, port)| site.add_guest(name, port));
    site.run_for(seconds(60));
    let (served, refused): (Vec<&str>, Vec<&str>) = guests.iter().partition(|name| site.address(name).is_some());
    assert_eq!((served.len(), site.flows().len(), served.iter().map(|name| site.failures(name)).sum()), (3, 4, 0));
    for name in refused {
        assert!(site.failures(name) == 1 && site.last_message(name).contains("max-shared-lb is 4"));
        site.delete_service(name);
    }
    served.into_iter().chain(["owner"]).for_each(|name| site.delete_service(name));
    site.run_for(seconds(60));
    assert_eq!((site.counts(), site.api.list(SERVICES).count()), ([0; 3], 0));
}

#[test]
fn a_guest_that_joins_as_the_owner_goes_is_served_or_told() {
    for delay in (0..600).step_by(25).map(Duration::from_millis) {
        let mut site = site_with_owner("", json!({}));
        site.add_guest("guest", 81);
        site.run_for(delay);
        site.delete_service("owner");
        site.run_for(seconds(30));
        let is_served = site.flows() == ["guest:81 n1"];
        assert_eq!((site.address("guest").is_some(), site.failures("guest") == 0), (is_served, is_served), "{delay:?}");
        site.delete_service("guest");
        site.run_for(seconds(30));
        assert_eq!(site.counts(), [0; 3], "{delay:?}");
    }
}

#[test]
fn a_guest_that_does_not_fit_gets_one_warning_and_writes_nothing() {
    let mut site = site_with_owner("", json!({CERTIFICATE: "secrets/a"}));
    let id = site.id_of("owner");
    let before = site.fake.survey();
    for (name, port, annotations, expected) in [
        ("clash", 80, json!({ID: id, CERTIFICATE: "secrets/b"}), "TCP port 80 of the load balancer"),
        ("private", 81, json!({ID: id, INTERNAL: "true"}), "The Service is internal"),
        ("unclear", 81, json!({ID: id, INTERNAL: "yes please"}), "true or false"),
        ("slip", 81, json!({ID: "abc"}), "abc that the Service is to share does not exist"),
        ("path", 81, json!({ID: "../../listeners"}), "does not exist"),
    ] {
        site.add_service(name, port, annotations);
        site.run_for(seconds(130));
        assert!(site.failures(name) == 1 && site.last_message(name).contains(expected), "{}", site.last_message(name));
        site.delete_service(name);
        site.run_for(seconds(5));
        assert_eq!((site.service(name), &site.fake.survey()), (None, &before));
    }
}

#[test]
fn the_address_changes_only_once_every_service_asks_for_it() {
    let mut site = site_with_owner("", json!({}));
    site.add_guest("guest", 81);
    site.run_for(seconds(20));
    site.annotate("owner", json!({INTERNAL: "true"}));
    assert!(
        site.counts()[2] == 1 && site.last_message("owner").contains("external guest kube_service_c_default_guest")
    );
    site.add(&machine(2), &[]);
    site.run_for(seconds(10));
    assert_eq!(site.flows().len(), 4, "members follow the Nodes meanwhile");

    site.annotate("guest", json!({INTERNAL: "true"}));
    site.run_for(seconds(70));
    assert!(site.counts()[2] == 0 && site.address("guest").unwrap().starts_with("10.10."));
    site.annotate("owner", json!({INTERNAL: null}));
    assert!(site.counts()[2] == 0 && site.last_message("owner").contains("internal guest"));
    site.annotate("guest", json!({INTERNAL: null}));
    site.run_for(seconds(70));
    assert!(site.counts()[2] == 1 && site.address("guest") == site.address("owner"));
}

#[test]
fn a_guest_whose_load_balancer_is_deleted_gets_no_new_one() {
    let mut site = site_with_owner("", json!({}));
    site.add_guest("guest", 81);
    site.run_for(seconds(20));
    site.fake.delete_record(site.id_of("owner").as_str().unwrap());
    site.run_for(seconds(130));
    assert_eq!((site.flows(), site.failures("guest")), (vec!["owner:80 n1".into()], 1));
    site.annotate("guest", json!({ID: site.id_of("owner")}));
    assert_eq!(site.flows().len(), 2);
}

#[test]
fn a_guest_leaves_its_old_load_balancer_only_once_it_is_served_elsewhere() {
    let mut site = site_with_owner("", json!({}));
    let by_hand = site.fake.add_balancer_by_hand();
    let tags_of_by_hand = |site: &Site<FakeOpenStack>| {
        site.fake.records("loadbalancer").into_iter().find(|each| each["name"] == BY_HAND).unwrap()["tags"].clone()
    };
    site.add_service("guest", 81, json!({ID: by_hand}));
    site.run_for(seconds(20));
    site.annotate("guest", json!({ID: "abc"}));
    assert_eq!((site.counts(), site.failures("guest")), ([2, 2, 2], 1));
    site.annotate("guest", json!({ID: site.id_of("owner")}));
    assert_eq!((site.counts(), tags_of_by_hand(&site)), ([2, 2, 2], json!(["billing"])));
    assert_eq!(site.address("guest"), site.address("owner"));
    site.annotate("guest", json!({ID: null}));
    assert_eq!((site.counts(), site.flows().len()), ([3, 2, 3], 2));

    // Now an owner, it keeps its own until it is deleted.
    site.annotate("guest", json!({ID: by_hand}));
    assert_eq!(site.counts(), [3, 3, 3]);
    site.delete_service("guest");
    site.run_for(seconds(30));
    assert_eq!((site.service("guest"), site.counts(), tags_of_by_hand(&site)), (None, [2, 1, 2], json!(["billing"])));
}

#[test]
fn a_certificate_that_octavia_refuses_costs_no_listener_and_holds_up_nothing_else() {
    let mut site = site_with_owner("", json!({}));
    let listener = |site: &Site<FakeOpenStack>| {
        let [only] = <[Value; 1]>::try_from(site.fake.records("listener")).unwrap();
        json!([only["protocol"], only["default_tls_container_ref"], only["connection_limit"]])
    };
    site.annotate("owner", json!({CERTIFICATE: "secrets/missing"}));
    site.add(&machine(2), &[]);
    site.run_for(seconds(130));
    assert_eq!((listener(&site), site.flows().len(), site.failures("owner")), (json!(["TCP", null, -1]), 2, 1));
    assert!(site.last_message("owner").contains("Fix: check default-tls-container-ref"));

    site.annotate("owner", json!({CERTIFICATE: "secrets/a"}));
    assert_eq!((listener(&site), site.flows().len()), (json!(["TERMINATED_HTTPS", "secrets/a", -1]), 2));
    site.annotate("owner", json!({CERTIFICATE: "secrets/missing", "loadbalancer.openstack.org/connection-limit": "9"}));
    assert_eq!(listener(&site), json!(["TERMINATED_HTTPS", "secrets/a", 9]));
}
