//! Against the fake EC2, for what moto cannot do.

use mooring_lab::aws::{Eni, FakeEc2, Instance, action, ec2_error};
use mooring_lab::fake::{FakeCloud, Fault, Rule};
use mooring_lab::{NodeSpec, Scope, wait};

use crate::{QUICK_REFRESH, more_reads};

/// Shows an instance in EC2 and registers its Node, which has no providerID.
async fn join(scope: &Scope, ec2: &FakeEc2, short_name: &str, instance: Instance) -> Instance {
    let instance = Instance { private_dns_name: scope.name(short_name), ..instance };
    ec2.put_instance(&instance);
    scope.add(NodeSpec::new(&instance.private_dns_name)).await;
    instance
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn pods_coming_and_going_cause_no_write() {
    let (scope, ec2) = (Scope::new().await, FakeEc2::start().await);
    let mut instance = join(&scope, &ec2, "a", Instance::new(1, [Eni::new(0, &["10.0.1.97"])])).await;
    let controller = scope.start(ec2.launch().arg(QUICK_REFRESH)).await;
    let before = scope.wait_initialised(&instance.private_dns_name).await;

    ec2.reorder_lists(Some(1));
    instance.enis = vec![
        Eni::new(1, &["10.0.1.150", "10.0.1.151"]).description("aws-K8S-i-1"),
        Eni::new(2, &["10.0.1.10"]).description("Cilium-CNI (i-1)"),
        Eni { interface_type: "trunk", ..Eni::new(3, &["10.0.1.11"]) },
        Eni::new(0, &["10.0.1.97", "10.0.1.5", "10.0.1.200"]),
    ];
    ec2.put_instance(&instance);
    more_reads(ec2.server()).await;
    assert_eq!(scope.node(&instance.private_dns_name).await, before);
    assert_eq!(controller.node_writes().len(), 2);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn network_cards_and_ipv6_only_instances_need_no_config() {
    let (scope, ec2) = (Scope::new().await, FakeEc2::start().await);
    let cards = [Eni::new(0, &["10.0.0.5"]).card(1), Eni::new(1, &["10.0.0.6"]), Eni::new(0, &["10.0.0.7"])];
    let gpu = Instance { network_nodes: vec!["nn-top".into(), "nn-leaf".into()], ..Instance::new(1, cards) };
    let gpu = join(&scope, &ec2, "gpu", Instance { instance_type: "p5.48xlarge".into(), ..gpu }).await;
    let enis = [Eni::new(1, &["2001:db8::1"]), Eni::new(0, &["2001:db8::9", "2001:db8::2"])];
    let ipv6 = join(&scope, &ec2, "ipv6", Instance::new(2, enis)).await;
    let _controller = scope.start(ec2.launch()).await;

    let node = scope.wait_initialised(&gpu.private_dns_name).await;
    assert_eq!(node.ips(), ["InternalIP 10.0.0.7", "InternalIP 10.0.0.6", "InternalIP 10.0.0.5"]);
    assert_eq!(node.label("topology.k8s.aws/network-node-layer-2"), Some("nn-leaf"));
    let node = scope.wait_initialised(&ipv6.private_dns_name).await;
    assert_eq!(node.ips(), ["InternalIP 2001:db8::9", "InternalIP 2001:db8::1"]);
    assert!(node.addresses().contains(&format!("InternalDNS {}", ipv6.private_dns_name)));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_missing_permission_costs_its_label_and_not_the_node() {
    let (scope, ec2) = (Scope::new().await, FakeEc2::start().await);
    let denial = Fault::Reply(403, "text/xml", ec2_error("UnauthorizedOperation", "Not authorized."));
    ec2.server().inject(Rule::new(denial).when(|request| !action("DescribeInstances")(request)));
    let name = join(&scope, &ec2, "a", Instance::new(1, [Eni::new(0, &["10.0.0.5"])])).await.private_dns_name;
    let _controller = scope.start(ec2.launch()).await;
    let node = scope.wait_initialised(&name).await;
    assert_eq!((node.primary(), node.label("topology.k8s.aws/zone-id")), (Some("10.0.0.5"), None));
    assert_eq!(scope.wait_event(&name, "ec2:DescribeAvailabilityZones").await.kind, "Warning");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_label_that_a_passing_failure_cost_follows_later() {
    let (scope, ec2) = (Scope::new().await, FakeEc2::start().await);
    let outage = ec2.server().inject(Rule::new(Fault::Status(500)).when(action("DescribeInstanceTopology")));
    let instance = Instance { network_nodes: vec!["nn-top".into()], ..Instance::new(1, [Eni::new(0, &["10.0.0.5"])]) };
    let name = join(&scope, &ec2, "a", instance).await.private_dns_name;
    let _controller = scope.start(ec2.launch().arg(QUICK_REFRESH)).await;
    let layer = "topology.k8s.aws/network-node-layer-1";
    assert_eq!(scope.wait_initialised(&name).await.label(layer), None);
    outage.lift();
    scope.wait_node(&name, "the label", |node| node.label(layer) == Some("nn-top")).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_late_instance_is_waited_for_and_other_nodes_are_left_alone() {
    let (scope, ec2) = (Scope::new().await, FakeEc2::start().await);
    let (late, name) = (Instance::new(1, [Eni::new(0, &["10.0.0.5"])]), scope.name("late"));
    scope.add(NodeSpec::new(&name).provider_id(&late.provider_id()).ready(false)).await;
    let mut others = Vec::new();
    for (short_name, id) in [
        ("fargate", "aws:///us-east-1a/0f3c/fargate-ip-10-0-0-9.ec2.internal"),
        ("hybrid", "eks-hybrid:///us-east-1/lab/mi-0123456789abcdef0"),
        ("foreign", "other:///us-east-1a/i-0123456789abcdef0"),
        ("abroad", "aws:///eu-west-1a/i-0123456789abcdef0"),
    ] {
        others.push(scope.add(NodeSpec::new(&scope.name(short_name)).provider_id(id).untainted().ready(false)).await);
    }
    let hasty = [QUICK_REFRESH, "--node-monitor-period=1s", "--node-deletion-delay=1s"];
    let _controller = scope.start(ec2.launch().args(hasty)).await;
    more_reads(ec2.server()).await;
    more_reads(ec2.server()).await;

    ec2.put_instance(&late);
    assert_eq!(scope.wait_initialised(&name).await.primary(), Some("10.0.0.5"));
    for node in others {
        assert_eq!(scope.node(node.name()).await, node);
    }
    assert_eq!(ec2.server().count(|request| request.text().contains("0123456789abcdef0")), 0);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn nodes_that_join_at_once_under_throttling_each_initialise_once() {
    const JOINING: u64 = 200;
    let (scope, ec2) = (Scope::new().await, FakeEc2::start().await);
    ec2.limit_rate(Some(5));
    ec2.throttle_every(Some(3));
    let controller = scope.start(ec2.launch()).await;
    for number in 0..JOINING {
        let instance = Instance::new(number, [Eni::new(0, &[&format!("10.80.0.{}", number + 4)])]);
        if number != 77 {
            ec2.put_instance(&instance);
        }
        scope.add(NodeSpec::new(&scope.name(&number.to_string())).provider_id(&instance.provider_id())).await;
    }
    let waiting = async || scope.nodes().await.into_iter().filter(|node| !node.is_initialised()).count();
    wait::until("every Node but the unknown one", async || waiting().await == 1).await;
    assert!(!scope.node(&scope.name("77")).await.is_initialised());
    let writes = async || controller.node_writes().iter().filter(|write| write.code == 200).count();
    wait::until("the audit log", async || writes().await >= 2 * 199).await;
    assert_eq!(writes().await, 2 * 199);
    assert!(ec2.server().calls() < 200, "{} calls", ec2.server().calls());
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_node_whose_record_is_unreadable_gets_a_warning_and_holds_up_no_other() {
    let (scope, ec2) = (Scope::new().await, FakeEc2::start().await);
    let odd = join(&scope, &ec2, "odd", Instance::new(1, [Eni::new(0, &["10.0.0.5"])])).await;
    let sound = join(&scope, &ec2, "sound", Instance::new(2, [Eni::new(0, &["10.0.0.6"])])).await;
    ec2.garble(&odd.id, "<deviceIndex>0<", "<deviceIndex>-1<");
    let _controller = scope.start(ec2.launch()).await;
    scope.wait_initialised(&sound.private_dns_name).await;
    let warning = scope.wait_event(&odd.private_dns_name, &format!("deviceIndex of the instance \"{}\"", odd.id)).await;
    assert_eq!(warning.reason, "MachineUnknown");
}
