//! `explain --from`, on the example and on what the AWS SDK reads from the fake EC2.

use mooring_lab::aws::{Eni, FakeEc2, Instance, REGION};
use mooring_lab::fake::FakeCloud;
use mooring_lab::process::memory_kib;
use mooring_lab::{Controller, Launch, NodeSpec, Scope, tools, wait};
use serde_json::{Value, json};

const EXAMPLE: &str = include_str!("../../../examples/aws/describe-instances.json");

fn explain(saved: &str) -> Launch {
    let config = include_str!("../../../examples/aws/cloud.conf");
    Launch::new(["explain", "--from=saved.json", "--cloud-config=cloud.conf"])
        .file("saved.json", saved)
        .file("cloud.conf", config)
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn each_instance_of_a_saved_reply_is_explained() {
    let output = explain(EXAMPLE).run().await.expect_code(0);
    for expected in ["i-0a97c3e1b5d2f4068", "10.0.1.97", "i-0b49d8f2a6c1e3057", "2001:db8:15::49"] {
        assert!(output.stdout.contains(expected), "no {expected} in {}", output.stdout);
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn an_unreadable_instance_is_named_in_a_warning_and_the_other_is_explained() {
    let output = explain(&EXAMPLE.replacen("\"DeviceIndex\": ", "\"DeviceIndex\": -1, \"Was\": ", 1)).run().await;
    let output = output.expect_code(0);
    assert!(output.stdout.contains("i-0b49d8f2a6c1e3057") && !output.stdout.contains("i-0a97c3e1b5d2f4068"));
    for expected in ["saved.json:", "i-0a97c3e1b5d2f4068", "Attachment.DeviceIndex", "left out"] {
        assert!(output.stderr.contains(expected), "no {expected} in {}", output.stderr);
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_large_saved_reply_takes_less_than_four_times_its_size() {
    let example: Value = serde_json::from_str(EXAMPLE).unwrap();
    let reservation = example["Reservations"][0].to_string();
    let copies =
        (0..(24 << 20) / reservation.len()).map(|number| reservation.replace("\"i-", &format!("\"i-{number}-")));
    let saved = format!("{{\"Reservations\": [{}]}}", copies.collect::<Vec<_>>().join(","));
    let mut explaining = Controller::start(explain(&saved).arg("--machine=i-7-0a97c3e1b5d2f4068"));
    let mut peak_kib = 0;
    wait::until("explain to end", async || {
        peak_kib = memory_kib(explaining.pid(), "VmHWM").unwrap_or(peak_kib);
        !explaining.is_running()
    })
    .await;
    assert!(explaining.exited().await.success(), "{}", explaining.tail());
    let times_its_size = (peak_kib * 1024) as f64 / saved.len() as f64;
    assert!((1.0..4.0).contains(&times_its_size), "{times_its_size:.1} times");
}

/// The SDK parses by AWS's own API model, so this checks the fake's XML as well as both of Mooring's readers.
#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_sdks_reading_of_a_reply_gives_the_addresses_that_the_controller_writes() {
    let (scope, ec2) = (Scope::new().await, FakeEc2::start().await);
    let enis = [
        Eni::new(0, &["10.0.3.4"]).card(1).public("10.0.3.4", "192.0.2.4"),
        Eni::new(1, &["10.0.2.4"]).description("aws-K8S-i-1"),
        Eni::new(0, &["10.0.1.9", "10.0.1.4", "2001:db8::9", "2001:db8::4"]).public("10.0.1.9", "192.0.2.9"),
    ];
    let instance = Instance {
        private_dns_name: scope.name("a"),
        public_dns_name: "a.public.example".into(),
        network_nodes: vec!["nn-top".into()],
        ..Instance::new(1, enis)
    };
    ec2.put_instance(&instance);

    let moto = tokio::task::spawn_blocking(|| tools::python_env("moto", include_str!("../../moto/requirements.lock")));
    let mut sdk = Launch::new(["describe.py", &instance.id]).program(moto.await.unwrap().unwrap().join("python"));
    sdk.env = ec2.launch().env("AWS_DEFAULT_REGION", REGION).env;
    let saved = sdk.file("describe.py", include_str!("describe.py")).run().await.expect_code(0);
    let read = saved.json();
    assert_eq!(read["AvailabilityZones"][0]["ZoneId"], json!(instance.zone_id()));
    assert_eq!(read["Topology"][0]["NetworkNodes"], json!(["nn-top"]));

    scope.add(NodeSpec::new(&instance.private_dns_name)).await;
    let config = ec2.config() + "NodeIPFamilies = ipv4\nNodeIPFamilies = ipv6\n";
    let _controller = scope.start(ec2.launch().file("cloud.conf", config)).await;
    let node = scope.wait_initialised(&instance.private_dns_name).await;
    let ips = [
        "InternalIP 10.0.1.9",
        "InternalIP 2001:db8::9",
        "InternalIP 10.0.3.4",
        "ExternalIP 192.0.2.9",
        "ExternalIP 192.0.2.4",
    ];
    assert_eq!(node.ips(), ips);
    let explained: Value = explain(&saved.stdout).args(["-o", "json"]).run().await.expect_code(0).json();
    assert_eq!(explained["addresses"], node["status"]["addresses"]);
}
