//! What must not happen.

use std::time::Duration;

use mooring_lab::fake::{Fault, Rule};
use serde_json::json;

use crate::*;

on_each_cloud!(errors_and_a_proxy_s_404_page_delete_nothing);
async fn errors_and_a_proxy_s_404_page_delete_nothing(site: Site) {
    let (_witness, member) = (site.join(1, true).await, site.join(2, false).await);
    let empty = |code| Fault::Reply(code, "application/json", "{}".to_owned());
    for fault in [Fault::Html(404), Fault::Html(200), empty(404), empty(200), Fault::Status(500), Fault::CutShort] {
        // The login succeeds, so that it is the reads that fail.
        let controller = site.start("0s").await;
        site.scope.wait_node(&member.name, "its address", |node| node.primary().is_some()).await;
        checks(&controller, 1).await;
        let rule = site.cloud.server().inject(Rule::new(fault.clone()));
        // vCenter's watch answers with no call for as long as its connection lasts.
        site.cloud.server().resume().await;
        wait::until("a call to fail", async || rule.hits() > 0).await;
        checks(&controller, 4).await;
        site.cloud.server().clear_faults();
        assert_eq!(deletions(&controller), [""; 0], "{fault:?}");
    }
    assert_eq!(site.scope.node(&member.name).await.taints(), [""; 0]);
}

on_each_cloud!(the_wrong_project_deletes_nothing_and_raises_the_alarm);
async fn the_wrong_project_deletes_nothing_and_raises_the_alarm(site: Site) {
    let (_ready, member) = (site.join(1, true).await, site.join(2, false).await);
    site.cloud.wrong_project(true);
    let controller = site.start("0s").await;
    let event = site.scope.wait_event(&member.name, "NodeDeletionHeld").await;
    assert!(event.kind == "Warning" && event.message.contains("no other Node's machine"), "{event:?}");
    checks(&controller, 15).await;
    assert_eq!((deletions(&controller), controller.count_log("NodeDeletionHeld")), (vec![], 1));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_deletion_is_held_while_most_ready_nodes_are_missed_and_goes_ahead_afterwards() {
    let site = Site::new(FakeEc2::start().await).await;
    let [_seen, first, second] = [site.join(1, true).await, site.join(2, true).await, site.join(3, true).await];
    let dead = site.join(4, false).await;
    [&first, &second, &dead].iter().for_each(|member| site.cloud.remove(&member.machine));
    let _controller = site.start("0s").await;
    assert!(site.scope.wait_event(&dead.name, "NodeDeletionHeld").await.message.contains("2 of the 3 Nodes"));

    site.cloud.put(&first.machine);
    site.scope.wait_event(&dead.name, "DeletingNode").await;
    assert_eq!(site.scope.nodes().await.len(), 3);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn sight_that_returns_in_the_middle_of_a_census_deletes_nothing() {
    let site = Site::new(FakeOpenStack::start().await).await;
    let (witness, _member) = (site.join(1, true).await, site.join(2, false).await);
    site.cloud.wrong_project(true);
    let slow = Rule::new(Fault::Delay(Duration::from_secs(2))).on("GET", &witness.machine.uuid());
    let slow = site.cloud.server().inject(slow);
    let launch = quick(site.cloud.launch(), "0s").arg("--controllers=cloud-node-lifecycle");
    let controller = site.scope.start(launch).await;
    wait::until("the census to ask for the witness", async || slow.hits() > 0).await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    site.cloud.wrong_project(false);
    checks(&controller, 3).await;
    assert_eq!(deletions(&controller), [""; 0]);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_two_second_miss_deletes_nothing_under_the_default_delay() {
    let site = Site::new(FakeOpenStack::start().await).await;
    let (_witness, member) = (site.join(1, true).await, site.join(2, false).await);
    let controller = site.scope.start(site.cloud.launch().args(["--node-monitor-period=100ms", "--v=3"])).await;
    checks(&controller, 1).await;
    site.cloud.remove(&member.machine);
    tokio::join!(checks(&controller, 5), tokio::time::sleep(Duration::from_secs(2)));
    site.cloud.put(&member.machine);
    checks(&controller, 3).await;
    assert_eq!(deletions(&controller), [""; 0]);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn only_our_own_initialised_nodes_that_are_not_ready_can_go() {
    let site = Site::new(FakeEc2::start().await).await;
    let [dead, ready, young, nameless, foreign, unselected] = [1, 2, 3, 4, 5, 6].map(|number| site.member(number));
    let provider_id = |member: &Member| site.cloud.provider_id(&member.machine);
    for (member, spec) in [
        (&ready, site.initialised(&ready)),
        (&young, site.cloud.node(&young.machine).provider_id(&provider_id(&young)).ready(false)),
        (&nameless, site.cloud.node(&nameless.machine).untainted().ready(false)),
        (
            &foreign,
            site.initialised(&foreign).provider_id(&provider_id(&foreign).replace("us-east", "eu-west")).ready(false),
        ),
        (&unselected, site.initialised(&unselected).label("owner", "other").ready(false)),
        (&dead, site.initialised(&dead).ready(false)),
    ] {
        site.set_state(member, MachineState::Terminated);
        site.scope.add(spec).await;
    }
    let selector = format!("--node-selector={},!owner", site.scope.selector());
    let controller = site.scope.start(quick(site.cloud.launch(), "0s").arg(selector)).await;
    site.scope.wait_deleted(&dead.name).await;
    wait::holds(Duration::from_secs(1), "the others stay", async || site.scope.nodes().await.len() == 5).await;
    assert_eq!(deletions(&controller), [dead.name]);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_node_that_never_initialised_goes_once_it_is_ten_minutes_old() {
    let site = Site::new(FakeEc2::start().await).await;
    let (member, proxy) = (site.member(1), site.scope.proxy().await);
    site.set_state(&member, MachineState::Terminated);
    let spec = site.cloud.node(&member.machine).provider_id(&site.cloud.provider_id(&member.machine));
    let mut node = site.scope.add(spec.ready(false)).await.0;

    // The API server sets the time of creation, so the list is rewritten on its way.
    let created = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(11);
    node["metadata"]["creationTimestamp"] = format!("{created:.0}").into();
    let list = json!({"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "items": [node]});
    let is_list = |request: &mooring_lab::fake::Request| {
        request.path() == "/api/v1/nodes" && !request.uri.to_string().contains("watch=")
    };
    proxy.inject(Rule::new(Fault::Reply(200, "application/json", list.to_string())).when(is_list));
    let _controller = site.scope.start(quick(site.cloud.launch(), "1h").via(&proxy)).await;
    site.scope.wait_deleted(&member.name).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_deletion_under_way_spares_a_node_that_was_created_again_or_became_ready() {
    let site = Site::new(FakeEc2::start().await).await;
    let (replaced, revived, proxy) = (site.join(1, false).await, site.join(2, false).await, site.scope.proxy().await);
    [&replaced, &revived].iter().for_each(|member| site.set_state(member, MachineState::Terminated));
    let slow = proxy.inject(Rule::new(Fault::Delay(Duration::from_secs(5))).on("DELETE", "/nodes/"));
    let controller = site.scope.start(quick(site.cloud.launch(), "1h").via(&proxy)).await;
    wait::until("both deletions to be under way", async || slow.hits() == 2).await;

    site.scope.set_ready(&revived.name, true).await;
    site.scope.delete_node(&replaced.name).await;
    let successor = site.member(3);
    site.cloud.put(&successor.machine);
    let provider_id = site.cloud.provider_id(&successor.machine);
    site.scope.add(NodeSpec::new(&replaced.name).untainted().provider_id(&provider_id).ready(false)).await;

    wait::until("both to arrive", async || deletions(&controller).len() == 2).await;
    checks(&controller, 5).await;
    assert_eq!((site.scope.nodes().await.len(), deletions(&controller).len()), (2, 2));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_dry_run_only_says_what_it_would_do() {
    let site = Site::new(FakeOpenStack::start().await).await;
    site.set_state(&site.join(1, false).await, MachineState::Stopped);
    site.set_state(&site.join(2, false).await, MachineState::Terminated);
    let controller = site.scope.start(quick(site.cloud.launch(), "0s").arg("--dry-run")).await;
    let lines = ["Dry run: would set the shutdown taint", "Dry run: would delete the Node"];
    controller.wait_log(lines[1]).await;
    checks(&controller, 5).await;
    assert_eq!((lines.map(|line| controller.count_log(line)), controller.writes()), ([1, 1], vec![]));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_node_that_the_inventory_lacks_is_never_deleted() {
    let scope = Scope::new().await;
    let [listed, unlisted] = ["listed", "unlisted"].map(|short| scope.name(short));
    for (name, ready) in [(&listed, true), (&unlisted, false)] {
        scope.add(NodeSpec::new(name).untainted().provider_id(&format!("metal://{name}")).ready(ready)).await;
    }
    let inventory = format!("machines: [{{name: {listed}, nics: [{{addresses: [10.0.0.1]}}]}}]");
    let launch = Launch::new(["--cloud-provider=metal", "--cloud-config=m.yaml"]).file("m.yaml", inventory);
    let controller = scope.start(quick(launch, "0s")).await;
    controller.wait_log("set to delete no Node").await;
    checks(&controller, 3).await;
    assert_eq!(deletions(&controller), [""; 0]);
}
