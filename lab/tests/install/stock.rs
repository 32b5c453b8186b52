//! Mooring in a stock chart's place, with only those of its rights that the stock controller itself needs.

use mooring_lab::aws::FakeEc2;
use mooring_lab::fake::FakeCloud;
use mooring_lab::openstack::FakeOpenStack;
use mooring_lab::vsphere::FakeVCenter;
use mooring_lab::{Launch, Scope, free_port};
use serde_json::json;

use crate::job::{self, Job};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// An API group, a resource and its verbs.
type Rule = (&'static str, &'static str, &'static str);

/// No chart lets it patch a Lease or get a Service.
const EVERY_CHART: [Rule; 6] = [
    ("", "nodes", "get list watch update patch delete"),
    ("", "nodes/status", "patch"),
    ("", "events", "create patch update"),
    ("", "services", "list watch patch update"),
    ("", "services/status", "patch"),
    ("coordination.k8s.io", "leases", "get create update"),
];
const SECRETS: [Rule; 1] = [("", "secrets", "get list watch")];
const REVIEWS: [Rule; 2] =
    [("authentication.k8s.io", "tokenreviews", "create"), ("authorization.k8s.io", "subjectaccessreviews", "create")];

async fn start(scope: Scope, launch: Launch, more_rights: &[Rule]) -> Job {
    let rules = EVERY_CHART.iter().chain(more_rights).map(|(group, resource, verbs)| {
        json!({"apiGroups": [group], "resources": [resource], "verbs": Vec::from_iter(verbs.split(' '))})
    });
    let metadata = json!({"name": scope.id()});
    scope.create(&format!("{RBAC}/clusterroles"), json!({"metadata": metadata, "rules": Vec::from_iter(rules)})).await;
    let binding = json!({
        "metadata": metadata,
        "roleRef": {"kind": "ClusterRole", "name": scope.id()},
        "subjects": [{"kind": "ServiceAccount", "namespace": "kube-system", "name": scope.id()}],
    });
    scope.create(&format!("{RBAC}/clusterrolebindings"), binding).await;

    let port = free_port();
    let launch = launch.args(job::FLAGS).args(["--v=2", "--node-ips=10.1.0.0/16", "--bind-address=127.0.0.1"]);
    let launch = launch.args([format!("--secure-port={port}"), format!("--leader-elect-resource-name={}", scope.id())]);
    let controller = scope.start(launch.without("--leader-elect").service_account("kube-system", scope.id())).await;
    Job { scope, controller, port }
}

async fn does_its_whole_job(mut job: Job, cloud: &dyn FakeCloud) {
    job.follows_a_machine_from_boot_to_deletion(cloud).await;
    assert_eq!(job.get("/healthz", None).await.0, 200);
    job.renews_and_releases_its_lease().await;
    // It asks for two ConfigMaps that it can do without.
    let mut forbidden = job.forbidden_requests();
    forbidden.retain(|request| !["cluster-info", "extension-apiserver-authentication"].contains(&&*request.name));
    assert_eq!(forbidden, []);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_aws_charts_rights_are_enough() {
    let cloud = FakeEc2::start().await;
    let job = start(Scope::new().await, cloud.launch(), &REVIEWS).await;
    job.controller.wait_log("Serving health and metrics").await;
    job.serves_metrics_only_to_the_authorised().await;
    does_its_whole_job(job, &cloud).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_openstack_charts_rights_are_enough() {
    let cloud = FakeOpenStack::start().await;
    let launch = Launch::new([
        "/bin/openstack-cloud-controller-manager",
        "--use-service-account-credentials=false",
        "--controllers=cloud-node,cloud-node-lifecycle,route,service",
    ]);
    does_its_whole_job(start(Scope::new().await, launch.with(cloud.launch()), &SECRETS).await, &cloud).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_vsphere_charts_rights_are_enough() {
    let (scope, cloud) = (Scope::new().await, FakeVCenter::start().await);
    let config = job::vsphere_config_with_secret(&scope, &cloud, "ca.crt").await;
    let launch = Launch::new(["--cloud-provider=vsphere", "--cloud-config=vsphere.conf"]);
    let launch = launch.file("vsphere.conf", config.to_string()).file("ca.crt", cloud.ca());
    does_its_whole_job(start(scope, launch, &SECRETS).await, &cloud).await;
}
