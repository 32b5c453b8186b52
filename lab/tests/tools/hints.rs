//! Learnt networks and suspected VIPs, through the running controller.

use mooring_lab::{Controller, NodeSpec};
use serde_json::json;

use crate::site::{Site, settled};

const METAL: &str = "--cloud-provider=metal";
const VIP: &str = "10.40.0.5";

fn three_networks(site: &mut Site, name: &str, host: u8) {
    let nics = [("storage", "172.20"), ("machines", "10.1"), ("backup", "172.21")];
    let nics = nics.map(|(network, prefix)| format!("{network} {prefix}.0.{host}/24"));
    site.machine(name, &nics.each_ref().map(String::as_str));
}

async fn first_primary(site: &Site, node: NodeSpec) -> String {
    let node = site.add(node).await;
    site.wait_initialised(node.name()).await.primary().unwrap().to_owned()
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_node_with_no_pin_joins_the_network_that_most_pins_lie_on() {
    let mut site = Site::new().await;
    for (host, name) in (4..).zip(["early", "pinned", "learner", "backup-1", "backup-2", "late"]) {
        three_networks(&mut site, name, host);
    }
    let recorder = site.record().await;
    let _controller = site.start(site.launch_under("learnNetwork: true", METAL)).await;
    assert_eq!(first_primary(&site, NodeSpec::new("early")).await, "172.20.0.4", "nothing is learnt yet");
    assert_eq!(first_primary(&site, NodeSpec::new("pinned").pin("10.1.0.5")).await, "10.1.0.5");
    assert_eq!(first_primary(&site, NodeSpec::new("learner")).await, "10.1.0.6");
    site.wait_event("learner", "shares a network with the --node-ip of 1 Node").await;

    first_primary(&site, NodeSpec::new("backup-1").pin("172.21.0.7")).await;
    first_primary(&site, NodeSpec::new("backup-2").pin("172.21.0.8")).await;
    assert_eq!(first_primary(&site, NodeSpec::new("late")).await, "172.21.0.9");
    assert_eq!(recorder.primaries("early").await, ["172.20.0.4"]);
    assert_eq!(recorder.primaries("learner").await, ["10.1.0.6"]);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_node_that_waits_at_the_start_learns_too_but_only_if_the_policy_asks() {
    for (policy, expected) in [("learnNetwork: true", "10.1.0.6"), ("learnNetwork: false", "172.20.0.6")] {
        let mut site = Site::new().await;
        three_networks(&mut site, "pinned", 5);
        three_networks(&mut site, "learner", 6);
        site.add(settled("pinned", &["10.1.0.5"]).pin("10.1.0.5")).await;
        site.add(NodeSpec::new("learner")).await;
        let _controller = site.start(site.launch_under(policy, METAL)).await;
        assert_eq!(site.wait_initialised("learner").await.primary(), Some(expected), "{policy}");
    }
}

/// Two control-plane machines, of which these hold the VIP ahead of their own address.
fn place_vip(site: &mut Site, holders: &[&str]) {
    site.forget_machines();
    for (name, own) in [("hazel-1", "10.40.0.31/24"), ("hazel-2", "10.40.0.32/24")] {
        let vip = if holders.contains(&name) { format!(" {VIP}/24") } else { String::new() };
        site.machine(name, &[&format!("mgmt{vip} {own}")]);
    }
}

/// A new Node on a machine that only the new inventory has shows that the controller has read it.
async fn fail_over(site: &mut Site, controller: &Controller, holder: &str, host: u8) {
    let witness = format!("witness-{host}");
    place_vip(site, &[holder]);
    site.machine(&witness, &[&format!("mgmt 10.40.0.{host}/24")]);
    controller.write_file("inventory.yaml", site.inventory());
    first_primary(site, NodeSpec::new(&witness)).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_api_vip_is_never_published_while_it_fails_over_and_back() {
    let mut site = Site::new().await;
    place_vip(&mut site, &["hazel-1"]);
    site.set_api_endpoint(VIP).await;
    let recorder = site.record().await;
    site.add(NodeSpec::new("hazel-1")).await;
    let controller = site.start(site.launch_under("internal: [10.40.0.0/24]", METAL)).await;
    site.wait_ips("hazel-1", &["InternalIP 10.40.0.31"]).await;
    assert_eq!(first_primary(&site, NodeSpec::new("hazel-2")).await, "10.40.0.32");
    let before = [site.node("hazel-1").await, site.node("hazel-2").await];

    fail_over(&mut site, &controller, "hazel-2", 41).await;
    fail_over(&mut site, &controller, "hazel-1", 42).await;
    assert_eq!([site.node("hazel-1").await, site.node("hazel-2").await], before);
    assert!(recorder.all().await.iter().flat_map(|node| node.ips()).all(|entry| !entry.ends_with(VIP)));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn an_endpoint_that_is_a_nodes_own_address_is_kept() {
    let mut site = Site::new().await;
    site.machine("lone", &["mgmt 10.40.0.31/24", "storage 172.20.0.31/24"]);
    site.set_api_endpoint("10.40.0.31").await;
    let _controller = site.start(site.launch(METAL)).await;
    assert_eq!(first_primary(&site, NodeSpec::new("lone")).await, "10.40.0.31");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn an_address_that_an_initialised_nodes_machine_has_too_is_passed_over() {
    let mut site = Site::new().await;
    place_vip(&mut site, &["hazel-1", "hazel-2"]);
    let _controller = site.start(site.launch(METAL)).await;
    assert_eq!(first_primary(&site, NodeSpec::new("hazel-1").pin("10.40.0.31")).await, "10.40.0.31");
    assert_eq!(first_primary(&site, NodeSpec::new("hazel-2")).await, "10.40.0.32");
    site.wait_event("hazel-2", "another machine has it too").await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn missing_rights_to_the_endpoint_lose_the_hint_and_nothing_else() {
    let mut site = Site::new().await;
    place_vip(&mut site, &["hazel-1"]);
    site.set_api_endpoint(VIP).await;
    let stock_rights = json!([
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list", "watch", "update", "patch", "delete"]},
        {"apiGroups": [""], "resources": ["nodes/status"], "verbs": ["patch"]},
        {"apiGroups": [""], "resources": ["events"], "verbs": ["create", "patch", "update"]},
        {"apiGroups": [""], "resources": ["services"], "verbs": ["list", "watch", "patch", "update"]},
    ]);
    let mut controller = site.start(site.with_rights(stock_rights).await(site.launch(METAL))).await;
    assert_eq!(first_primary(&site, NodeSpec::new("hazel-2")).await, "10.40.0.32");
    assert_eq!((controller.count_log("WARN"), controller.count_log("ERROR")), (0, 0), "{}", controller.log());

    // With no hint the choice is a guess, and says so.
    assert_eq!(first_primary(&site, NodeSpec::new("hazel-1")).await, VIP);
    assert_eq!(site.wait_event("hazel-1", "PrimaryAddressGuessed").await.kind, "Warning");
    assert!(controller.requests().iter().any(|request| request.name == "cluster-info" && request.code == 403));
    assert!(controller.is_running());
}
