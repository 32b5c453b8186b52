//! needs: kubernetes
//!
//! How hard the controller presses the API server. Times are only ever lower bounds, which load cannot break.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use mooring_lab::fake::{Fault, Request, Rule};
use mooring_lab::{Cluster, ClusterOptions, Launch, NodeSpec, Scope, wait};

/// Registers `count` Nodes, and gives a launch whose inventory has their machines.
async fn nodes(scope: &Scope, count: usize, spec: impl Fn(NodeSpec) -> NodeSpec) -> Launch {
    let name = |number| scope.name(&format!("n{number}"));
    let add = async |number| drop(scope.add(spec(NodeSpec::new(&name(number)))).await);
    stream::iter(0..count).for_each_concurrent(8, add).await;
    let machine = |number: usize| {
        format!("  - {{name: {}, nics: [{{addresses: [10.1.{}.{}]}}]}}\n", name(number), number / 200, number % 200 + 1)
    };
    let inventory = format!("machines:\n{}", (0..count).map(machine).collect::<String>());
    Launch::new(["--cloud-provider=metal", "--cloud-config=inventory.yaml"]).file("inventory.yaml", inventory)
}

async fn all_initialised(scope: &Scope) {
    wait::until("every Node to be initialised", async || scope.nodes().await.iter().all(|node| node.is_initialised()))
        .await;
}

fn is_watch(request: &Request) -> bool {
    request.param("watch").is_some()
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn no_call_but_a_watch_runs_ahead_of_kube_api_qps_and_its_burst() {
    const BURST: usize = 3;
    let scope = Scope::new().await;
    let proxy = scope.proxy().await;
    let launch = nodes(&scope, 20, |node| node).await.via(&proxy).arg("--controllers=cloud-node");
    let started = Instant::now();
    let _controller = scope.start(launch.args(["--kube-api-qps=10", &format!("--kube-api-burst={BURST}")])).await;
    all_initialised(&scope).await;

    let calls: Vec<_> = proxy.requests().into_iter().filter(|request| !is_watch(request)).collect();
    assert!(calls.len() >= 40, "{} calls", calls.len());
    for (steps, call) in (1..).zip(&calls[BURST..]) {
        let elapsed = call.received - started;
        assert!(elapsed >= Duration::from_millis(100) * steps, "{} came after {elapsed:?}, as call {steps}", call.uri);
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_throttled_list_watch_or_write_is_repeated_only_after_the_pause_that_was_asked_for() {
    let scope = Scope::new().await;
    let proxy = scope.proxy().await;
    let launch = nodes(&scope, 1, |node| node).await.via(&proxy);
    let kinds: [fn(&Request) -> bool; 3] = [
        |request| request.path() == "/api/v1/nodes" && !is_watch(request) && request.param("continue").is_none(),
        |request| request.path() == "/api/v1/nodes" && is_watch(request),
        |request| request.path().ends_with("/status"),
    ];
    for kind in kinds {
        proxy.inject(Rule::new(Fault::RetryAfter(2)).when(kind).times(1));
    }
    let controller = scope.start(launch).await;
    all_initialised(&scope).await;

    for kind in kinds {
        wait::until("a second try", async || proxy.count(kind) >= 2).await;
        let tries: Vec<_> = proxy.requests().into_iter().filter(kind).collect();
        let pause = tries[1].received - tries[0].received;
        assert!(pause >= Duration::from_secs(2), "{} came again after {pause:?}", tries[0].uri);
    }
    assert_eq!(controller.count_log("WARN"), 0, "{}", controller.log());
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn an_api_server_that_sheds_load_gets_every_node_initialised_with_two_writes() {
    const NODES: usize = 40;
    let flags = ["--enable-priority-and-fairness=false", "--max-mutating-requests-inflight=2"];
    let options = ClusterOptions { flags: flags.map(str::to_owned).into(), ..ClusterOptions::default() };
    let cluster = Cluster::start(options).await.unwrap();
    let scope = cluster.scope();
    let controller = scope.start(nodes(&scope, NODES, |node| node).await).await;
    all_initialised(&scope).await;

    let count = |code| controller.node_writes().iter().filter(|write| write.code == code).count();
    wait::until("the audit log to have every write", async || count(200) >= 2 * NODES).await;
    assert_eq!(count(200), 2 * NODES);
    // A refused write keeps its place among the 32 while it waits, so refusals cannot multiply.
    assert!((1..10 * NODES).contains(&count(429)), "{} refusals", count(429));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn every_warning_of_a_burst_is_recorded_once_though_the_api_server_stumbles() {
    // More than the queue of Normal Events holds.
    const NODES: usize = 300;
    let scope = Scope::new().await;
    let proxy = scope.proxy().await;
    let launch = nodes(&scope, NODES, |node| node.pin("192.0.2.1")).await.via(&proxy);
    let faults = [Fault::RetryAfter(1), Fault::Status(503), Fault::Html(408), Fault::Reset, Fault::LoseAnswer]
        .map(|fault| proxy.inject(Rule::new(fault).on("POST", "/events").after(10).times(2)));
    let _controller = scope.start(launch).await;

    let warned = wait::value("a Warning for every Node", async || {
        let events = scope.list("/api/v1/namespaces/default/events?fieldSelector=type%3DWarning").await;
        let names = events.iter().filter_map(|event| event["involvedObject"]["name"].as_str());
        let ours: Vec<String> = names.filter(|name| name.starts_with(scope.id())).map(str::to_owned).collect();
        let distinct = BTreeSet::from_iter(&ours).len();
        if distinct == NODES { Ok(ours) } else { Err(format!("{distinct} Nodes")) }
    })
    .await;
    assert_eq!(warned.len(), NODES);
    assert_eq!(faults.map(|fault| fault.hits()), [2; 5]);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn normal_events_that_hang_hold_up_no_node_and_no_warning() {
    let scope = Scope::new().await;
    let proxy = scope.proxy().await;
    let hung = proxy.inject(Rule::new(Fault::Hang).when(|request| request.json()["type"] == "Normal"));
    let launch = nodes(&scope, 3, |node| node).await.via(&proxy);
    let (late, refused) = (scope.name("n1"), scope.name("n2"));
    for name in [&late, &refused] {
        scope.delete_node(name).await;
    }
    let _controller = scope.start(launch).await;
    wait::until("a Normal Event to hang", async || hung.hits() > 0).await;

    scope.add(NodeSpec::new(&late)).await;
    scope.add(NodeSpec::new(&refused).pin("192.0.2.1")).await;
    scope.wait_initialised(&late).await;
    assert_eq!(scope.wait_event(&refused, "192.0.2.1").await.kind, "Warning");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_broken_watch_is_taken_up_without_a_list_and_an_expired_one_costs_a_single_list() {
    let mut cluster = Cluster::start(ClusterOptions::default()).await.unwrap();
    let scope = cluster.scope();
    let proxy = scope.proxy().await;
    let launch = nodes(&scope, 3, |node| node).await.via(&proxy);
    let [second, third] = ["n1", "n2"].map(|short| scope.name(short));
    for name in [&second, &third] {
        scope.delete_node(name).await;
    }
    let controller = scope.start(launch).await;
    all_initialised(&scope).await;

    proxy.stop().await;
    scope.add(NodeSpec::new(&second)).await;
    proxy.resume().await;
    scope.wait_initialised(&second).await;
    assert_eq!(controller.count_log("Watching Nodes"), 1);

    // An API server has no history from before its start.
    proxy.stop().await;
    scope.add(NodeSpec::new(&third)).await;
    cluster.resume().await.unwrap();
    proxy.resume().await;
    scope.wait_initialised(&third).await;
    assert_eq!(controller.count_log("Watching Nodes"), 2);
    assert_eq!(controller.count_log("answered 410"), 0, "{}", controller.log());
}
