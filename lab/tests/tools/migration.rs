//! The check before migrating, and whether Mooring then does as it said.

use mooring_lab::Launch;
use mooring_lab::aws::FakeEc2;
use mooring_lab::fake::{FakeCloud, FakeMachine};
use mooring_lab::vsphere::FakeVCenter;
use serde_json::{Value, json};

use crate::site::{STOCK_FINALIZER, Site, settled};
use crate::{assert_in_manual, items, text};

const NO_ROUTES: &str = "--configure-cloud-routes=false";

/// One Node is as Mooring would have it, and the other has an address that has left its machine.
async fn stock_site() -> (Site, FakeEc2) {
    let (site, ec2) = (Site::new().await, FakeEc2::with_vpc().await);
    ec2.edit_account(|account| account.add_route_table("rtb-pods").routes.clear());
    for (name, ip, present) in [("sound", "10.0.1.5", "10.0.1.5"), ("stale", "10.0.1.6", "10.0.1.99")] {
        let machine = FakeMachine::new(name).nic("workers", &[ip]);
        ec2.put(&machine);
        let names = ["InternalDNS", "Hostname"].map(|kind| format!("{kind} {}", ec2.node_name(&machine)));
        let node = settled(name, &[]).provider_id(&ec2.provider_id(&machine));
        site.add(node.addresses(&[&format!("InternalIP {present}"), &names[0], &names[1]])).await;
    }
    (site, ec2)
}

fn with_only(args: &[&str], ec2: &FakeEc2) -> Launch {
    let mut launch = ec2.launch().env("AWS_REGION", mooring_lab::aws::REGION);
    launch.args = args.iter().map(|arg| (*arg).to_owned()).collect();
    launch
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_swap_is_called_enough_just_when_mooring_starts_with_those_arguments() {
    let pod_routes = ["--allocate-node-cidrs=true", "--cluster-cidr=100.96.0.0/11"];
    for (kind, more, obstacle) in [
        ("DaemonSet", &[NO_ROUTES, "--v=2"][..], None),
        ("Deployment", &pod_routes, None),
        ("DaemonSet", &["--cluster-cidr=pods"], Some("ArgumentRefused")),
        ("Pod", &[NO_ROUTES, "--no-such-flag=1"], Some("ArgumentRefused")),
    ] {
        let (site, ec2) = stock_site().await;
        site.patch_node("sound", json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}})).await;
        let args = [&["--cloud-provider=aws"], more].concat();
        site.deploy_stock(kind, &args).await;
        let report = site.run(with_only(&["audit", "-o", "json"], &ec2)).await.expect_code(1).json();
        let migration = &report["migration"];
        assert_eq!(migration["workload"], format!("{kind} kube-system/aws-cloud-controller-manager"));
        assert_eq!(migration["swapIsEnough"], obstacle.is_none(), "{report:#}");
        assert_eq!(migration["routes"].is_array(), more == pod_routes, "{report:#}");
        let codes: Vec<&str> = items(&report["causes"]).map(|cause| text(&cause["code"])).collect();
        assert_eq!(codes, Vec::from_iter(["PrimaryWouldMove"].into_iter().chain(obstacle)));

        let mut swapped = site.start(with_only(&args, &ec2)).await;
        if obstacle.is_some() {
            assert_eq!(swapped.exited().await.code(), Some(2), "{args:?}");
        } else {
            site.wait_ips("stale", &["InternalIP 10.0.1.6"]).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_load_balancer_stands_against_the_swap_only_where_mooring_has_none() {
    let (ec2, vcenter) = (FakeEc2::with_vpc().await, FakeVCenter::start().await);
    for (cloud, is_enough) in [(&ec2 as &dyn FakeCloud, true), (&vcenter, false)] {
        let (site, machine) = (Site::new().await, FakeMachine::new("a").nic("workers", &["10.10.0.1"]));
        cloud.put(&machine);
        let node = cloud.node(&machine).provider_id(&cloud.provider_id(&machine)).untainted();
        site.add(node.addresses(&["InternalIP 10.10.0.1"])).await;
        site.add_service("web", "203.0.113.80", &[STOCK_FINALIZER]).await;
        site.deploy_stock("DaemonSet", &[&format!("--cloud-provider={}", cloud.provider()), NO_ROUTES]).await;
        let report = site.run(Launch::new(["audit", "-o", "json"]).with(cloud.launch())).await.json();
        assert_eq!(report["migration"]["swapIsEnough"], is_enough, "{report:#}");
        let needs_stock = items(&report["causes"]).any(|cause| cause["code"] == "NeedsStockController");
        assert_eq!(needs_stock, !is_enough, "{report:#}");

        let mut swapped = site.start(cloud.launch().arg(NO_ROUTES)).await;
        if is_enough {
            swapped.wait_log("EnsuredLoadBalancer").await;
        } else {
            assert_eq!(swapped.exited().await.code(), Some(2));
        }
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_changes_that_it_lists_are_those_that_the_swap_makes() {
    let (site, ec2) = stock_site().await;
    let args = ["--cloud-provider=aws", NO_ROUTES];
    site.deploy_stock("DaemonSet", &args).await;
    let table = site.run(with_only(&["audit"], &ec2)).await.expect_code(1).stdout;
    assert_in_manual(table[table.find("Migration:").unwrap()..].split("\n\n").next().unwrap());
    let migration = site.run(with_only(&["audit", "-o", "json"], &ec2)).await.json()["migration"].take();
    assert_eq!((&migration["newCertificates"], &migration["lists"]), (&json!(["stale"]), &json!([])));

    let addresses = async |name| -> Value { site.node(name).await["status"]["addresses"].clone() };
    let sound = addresses("sound").await;
    let _swapped = site.start(with_only(&args, &ec2)).await;
    site.wait_ips("stale", &["InternalIP 10.0.1.6"]).await;
    assert_eq!(
        [addresses("sound").await, addresses("stale").await],
        [sound, migration["moves"][0]["addresses"].clone()]
    );
}
