//! The argument lists of stock deployments, with the rights that the stock charts grant.

use mooring_lab::aws::FakeEc2;
use mooring_lab::fake::{FakeCloud, FakeMachine, MachineState};
use mooring_lab::openstack::FakeOpenStack;
use mooring_lab::process::Scratch;
use mooring_lab::tls::Ca;
use mooring_lab::vsphere::FakeVCenter;
use mooring_lab::{Controller, Launch, Scope, free_port, unique, wait};
use serde_json::json;

use crate::replicas::{LEASES, audit_log};
use crate::rights::{self, rule};
use crate::{join, metal, register};

const OPENSTACK_CHART: &str = "/bin/openstack-cloud-controller-manager --v=2 --cloud-config=cloud.conf \
    --cluster-name=kubernetes --cloud-provider=openstack --use-service-account-credentials=false \
    --controllers=cloud-node,cloud-node-lifecycle,route,service --bind-address=127.0.0.1";
const KOPS: &str = "--v=2 --cloud-provider=aws --cluster-name=a.example --cluster-cidr=100.96.0.0/11 \
    --allocate-node-cidrs=true --configure-cloud-routes";
const GARDENER: &str = "--v=2 --cloud-provider=openstack --cloud-config=cloud.conf --kubeconfig=kubeconfig \
    --authentication-kubeconfig=kubeconfig --authorization-kubeconfig=kubeconfig --tls-cert-file=tls.crt \
    --tls-private-key-file=tls.key --tls-cipher-suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_AES_128_GCM_SHA256 \
    --user-agent=shoot --user-agent=project --cluster-name=shoot--a--b --cluster-cidr=100.96.0.0/11 \
    --allocate-node-cidrs=true --configure-cloud-routes=true --concurrent-service-syncs=1 \
    --use-service-account-credentials";
const OPENSHIFT: &str = "--v=3 --cloud-config=vsphere.conf --cloud-provider=vsphere --controllers=* \
    --configure-cloud-routes=false --cluster-name=ocp --use-service-account-credentials=true --leader-elect=true \
    --leader-elect-lease-duration=137s --leader-elect-renew-deadline=107s --leader-elect-retry-period=26s \
    --leader-elect-resource-namespace=default --feature-gates=CloudDualStackNodeIPs=true --secure-port=0";

/// The cloud's files and variables, with these arguments alone.
fn deployed(cloud: &dyn FakeCloud, args: &str) -> Launch {
    let mut launch = cloud.launch().env("AWS_REGION", mooring_lab::aws::REGION);
    launch.args = args.split(' ').map(str::to_owned).collect();
    launch
}

/// The launch wins its election, initialises a Node and stops cleanly, and only optional calls are denied.
async fn works(cloud: &dyn FakeCloud, mut launch: Launch) -> Controller {
    let scope = Scope::new().await;
    let address = format!("10.202.{}.{}", fastrand::u8(..), fastrand::u8(1..255));
    let machine = FakeMachine::new(&scope.name("a")).nic("workers", &[&address]);
    cloud.put(&machine);
    // With no config and no metadata service to name a VPC, only a providerID can find an instance.
    let name = scope.add(cloud.node(&machine).provider_id(&cloud.provider_id(&machine))).await.name().to_owned();
    // Tests run side by side, so each has a Lease and a port of its own.
    launch = launch.without("--leader-elect").arg(format!("--leader-elect-resource-name={}", scope.id()));
    if !launch.args.iter().any(|arg| arg == "--secure-port=0") {
        launch = launch.arg(format!("--secure-port={}", free_port())).arg("--address=127.0.0.1");
    }
    let account = rights::account(&scope, rights::stock()).await;
    let mut controller = scope.start(launch.service_account(rights::NAMESPACE, &account)).await;
    assert_eq!(scope.wait_initialised(&name).await.primary(), Some(&*address));
    scope.wait_event(&name, "Synced").await;
    assert_eq!(controller.stop().await.code(), Some(0));
    assert_eq!(controller.count_log("Released the Lease"), 1);
    let mut denied = controller.requests();
    denied.retain(|call| call.code == 403 && call.name != "cluster-info" && call.resource != "serviceaccounts/token");
    assert_eq!(denied, []);
    controller
}

async fn is_refused(launch: Launch, cause: &str, controller: &str) {
    let stderr = Scope::new().await.run(launch.arg("--secure-port=0")).await.expect_code(2).stderr;
    for part in [cause, &format!("--controllers=*,-{controller}"), "run the stock controller beside Mooring"] {
        assert!(stderr.contains(part), "{part:?} is not in: {stderr}");
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn aws_chart_example_and_kops() {
    let ec2 = FakeEc2::start().await;
    works(&ec2, deployed(&ec2, "--v=2 --cloud-provider=aws")).await;
    let example = "--v=2 --cloud-provider=aws --use-service-account-credentials=true --configure-cloud-routes=false";
    works(&ec2, deployed(&ec2, example)).await;

    let kops = works(&ec2, deployed(&ec2, &format!("{KOPS}=false"))).await;
    assert_eq!(kops.count_log("These stock flags have no effect on Mooring: --allocate-node-cidrs"), 1);
    // This account has no route table, which must not keep a Node waiting for its addresses.
    works(&ec2, deployed(&ec2, &format!("{KOPS}=true"))).await;
    works(&ec2, deployed(&ec2, "--cloud-provider=aws --controllers=*,tagging --tags=a=b --resources=instance")).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn openstack_chart_manifest_kubespray_and_gardener() {
    let (cloud, pair) = (FakeOpenStack::start().await, Ca::generate().loopback());
    let manifest = OPENSTACK_CHART.replace(" --controllers=cloud-node,cloud-node-lifecycle,route,service", "");
    let kubespray = "/bin/openstack-cloud-controller-manager --v=1 --cloud-config=cloud.conf --cloud-provider=openstack \
        --use-service-account-credentials=true --address=127.0.0.1";
    for args in [OPENSTACK_CHART, &manifest, kubespray, GARDENER] {
        works(&cloud, deployed(&cloud, args).file("tls.crt", &pair.cert).file("tls.key", &pair.key)).await;
    }
    let agent = cloud.server().requests().last().unwrap().header("user-agent").unwrap().to_owned();
    assert!(agent.starts_with("shoot project mooring/"), "{agent}");

    cloud.add_router(&["workers"]);
    works(&cloud, deployed(&cloud, GARDENER).file("tls.crt", &pair.cert).file("tls.key", &pair.key)).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn vsphere_chart_and_openshift() {
    let (vcenter, bin) = (FakeVCenter::start().await, Scratch::new("bin").unwrap());
    let entrypoint = bin.path().join("vsphere-cloud-controller-manager");
    std::os::unix::fs::symlink(Launch::binary(), &entrypoint).unwrap();
    let chart = |args| deployed(&vcenter, args).program(&entrypoint);
    works(&vcenter, chart("--cloud-provider=vsphere --v=2 --cloud-config=vsphere.conf")).await;
    works(&vcenter, chart("-v 2 --cloud-config vsphere.conf")).await;

    let mut through_bash = deployed(&vcenter, "-c").program("bash");
    through_bash = through_bash.arg(format!("exec {} {OPENSHIFT} \"$@\"", entrypoint.display()));
    works(&vcenter, through_bash.args(["bash", "--secure-port=0"])).await;

    let routed = vcenter.section() + "[Route]\nrouter-path = /infra/tier-1s/a\n";
    is_refused(chart("--cloud-config=vsphere.conf").file("vsphere.conf", routed), "the route section", "route").await;
    let paravirtual = chart("--cloud-provider=vsphere-paravirtual").run().await.expect_code(2);
    assert!(paravirtual.stderr.contains("keep the stock controller"), "{paravirtual:?}");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_stock_rights_are_enough_to_taint_and_delete() {
    let (scope, cloud) = tokio::join!(Scope::new(), FakeEc2::start());
    let machine = FakeMachine::new(&scope.name("a")).nic("workers", &["10.6.0.5"]);
    cloud.put(&machine);
    let name = scope.add(cloud.node(&machine)).await.name().to_owned();
    let account = rights::account(&scope, rights::stock()).await;
    let launch = cloud.launch().service_account(rights::NAMESPACE, &account).arg("--node-monitor-period=300ms");
    let _controller = scope.start(launch).await;
    scope.wait_initialised(&name).await;

    cloud.put(&machine.clone().state(MachineState::Stopped));
    scope.set_ready(&name, false).await;
    scope.wait_event(&name, "MachineStopped").await;
    cloud.put(&machine.state(MachineState::Terminated));
    scope.wait_event(&name, "DeletingNode").await;
    assert!(scope.find_node(&name).await.is_none());
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_stock_lease_is_the_default() {
    let scope = Scope::new().await;
    let mut controller = scope.start(metal().without("--leader-elect")).await;
    join(&scope).await;
    let spec = scope.get(&format!("{LEASES}/cloud-controller-manager")).await["spec"].take();
    let (host, id) = spec["holderIdentity"].as_str().unwrap().rsplit_once('_').unwrap();
    assert_eq!((host, id.len()), (&*rustix::system::uname().nodename().to_string_lossy(), 36));
    assert_eq!(spec["leaseDurationSeconds"], 15);
    assert!(controller.stop().await.success());
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_kubeconfig_s_token_is_read_as_client_go_reads_it() {
    let scope = Scope::new().await;
    let token = rights::token(&scope, rights::stock()).await;
    for (user, file) in [
        (json!({"token": format!("{token}\n")}), String::new()),
        (json!({"tokenFile": "token"}), format!("\u{feff}{token}\r\n")),
        (json!({"token": "out-of-date", "tokenFile": "token"}), token.clone()),
    ] {
        let mut kubeconfig: serde_json::Value = serde_json::from_str(&scope.kubeconfig_for("")).unwrap();
        kubeconfig["users"][0]["user"] = user;
        let _controller = scope.start(metal().file("kubeconfig", kubeconfig.to_string()).file("token", file)).await;
        join(&scope).await;
    }
}

/// The API server's own bootstrap role is what lets `node-controller` write.
#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_pod_account_that_can_only_watch_writes_as_node_controller() {
    let scope = Scope::new().await;
    let rules = vec![
        rule("", "nodes", "list watch"),
        rule("", "services", "list watch"),
        rule("", "serviceaccounts", "get create"),
        rule("", "serviceaccounts/token", "create"),
    ];
    let launch = metal().service_account(rights::NAMESPACE, &rights::account(&scope, rules).await);
    let controller = scope.start(launch.arg("--use-service-account-credentials")).await;
    let name = register(&scope).await;
    scope.wait_event(&name, "Synced").await;
    // A deleted account's tokens stop working once the API server's cache has forgotten them.
    let account = "/api/v1/namespaces/kube-system/serviceaccounts/node-controller";
    scope.delete(account).await;
    wait::until("the account is made again", async || {
        join(&scope).await;
        scope.find(account).await.is_some()
    })
    .await;

    assert_eq!(controller.node_writes(), []);
    let mut patches = audit_log(&scope);
    patches.retain(|entry| entry["verb"] == "patch" && entry["objectRef"]["name"] == *name);
    let users: Vec<_> = patches.iter().map(|entry| entry["user"]["username"].as_str().unwrap()).collect();
    assert_eq!(users, ["system:serviceaccount:kube-system:node-controller"; 2]);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn load_balancers_that_nothing_would_manage_stop_the_start_or_get_a_warning() {
    let scope = Scope::exclusive().await;
    let running = scope.start(metal()).await;
    running.wait_log("Watching Nodes").await;
    let name = unique("web-");
    let metadata = json!({"name": name, "finalizers": ["service.kubernetes.io/load-balancer-cleanup"]});
    let service = json!({"metadata": metadata, "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}});
    scope.create("/api/v1/namespaces/default/services", service).await;
    assert_eq!(scope.wait_event(&name, "LoadBalancerUnserved").await.kind, "Warning");
    drop(running);

    let unheld_lease = format!("--leader-elect-resource-name={}", scope.id());
    let mut refused = scope.start(metal().without("--leader-elect").arg(unheld_lease)).await;
    assert_eq!(refused.exited().await.code(), Some(2));
    let message = refused.wait_log(&format!("default/{name}")).await;
    assert!(message.contains("--controllers=*,-service") && message.contains("beside Mooring"), "{message}");
    wait::until("the audit log", async || !refused.requests().is_empty()).await;
    assert_eq!(refused.writes(), []);

    let _beside = scope.start(metal().arg("--controllers=*,-service")).await;
    join(&scope).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn bad_arguments_are_refused_by_name() {
    for (flag, expected) in [
        ("--controllers=cloud-nodes", "\"cloud-nodes\" is unknown"),
        ("--cloud-provder=aws", "--cloud-provider"),
        ("stray", "stray"),
        ("--leader-elect=maybe", "write true or false"),
        ("--leader-elect-lease-duration=15", "with its unit"),
        ("--leader-elect-lease-duration=10s", "would let a standby start while the leader still works"),
        ("--leader-elect-retry-period=9s", "leaves no time to renew"),
        ("--leader-elect-resource-lock=endpoints", "write leases"),
        ("--leader-elect-resource-name=A/b", "cannot name an object"),
        ("--port=10253", "no plain HTTP"),
        ("--kubeconfig=absent", "absent"),
    ] {
        let output = metal().arg(flag).run().await.expect_code(2);
        assert!(output.stderr.contains(expected) && output.stdout.is_empty(), "{flag}: {output:?}");
    }
}
