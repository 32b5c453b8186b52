use serde_json::json;

use super::*;

impl Site<FakeOpenStack> {
    /// Each as `DESTINATION HOP`.
    fn routes(&self) -> Vec<String> {
        self.fake.edit_router(|router| router.routes.iter().map(|(to, hop)| format!("{to} {hop}")).collect())
    }

    fn pairs(&self, machine: &FakeMachine, nic: usize) -> Vec<String> {
        let port = self.fake.port_id(machine, nic);
        self.fake.edit_router(|router| router.pairs_of(&port))
    }

    fn set_pairs(&self, machine: &FakeMachine, pairs: &[serde_json::Value]) {
        let port = self.fake.port_id(machine, 0);
        self.fake.edit_router(|router| router.pairs.as_mut().unwrap().insert(port, pairs.to_vec()));
    }

    fn set_route(&self, destination: &str, hop: &str) {
        self.fake.edit_router(|router| {
            router.route(destination, hop);
        });
    }
}

#[test]
fn a_primary_off_the_router_is_passed_over_for_the_address_on_it() {
    let mut site = on_openstack();
    let machine = FakeMachine::new("n1").nic("storage", &["10.20.0.1"]).nic("workers", &["10.10.0.1", "fd00:10::1"]);
    site.add(&machine, &["10.244.1.0/24", "fd00:244:0:1::/64"]);
    site.add(&FakeMachine::new("n2").nic("storage", &["10.20.0.2"]), &[&range(2)]);
    site.lead();
    assert_eq!(site.take_writes(), ["port", "add_extraroutes"]);
    assert_eq!(site.routes(), ["10.244.1.0/24 10.10.0.1", "fd00:244:0:1::/64 fd00:10::1"]);
    assert_eq!(site.pairs(&machine, 1), ["10.244.1.0/24", "fd00:244:0:1::/64"]);
    assert_eq!((site.network_reason("n1"), site.network_reason("n2")), (ROUTED, UNROUTED));
    assert!(site.last_message("n2").ends_with("subnets of that family to the router"));
    site.assert_idle();
}

#[test]
fn a_trunk_s_subport_can_be_the_next_hop() {
    let (mut site, machine) = (on_openstack(), FakeMachine::new("n1").nic("storage", &["10.20.0.1"]));
    site.add(&machine, &[&range(1)]);
    site.fake.add_subport(&machine, &plain(1).nics[0]);
    site.lead();
    assert_eq!((site.routes(), site.network_reason("n1")), (vec!["10.244.1.0/24 10.10.0.1".to_owned()], ROUTED));
    site.assert_idle();
    site.delete_node("n1");
    site.run_for(seconds(5));
    assert_eq!(site.routes(), [""; 0]);
    assert!(site.fake.edit_router(|router| router.pairs.iter().flatten().all(|(_, pairs)| pairs.is_empty())));
}

#[test]
fn a_move_takes_the_route_and_the_pair_along_even_on_a_full_router() {
    for (is_atomic, max_routes, router_writes) in [
        (true, 30, ["add_extraroutes", "remove_extraroutes"].as_slice()),
        (true, 1, &["add_extraroutes", "router"]),
        (false, 1, &["router"]),
    ] {
        let (mut site, machine) = (on_openstack(), with_storage(1));
        site.fake.edit_router(|router| {
            (router.is_atomic, router.max_routes) = (is_atomic, max_routes);
            router.networks.push("storage".into());
        });
        site.add(&machine, &[&range(1)]);
        site.lead();
        site.clear_log();
        site.pin("n1", machine.nics[1].addresses[0]);
        site.run_for(seconds(1));
        assert_eq!(site.take_writes(), [&["port"], router_writes, &["port"]].concat());
        assert_eq!(site.routes(), ["10.244.1.0/24 10.20.0.1"]);
        assert_eq!((site.pairs(&machine, 0), site.pairs(&machine, 1)), (vec![], vec![range(1)]));
    }
}

#[test]
fn a_lost_pair_is_restored_and_only_ours_goes_with_the_node() {
    let (mut site, machine) = (on_openstack(), plain(1));
    site.add_plain([1, 2]);
    site.lead();
    let foreign = [
        json!({"ip_address": "10.244.0.0/16"}),
        json!({"ip_address": "10.244.1.7"}),
        json!({"ip_address": "10.244.1.0/24", "mac_address": "00:00:5e:00:01:01"}),
    ];
    site.set_pairs(&machine, &foreign);
    site.clear_log();
    site.run_for(seconds(60));
    assert_eq!((site.take_writes(), site.pairs(&machine, 0).len()), (vec!["port".into()], 4));

    site.delete_node("n1");
    site.run_for(seconds(1));
    assert_eq!(site.take_writes(), ["port", "remove_extraroutes"]);
    let port = site.fake.port_id(&machine, 0);
    assert_eq!(site.fake.edit_router(|router| router.pairs.as_ref().unwrap()[&port].clone()), foreign);
    assert_eq!(site.routes(), ["10.244.2.0/24 10.10.0.2"]);
}

#[test]
fn stock_routes_are_adopted_and_others_stay_unless_they_are_dead_and_inside_the_range() {
    let mut site = on_openstack();
    site.add_plain([1]);
    site.fake.put(&plain(9));
    site.set_pairs(&plain(1), &[json!({"ip_address": range(1)})]);
    let kept =
        ["10.244.0.0/15 10.10.0.77", "10.244.1.0/24 10.10.0.1", "10.244.9.0/24 10.10.0.9", "10.99.0.0/24 10.10.0.1"];
    for route in kept {
        let (destination, hop) = route.split_once(' ').unwrap();
        site.set_route(destination, hop);
    }
    site.lead();
    assert_eq!((site.take_writes().len(), site.network_reason("n1")), (0, ROUTED));

    // Neutron compares destinations as text.
    site.set_route("10.244.7.1/24", "10.10.0.77");
    site.set_route("10.244.1.0/24", "10.10.0.77");
    site.run_for(seconds(60));
    assert_eq!((site.take_writes(), site.routes()), (vec!["remove_extraroutes".into()], kept.map(String::from).into()));
}

#[test]
fn a_range_that_passes_to_a_new_node_leaves_the_old_machine() {
    let mut site = on_openstack();
    site.add_plain([1]);
    site.lead();
    site.delete_node("n1");
    site.add(&plain(2), &[&range(1)]);
    site.run_for(seconds(1));
    assert_eq!(site.routes(), ["10.244.1.0/24 10.10.0.2"]);
    assert_eq!((site.pairs(&plain(1), 0), site.network_reason("n2")), (vec![], ROUTED));
}

#[test]
fn a_cloud_without_pairs_gets_its_routes() {
    let mut site = on_openstack();
    site.fake.edit_router(|router| router.pairs = None);
    site.add_plain([1]);
    site.lead();
    assert_eq!((site.take_writes(), site.network_reason("n1")), (vec!["add_extraroutes".into()], ROUTED));
}

#[test]
fn a_burst_is_one_update_and_a_quota_is_filled_to_the_brim_and_named() {
    for (max_routes, most_updates) in [(500, 1), (30, 20)] {
        let mut site = on_openstack();
        site.fake.edit_router(|router| router.max_routes = max_routes);
        site.add_plain(1..=200);
        site.start_leader();
        site.run_for(seconds(3));
        assert!(site.take_writes().iter().filter(|write| *write != "port").count() <= most_updates);
        site.run_for(seconds(10));
        let routed = max_routes.min(200);
        assert_eq!((site.count_with(ROUTED, 1..=200), site.count_with(UNROUTED, 1..=200)), (routed, 200 - routed));
        if routed < 200 {
            assert!(site.last_message("n200").contains("quota max_routes"));
            site.delete_node("n200");
            site.run_for(seconds(1));
            assert_eq!(site.pairs(&plain(200), 0), NOTHING);
        }
    }
}

#[test]
fn no_route_is_deleted_while_its_next_hop_cannot_be_looked_up() {
    let mut site = on_openstack();
    site.add_plain([1]);
    site.set_route("10.244.7.0/24", "10.10.0.77");
    site.fake.server().inject(Rule::new(Fault::Html(200)).when(|request| request.param("fixed_ips").is_some()));
    site.lead();
    assert_eq!((site.routes().len(), site.network_reason("n1")), (2, ROUTED));
    site.fake.server().clear_faults();
    site.run_for(seconds(30));
    assert_eq!(site.routes(), ["10.244.1.0/24 10.10.0.1"]);
    site.fake.wrong_project(true);
    site.assert_idle();
}
