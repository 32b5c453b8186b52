use mooring_lab::aws::{action, ec2_error};
use mooring_lab::fake::{Fault, Rule};

use crate::*;

const ZONES: &str = "DescribeAvailabilityZones";
const TOPOLOGY: &str = "DescribeInstanceTopology";

fn gpu(number: u64) -> Instance {
    let network_nodes = ["nn-top", "nn-middle", "nn-leaf"].map(String::from).into();
    Instance { instance_type: "p5.48xlarge".into(), network_nodes, ..instance(number) }
}

fn labels(machine: &Machine) -> Vec<String> {
    machine.extra_labels.iter().map(|(key, value)| format!("{key}={value}").replace("topology.k8s.aws/", "")).collect()
}

async fn join(bench: &Bench, provider: &Arc<dyn Provider>, instance: Instance) -> Machine {
    bench.ec2.put_instance(&instance);
    found(ask(provider, joining(by_id(&instance))).await)
}

#[tokio::test]
async fn a_new_node_gets_every_label_and_a_refresh_asks_for_none() {
    let bench = Bench::new().await;
    let provider = bench.connect("");
    let machine = join(&bench, &provider, gpu(1)).await;
    let layers = ["network-node-layer-1=nn-top", "network-node-layer-2=nn-middle", "network-node-layer-3=nn-leaf"];
    assert_eq!(labels(&machine), [&["zone-id=use1-az1"], &layers[..]].concat());
    let standard = [machine.instance_type, machine.zone, machine.region].map(Option::unwrap);
    assert_eq!(standard, ["p5.48xlarge", "us-east-1a", "us-east-1"]);
    assert_eq!(bench.ec2.server().calls(), 3);
    found(ask_for_first(&provider).await);
    assert_eq!(bench.ec2.server().calls(), 4);
}

#[tokio::test]
async fn zones_and_types_without_topology_are_asked_about_once() {
    let bench = Bench::new().await;
    let provider = bench.connect("");
    assert_eq!(
        labels(&join(&bench, &provider, Instance { shows_zone_id: true, ..instance(1) }).await),
        ["zone-id=use1-az1"]
    );
    assert_eq!(bench.ec2.server().count(action(ZONES)), 0);
    for number in 2..5 {
        assert_eq!(labels(&join(&bench, &provider, instance(number)).await), ["zone-id=use1-az1"]);
    }
    assert_eq!([ZONES, TOPOLOGY].map(|name| bench.ec2.server().count(action(name))), [1, 1]);
}

#[tokio::test]
async fn a_missing_permission_costs_the_label_and_says_so() {
    let bench = Bench::new().await;
    let denial = Fault::Reply(403, "text/xml", ec2_error("UnauthorizedOperation", "Not authorized."));
    let denied = [ZONES, TOPOLOGY].map(|name| bench.ec2.server().inject(Rule::new(denial.clone()).when(action(name))));
    let provider = bench.connect("");
    let (first, second) = (join(&bench, &provider, gpu(1)).await, join(&bench, &provider, gpu(2)).await);
    assert!(first.extra_labels.is_empty() && !first.labels_pending && !first.nics.is_empty());
    assert!(first.notes[0].contains(ZONES) && first.notes[1].contains(TOPOLOGY), "{:?}", first.notes);
    assert_eq!(first.notes, second.notes);
    assert_eq!(join(&bench, &provider, instance(3)).await.notes, first.notes[..1]);
    assert_eq!(denied.map(|rule| rule.hits()), [1, 1]);
    let widened = bench.connect(r#"SupportedTopologyInstanceTypePattern = "^m5\\.""#);
    assert_eq!(join(&bench, &widened, instance(3)).await.notes, first.notes);
}

#[tokio::test]
async fn a_passing_failure_leaves_labels_pending_until_they_come() {
    let bench = Bench::new().await;
    let provider = bench.connect("");
    bench.ec2.server().inject(Rule::new(Fault::Status(500)).when(action(ZONES)).times(1));
    assert!(join(&bench, &provider, instance(1)).await.labels_pending);
    let outage = bench.ec2.server().inject(Rule::new(Fault::Status(500)).when(action(TOPOLOGY)));
    assert!(!join(&bench, &provider, instance(1)).await.labels_pending);
    assert!(join(&bench, &provider, gpu(2)).await.labels_pending);

    outage.lift();
    let machine = join(&bench, &provider, gpu(2)).await;
    assert_eq!((machine.labels_pending, machine.extra_labels.len()), (false, 4));
    assert!(join(&bench, &provider, Instance { network_nodes: Vec::new(), ..gpu(3) }).await.labels_pending);
}
