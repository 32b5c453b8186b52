//! Nodes whose region label says that their machines are somewhere else.

use std::time::Duration;

use crate::*;

const REGION: &str = "topology.kubernetes.io/region";
const BETA_REGION: &str = "failure-domain.beta.kubernetes.io/region";

impl Site {
    /// An initialised Node with a region label, whose machine the cloud lacks.
    async fn add_labelled(&self, number: u8, ready: bool, key: &str, region: &str) -> Member {
        let member = self.member(number);
        let spec = self.initialised(&member).ready(ready).label(key, region);
        // A zone in the providerID would name the region.
        let provider_id = self.cloud.provider_id(&member.machine).replace("us-east-1a/", "");
        self.scope.add(spec.provider_id(&provider_id)).await;
        member
    }
}

on_each_cloud!(a_node_of_another_region_is_kept_and_does_not_keep_those_of_this_one);
async fn a_node_of_another_region_is_kept_and_does_not_keep_those_of_this_one(site: Site) {
    // No cloud calls a region `home`, so only the machine that is found shows it to be this one.
    site.cloud.put(&site.add_labelled(1, true, REGION, "home").await.machine);
    let dead = site.add_labelled(2, false, REGION, "home").await;
    let far =
        [site.add_labelled(3, false, REGION, "south").await, site.add_labelled(4, false, BETA_REGION, "south").await];
    for number in 5..=7 {
        site.add_labelled(number, true, REGION, "south").await;
    }
    let controller = site.start("0s").await;
    site.scope.wait_deleted(&dead.name).await;
    for member in &far {
        assert!(site.scope.wait_event(&member.name, "NodeOfAnotherRegion").await.message.contains("region south"));
    }
    checks(&controller, 10).await;
    assert_eq!(deletions(&controller), [dead.name]);
    let lines = ["NodeOfAnotherRegion", "NodeDeletionHeld", "MachinesUnseen"];
    assert_eq!(lines.map(|line| controller.count_log(line)), [2, 0, 0]);
}

on_each_cloud!(audit_does_not_advise_deleting_a_node_of_another_region);
async fn audit_does_not_advise_deleting_a_node_of_another_region(site: Site) {
    site.join(1, true).await;
    site.add_labelled(2, false, REGION, "south").await;
    site.add_labelled(3, false, BETA_REGION, "south").await;
    let audit = Launch::new(["audit", &format!("--node-selector={}", site.scope.selector())]);
    let report = site.scope.run(audit.with(site.cloud.launch())).await.expect_code(1).stdout;
    assert!(report.contains("look for the machine there") && !report.contains("kubectl delete node"), "{report}");
}

on_each_cloud!(a_node_that_alone_has_its_label_goes_if_its_machine_was_found_here);
async fn a_node_that_alone_has_its_label_goes_if_its_machine_was_found_here(site: Site) {
    let (_witness, member) = (site.join(1, true).await, site.add_labelled(2, true, REGION, "edge").await);
    site.cloud.put(&member.machine);
    let _controller = site.start("0s").await;
    site.scope.wait_node(&member.name, "its address", |node| node.primary().is_some()).await;
    site.cloud.remove(&member.machine);
    site.scope.set_ready(&member.name, false).await;
    site.scope.wait_deleted(&member.name).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_config_with_no_region_keeps_a_labelled_node_among_unlabelled_ones() {
    let cloud = FakeOpenStack::start().await;
    let launch = mooring_lab::openstack::launch(&cloud.config().replace("region = ", "# region = "));
    let site = Site::new(cloud).await;
    let (_witness, far) = (site.join(1, true).await, site.add_labelled(2, false, REGION, "south").await);
    let controller = site.scope.start(quick(launch, "0s")).await;
    site.scope.wait_event(&far.name, "NodeOfAnotherRegion").await;
    assert_eq!(deletions(&controller), [""; 0]);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_node_labelled_with_the_configured_region_goes_though_no_other_has_that_label() {
    let (aws, openstack) = (Site::new(FakeEc2::start().await).await, Site::new(FakeOpenStack::start().await).await);
    for (site, region) in [(aws, mooring_lab::aws::REGION), (openstack, FakeOpenStack::REGION)] {
        let (_witness, dead) = (site.join(1, true).await, site.add_labelled(2, false, REGION, region).await);
        let _controller = site.start("0s").await;
        site.scope.wait_deleted(&dead.name).await;
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_node_of_another_region_is_not_given_a_machine_that_only_has_its_name() {
    let site = Site::new(FakeOpenStack::start().await).await;
    site.cloud.put(&site.add_labelled(1, true, REGION, "home").await.machine);
    let [new, old, by_uuid, by_name] = [2, 3, 4, 5].map(|number| site.member(number));
    [&new, &by_uuid, &by_name].iter().for_each(|member| site.cloud.put(&member.machine));
    site.set_state(&old, MachineState::Stopped);
    let controller = site.start("0s").await;
    site.scope.wait_node(&site.member(1).name, "its address", |node| node.primary().is_some()).await;

    site.scope.add(NodeSpec::new(&new.name).label(REGION, "south")).await;
    let taken_over = NodeSpec::new(&old.name).untainted().ready(false).addresses(&["InternalIP 10.99.0.3"]);
    site.scope.add(taken_over.label(REGION, "south")).await;
    site.scope.add(site.cloud.node(&by_uuid.machine).label(REGION, "invented")).await;
    site.scope.add(NodeSpec::new(&by_name.name).label(REGION, "home")).await;
    for member in [&by_uuid, &by_name] {
        site.scope.wait_initialised(&member.name).await;
    }
    checks(&controller, 5).await;
    let is_local = |name: &str| name != new.name && name != old.name;
    assert!(controller.node_writes().iter().all(|write| is_local(&write.name)), "{:?}", controller.node_writes());
    for member in [&new, &old] {
        site.scope.wait_event(&member.name, "NodeOfAnotherRegion").await;
    }
    wait::holds(Duration::from_secs(1), "it is said once", async || controller.count_log("NodeOfAnotherRegion") == 2)
        .await;

    // The Warning's advice.
    site.scope.patch_node(&new.name, serde_json::json!({"metadata": {"labels": {REGION: null}}})).await;
    site.scope.wait_initialised(&new.name).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_first_node_of_a_cluster_is_not_given_a_namesake_outside_its_region() {
    let (scope, ec2) = (Scope::new().await, FakeEc2::start().await);
    let machine = FakeMachine::new(&scope.name("far")).nic("workers", &["10.70.0.1"]);
    ec2.put(&machine);
    scope.add(ec2.node(&machine).label(REGION, "eu-west-1")).await;
    let controller = scope.start(ec2.launch()).await;
    assert!(scope.wait_event(&machine.name, "NodeOfAnotherRegion").await.message.contains("only in us-east-1"));
    assert_eq!(controller.node_writes(), []);
}
