//! Against moto. Names follow from addresses, so each test that names Nodes as EC2 does has addresses of its own.

use mooring_lab::aws::{Iam, Seeded, Seeder};
use mooring_lab::servers::Moto;
use mooring_lab::{NodeSpec, SHUTDOWN_TAINT, Scope};

use crate::QUICK_REFRESH;

fn node_of(instance: &Seeded) -> NodeSpec {
    NodeSpec::new(&instance.private_dns_name)
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_first_eni_leads_for_good_when_the_cni_attaches_another() {
    let (scope, moto) = (Scope::new().await, Moto::shared());
    let aws = Seeder::new(&moto, "10.0.0.0/16").await;
    let subnet = aws.subnet("10.0.1.0/24").await;
    let instance = aws.instance(&subnet, &["10.0.1.97"]).await;
    let (name, recorder) = (&instance.private_dns_name, scope.record().await);
    scope.add(node_of(&instance)).await;

    // As the stock chart runs: no config file, and everything from the instance that the controller is on.
    let imds = Iam::default().imds(&instance.id).await;
    let mut launch = aws.launch().env("AWS_EC2_METADATA_DISABLED", "false");
    launch.env.retain(|name, _| !name.contains("ACCESS_KEY") && name != "AWS_REGION");
    let launch = launch.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", imds.url()).args([
        "--v=2",
        "--allocate-node-cidrs=true",
        "--cluster-name=\"k993aws\"",
        "--cluster-cidr=\"10.0.0.0/16\"",
        "--configure-cloud-routes=false",
        QUICK_REFRESH,
    ]);
    let mut controller = scope.start(launch.clone()).await;
    let node = scope.wait_initialised(name).await;
    let names = ["InternalDNS", "Hostname"].map(|kind| format!("{kind} {name}"));
    assert_eq!(node.addresses(), ["InternalIP 10.0.1.97", &names[0], &names[1]]);
    assert_eq!(node.provider_id(), Some(&*instance.provider_id()));
    for (label, value) in [
        ("node.kubernetes.io/instance-type", "m5.large"),
        ("topology.kubernetes.io/zone", "us-east-1a"),
        ("topology.kubernetes.io/region", "us-east-1"),
        ("topology.k8s.aws/zone-id", "use1-az6"),
    ] {
        assert_eq!(node.label(label), Some(value), "{label}");
    }

    // The Elastic IP comes last, so once it shows, the controller has seen the rest.
    aws.attach(&instance, 1, &subnet, &format!("aws-K8S-{}", instance.id), &["10.0.1.150"]).await;
    aws.elastic_ip(&instance.eni, "192.0.2.97").await;
    scope.wait_ips(name, &["InternalIP 10.0.1.97", "ExternalIP 192.0.2.97"]).await;
    controller.stop().await;

    let _controller = scope.start(launch.arg("--publish=all")).await;
    scope.wait_ips(name, &["InternalIP 10.0.1.97", "InternalIP 10.0.1.150", "ExternalIP 192.0.2.97"]).await;
    assert_eq!(recorder.primaries(name).await, ["10.0.1.97"]);
    recorder.assert_never_untainted_without_addresses().await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn any_address_of_any_eni_is_a_valid_pin() {
    let (scope, moto) = (Scope::new().await, Moto::shared());
    let aws = Seeder::new(&moto, "10.0.0.0/16").await;
    let (first, second) = (aws.subnet("10.0.15.0/24").await, aws.subnet("10.0.16.0/24").await);
    let instance = aws.instance(&first, &["10.0.15.49"]).await;
    aws.attach(&instance, 1, &second, "", &["10.0.16.7", "10.0.16.8", "2001:db8:16::7", "2001:db8:16::8"]).await;
    let name = &instance.private_dns_name;
    scope.add(node_of(&instance).pin("10.0.16.7")).await;

    let _controller = scope.start(aws.launch_with("")).await;
    assert_eq!(scope.wait_initialised(name).await.ips(), ["InternalIP 10.0.16.7"]);
    for pin in ["10.0.16.8", "2001:db8:16::8"] {
        scope.annotate(name, mooring_lab::PIN_ANNOTATION, Some(pin)).await;
        scope.wait_ips(name, &[&format!("InternalIP {pin}")]).await;
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn enis_are_listed_by_device_index_and_a_subnet_can_be_preferred() {
    let (scope, moto) = (Scope::new().await, Moto::shared());
    let aws = Seeder::new(&moto, "10.20.0.0/16").await;
    let (main, storage) = (aws.subnet("10.20.0.0/24").await, aws.subnet("10.20.1.0/24").await);
    let instance = aws.instance(&main, &["10.20.0.90", "10.20.0.9"]).await;
    aws.attach(&instance, 2, &main, "", &["10.20.0.12"]).await;
    let second = aws.attach(&instance, 1, &storage, "", &["10.20.1.11"]).await;
    aws.elastic_ip(&second, "192.0.2.11").await;
    let name = "ip-10-20-0-90.corp.example";
    scope.add(NodeSpec::new(name)).await;

    let _controller = scope.start(aws.launch_with("")).await;
    let ips = ["InternalIP 10.20.0.90", "InternalIP 10.20.1.11", "InternalIP 10.20.0.12", "ExternalIP 192.0.2.11"];
    assert_eq!(scope.wait_initialised(name).await.ips(), ips);
    scope.annotate(name, "mooring.node.cluster.x-k8s.io/node-ips", Some(&format!("subnet={storage}"))).await;
    scope.wait_ips(name, &[ips[1], ips[0], ips[2], ips[3]]).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn ipv6_can_be_inside_while_ipv4_is_outside() {
    let (scope, moto) = (Scope::new().await, Moto::shared());
    let aws = Seeder::new(&moto, "10.52.0.0/16").await;
    let instance = aws.instance(&aws.subnet("10.52.0.0/24").await, &["10.52.0.4", "2001:db8:52::4"]).await;
    aws.elastic_ip(&instance.eni, "192.0.2.74").await;
    let name = scope.name("oak");
    scope.add(NodeSpec::new(&name).provider_id(&instance.provider_id())).await;
    let without_hostname = |node: mooring_lab::Node| {
        Vec::from_iter(node.addresses().into_iter().filter(|entry| !entry.starts_with("Hostname")))
    };

    let policy = include_str!("../../../examples/aws/ipv6-inside.yaml");
    let mut controller = scope.start(aws.launch().arg("--policy=policy.yaml").file("policy.yaml", policy)).await;
    let all = [
        "InternalIP 2001:db8:52::4",
        "ExternalIP 192.0.2.74",
        "InternalDNS ip-10-52-0-4.ec2.internal",
        "ExternalDNS ec2-192-0-2-74.compute-1.amazonaws.com",
    ];
    assert_eq!(without_hostname(scope.wait_initialised(&name).await), all);

    controller.write_file("policy.yaml", format!("{policy}omit: [ExternalIP, ExternalDNS]\n"));
    controller.restart();
    assert_eq!(without_hostname(scope.wait_ips(&name, &all[..1]).await), [all[0], all[2]]);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn both_families_in_one_value_give_both() {
    let (scope, moto) = (Scope::new().await, Moto::shared());
    let aws = Seeder::new(&moto, "10.60.0.0/16").await;
    let instance = aws.instance(&aws.subnet("10.60.0.0/24").await, &["10.60.0.17", "2001:db8:60::17"]).await;
    scope.add(NodeSpec::new(&instance.id)).await;
    let _controller = scope.start(aws.launch_with("NodeIPFamilies = ipv4,ipv6")).await;
    assert_eq!(
        scope.wait_initialised(&instance.id).await.ips(),
        ["InternalIP 10.60.0.17", "InternalIP 2001:db8:60::17"]
    );
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_stopped_instance_taints_its_node_and_a_terminated_one_deletes_it() {
    let (scope, moto) = (Scope::new().await, Moto::shared());
    let aws = Seeder::new(&moto, "10.21.0.0/16").await;
    let instance = aws.instance(&aws.subnet("10.21.0.0/24").await, &["10.21.0.5"]).await;
    let (name, id) = (&instance.private_dns_name, [("InstanceId.1", instance.id.as_str())]);
    scope.add(node_of(&instance)).await;
    let _controller = scope.start(aws.launch_with("").arg("--node-monitor-period=1s")).await;
    scope.wait_initialised(name).await;

    aws.call("StopInstances", &id).await;
    scope.set_ready(name, false).await;
    let node = scope.wait_node(name, "the shutdown taint", |node| node.has_taint(SHUTDOWN_TAINT)).await;
    assert_eq!(node.primary(), Some("10.21.0.5"));
    aws.call("TerminateInstances", &id).await;
    scope.wait_deleted(name).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn moto_accepts_our_signatures_and_refuses_a_wrong_secret() {
    let (scope, moto) = (Scope::new().await, Moto::start().await.unwrap());
    let aws = Seeder::new(&moto, "10.22.0.0/16").await;
    let instance = aws.instance(&aws.subnet("10.22.0.0/24").await, &["10.22.0.5"]).await;
    let (key, role) = (moto.access_key().await.unwrap(), "controller");
    let trust = r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"AWS":"*"},"Action":"sts:AssumeRole"}]}"#;
    moto.call("iam", &[("Action", "CreateRole"), ("RoleName", role), ("AssumeRolePolicyDocument", trust)])
        .await
        .unwrap();
    let least = ("PolicyDocument", include_str!("../../../examples/aws/iam-policy.json"));
    moto.call("iam", &[("Action", "PutRolePolicy"), ("RoleName", role), ("PolicyName", "least"), least]).await.unwrap();
    moto.check_signatures(true).await.unwrap();
    scope.add(node_of(&instance)).await;

    let launch = aws.launch_with(&format!("RoleARN = arn:aws:iam::123456789012:role/{role}"));
    let launch = launch.env("AWS_ACCESS_KEY_ID", &key.id);
    let mut refused = scope.start(launch.clone().env("AWS_SECRET_ACCESS_KEY", "not-the-secret")).await;
    refused.wait_log("SignatureDoesNotMatch").await;
    refused.stop().await;
    assert!(!scope.node(&instance.private_dns_name).await.is_initialised());

    let controller = scope.start(launch.env("AWS_SECRET_ACCESS_KEY", &key.secret).arg("--v=9")).await;
    let node = scope.wait_initialised(&instance.private_dns_name).await;
    assert_eq!((node.primary(), node.label("topology.k8s.aws/zone-id")), (Some("10.22.0.5"), Some("use1-az6")));
    assert!(!controller.log().contains(&key.secret));
}
