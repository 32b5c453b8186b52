//! The two log formats, and what no output may hold.

use mooring_lab::aws::FakeEc2;
use mooring_lab::fake::{FakeCloud, FakeMachine};
use mooring_lab::openstack::FakeOpenStack;
use mooring_lab::tls::Ca;
use mooring_lab::vsphere::FakeVCenter;
use mooring_lab::{Launch, NodeSpec, Scope, free_port, wait};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::endpoint::{Endpoint, OPEN_METRICS};
use crate::{join, metal, register, rights};

const SECRET: &str = "s3cr3t-Zq9";

fn records(log: &str) -> Vec<Value> {
    log.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn text_is_one_plain_line_a_record_whatever_a_node_holds() {
    let scope = Scope::new().await;
    let mut controller = scope.start(metal()).await;
    let name = register(&scope).await;
    let odd = NodeSpec::new(&scope.name("odd")).annotation("mooring.node.cluster.x-k8s.io/node-ips", "a\nb\u{1b}[31m");
    scope.add(odd.pin("10.203.0.1")).await;
    scope.add(NodeSpec::new(&scope.name("pin")).pin("a\nb\u{1b}[31m")).await;
    let selector =
        NodeSpec::new(&scope.name("net")).annotation("mooring.node.cluster.x-k8s.io/node-ips", "network=a\nb");
    scope.add(selector.pin("10.203.0.2")).await;
    assert!(controller.wait_log("reason=\"Synced\"").await.contains("kind=\"Node\""));
    for needle in [&format!("name=\"{name}\""), "InvalidAnnotation", "NodeIPRefused", &scope.name("net")] {
        controller.wait_log(needle).await;
    }
    controller.stop().await;
    assert_eq!(controller.count_log("Starting Mooring version=\"0"), 1);
    assert_eq!(controller.count_log("provider=\"metal\""), 1);
    for line in controller.log().lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        assert!(words[0].parse::<jiff::Timestamp>().is_ok() && matches!(words[1], "INFO" | "WARN"), "{line}");
        assert!(!line.contains('\u{1b}'), "{line}");
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn json_covers_every_line_and_the_last_error() {
    let scope = Scope::new().await;
    let launch = metal().args(["--logging-format=json", "--v=3", "--node-status-update-frequency=1s"]);
    let mut controller = scope.start(launch.clone()).await;
    let name = register(&scope).await;
    controller.wait_log("Synced").await;
    controller.wait_log("Refreshed every Node").await;
    controller.stop().await;
    let log = records(&controller.log());
    assert!(log.iter().all(|record| ["timestamp", "level", "message"].iter().all(|key| record[key].is_string())));
    let synced = log.iter().find(|record| record["reason"] == "Synced").unwrap();
    assert_eq!([&synced["level"], &synced["kind"], &synced["name"]], ["INFO", "Node", &name]);

    let failed = scope.run(launch.file("policy.yaml", "prefr: []")).await.expect_code(2);
    let [last] = &records(&failed.stderr)[..] else { panic!("{failed:?}") };
    assert!(last["level"] == "ERROR" && last["message"].as_str().unwrap().contains("policy.yaml:1"), "{last}");
    assert_eq!(failed.stdout, "");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn no_secret_is_in_the_fullest_log_the_metrics_or_an_event() {
    let (ec2, openstack, vcenter) = tokio::join!(FakeEc2::start(), FakeOpenStack::start(), FakeVCenter::start());
    let clouds: [(&dyn FakeCloud, &str); 3] =
        [(&ec2, &ec2.key().secret), (&openstack, FakeOpenStack::PASSWORD), (&vcenter, FakeVCenter::PASSWORD)];
    for (cloud, password) in clouds {
        let (scope, pair) = (Scope::new().await, Ca::generate().loopback());
        let machine = FakeMachine::new(&scope.name("a")).nic("workers", &["10.4.0.5"]);
        cloud.put(&machine);
        let name = scope.add(cloud.node(&machine)).await.name().to_owned();
        let launch = cloud.launch().args(["--v=10", "--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"]);
        let launch = launch.file("tls.crt", &pair.cert).file("tls.key", &pair.key);
        let (mut controller, endpoint) = Endpoint::start(&scope, launch).await;
        scope.wait_event(&name, "Synced").await;
        let refusal = endpoint.get_with_token("/metrics", SECRET).await;
        let metrics =
            endpoint.get_with_token("/metrics", &rights::token(&scope, vec![rights::read_metrics()]).await).await;
        assert!(metrics.1.contains("mooring_cloud_calls_total{call="), "{metrics:?}");
        controller.stop().await;

        let output = format!("{}{refusal:?}{metrics:?}{:?}", controller.log(), scope.events(&name).await);
        assert!(output.contains("cloud call"));
        // Every ServiceAccount token starts with this.
        for secret in [password, SECRET, "eyJhbGci", pair.key.lines().nth(1).unwrap()] {
            assert!(!output.contains(secret), "{}: {secret} is in {output}", cloud.provider());
        }
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_broken_file_is_placed_without_quoting_its_secret() {
    let user = |fields: &str| {
        format!(
            "current-context: a\nclusters: [{{name: a, cluster: {{server: 'https://127.0.0.1:1'}}}}]\n\
             contexts: [{{name: a, context: {{cluster: a, user: a}}}}]\nusers:\n- name: a\n  user: {fields}\n"
        )
    };
    let kubeconfigs = [
        user("{token: \"SECRET}"),
        user("{token: [SECRET]}"),
        user("SECRET"),
        user("{client-key-data: SECRET, client-certificate-data: SECRET}"),
        user("{token: \"SECRET\\n\\u0001\"}"),
    ];
    let kubeconfigs = kubeconfigs.iter().map(|text| ("metal", "--kubeconfig", text.as_str()));
    let cloud_configs = [
        ("openstack", "[Global]\npassword = \"SECRET\n"),
        ("openstack", "[Global]\npassword: SECRET\n"),
        ("openstack", "[Global]\npassword SECRET\n"),
        ("openstack", "[Global]\npassword = a\\SECRET\n"),
        ("vsphere", "global:\n  password: \"SECRET\n"),
        ("vsphere", "global:\n  password: *SECRET\n"),
        ("vsphere", "global:\n  password: !SECRET\n"),
        ("vsphere", "global:\n  password: {SECRET}\n"),
        ("vsphere", "global:\n  password:SECRET\n"),
    ];
    let mut leaks = Vec::new();
    for (provider, flag, text) in kubeconfigs.chain(cloud_configs.map(|(name, text)| (name, "--cloud-config", text))) {
        let launch = Launch::new(["--v=10", "--secure-port=0", "--cloud-provider", provider, flag, "broken"]);
        let output = launch.file("broken", text.replace("SECRET", SECRET)).run().await.expect_code(2);
        assert!(output.stderr.contains("Fix: "), "{output:?}");
        leaks.extend(output.stderr.contains(SECRET).then_some(output.stderr));
    }
    assert_eq!(leaks, [""; 0]);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_log_that_nobody_reads_holds_up_neither_work_nor_probes_nor_the_exit() {
    let (scope, port) = (Scope::new().await, free_port());
    let into_unread_pipe = r#"mkfifo log && exec "$0" "$@" 1<>log 2>&1"#;
    let shell = Launch::new(["-c", into_unread_pipe, Launch::binary().to_str().unwrap()]).program("sh");
    let serving = ["--v=3", "--bind-address=127.0.0.1", &format!("--secure-port={port}"), OPEN_METRICS];
    let mut controller = scope.start(shell.with(metal()).args(serving)).await;
    let endpoint = Endpoint { address: format!("127.0.0.1:{port}") };
    join(&scope).await;

    // Each failed handshake is a line of the log. These fill both the pipe and the queue.
    let fail_handshakes = async {
        for _ in 0..10_000 {
            let mut stream = TcpStream::connect(&endpoint.address).await.unwrap();
            stream.write_all(b"not TLS\n").await.unwrap();
            let _ = stream.read_to_end(&mut Vec::new()).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(90), fail_handshakes).await.expect("the process answers");
    join(&scope).await;
    assert_eq!(endpoint.get("/healthz").await.0, 200);
    wait::until("dropped lines are counted", async || {
        let (_, metrics) = endpoint.get("/metrics").await;
        metrics
            .lines()
            .filter_map(|line| line.strip_prefix("mooring_log_lines_dropped_total "))
            .any(|count| count != "0")
    })
    .await;
    assert!(controller.stop().await.success());
}
