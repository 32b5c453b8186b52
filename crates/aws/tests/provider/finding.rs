use mooring_cloud::TroubleKind;
use mooring_lab::aws::VPC;
use mooring_lab::fake::{Fault, Rule};

use crate::*;

/// An instance with the address of instance 1, in another VPC.
fn twin(number: u64, cluster: Option<&str>) -> Instance {
    Instance {
        cluster: cluster.map(Into::into),
        ..Instance::new(number, [Eni::new(0, &["10.80.0.5"]).vpc("vpc-peer")])
    }
}

#[tokio::test]
async fn every_form_of_name_finds_the_instance_in_one_call() {
    let bench = Bench::new().await;
    let custom = Instance { private_dns_name: "i-love-k8s".into(), ..instance(2) };
    [&custom, &twin(3, Some("theirs"))].into_iter().for_each(|other| bench.ec2.put_instance(other));
    let (provider, first) = (bench.connect("KubernetesClusterID = lab"), instance(1));
    for (name, wanted) in [
        ("ip-10-80-0-5.ec2.internal", &first),
        ("ip-10-80-0-5", &first),
        ("ip-10-80-0-5.corp.example", &first),
        (&first.id, &first),
        (&format!("{}.ec2.internal", first.id), &first),
        ("i-love-k8s", &custom),
    ] {
        bench.ec2.server().clear_log();
        assert_eq!(found(ask(&provider, by_name(name)).await).provider_id, wanted.provider_id(), "{name}");
        assert_eq!(bench.ec2.server().calls(), 1, "{name}");
    }
}

#[tokio::test]
async fn a_twin_in_another_vpc_is_not_taken_while_ours_is_still_unseen() {
    let mut bench = Bench::new().await;
    let _imds = bench.imds_of(&instance(9)).await;
    [instance(9), twin(2, None), twin(3, Some("theirs"))].iter().for_each(|other| bench.ec2.put_instance(other));
    bench.ec2.remove_instance(&instance(1).id);
    let provider = bench.connect("");
    assert_eq!(ask(&provider, by_name("ip-10-80-0-5")).await, Answer::NotFound);
    bench.ec2.put_instance(&Instance { cluster: None, ..instance(1) });
    assert_eq!(found(ask(&provider, by_name("ip-10-80-0-5")).await).name, instance(1).id);
}

#[tokio::test]
async fn a_name_that_cannot_be_settled_says_which_instances_fit_and_what_to_set() {
    let bench = Bench::new().await;
    let unscoped = unknown(ask(&bench.connect(""), by_name("ip-10-80-0-5")).await);
    assert!(unscoped.to_string().contains("set KubernetesClusterID or VPC"), "{unscoped}");

    bench.ec2.put_instance(&twin(2, Some("lab")));
    let twice = unknown(ask(&bench.connect("KubernetesClusterTag = lab"), by_name("ip-10-80-0-5")).await);
    assert_eq!(twice.kind, TroubleKind::Ambiguous);
    assert!([1, 2].iter().all(|&number| twice.to_string().contains(&instance(number).id)), "{twice}");
    assert_eq!(found(ask(&bench.connect(&format!("VPC = {VPC}")), by_name("ip-10-80-0-5")).await).name, instance(1).id);
}

#[tokio::test]
async fn a_broken_metadata_service_costs_only_the_nodes_that_need_it() {
    let mut bench = Bench::new().await;
    let imds = bench.imds_of(&instance(1)).await;
    imds.inject(Rule::new(Fault::Status(403)));
    let untagged = Instance { cluster: None, ..instance(2) };
    bench.ec2.put_instance(&untagged);
    let provider = bench.connect("KubernetesClusterID = lab");
    found(ask(&provider, by_name("ip-10-80-0-5")).await);
    found(ask(&provider, by_id(&untagged)).await);
    assert_eq!(imds.calls(), 0);
    assert!(unknown(ask(&provider, by_name(&untagged.private_dns_name)).await).to_string().contains("HTTP 403"));
}

#[tokio::test]
async fn only_terminated_is_gone_and_only_stopped_is_stopped() {
    let bench = Bench::new().await;
    let states = ["pending", "running", "stopping", "stopped", "shutting-down", "terminated"];
    (1..).zip(states).for_each(|(number, state)| bench.ec2.put_instance(&Instance { state, ..instance(number) }));
    let nodes: Vec<_> = (1..=7).map(|number| by_id(&instance(number))).collect();
    let mut answers = bench.connect("").lookup(&nodes, Need::Existence).await;
    assert_eq!(answers.split_off(5), [Answer::Gone, Answer::NotFound]);
    assert_eq!(
        answers.into_iter().map(|answer| found(answer).stopped).collect::<Vec<_>>(),
        [false, false, false, true, false]
    );
}

#[tokio::test]
async fn an_instance_that_ec2_shows_only_in_part_is_waited_for() {
    let bench = Bench::new().await;
    let provider = bench.connect("");
    let nameless = Instance { state: "pending", private_dns_name: String::new(), ..instance(1) };
    for partial in [nameless, Instance::new(1, [])] {
        bench.ec2.put_instance(&partial);
        assert_eq!(unknown(ask_for_first(&provider).await).kind, TroubleKind::MachineUnreadable);
        found(provider.lookup(&[by_id(&partial)], Need::Existence).await.remove(0));
    }
}

#[tokio::test]
async fn a_provider_id_that_is_not_ours_is_never_reported_absent() {
    let bench = Bench::new().await;
    let provider = bench.connect("");
    for id in ["aws:///us-east-1a/vol-1", "aws:///eu-west-1a/i-1", "other:///z/i-1", "aws:///us-east-1a/i-*"] {
        let node = NodeQuery { provider_id: Some(id.into()), ..by_name("ip-10-80-0-5") };
        assert_eq!(unknown(ask(&provider, node).await).kind, TroubleKind::BadProviderId, "{id}");
    }
    assert_eq!(bench.ec2.server().calls(), 0);
}

#[tokio::test]
async fn the_order_of_ec2s_lists_changes_no_fact() {
    let bench = Bench::new().await;
    let enis = [
        Eni::new(0, &["10.0.2.4"]).card(1),
        Eni::new(1, &["10.0.1.4"]).public("10.0.1.4", "192.0.2.1"),
        Eni::new(0, &["10.0.0.9", "10.0.0.5", "2001:db8::9", "2001:db8::5"]),
    ];
    bench.ec2.put_instance(&Instance::new(1, enis));
    bench.ec2.reorder_lists(Some(7));
    let provider = bench.connect("");
    for _ in 0..10 {
        let machine = found(ask_for_first(&provider).await);
        let primaries = machine.nics.iter().flat_map(|nic| &nic.addresses).filter(|address| address.primary);
        let primaries: Vec<_> = primaries.map(|address| address.ip.to_string()).collect();
        assert_eq!(primaries, ["10.0.0.9", "2001:db8::9", "10.0.1.4", "192.0.2.1", "10.0.2.4"]);
    }
}

#[tokio::test]
async fn an_instance_that_an_aws_service_manages_is_found() {
    let bench = Bench::new().await;
    bench.ec2.put_instance(&Instance { managed: true, ..instance(1) });
    let provider = bench.connect("KubernetesClusterID = lab");
    found(ask_for_first(&provider).await);
    found(ask(&provider, by_name("ip-10-80-0-5")).await);
}

#[tokio::test]
async fn an_endpoint_that_knows_no_managed_instances_refuses_one_call() {
    let bench = Bench::new().await;
    bench.ec2.lack_managed_resources();
    let provider = bench.connect("");
    found(ask_for_first(&provider).await);
    found(ask_for_first(&provider).await);
    assert_eq!(bench.ec2.server().calls(), 3);
}

#[tokio::test]
async fn a_name_of_another_region_is_not_given_the_local_instance_with_its_address() {
    let bench = Bench::new().await;
    let provider = bench.connect("KubernetesClusterID = lab");
    let abroad = by_name("ip-10-80-0-5.ap-southeast-2.compute.internal");
    assert!(!provider.owns(&abroad));
    assert!(unknown(ask(&provider, abroad).await).to_string().contains("ap-southeast-2"));
    for name in ["ip-10-80-0-5.us-east-1.compute.internal", "ip-10-80-0-5.corp.compute.internal"] {
        assert!(provider.owns(&by_name(name)));
        found(ask(&provider, by_name(name)).await);
    }
    assert!(!bench.connect("Region = eu-west-1").owns(&by_name("ip-10-80-0-5.ec2.internal")));
}

#[tokio::test]
async fn the_region_is_told_once_it_is_known() {
    let mut bench = Bench::new().await;
    assert_eq!(bench.connect("Zone = eu-west-1a").region().as_deref(), Some("eu-west-1"));
    let _imds = bench.imds_of(&instance(1)).await;
    bench.env.remove("AWS_REGION");
    let provider = bench.connect("Region =");
    assert_eq!(provider.region(), None);
    found(ask_for_first(&provider).await);
    assert_eq!(provider.region().as_deref(), Some(REGION));
}

#[tokio::test]
async fn without_a_provider_id_any_name_shows_a_stop_and_only_an_id_proves_termination() {
    let bench = Bench::new().await;
    let provider = bench.connect("KubernetesClusterID = lab");
    let nodes = [by_name(&instance(1).id), by_name(&instance(1).private_dns_name)];
    bench.ec2.put_instance(&Instance { state: "stopped", ..instance(1) });
    for answer in provider.lookup(&nodes, Need::Existence).await {
        assert!(found(answer).stopped);
    }
    bench.ec2.put_instance(&Instance { state: "terminated", ..instance(1) });
    assert_eq!(provider.lookup(&nodes, Need::Existence).await, [Answer::Gone, Answer::NotFound]);
}
