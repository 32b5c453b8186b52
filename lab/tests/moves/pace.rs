//! A wrong policy on 200 Nodes, with the default guards and real time.

use std::time::Duration;

use jiff::Timestamp;
use mooring_lab::netns::Netns;
use mooring_lab::{Cluster, ClusterOptions, Controller, Node, Signal, wait};
use serde_json::Value;

use crate::RECORD;
use crate::fleet::Fleet;

const ELECTION: [&str; 4] = [
    "--leader-elect=true",
    "--leader-elect-lease-duration=10s",
    "--leader-elect-renew-deadline=9s",
    "--leader-elect-retry-period=500ms",
];

fn moved_at(node: &Node) -> Option<Timestamp> {
    serde_json::from_str::<Value>(node.annotation(RECORD)?).ok()?["time"].as_str()?.parse().ok()
}

/// Ends the leader, starts it again, and waits for a new term.
async fn change_leader(replicas: &mut [Controller; 2], signal: Signal) {
    let leads = |replica: &Controller| replica.log().contains("Leading");
    let leader = replicas.iter_mut().find(|replica| leads(replica)).expect("one leads");
    leader.signal(signal);
    leader.exited().await;
    leader.restart();
    wait::until("a new leader", async || replicas.iter().any(leads)).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_wrong_policy_is_held_then_paced_through_changes_of_leader_then_halted_and_undone() {
    // The namespace is every Node's machine, and the API server's port stands in for kubelet's.
    let netns = Netns::new().await.unwrap();
    netns.ip("route add local 10.1.0.0/24 dev lo").unwrap();
    let cluster = Cluster::start(ClusterOptions { netns: Some(netns.clone()), ..Default::default() }).await.unwrap();
    let fleet = Fleet::new(cluster.scope(), 200, |_| false, |node| node.kubelet_port(cluster.port())).await;
    let launch = fleet.with_policy("prefer: [network=storage]").args(ELECTION);
    let mut replicas = [fleet.start(launch.clone()).await, fleet.start(launch).await];

    fleet.wait_held(200, "NewAddressUnreachable").await;
    assert_eq!(fleet.on_storage().await, [0; 0]);

    netns.ip("route add local 10.2.0.0/24 dev lo").unwrap();
    let reached = async |count: usize| {
        wait::value_within(Duration::from_secs(240), &format!("{count} moves"), async || {
            tokio::time::sleep(Duration::from_millis(500)).await;
            let moved = fleet.on_storage().await.len();
            if moved >= count { Ok(moved) } else { Err(moved) }
        })
        .await
    };
    assert_eq!(reached(10).await, 10);
    change_leader(&mut replicas, Signal::KILL).await;
    change_leader(&mut replicas, Signal::TERM).await;
    assert_eq!(reached(20).await, 20);
    let mut times: Vec<_> = fleet.nodes().await.iter().filter_map(moved_at).collect();
    times.sort();
    assert!(times.windows(11).all(|moves| moves[10].duration_since(moves[0]).as_secs() >= 60), "{times:?}");

    let moved = fleet.on_storage().await;
    let broken = fleet.node_name(moved[15]);
    fleet.set_ready(&broken, false).await;
    fleet.wait_held(180, "MoveHalted").await;
    assert_eq!(fleet.wait_event(&broken, "NotReadyAfterMove").await.kind, "Warning");
    change_leader(&mut replicas, Signal::TERM).await;
    wait::until("the new leader to halt", async || {
        replicas.iter().any(|replica| replica.log().contains("NotReadyAfterMove"))
    })
    .await;

    let refused = fleet.run(fleet.command(&["undo", &broken, "--yes"])).await.expect_code(1).stdout;
    assert!(refused.contains("WouldMoveAgain") && refused.contains("prefer: network=storage"), "{refused}");
    replicas.iter().for_each(|replica| replica.write_file("policy.yaml", "{}"));
    fleet.wait_held(0, "none").await;
    assert_eq!(fleet.on_storage().await, moved, "reverting the file moves nothing back");
    let undone = fleet.run(fleet.command(&["undo", "--all", "--since=1h", "--yes"])).await.expect_code(0).stdout;
    assert!(undone.contains("20 of 20 Nodes moved"), "{undone}");
    assert_eq!(fleet.on_storage().await, [0; 0]);
}
