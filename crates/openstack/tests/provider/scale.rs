//! What lookups cost the cloud.

use mooring_lab::fake::MachineState;

use super::*;

/// Looks the machines up, checks every answer, and returns the number of calls.
async fn calls(cloud: &FakeOpenStack, machines: &[FakeMachine], node: impl Fn(&FakeMachine) -> NodeQuery) -> usize {
    cloud.server().clear_log();
    let nodes: Vec<_> = machines.iter().map(node).collect();
    for (answer, machine) in connect(&cloud.config()).lookup(&nodes, Need::Addresses).await.into_iter().zip(machines) {
        let found = found(answer);
        let addresses = found.nics.iter().map(|nic| (nic.id.is_empty(), nic.addresses[0].ip));
        assert!(addresses.eq(machine.nics.iter().map(|nic| (false, nic.addresses[0]))), "{found:?}");
    }
    cloud.server().calls()
}

fn server_pages(cloud: &FakeOpenStack) -> usize {
    cloud.server().count(|request| request.path().ends_with("/servers/detail"))
}

#[tokio::test]
async fn a_thousand_nodes_among_ten_thousand_servers_take_tens_of_calls() {
    let ours = machines("worker", 1000);
    let (cloud, _) = cloud_with(&[ours.clone(), machines("other", 9000)].concat()).await;
    // The login, two pages of servers, ten batches of ports, the networks and the subnets.
    assert_eq!(calls(&cloud, &ours, joining).await, 15);
    assert_eq!(calls(&cloud, &ours, settled).await, 15);
    // Names alone need the empty last page, which rules out namesakes.
    assert_eq!(calls(&cloud, &ours, |machine| named(&machine.name)).await, 16);
    // Nodes that are not named after their servers need the whole project.
    assert_eq!(calls(&cloud, &ours, |machine| NodeQuery { name: "ip-10".into(), ..settled(machine) }).await, 34);
}

#[tokio::test]
async fn a_small_cluster_does_not_list_a_large_project() {
    let ours = [machines("control", 3), machines("worker", 20)].concat();
    let (cloud, _) = cloud_with(&[ours.clone(), machines("other", 3000)].concat()).await;
    assert_eq!((calls(&cloud, &ours, settled).await, server_pages(&cloud)), (8, 1));
    let renamed = |machine: &FakeMachine| NodeQuery { name: "ip-10".into(), ..settled(machine) };
    assert_eq!((calls(&cloud, &ours, renamed).await, server_pages(&cloud)), (30, 3));
}

#[tokio::test]
async fn a_joining_node_takes_three_round_trips() {
    let ours = machines("worker", 100);
    let (cloud, _) = cloud_with(&ours).await;
    for node in [joining, |machine: &FakeMachine| named(&machine.name)] {
        // The login, then the server, then its ports, then networks and subnets side by side.
        assert_eq!(calls(&cloud, &ours[7..8], node).await, 5);
    }
    let hung = mooring_lab::fake::Rule::new(mooring_lab::fake::Fault::Hang);
    let names = cloud.server().inject(hung.when(|request| request.uri.to_string().contains("s?id=")));
    let provider = connect(&cloud.config());
    tokio::select! {
        answer = ask(&provider, joining(&ours[7])) => panic!("{answer:?}"),
        () = mooring_lab::wait::until("both calls to be open at once", async || names.hits() == 2) => {}
    }
}

#[tokio::test]
async fn a_mass_deletion_is_proved_in_a_few_calls() {
    let ours: Vec<_> = machines("worker", 600).into_iter().map(|one| one.state(MachineState::Terminated)).collect();
    let (cloud, provider) = cloud_with(&ours).await;
    let nodes: Vec<_> = ours.iter().map(settled).collect();
    for need in [Need::Existence, Need::Addresses] {
        cloud.server().clear_log();
        assert_eq!(verdicts(&provider, &nodes, need).await, ["Gone"; 600]);
        assert!(cloud.server().calls() <= 5);
    }
}

#[tokio::test]
async fn small_pages_and_throttling_lose_no_node() {
    let ours = machines("worker", 30);
    let (cloud, _) = cloud_with(&ours).await;
    cloud.limit_pages(12);
    cloud.throttle_every(Some(3));
    assert!(calls(&cloud, &ours, joining).await > 14);
}

#[tokio::test]
async fn nodes_that_nova_lacks_cost_a_few_listings_a_retry() {
    let absent = machines("worker", 400);
    for node in [joining, settled] {
        let (cloud, provider) = cloud_with(&machines("other", 20)).await;
        let nodes: Vec<_> = absent.iter().map(node).collect();
        let retry = async |need| {
            cloud.server().clear_log();
            assert_eq!(verdicts(&provider, &nodes, need).await, ["NotFound"; 400]);
            cloud.server().calls()
        };
        assert!(retry(Need::Addresses).await >= 400);
        for _ in 0..2 {
            assert!(retry(Need::Addresses).await <= 4, "{}", cloud.server().calls());
        }
        // A Node may be deleted on this answer, so a listing is never enough for it.
        assert!(retry(Need::Existence).await >= 400);
        skip(Duration::from_secs(300)).await;
        assert!(retry(Need::Addresses).await >= 400);

        cloud.put(&absent[0]);
        assert_eq!(verdicts(&provider, &nodes, Need::Addresses).await[..2], ["worker-0", "NotFound"]);
    }
}
