//! `plan`, `apply` and `undo` when something is in the way.

use mooring_lab::{Controller, Launch, NodeSpec, Signal, wait};
use serde_json::json;

use crate::fleet::{Fleet, storage};
use crate::{RECORD, REQUEST};

const APPROVED: &str = "{prefer: network=workers, moves: {when: approved, budget: 1, interval: 1h}}";

async fn assert_no_request_is_left(fleet: &Fleet) {
    assert!(fleet.nodes().await.iter().all(|node| node.annotation(REQUEST).is_none()));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_plan_shows_each_kind_of_change_and_writes_nothing() {
    let fleet = Fleet::half_on_storage(6).await;
    fleet.patch_node(&fleet.node_name(4), json!({"metadata": {"labels": {"pool": "db"}}})).await;
    fleet.annotate(&fleet.node_name(3), mooring_lab::PIN_ANNOTATION, Some("10.9.9.9")).await;
    fleet.annotate(&fleet.node_name(5), mooring_lab::PIN_ANNOTATION, Some(&storage(5))).await;
    fleet.set_addresses(&fleet.node_name(6), &[&format!("InternalIP {}", storage(6))]).await;
    fleet.add(NodeSpec::new(&fleet.name("stray")).untainted().provider_id("metal://stray")).await;
    let before = fleet.nodes().await;
    let policy =
        "{internal: network=workers, prefer: network=typo, pools: {nodeSelector: pool=db, moves: {when: cordoned}}}";
    let plan = fleet.run(Launch::new(["plan"]).with(fleet.with_policy(policy))).await.expect_code(1);
    let text = plan.stdout.replace(fleet.id(), "xxxxxxxx");
    assert!(text == include_str!("plan.txt"), "{text}");
    assert_eq!(fleet.nodes().await, before);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn without_a_leader_apply_says_so_and_leaves_no_request() {
    let fleet = Fleet::half_on_storage(4).await;
    let apply = fleet.command(&["apply", "-", "--timeout=1s"]).stdin(fleet.plan(APPROVED).await.stdout);
    let output = fleet.run(apply).await.expect_code(1).stdout;
    assert!(output.contains("No leader acted within 1s") && output.contains("0 of 2 Nodes moved"), "{output}");
    assert_no_request_is_left(&fleet).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_plan_for_another_policy_than_the_leaders_is_refused() {
    let fleet = Fleet::half_on_storage(2).await;
    let _controller = fleet.controller("{}").await;
    let apply = fleet.command(&["apply", "-", "-ojson"]).stdin(fleet.plan(APPROVED).await.stdout);
    assert_eq!(fleet.run(apply).await.expect_code(1).json()["nodes"][0]["reason"], "NotAsPlanned");
    assert_eq!(fleet.on_storage().await, [2]);
    assert_no_request_is_left(&fleet).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn ctrl_c_withdraws_the_approvals_that_still_wait() {
    let fleet = Fleet::half_on_storage(6).await;
    let _controller = fleet.controller(APPROVED).await;
    let apply = fleet.command(&["apply", "plan.json"]).file("plan.json", fleet.plan(APPROVED).await.stdout);
    let mut apply = Controller::start(apply.env("KUBECONFIG", fleet.kubeconfig_path().to_string_lossy()));
    wait::until("the first move", async || fleet.on_storage().await == [4, 6]).await;
    fleet.wait_held(2, "MoveAwaitsTurn").await;
    apply.signal(Signal::INT);
    assert_eq!(apply.exited().await.code(), Some(2));
    assert!(apply.log().contains("1 of 3 Nodes moved") && apply.log().contains("was withdrawn"), "{}", apply.log());
    assert_no_request_is_left(&fleet).await;
    fleet.wait_held(2, "MoveAwaitsApproval").await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn undo_asks_first_and_names_what_it_leaves() {
    let fleet = Fleet::half_on_storage(4).await;
    let controller = fleet.controller("{prefer: network=workers, moves: {when: immediately}}").await;
    wait::until("the moves", async || fleet.on_storage().await.is_empty()).await;
    controller.write_file("policy.yaml", "{}");
    controller.wait_log("Reloaded the policy").await;
    let [first, second, third] = [1, 2, 3].map(|number| fleet.node_name(number));
    fleet.annotate(&third, mooring_lab::PIN_ANNOTATION, Some(&storage(3))).await;
    fleet.wait_node(&third, "its forced move", |node| node.annotation(RECORD).is_some()).await;

    let unasked = fleet.run(fleet.command(&["undo", "--all"])).await.expect_code(2);
    assert!(unasked.stdout.contains(&second) && unasked.stderr.contains("add --yes"), "{unasked:?}");
    let typo = fleet.run(fleet.command(&["undo", &format!("{second}x"), "--yes"])).await.expect_code(2);
    assert!(typo.stderr.contains("did you mean"), "{typo:?}");
    fleet.patch_node(&third, json!({"metadata": {"labels": {"pool": "undone"}}})).await;
    let narrowed = Launch::new(["undo", &second, &third, "--yes", "-l", "pool=undone"]);
    let excluded = fleet.run(narrowed).await.expect_code(2);
    assert!(excluded.stderr.contains(&format!("{second} does not match --node-selector")), "{excluded:?}");
    let left = fleet.run(fleet.command(&["undo", &first, &second, &third, "--since=1ms", "--yes", "-ojson"])).await;
    let reasons = left.expect_code(1).json()["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|node| node["reason"].clone())
        .collect::<Vec<_>>();
    assert_eq!(reasons, ["NoRecord", "TooOld", "Forced"]);

    // script gives the command a terminal, and types its own input there.
    let on_a_terminal = async |answer: &str| {
        let command = format!("'{}' undo {second}", Launch::binary().display());
        let script = Launch::new(["--quiet", "--return", "--command", &command, "/dev/null"]).program("script");
        fleet.run(script.env("TERM", "xterm").stdin(answer)).await
    };
    assert!(on_a_terminal("n\n").await.expect_code(1).stdout.contains("Move 1 Node back at once? [y/N]"));
    assert_eq!(fleet.on_storage().await, [3]);
    assert!(on_a_terminal("y\n").await.expect_code(0).stdout.contains("\x1b[KAsking for"), "it shows progress");
    assert_eq!((fleet.on_storage().await, fleet.numbered(4).await.address_problem()), (vec![2, 3], None));
}
