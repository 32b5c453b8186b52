//! Mending a fleet that is half on storage, in each of the ways that the manual gives.

use mooring_lab::{Launch, Node, rights, wait};
use serde_json::{Value, json};

use crate::fleet::{Fleet, storage, workers};
use crate::{RECORD, REQUEST};

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn drain_by_drain() {
    let fleet = Fleet::half_on_storage(8).await;
    let policy = "{prefer: network=workers, moves: {when: cordoned, interval: 1s}}";
    let controller = fleet.controller(policy).await;
    fleet.wait_held(4, "MoveAwaitsCordon").await;
    let second = fleet.node_name(2);
    assert_eq!(fleet.wait_event(&second, "MoveAwaitsCordon").await.kind, "Warning");
    let explain = || Launch::new(["explain", &second]).with(fleet.with_policy(policy));
    let explained = fleet.run(explain()).await.expect_code(0).stdout;
    assert!(explained.contains("Held: The move of the primary address from 10.2.0.2 to 10.1.0.2"), "{explained}");
    assert_eq!(fleet.run(explain().arg("-ojson")).await.json()["heldMove"]["code"], "MoveAwaitsCordon");

    for number in 1..=8 {
        let name = fleet.node_name(number);
        fleet.kubectl(&["drain", &name]).await.expect_code(0);
        fleet
            .wait_node(&name, "its move", |node| {
                node.primary() == Some(&workers(number)) && node.address_problem().is_none()
            })
            .await;
        fleet.kubectl(&["uncordon", &name]).await.expect_code(0);
        assert_eq!(fleet.on_storage().await, (number + 1..=8).filter(|later| later % 2 == 0).collect::<Vec<_>>());
    }
    assert!(fleet.nodes().await.iter().all(Node::is_ready), "writing the condition keeps the others");
    assert!(controller.node_writes().iter().all(|write| write.name != fleet.node_name(1)));
    assert_eq!(fleet.run(explain().arg("-ojson")).await.json()["lastMove"]["from"], json!([storage(2)]));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn by_plan_and_apply_and_back_by_undo_with_the_least_rights() {
    let fleet = Fleet::half_on_storage(14).await;
    fleet
        .patch_node(&fleet.node_name(2), json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}))
        .await;
    fleet.kubectl(&["cordon", &fleet.node_name(12)]).await.expect_code(0);
    let policy = "{prefer: network=workers, publish: primary, moves: {when: approved, budget: 2, interval: 2s}}";
    let plan = fleet.plan(policy).await;
    let planned = plan.json();
    let moves = planned["moves"].as_array().unwrap();
    let order: Vec<_> = moves.iter().map(|each| (each["node"].clone(), each["afterSeconds"].clone())).collect();
    let expected = [(12, 0), (4, 0), (6, 2), (8, 2), (10, 4), (14, 4), (2, 6)];
    assert_eq!(order, expected.map(|(number, after)| (json!(fleet.node_name(number)), json!(after))));

    let stock_account = rights::account(&fleet, rights::stock()).await;
    let operator = rights::account(&fleet, vec![rights::rule("", "nodes", "get list watch patch")]).await;
    let as_operator = |args: &[&str]| fleet.command(args).service_account(rights::NAMESPACE, &operator);
    let _controller = fleet.start(fleet.with_policy(policy).service_account(rights::NAMESPACE, &stock_account)).await;
    fleet.wait_held(7, "MoveAwaitsApproval").await;
    let lists = planned["lists"].as_array().unwrap();
    assert_eq!(lists.len(), 14, "under publish: primary, every list loses its second address at once");
    let has_as_planned = async |change: &Value| {
        fleet
            .wait_node(change["node"].as_str().unwrap(), "its planned list", |node| {
                node["status"]["addresses"] == change["addresses"]
            })
            .await
    };
    for change in lists {
        has_as_planned(change).await;
    }

    fleet.annotate(&fleet.node_name(14), "mooring.node.cluster.x-k8s.io/node-ips", Some("nic=0")).await;
    let recorder = fleet.record().await;
    let apply = || as_operator(&["apply", "plan.json"]).file("plan.json", &plan.stdout);
    let applied = fleet.run(apply()).await.expect_code(1).stdout;
    assert!(
        applied.contains(&format!("{}  Changed", fleet.node_name(14))) && applied.contains("6 of 7 Nodes moved"),
        "{applied}"
    );
    for change in moves.iter().filter(|change| change["node"] != fleet.node_name(14)) {
        assert_eq!(has_as_planned(change).await.annotation(REQUEST), None);
    }
    let states = recorder.all().await;
    let position = |number| {
        states.iter().position(|node| node.name() == fleet.node_name(number) && node.annotation(RECORD).is_some())
    };
    let batches: [&[usize]; 4] = [&[12, 4], &[6, 8], &[10], &[2]];
    for pair in batches.windows(2) {
        assert!(
            pair[0].iter().map(|&number| position(number)).max() < pair[1].iter().map(|&number| position(number)).min()
        );
    }
    let again = fleet.run(apply().arg("-ojson")).await.expect_code(1).json();
    assert_eq!(
        (&again["nodes"][0]["result"], &again["nodes"][5]["reason"]),
        (&json!("already-there"), &json!("Changed"))
    );

    fleet.run(as_operator(&["undo", "--all", "--yes"])).await.expect_code(0);
    assert_eq!(fleet.on_storage().await, [2, 4, 6, 8, 10, 12, 14]);
    let nothing = fleet.run(fleet.command(&["undo", "--all", "--yes"])).await.expect_code(0);
    assert_eq!(nothing.stdout, "There is no move to make.\n");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_nodes_own_annotations_give_it_no_other_address_and_stop_nobody() {
    let fleet = Fleet::half_on_storage(6).await;
    let _controller = fleet.controller("{internal: network=workers, moves: {budget: 1, interval: 3s}}").await;
    let second = fleet.wait_node(&fleet.node_name(2), "its move", |node| node.annotation(RECORD).is_some()).await;
    let forger = fleet.node_name(1);
    fleet.annotate(&forger, RECORD, second.annotation(RECORD)).await;
    fleet.set_ready(&forger, false).await;
    for wanted in [storage(1), workers(3)] {
        let request = json!({"id": wanted, "action": "undo", "time": jiff::Timestamp::now(), "from": [workers(1)], "to": [wanted]});
        fleet.annotate(&forger, REQUEST, Some(&request.to_string())).await;
        let node = fleet.wait_node(&forger, "the refusal", |node| node.annotation(REQUEST).is_none()).await;
        assert_eq!(node.primary(), Some(&*workers(1)));
    }
    wait::until("the others to move", async || fleet.on_storage().await.is_empty()).await;
}
