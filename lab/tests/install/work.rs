//! Mooring at work with nothing but what a release gives it: its ServiceAccount, arguments, variables and files.

use mooring_lab::aws::FakeEc2;
use mooring_lab::fake::FakeCloud;
use mooring_lab::openstack::FakeOpenStack;
use mooring_lab::vsphere::FakeVCenter;
use mooring_lab::{Launch, NodeSpec, Scope, free_port, wait};
use serde_json::{Value, json};

use crate::alerts;
use crate::chart::{Release, text, values};
use crate::job::{self, Job};

const INVENTORY: &str = "machines: [{name: NAME, nics: [{network: storage, addresses: [10.2.0.5]}, \
    {network: cluster, addresses: [10.1.0.5]}]}]";

/// The ServiceAccounts of the namespace that has the scope's name become viewers.
pub async fn start(scope: Scope, mut values: Value) -> (Release, Job) {
    let port = free_port();
    let viewers = json!([{"kind": "Group", "name": format!("system:serviceaccounts:{}", scope.id())}]);
    values["port"] = json!(port);
    values["managedNodes"] = json!(scope.selector());
    values["leaderElection"] = json!({"leaseName": scope.id()});
    values["policy"] = json!({"prefer": ["10.1.0.0/16"]});
    values["metrics"] = json!({"enabled": true});
    values["extraArgs"] = json!(job::FLAGS);
    values["rbac"] = json!({"viewer": {"create": true, "subjects": viewers}});
    let release = Release::install(&scope, &values).await;
    // The chart serves metrics on every address, and a test may listen only on loopback.
    let controller = scope.start(release.launch().await.arg("--bind-address=127.0.0.1")).await;
    (release, Job { scope, controller, port })
}

async fn serves_probes_and_metrics(release: &Release, job: &Job) {
    let container = &release.pod_spec().await["containers"][0];
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        assert_eq!(job.get(text(&container[probe]["httpGet"]["path"]), None).await.0, 200, "{probe}");
    }
    alerts::assert_their_metrics_are_in(&job.serves_metrics_only_to_the_authorised().await);
}

async fn does_its_whole_job(scope: Scope, cloud: &dyn FakeCloud, mut values: Value) {
    let env = cloud.launch().env.into_iter().map(|(name, value)| json!({"name": name, "value": value}));
    values["extraEnv"] = env.collect();
    let (release, mut job) = start(scope, values).await;
    job.follows_a_machine_from_boot_to_deletion(cloud).await;
    serves_probes_and_metrics(&release, &job).await;
    job.renews_and_releases_its_lease().await;
    assert_eq!(job.forbidden_requests(), []);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn on_aws_it_does_its_whole_job() {
    let cloud = FakeEc2::start().await;
    let role = json!({"annotations": {"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/mooring"}});
    let values = values("aws", json!({"cloudConfig": {"inline": cloud.config()}, "serviceAccount": role}));
    does_its_whole_job(Scope::new().await, &cloud, values).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn on_openstack_it_does_its_whole_job() {
    let cloud = FakeOpenStack::start().await;
    let config = json!({"inline": cloud.config(), "mountPath": "/etc/config"});
    does_its_whole_job(Scope::new().await, &cloud, values("openstack", json!({"cloudConfig": config}))).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn on_vsphere_it_does_its_whole_job_with_a_login_from_a_secret() {
    let (scope, cloud) = (Scope::new().await, FakeVCenter::start().await);
    let config = job::vsphere_config_with_secret(&scope, &cloud, "etc/mooring/cloud/ca.crt").await;
    let more = json!({
        "cloudConfig": {"inline": config, "files": {"ca.crt": cloud.ca()}},
        "vsphere": {"secrets": [{"name": scope.id(), "namespace": "kube-system"}]},
    });
    does_its_whole_job(scope, &cloud, values("vsphere", more)).await;
}

fn metal(name: &str, mode: &str) -> Value {
    values("metal", json!({"cloudConfig": {"inline": INVENTORY.replace("NAME", name)}, mode: true}))
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn on_metal_it_initialises_a_node_that_a_viewer_can_then_explain_and_audit() {
    let scope = Scope::new().await;
    let name = scope.name("oak");
    let (release, mut job) = start(scope, metal(&name, "besideStock")).await;
    job.explains_a_refusal_then_initialises(NodeSpec::new(&name)).await;
    serves_probes_and_metrics(&release, &job).await;

    let scope = &job.scope;
    for command in [["explain", &name], ["audit", &format!("--node-selector={}", scope.selector())]] {
        let tool = Launch::new(command).args(["--cloud-provider=metal", "--cloud-config=inventory.yaml"]);
        let tool = tool.file("inventory.yaml", INVENTORY.replace("NAME", &name)).service_account(scope.id(), "viewer");
        let output = scope.run(tool).await;
        assert!(output.code < 2 && !output.stderr.to_lowercase().contains("forbidden"), "{output:#?}");
    }
    job.renews_and_releases_its_lease().await;
    assert_eq!(job.forbidden_requests(), []);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_dry_run_logs_its_plan_and_serves_metrics_with_no_right_to_write() {
    let scope = Scope::new().await;
    let name = scope.name("ash");
    let (_, job) = start(scope, metal(&name, "dryRun")).await;
    job.scope.add(NodeSpec::new(&name)).await;
    job.controller.wait_log("10.1.0.5").await;
    wait::until("metrics", async || job.get("/metrics", Some(job.scope.token())).await.0 == 200).await;
    assert!(!job.scope.node(&name).await.is_initialised());
    assert_eq!(job.forbidden_requests(), []);
}
