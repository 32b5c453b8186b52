use mooring_lab::aws::parameter;
use mooring_lab::fake::{Fault, Rule};
use mooring_lab::wait;

use crate::*;

async fn bench_of(count: u64) -> Bench {
    let bench = Bench::new().await;
    (0..count).for_each(|number| bench.ec2.put_instance(&instance(number)));
    bench
}

fn count_found(answers: &[Answer]) -> usize {
    answers.iter().filter(|answer| matches!(answer, Answer::Found(_))).count()
}

#[tokio::test]
async fn a_thousand_nodes_take_a_few_calls_however_they_are_named() {
    let bench = bench_of(3000).await;
    let node = |number| match number % 3 {
        0 => by_id(&instance(number)),
        1 => by_name(&instance(number).private_dns_name),
        _ => by_name(&instance(number).private_dns_name.replace("ec2.internal", "corp.example")),
    };
    let nodes: Vec<_> = (0..1000).map(node).map(joining).collect();
    let answers = bench.connect("KubernetesClusterID = lab").lookup(&nodes, Need::Addresses).await;
    for (number, answer) in (0..).zip(answers) {
        assert_eq!(found(answer).name, instance(number).id);
    }
    // Six searches, one call for zones, and topology until the type is known to have none.
    assert!(bench.ec2.server().calls() <= 11, "{} calls", bench.ec2.server().calls());
}

#[tokio::test]
async fn a_scale_up_under_throttling_fails_nobody_and_takes_tens_of_calls() {
    let bench = bench_of(1199).await;
    bench.ec2.limit_rate(Some(5));
    bench.ec2.throttle_every(Some(3));
    let provider = bench.connect("");
    let settled: Vec<_> = (0..1000).map(|number| by_id(&instance(number))).collect();
    let new: Vec<_> = (1000..1200).map(|number| joining(by_id(&instance(number)))).collect();
    let (settled, mut new) =
        tokio::join!(provider.lookup(&settled, Need::Addresses), provider.lookup(&new, Need::Addresses));
    assert_eq!(new.pop(), Some(Answer::NotFound));
    assert_eq!((count_found(&settled), count_found(&new)), (1000, 199));
    assert!(bench.ec2.server().calls() <= 40, "{} calls", bench.ec2.server().calls());
}

#[tokio::test]
async fn new_nodes_do_not_wait_behind_a_refresh_that_hangs() {
    let bench = bench_of(1100).await;
    let is_full_batch = |request: &_| parameter(request, "Filter.1.Value.200").is_some();
    let hung = bench.ec2.server().inject(Rule::new(Fault::Hang).when(is_full_batch));
    let provider = bench.connect("");
    let refresh = tokio::spawn({
        let (provider, nodes) = (provider.clone(), Vec::from_iter((0..1000).map(|number| by_id(&instance(number)))));
        async move { provider.lookup(&nodes, Need::Addresses).await }
    });
    wait::until("the refresh to fill its lane", async || hung.hits() >= 2).await;
    for count in [1, 100] {
        let nodes: Vec<_> = (1000..1000 + count).map(|number| joining(by_id(&instance(number)))).collect();
        assert_eq!(count_found(&provider.lookup(&nodes, Need::Addresses).await), nodes.len());
    }
    assert!(!refresh.is_finished());
}

/// 15 ENIs of 50 addresses, which take about 115 kB of a reply.
fn dense(number: u64) -> Instance {
    let eni = |device: u32| {
        let addresses = (4..54).map(|host| [10, number as u8, device as u8, host].into()).collect();
        Eni { addresses, ..Eni::new(device, &[]) }
    };
    Instance::new(number, (0..15).map(eni))
}

#[tokio::test]
async fn large_instances_are_asked_for_a_few_at_a_time_and_small_ones_by_the_hundred() {
    let bench = bench_of(1000).await;
    (0..60).for_each(|number| bench.ec2.put_instance(&dense(number)));
    let (provider, nodes) = (bench.connect(""), Vec::from_iter((0..1000).map(|number| by_id(&instance(number)))));
    let (large, small) = nodes.split_at(60);
    for answer in provider.lookup(large, Need::Addresses).await {
        assert_eq!(found(answer).nics.iter().map(|nic| nic.addresses.len()).sum::<usize>(), 750);
    }
    bench.ec2.server().clear_log();
    assert_eq!(count_found(&provider.lookup(&large[..40], Need::Existence).await), 40);
    assert_eq!(bench.ec2.server().count(|request| parameter(request, "Filter.1.Value.20").is_some()), 0);

    bench.ec2.server().clear_log();
    assert_eq!(count_found(&provider.lookup(small, Need::Existence).await), 940);
    assert!(bench.ec2.server().calls() <= 7, "{} calls", bench.ec2.server().calls());
}

#[tokio::test]
async fn the_limit_on_a_reply_holds_across_pages_and_costs_only_the_instance_that_is_over_it() {
    let bench = bench_of(5).await;
    bench.ec2.set_page_size(Some(1));
    for (number, kib) in [(0, 1500), (1, 1500), (2, 1500), (3, 4200)] {
        bench.ec2.garble(&instance(number).id, "<reason/>", &format!("<reason>{}</reason>", "x".repeat(kib << 10)));
    }
    let nodes = Vec::from_iter((0..5).map(|number| by_id(&instance(number))));
    let mut answers = bench.connect("").lookup(&nodes, Need::Addresses).await;
    let too_large = unknown(answers.remove(3)).to_string();
    assert!(too_large.contains("larger than the limit"), "{too_large}");
    assert_eq!(count_found(&answers), 4);
    let asks_for_all = |request: &_| parameter(request, "Filter.1.Value.5").is_some();
    assert_eq!(bench.ec2.server().count(asks_for_all), 3, "the third page passes the limit");
}
