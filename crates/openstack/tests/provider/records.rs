//! An odd record harms only its own server, and is never taken for a missing one.

use mooring_lab::fake::{Fault, MachineState, Rule};
use mooring_lab::openstack::RecordKind::{self, Network, Port, Server, Subnet};

use super::*;

/// The odd machine has a network of its own, and stands in the middle of ten others.
async fn cloud_around(odd: &FakeMachine) -> (FakeOpenStack, Arc<dyn Provider>, Vec<FakeMachine>) {
    let others = machines("n", 10);
    let (cloud, provider) = cloud_with(&[&others[..5], std::slice::from_ref(odd), &others[5..]].concat()).await;
    (cloud, provider, others)
}

fn odd_machine() -> FakeMachine {
    FakeMachine::new("n-odd").nic("own", &["10.77.0.1"])
}

#[derive(Clone, Copy, Debug)]
enum Harm {
    /// The Node is left as it is, and the message has this text.
    Unknown(&'static str),
    /// The Node is served, with a Warning that has this text.
    Noted(&'static str),
    Nothing,
}

#[tokio::test]
async fn an_odd_field_harms_only_its_own_server() {
    let cases: [(RecordKind, &str, &str, Harm); 16] = [
        (Server, "name", "null", Harm::Unknown("field name")),
        (Server, "status", "null", Harm::Unknown("field status")),
        (Server, "addr", "null", Harm::Unknown("field addresses.own[0].addr")),
        (Server, "accessIPv4", "4", Harm::Unknown("field accessIPv4")),
        (Server, "flavor", r#""""#, Harm::Noted("field flavor")),
        (Server, "metadata", r#"{"hostname": 7}"#, Harm::Noted("field metadata.hostname")),
        (Server, "metadata", r#"{"other": 7}"#, Harm::Nothing),
        (Server, "OS-EXT-IPS:type", "null", Harm::Nothing),
        (Server, "image", r#""""#, Harm::Nothing),
        (Port, "fixed_ips", "null", Harm::Unknown("field fixed_ips")),
        (Port, "mac_address", "null", Harm::Unknown("field mac_address")),
        (Port, "device_id", "7", Harm::Unknown("field device_id")),
        (Port, "device_id", "null", Harm::Nothing),
        (Network, "name", "7", Harm::Unknown("field name")),
        (Network, "id", "null", Harm::Unknown("field id")),
        (Subnet, "enable_dhcp", r#""yes""#, Harm::Unknown("field enable_dhcp")),
    ];
    let odd = odd_machine();
    for (kind, field, json, harm) in cases {
        let (cloud, provider, others) = cloud_around(&odd).await;
        cloud.set_field(&odd, kind, field, json);
        for node in [joining, settled, |machine: &FakeMachine| named(&machine.name)] {
            let nodes: Vec<_> = others.iter().chain([&odd]).map(node).collect();
            let mut answers = provider.lookup(&nodes, Need::Addresses).await;
            let together = answers.pop().unwrap();
            let all_found = answers.iter().all(|answer| matches!(answer, Answer::Found(_)));
            assert!(all_found, "{kind:?} {field}: {answers:?}");
            for answer in [together, ask(&provider, node(&odd)).await] {
                assert!(is_harmed(&answer, harm, &odd), "{kind:?} {field}: {answer:?}");
            }
        }
    }
}

fn is_harmed(answer: &Answer, harm: Harm, machine: &FakeMachine) -> bool {
    let names_both = |text: &str, field: &str| text.contains(field) && text.contains(&machine.uuid());
    match (harm, answer) {
        (Harm::Unknown(field), Answer::Unknown(trouble)) => {
            !trouble.kind.is_cloud_wide() && names_both(&trouble.to_string(), field)
        }
        (Harm::Noted(field), Answer::Found(found)) => names_both(&found.notes.concat(), field),
        (Harm::Nothing, Answer::Found(found)) => found.notes.is_empty() && !found.nics[0].id.is_empty(),
        _ => false,
    }
}

#[tokio::test]
async fn a_down_cell_s_short_record_is_unknown_whether_or_not_it_is_a_node() {
    let odd = odd_machine();
    let (cloud, provider, others) = cloud_around(&odd).await;
    cloud.shorten_record(&odd);
    let mut nodes: Vec<_> = others.iter().map(settled).collect();
    let mut expected: Vec<_> = others.iter().map(|machine| machine.name.as_str()).collect();
    assert_eq!(verdicts(&provider, &nodes, Need::Addresses).await, expected);

    // The record has no name, so it may be that of any Node that is known by name alone.
    nodes.extend([settled(&odd), named("n-absent"), settled(&machine("n-absent", 0))]);
    expected.extend(["MachineUnreadable", "MachineUnreadable", "NotFound"]);
    assert_eq!(verdicts(&provider, &nodes, Need::Existence).await, expected);
}

#[tokio::test]
async fn an_odd_record_hides_no_proof_of_deletion() {
    let odd = odd_machine();
    let (cloud, provider, others) = cloud_around(&odd).await;
    let deleted = [&others[0], &others[1]].map(|machine| machine.clone().state(MachineState::Terminated));
    deleted.iter().for_each(|machine| cloud.put(machine));
    cloud.set_field(&deleted[1], Server, "name", "null");
    cloud.spoil_record(&odd, true);
    let nodes = [&deleted[0], &deleted[1], &odd].map(settled);
    assert_eq!(verdicts(&provider, &nodes, Need::Existence).await, ["Gone", "Gone", "MachineUnreadable"]);
    cloud.spoil_record(&odd, false);
    assert_eq!(verdicts(&provider, &nodes[2..], Need::Existence).await, ["n-odd"]);
}

#[tokio::test]
async fn an_odd_entry_in_the_catalog_fails_no_login() {
    let (cloud, _) = cloud_with(&machines("n", 1)).await;
    let nova =
        serde_json::json!({"type": "compute", "endpoints": [{"publicURL": cloud.server().url() + "/compute/v2.1"}]});
    let catalog = format!(r#"[{{"type": "dns", "endpoints": null}}, {nova}]"#);
    let reply = format!(r#"{{"access": {{"token": {{"id": "fake-token-0"}}, "serviceCatalog": {catalog}}}}}"#);
    cloud.server().inject(Rule::new(Fault::Reply(200, "application/json", reply)).on("POST", "/tokens"));
    let provider = connect(&(cloud.config().replace("/v3", "/v2.0") + "region ="));
    assert_eq!(verdicts(&provider, &[named("n-0")], Need::Existence).await, ["n-0"]);
}

#[tokio::test]
async fn a_server_s_name_reaches_a_warning_as_plain_text() {
    let (_cloud, provider) = cloud_with(&[machine("n.\u{1b}[2J\n\u{202e}", 0)]).await;
    let mut nodes = vec![named("n")];
    nodes.extend(["1", "2", "3", "4"].map(named));
    let notes = found(provider.lookup(&nodes, Need::Addresses).await.remove(0)).notes.concat();
    assert!(notes.contains("n.\u{fffd}[2J\u{fffd}\u{fffd} "), "{notes:?}");
}

#[tokio::test]
async fn a_new_node_with_one_port_needs_no_addresses_from_nova() {
    let machine = FakeMachine::new("n").nic("workers", &["10.1.0.5"]);
    let (cloud, provider) = cloud_with(std::slice::from_ref(&machine)).await;
    cloud.cache_only(&machine, 0);
    // Without Nova's addresses the floating IPs are unknown, and an initialised Node would lose them.
    assert_eq!(verdicts(&connect(&cloud.config()), &[settled(&machine)], Need::Addresses).await, ["MachineUnreadable"]);
    for node in [joining(&machine), settled(&machine)] {
        let answer = found(ask(&provider, node).await);
        assert_eq!((networks(&answer), answer.notes.len()), (vec!["workers"], 0));
        assert_eq!(answer.nics[0].addresses[0].ip, machine.nics[0].addresses[0]);
    }
}

#[tokio::test]
async fn several_ports_stand_in_for_nova_s_addresses_after_a_wait() {
    let all = [machine("n", 0), FakeMachine::new("portless")];
    let (cloud, provider) = cloud_with(&all).await;
    let nodes = all.each_ref().map(joining);
    for _ in 0..2 {
        cloud.cache_only(&all[0], 0);
        assert_eq!(verdicts(&provider, &nodes, Need::Addresses).await, ["MachineUnreadable"; 2]);
        skip(Duration::from_secs(60)).await;
        assert_eq!(verdicts(&provider, &nodes, Need::Addresses).await, ["n", "MachineUnreadable"]);
        let answer = found(ask(&provider, joining(&all[0])).await);
        assert!(answer.nics.len() == 3 && answer.notes[0].contains("attach order"), "{answer:?}");

        cloud.put(&all[0]);
        assert!(found(ask(&provider, joining(&all[0])).await).notes.is_empty());
    }
}
