//! Which server is a Node's, and what is said about it.

use mooring_core::Origin;
use mooring_lab::fake::MachineState;

use super::*;

/// A lookup of a few Nodes reads them one by one, and a larger one lists them. Both must agree.
async fn alone_and_together(provider: &Arc<dyn Provider>, nodes: &[NodeQuery], need: Need) -> Vec<String> {
    assert!(nodes.len() > 4);
    let together = verdicts(provider, nodes, need).await;
    for (node, verdict) in nodes.iter().zip(&together) {
        assert_eq!(verdicts(provider, std::slice::from_ref(node), need).await, [verdict.as_str()], "{node:?}");
    }
    together
}

#[tokio::test]
async fn a_node_is_found_by_provider_id_then_system_uuid_then_name() {
    let all = ["n-1", "n-10", "renamed", "N-Upper", "n-long.example.com", "n-short", "n-1.example.com", "n-x.a"]
        .map(|name| machine(name, 0));
    let (_cloud, provider) = cloud_with(&all).await;
    let uuid = |uuid: &str, name| NodeQuery { system_uuid: Some(uuid.to_owned()), ..named(name) };
    let swapped = all[2].uuid().replace("4210c0de-5eed-4ab1", "DEC01042-ED5E-B14A");
    let cases = [
        (NodeQuery { provider_id: settled(&all[2]).provider_id, ..joining(&all[0]) }, "renamed"),
        (NodeQuery { provider_id: settled(&machine("gone", 0)).provider_id, ..joining(&all[0]) }, "NotFound"),
        (NodeQuery { provider_id: Some("openstack://no-slash".into()), ..joining(&all[0]) }, "BadProviderId"),
        (uuid(&all[2].uuid(), "n-1"), "renamed"),
        (uuid(&swapped, "n-1"), "renamed"),
        (uuid("00000000-0000-4000-8000-000000000000", "n-1"), "n-1"),
        (named("n-1"), "n-1"),
        (named("n-upper"), "N-Upper"),
        (named("n-long"), "n-long.example.com"),
        (named("n-short.example.com"), "n-short"),
        (named("n-x.b"), "NotFound"),
        (named("n"), "NotFound"),
    ];
    let (nodes, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    assert_eq!(alone_and_together(&provider, &nodes, Need::Addresses).await, expected);
}

#[tokio::test]
async fn namesakes_on_different_pages_are_an_error_that_names_them() {
    let twins = [1, 2].map(|id| FakeMachine { id, ..machine("n-twin", 0) });
    let (cloud, provider) = cloud_with(&[&twins[..1], &machines("n", 5), &twins[1..]].concat()).await;
    cloud.limit_pages(1);
    let nodes = ["n-0", "n-1", "n-2", "n-3", "n-twin"].map(named);
    assert_eq!(alone_and_together(&provider, &nodes, Need::Addresses).await[3..], ["n-3", "Ambiguous"]);
    let answer = format!("{:?}", ask(&provider, named("n-twin")).await);
    assert!(twins.iter().all(|twin| answer.contains(&twin.uuid())), "{answer}");
}

#[tokio::test]
async fn only_nova_s_record_of_a_deletion_is_proof() {
    let all = machines("n", 14);
    let (cloud, provider) = cloud_with(&all).await;
    cloud.remove(&all[1]);
    cloud.take_cell_down(&all[2]);
    cloud.set_status(&all[3], "BUILD");
    cloud.put(&FakeMachine { name: "renamed".into(), ..all[4].clone().state(MachineState::Terminated) });
    all[5..].iter().for_each(|machine| cloud.put(&machine.clone().state(MachineState::Terminated)));
    let nodes: Vec<_> = all.iter().map(settled).collect();
    let expected = [&["n-0", "NotFound", "MachineUnreadable", "n-3"][..], &["Gone"; 10]].concat();
    assert_eq!(alone_and_together(&provider, &nodes, Need::Existence).await, expected);

    cloud.wrong_project(true);
    assert_eq!(verdicts(&provider, &nodes[3..], Need::Existence).await, ["NotFound"; 11]);
}

#[tokio::test]
async fn a_server_that_does_not_run_is_stopped() {
    let machine = machine("n", 0);
    let (cloud, provider) = cloud_with(std::slice::from_ref(&machine)).await;
    let stopped = ["SHUTOFF", "PAUSED", "SUSPENDED", "SHELVED", "SHELVED_OFFLOADED", "SOFT_DELETED"];
    for status in stopped.into_iter().chain(["ACTIVE", "ERROR", "MIGRATING", "UNKNOWN"]) {
        cloud.set_status(&machine, status);
        let answer = provider.lookup(&[settled(&machine)], Need::Existence).await.remove(0);
        assert_eq!(found(answer).stopped, stopped.contains(&status), "{status}");
    }
}

#[tokio::test]
async fn nic_order_is_never_guessed() {
    let all = machines("n", 3);
    let (cloud, provider) = cloud_with(&all).await;
    cloud.set_status(&all[0], "BUILD");
    cloud.cache_only(&all[1], 0);
    cloud.cache_only(&all[2], 2);
    let nodes: Vec<_> = all.iter().map(joining).collect();
    assert_eq!(verdicts(&provider, &nodes[..2], Need::Addresses).await, ["MachineUnreadable"; 2]);
    for seed in 0..5 {
        cloud.reorder_lists(Some(seed));
        assert_eq!(networks(&found(ask(&provider, joining(&all[2])).await)), ["workers", "backup", "storage"]);
    }
}

#[tokio::test]
async fn addresses_carry_their_subnet_s_prefix_and_origin() {
    let machine = FakeMachine::new("n").nic("workers", &["10.1.0.5", "2001:db8::5"]);
    let (_cloud, provider) = cloud_with(std::slice::from_ref(&machine)).await;
    let nic = found(ask(&provider, joining(&machine)).await).nics.remove(0);
    let facts: Vec<_> = nic.addresses.iter().map(|address| (address.prefix_len, address.origin)).collect();
    assert_eq!(facts, [(Some(16), Origin::Dhcp), (Some(64), Origin::Slaac)]);
}

#[tokio::test]
async fn the_instance_type_is_the_flavor_s_id_when_its_name_is_no_label_value() {
    let all = machines("n", 2);
    let (cloud, provider) = cloud_with(&all).await;
    cloud.set_flavor_name(&all[1], "4 cores (SSD)");
    for (machine, label) in all.iter().zip([FakeOpenStack::FLAVOR_NAME, FakeOpenStack::FLAVOR_ID]) {
        assert_eq!(found(ask(&provider, joining(machine)).await).instance_type.unwrap(), label);
    }
}

#[tokio::test]
async fn keystone_v2_and_a_nova_without_microversions_work() {
    let machine = machine("n", 0);
    let (cloud, _) = cloud_with(std::slice::from_ref(&machine)).await;
    cloud.act_old();
    let provider = connect(&cloud.config().replace("/v3", "/v2.0").replace("domain-name = Default", ""));
    for node in [named("n"), joining(&machine)] {
        assert_eq!(found(ask(&provider, node).await).instance_type.unwrap(), FakeOpenStack::FLAVOR_NAME);
    }
    assert_eq!(cloud.server().count(|request| request.path() == "/v2.0/tokens"), 1);
}

#[tokio::test]
async fn a_name_can_show_that_a_server_is_stopped_but_never_that_it_is_gone() {
    let mut all = machines("n", 6);
    all[0].state = MachineState::Stopped;
    all[1].state = MachineState::Terminated;
    let (_cloud, provider) = cloud_with(&all).await;
    let nodes: Vec<_> = all.iter().map(|machine| named(&machine.name)).collect();
    assert_eq!(alone_and_together(&provider, &nodes, Need::Existence).await[..2], ["n-0", "NotFound"]);
    for asked in [&nodes[..1], &nodes[..]] {
        assert!(found(provider.lookup(asked, Need::Existence).await.remove(0)).stopped);
    }
}

#[tokio::test]
async fn the_region_is_the_configured_one_or_the_first_of_several_in_the_catalog() {
    let (cloud, provider) = cloud_with(&[]).await;
    assert_eq!(provider.region().as_deref(), Some(FakeOpenStack::REGION));
    assert_eq!(connect(&(cloud.config() + "region = Region One")).region().as_deref(), Some("Region-One"));

    let learnt = async || {
        let provider = connect(&(cloud.config() + "region ="));
        ask(&provider, named("n")).await;
        provider.region()
    };
    assert_eq!(learnt().await, None);
    cloud.add_region("south");
    assert_eq!(learnt().await.as_deref(), Some(FakeOpenStack::REGION));
}
