use mooring_cloud::TroubleKind;
use mooring_lab::fake::{Fault, Rule};

use crate::*;

#[tokio::test]
async fn no_fault_of_the_transport_passes_for_absence() {
    let xml = |body: &str| Fault::Reply(200, "text/xml", body.to_owned());
    let endless =
        "<DescribeInstancesResponse><reservationSet/><nextToken>again</nextToken></DescribeInstancesResponse>";
    let cases = [
        (Fault::Html(200), TroubleKind::BadReply),
        (Fault::Html(404), TroubleKind::BadReply),
        (Fault::Html(302), TroubleKind::BadReply),
        (xml(""), TroubleKind::BadReply),
        (xml("<DescribeInstancesResponse><reservationSet/>"), TroubleKind::BadReply),
        (xml(endless), TroubleKind::BadReply),
        (Fault::Html(403), TroubleKind::Denied),
        (Fault::Status(500), TroubleKind::Unreachable),
        (Fault::CutShort, TroubleKind::Unreachable),
        (Fault::Reset, TroubleKind::Unreachable),
    ];
    let check = async |(fault, kind): (Fault, TroubleKind)| {
        let bench = Bench::new().await;
        let (provider, rule) = (bench.connect(""), bench.ec2.server().inject(Rule::new(fault.clone())));
        assert_eq!(unknown(ask_for_first(&provider).await).kind, kind, "{fault:?}");
        assert!(rule.hits() <= 3, "{fault:?}");
        rule.lift();
        found(ask_for_first(&provider).await);
    };
    futures::future::join_all(cases.map(check)).await;
}

#[tokio::test]
async fn every_page_is_read_and_a_failed_one_is_unknown() {
    let bench = Bench::new().await;
    (1..=12).for_each(|number| bench.ec2.put_instance(&instance(number)));
    bench.ec2.set_page_size(Some(5));
    let (provider, nodes) = (bench.connect(""), Vec::from_iter((1..=12).rev().map(|number| by_id(&instance(number)))));
    for (node, answer) in nodes.iter().zip(provider.lookup(&nodes, Need::Addresses).await) {
        assert_eq!(Some(found(answer).provider_id), node.provider_id);
    }
    assert_eq!(bench.ec2.server().calls(), 3);

    bench.ec2.fail_later_pages(true);
    for answer in provider.lookup(&nodes, Need::Existence).await {
        assert_eq!(unknown(answer).kind, TroubleKind::Unreachable);
    }
}

#[tokio::test]
async fn a_failing_cloud_is_not_asked_about_every_batch() {
    let bench = Bench::new().await;
    bench.ec2.server().inject(Rule::new(Fault::Html(404)));
    let nodes: Vec<_> = (0..5000).map(|number| by_id(&instance(number))).collect();
    for answer in bench.connect("").lookup(&nodes, Need::Addresses).await {
        assert_eq!(unknown(answer).kind, TroubleKind::BadReply);
    }
    assert!(bench.ec2.server().calls() <= 4);
}

#[tokio::test]
async fn a_disrupted_zone_hides_only_its_own_instances() {
    let bench = Bench::new().await;
    let zones = ["us-east-1a", "us-east-1b", "us-east-1c"];
    let instances = Vec::from_iter((0..900).map(|n| Instance { zone: zones[n as usize % 3].into(), ..instance(n) }));
    let (absent, present) = instances.split_first().unwrap();
    present.iter().for_each(|instance| bench.ec2.put_instance(instance));
    bench.ec2.disrupt_zone(Some("us-east-1c"));
    let provider = bench.connect("");

    let with_provider_ids = Vec::from_iter(instances.iter().map(by_id));
    let named_by_id = Vec::from_iter(instances[..12].iter().map(|instance| by_name(&instance.id)));
    for nodes in [with_provider_ids, named_by_id] {
        for (instance, answer) in instances.iter().zip(provider.lookup(&nodes, Need::Addresses).await) {
            if instance.zone == "us-east-1c" || instance.id == absent.id {
                assert_eq!(unknown(answer).kind, TroubleKind::Unreachable);
            } else {
                assert_eq!(found(answer).name, instance.id);
            }
        }
    }
    assert!(bench.ec2.server().calls() <= 80, "{} calls", bench.ec2.server().calls());
}

#[tokio::test]
async fn empty_pages_are_followed_up_to_a_limit_that_is_named() {
    let bench = Bench::new().await;
    let provider = bench.connect("");
    bench.ec2.set_empty_pages(300);
    found(ask_for_first(&provider).await);
    assert_eq!(bench.ec2.server().calls(), 301);

    bench.ec2.set_empty_pages(usize::MAX);
    let endless = unknown(ask_for_first(&provider).await).to_string();
    assert!(endless.starts_with("DescribeInstances") && endless.contains("limit of 5000 pages"), "{endless}");
}
