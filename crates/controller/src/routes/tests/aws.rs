use mooring_lab::aws::{Rights, action};

use super::*;

/// What cloud-provider-aws's own policy allows for routes.
fn allow_only_stock_calls(site: &Site<FakeEc2>) {
    let actions = ["DescribeRouteTables", "CreateRoute", "DeleteRoute", "ModifyInstanceAttribute"];
    let rights = Rights { actions: actions.map(|action| format!("ec2:{action}")).into(), ..Rights::default() };
    site.fake.edit_conduct(|conduct| conduct.rights = Some(rights));
}

#[test]
fn the_route_leads_to_the_eni_with_the_primary_and_follows_a_move() {
    let (mut site, machine) = (on_aws(), with_storage(1));
    site.add(&machine, &["10.244.1.0/24", "fd00:244:0:1::/64"]);
    site.lead();
    assert_eq!(site.take_writes(), ["ModifyNetworkInterfaceAttribute", "CreateRoute", "CreateRoute"]);
    assert_eq!((site.target("fd00:244:0:1::/64"), site.network_reason("n1")), (Some(eni(&machine, 0)), ROUTED));

    site.pin("n1", machine.nics[1].addresses[0]);
    site.run_for(seconds(1));
    assert_eq!(site.take_writes(), ["ModifyNetworkInterfaceAttribute", "ReplaceRoute", "ReplaceRoute"]);
    assert_eq!(
        ["10.244.1.0/24", "fd00:244:0:1::/64"].map(|range| site.target(range).unwrap()),
        [(); 2].map(|()| eni(&machine, 1))
    );
    site.assert_idle();
}

#[test]
fn the_stock_policy_is_enough_for_one_eni_and_the_right_that_two_need_is_named() {
    let mut site = on_aws();
    allow_only_stock_calls(&site);
    site.add_plain([1, 3]);
    site.add(&with_storage(2), &[&range(2)]);
    // Its range was last another Node's, whose machine lives.
    site.set_route(&range(1), &eni(&plain(3), 0));
    site.lead();
    assert_eq!(site.target(&range(1)), Some(eni(&plain(1), 0)));
    assert_eq!(["n1", "n2", "n3"].map(|name| site.network_reason(name)), [ROUTED, UNROUTED, ROUTED]);
    assert!(site.last_message("n2").ends_with("Fix: allow ec2:ModifyNetworkInterfaceAttribute in the IAM policy"));
    site.run_for(seconds(600));
    assert_eq!((site.warnings("n2"), site.target(&range(2))), (vec!["FailedToCreateRoute"], None));

    site.fake.edit_conduct(|conduct| conduct.rights = None);
    site.run_for(seconds(61));
    assert_eq!((site.network_reason("n2"), site.metrics.routes_failing.get()), (ROUTED, 0));
}

#[test]
fn a_move_that_the_policy_forbids_keeps_the_route_that_works() {
    let (mut site, machine) = (on_aws(), with_storage(1));
    site.add(&machine, &[&range(1)]);
    site.lead();
    allow_only_stock_calls(&site);
    site.pin("n1", machine.nics[1].addresses[0]);
    site.run_for(seconds(10));
    assert_eq!((site.target(&range(1)), site.network_reason("n1")), (Some(eni(&machine, 0)), ROUTED));
    assert_eq!(site.warnings("n1"), ["FailedToCreateRoute"]);
}

#[test]
fn the_example_policy_lets_a_route_follow_a_move_in_one_step() {
    let (mut site, machine) = (on_aws(), with_storage(1));
    site.fake.edit_conduct(|conduct| conduct.rights = Some(Rights::of_example_policy(&["Routes"])));
    site.add(&machine, &[&range(1)]);
    site.lead();
    site.take_writes();
    site.pin("n1", machine.nics[1].addresses[0]);
    site.run_for(seconds(10));
    assert_eq!(site.take_writes(), ["ModifyNetworkInterfaceAttribute", "ReplaceRoute"]);
    assert_eq!((site.target(&range(1)), site.warnings("n1")), (Some(eni(&machine, 1)), vec![]));
}

#[test]
fn stock_routes_are_adopted_with_no_write_and_a_check_that_is_turned_on_is_turned_off() {
    let mut site = on_aws();
    site.add_plain([1]);
    site.set_route(&range(1), &eni(&plain(1), 0));
    site.fake.edit_account(|account| account.unchecked_enis.insert(eni(&plain(1), 0)));
    site.lead();
    assert_eq!((site.take_writes().len(), site.network_reason("n1")), (0, ROUTED));
    site.fake.edit_account(|account| account.unchecked_enis.clear());
    site.run_for(seconds(60));
    assert_eq!(site.take_writes(), ["ModifyInstanceAttribute"]);
}

#[test]
fn every_tagged_table_is_written_unless_the_config_names_one() {
    for (config, in_second) in [("", 1), ("RouteTableID = RTB-pods", 0)] {
        let mut site = on_aws();
        site.fake.add_config(config);
        site.fake.edit_account(|account| {
            account.add_route_table("rtb-second");
            account.add_route_table("rtb-untagged").tags.clear();
        });
        site.add_plain([1]);
        site.lead();
        let counts = site.fake.account().route_tables.into_values().map(|table| table.routes.len());
        assert_eq!(counts.collect::<Vec<_>>(), [1, in_second, 0], "{config}");
    }
}

#[test]
fn only_dead_routes_and_this_cluster_s_inside_the_range_are_deleted() {
    let mut site = on_aws();
    let (former, stranger) = (plain(8), plain(9));
    site.fake.put(&former);
    site.fake.put_instance(&Instance { cluster: Some("other".into()), ..Instance::from(&stranger) });
    let kept = [
        ("0.0.0.0/0", "eni-gone"),
        ("10.244.0.0/15", "eni-gone"),
        ("10.245.0.0/24", "eni-gone"),
        ("10.244.128.0/17", "igw-1"),
        ("10.244.9.0/24", &eni(&stranger, 0)),
    ];
    for (destination, target) in
        kept.iter().chain(&[("10.244.7.0/24", "eni-gone"), ("10.244.8.0/24", &eni(&former, 0))])
    {
        site.set_route(destination, target);
    }
    site.add_plain([1]);
    site.lead();
    assert_eq!(site.take_writes(), ["DeleteRoute", "DeleteRoute", "ModifyInstanceAttribute", "CreateRoute"]);
    assert!(kept.iter().all(|(destination, target)| site.target(destination).as_deref() == Some(target)));
    site.assert_idle();
}

#[test]
fn a_route_of_a_gateway_or_a_stranger_is_never_taken_over() {
    let mut site = on_aws();
    site.fake.put_instance(&Instance { cluster: None, ..Instance::from(&plain(9)) });
    site.set_route(&range(1), "igw-1");
    site.set_route(&range(2), &eni(&plain(9), 0));
    site.add_plain([1, 2]);
    site.lead();
    assert_eq!((site.take_writes().len(), site.count_with(UNROUTED, [1, 2])), (0, 2));
    assert!(site.last_message("n1").starts_with("A route in rtb-pods sends 10.244.1.0/24 to igw-1"));
}

#[test]
fn a_stopped_or_vanished_instance_keeps_its_route_until_its_node_goes() {
    let mut site = on_aws();
    site.add_plain([1, 2, 3]);
    site.lead();
    site.fake.put(&plain(1).state(MachineState::Stopped));
    site.fake.remove(&plain(2));
    site.assert_idle();
    site.delete_node("n2");
    site.run_for(seconds(1));
    assert_eq!((site.take_writes(), site.target(&range(2))), (vec!["DeleteRoute".into()], None));
}

#[test]
fn a_full_table_is_named_probed_slowly_and_refilled_as_soon_as_there_is_room() {
    let mut site = on_aws();
    site.fake.edit_conduct(|conduct| conduct.routes_per_table = 5);
    site.set_route("10.244.200.0/24", "eni-gone");
    site.add_plain(1..=40);
    site.lead();
    assert_eq!((site.count_with(ROUTED, 1..=40), site.count_with(UNROUTED, 1..=40)), (5, 35));
    assert!(site.last_message("n9").contains("quota \"Routes per route table\""));
    site.run_for(seconds(120));
    site.clear_log();
    site.run_for(seconds(600));
    assert!((1..=20).contains(&site.take_writes().len()));
    assert_eq!((site.warnings("n9").len(), site.metrics.routes_failing.get()), (1, 35));

    let routed = (1..=40).find(|&number| site.count_with(ROUTED, [number]) == 1).unwrap();
    site.delete_node(&format!("n{routed}"));
    site.run_for(seconds(1));
    assert_eq!(site.count_with(ROUTED, (1..=40).filter(|&number| number != routed)), 5);
}

#[test]
fn a_burst_takes_two_writes_for_each_node_even_while_reads_lag() {
    let mut site = on_aws();
    site.fake.edit_conduct(|conduct| conduct.lag = seconds(3));
    site.lead();
    site.clear_log();
    for first in [1, 51, 101, 151] {
        site.add_plain(first..first + 50);
        site.run_for(seconds(1));
    }
    site.run_for(seconds(5));
    assert!(site.fake.server().count(action("DescribeRouteTables")) <= 4);
    assert_eq!((site.take_writes().len(), site.count_with(ROUTED, 1..=200)), (400, 200));
}

#[test]
fn a_missing_table_or_another_account_changes_nothing() {
    let mut site = on_aws();
    site.add_plain([1]);
    site.lead();
    site.fake.edit_account(|account| account.route_tables.get_mut(TABLE).unwrap().tags.clear());
    site.add_plain([2]);
    site.clear_log();
    site.run_for(seconds(600));
    assert!(site.fake.server().count(action("DescribeRouteTables")) < 50);
    assert_eq!((site.network_reason("n1"), site.network_reason("n2")), (ROUTED, None));
    assert_eq!((site.warnings("n1").len(), site.warnings("n2").len()), (0, 1));
    assert!(site.last_message("n2").contains("no route table of vpc-0a1b2c3d has the tag kubernetes.io/cluster/lab"));
    site.fake.wrong_project(true);
    site.assert_idle();
    assert_eq!(site.metrics.routes_unreadable.get(), 1);
}
