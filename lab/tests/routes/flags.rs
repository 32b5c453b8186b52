//! Flags that are wrong, and flags that leave routes to a stock controller.

use mooring_lab::aws::{FakeEc2, action};
use mooring_lab::balancers::BalancerCloud;
use mooring_lab::fake::{FakeCloud, FakeMachine};
use mooring_lab::openstack::FakeOpenStack;
use mooring_lab::{Launch, Scope};

const RANGE: &str = "--cluster-cidr=10.244.0.0/16";
const TAGGING: &str = "--controllers=*,tagging --resources=instance";

async fn clouds() -> (FakeEc2, FakeOpenStack) {
    let (ec2, openstack) = tokio::join!(FakeEc2::with_vpc(), FakeOpenStack::start());
    ec2.edit_account(|account| account.add_route_table("rtb-pods").routes.clear());
    openstack.add_router(&["workers"]);
    (ec2, openstack)
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_wrong_flag_or_key_stops_the_start_with_its_fix() {
    let (scope, (ec2, openstack)) = tokio::join!(Scope::new(), clouds());
    let misnamed = openstack.config().replace(FakeOpenStack::ROUTER, "router1");
    let mistakes: [(Launch, &str, &str); 8] = [
        (ec2.launch(), "--cluster-cidr=10.244.0.0", "is not a CIDR"),
        (ec2.launch(), "--cluster-cidr=0.0.0.0/0", "would claim the default route"),
        (ec2.launch().arg(RANGE), "--route-reconciliation-period=-1s", "--route-reconciliation-period"),
        (ec2.launch(), TAGGING, "has no tags"),
        (ec2.launch().arg("--tags=aws:name=a"), TAGGING, "aws:"),
        (openstack.launch(), "--v=0", "--cluster-cidr is missing"),
        (openstack.launch().file("cloud.conf", misnamed), RANGE, "cloud.conf:"),
        (openstack.launch().arg(RANGE), TAGGING, "only AWS"),
    ];
    for (launch, flags, problem) in mistakes {
        let stderr = scope.run(launch.args(flags.split(' '))).await.expect_code(2).stderr;
        assert!(stderr.contains(problem) && stderr.contains("Fix: "), "{flags}: {stderr}");
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_first_release_s_ways_to_leave_routes_to_stock_still_do() {
    let (ec2, openstack) = clouds().await;
    let ways = [
        "--controllers=*,-route --cluster-cidr=10.244.0.0/16",
        "--controllers=cloud-node,cloud-node-lifecycle --cluster-cidr=10.244.0.0/16",
        // Values that were never read may be anything.
        "--configure-cloud-routes=false --cluster-cidr=$(POD_CIDR) --route-reconciliation-period=0 --tags=x",
    ];
    for cloud in [&ec2 as &dyn BalancerCloud, &openstack] {
        for (number, flags) in (1..).zip(ways) {
            let scope = Scope::new().await;
            let machine = FakeMachine::new(&scope.name("a")).nic("workers", &[&format!("10.10.9.{number}")]);
            cloud.put(&machine);
            let node = cloud.node(&machine).provider_id(&cloud.provider_id(&machine));
            let name = scope.add(node.pod_ranges(&["10.244.1.0/24"])).await.name().to_owned();
            let mut controller = scope.start(cloud.launch().args(flags.split(' '))).await;
            scope.wait_event(&name, "Synced").await;
            controller.stop().await;
            assert_eq!(scope.node(&name).await.network_reason(), None, "{flags}");
        }
    }
    // A route controller reads its tables as soon as it starts.
    assert_eq!(ec2.server().count(action("DescribeRouteTables")), 0);
    assert_eq!(openstack.server().count(|request| request.path().contains("/routers")), 0);
}
