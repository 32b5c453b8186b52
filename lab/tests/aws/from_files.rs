//! `audit --from` on what the real `aws` client prints.

use mooring_lab::aws::Seeder;
use mooring_lab::servers::Moto;
use mooring_lab::{Launch, NodeSpec, Scope, from_files, tools};

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_clients_listing_gives_the_live_audit_and_a_narrowed_one_is_refused() {
    let (scope, moto) = (Scope::new().await, Moto::shared());
    let program = tokio::task::spawn_blocking(|| tools::bin_dir("aws")).await.unwrap().unwrap().join("aws");
    let aws = Seeder::new(&moto, "10.77.0.0/16").await;
    let (workers, storage) = (aws.subnet("10.77.1.0/24").await, aws.subnet("10.77.2.0/24").await);
    for (host, name) in (11..).zip(["sound", "well", "drifted", "storage-first", "mispinned", "terminated"]) {
        let mut nics = [(&workers, format!("10.77.1.{host}")), (&storage, format!("10.77.2.{host}"))];
        let present = format!("InternalIP {}", nics[usize::from(matches!(name, "drifted" | "storage-first"))].1);
        if name == "storage-first" {
            nics.reverse();
        }
        let instance = aws.instance(nics[0].0, &[&nics[0].1]).await;
        aws.attach(&instance, 1, nics[1].0, "", &[&nics[1].1]).await;
        let node = NodeSpec::new(&scope.name(name)).provider_id(&instance.provider_id()).untainted();
        let node = if name == "mispinned" { node.pin("10.9.9.9") } else { node };
        scope.add(node.addresses(&[&present])).await;
        if name == "terminated" {
            aws.call("TerminateInstances", &[("InstanceId.1", &instance.id)]).await;
        }
    }
    let client = |args: &[&str]| {
        let mut launch = Launch::new(args).program(&program);
        launch.env = aws.launch().env;
        launch
    };
    let listing = from_files::as_in_manual("aws ec2 describe-instances --output json", client).await;
    let [causes, skipped] = from_files::assert_same_audit(&scope, aws.launch_with(""), &listing).await;
    assert_eq!(causes, ["MachineGone", "NodeIPRefused", "PrimaryDiffersFromFresh", "PrimaryDiffersFromPeers"]);
    assert_eq!(skipped, ["api-endpoint", "services", "serving-certificates"]);

    for query in [
        "Reservations[].Instances[].{InstanceId: InstanceId, PrivateIpAddress: PrivateIpAddress, State: State}",
        "Reservations[].Instances[].NetworkInterfaces[]",
        "Reservations[].Instances[].[InstanceId, PrivateIpAddress]",
    ] {
        let narrowed = client(&["ec2", "describe-instances", "--query", query]).run().await.expect_code(0).stdout;
        let explained = Launch::new(["explain", "--from=-"]).stdin(&narrowed).run().await;
        for output in [explained, from_files::run(&scope, &["audit"], "json", &narrowed).await] {
            assert!(output.expect_code(2).stderr.contains("aws ec2 describe-instances"), "{query}");
        }
    }
}
