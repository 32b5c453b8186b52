//! Files that change under a running controller, swapped as a kubelet swaps them.

use std::os::unix::fs::symlink;

use mooring_lab::aws::FakeEc2;
use mooring_lab::fake::{FakeCloud, FakeMachine};
use mooring_lab::openstack::FakeOpenStack;
use mooring_lab::process::Scratch;
use mooring_lab::vsphere::FakeVCenter;
use mooring_lab::{Launch, NodeSpec, Scope, unique, wait};

use crate::endpoint::{Endpoint, OPEN_METRICS};

/// A mounted ConfigMap or Secret with one key.
struct Mount(Scratch);

impl Mount {
    fn new(contents: &str) -> Self {
        let mount = Self(Scratch::new("mount").unwrap());
        mount.swap(Some(contents));
        symlink("..data/key", mount.path()).unwrap();
        mount
    }

    fn path(&self) -> String {
        format!("{}/key", self.0.path().display())
    }

    /// `None` takes the key away.
    fn swap(&self, contents: Option<&str>) {
        let (dir, version) = (self.0.path(), unique(".."));
        let old = std::fs::read_link(dir.join("..data"));
        std::fs::create_dir(dir.join(&version)).unwrap();
        if let Some(contents) = contents {
            std::fs::write(dir.join(&version).join("key"), contents).unwrap();
        }
        symlink(&version, dir.join("..data_tmp")).unwrap();
        std::fs::rename(dir.join("..data_tmp"), dir.join("..data")).unwrap();
        if let Ok(old) = old {
            std::fs::remove_dir_all(dir.join(old)).unwrap();
        }
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_new_policy_applies_and_a_broken_missing_or_emptied_one_keeps_the_last_good() {
    let (scope, policy) = (Scope::new().await, Mount::new("prefer: [nic=0]\n"));
    let [elm, fir] = ["elm", "fir"].map(|short| scope.name(short));
    let machine =
        |name, n| format!("- {{name: {name}, nics: [{{addresses: [10.1.0.{n}]}}, {{addresses: [10.2.0.{n}]}}]}}\n");
    let launch =
        Launch::new(["--cloud-provider=metal", "--cloud-config=inventory.yaml", "--publish=primary", OPEN_METRICS])
            .args(["--policy", &policy.path()])
            .file("inventory.yaml", format!("machines:\n{}{}", machine(&elm, 5), machine(&fir, 6)));
    let (controller, endpoint) = Endpoint::start(&scope, launch).await;
    scope.add(NodeSpec::new(&elm)).await;
    scope.wait_ips(&elm, &["InternalIP 10.1.0.5"]).await;

    policy.swap(Some("\u{feff}prefer: [nic=1]\r\n"));
    scope.wait_ips(&elm, &["InternalIP 10.2.0.5"]).await;
    scope.wait_event(&elm, "PrimaryAddressChanged").await;

    policy.swap(Some("# edited\nprefr: [nic=0]\n"));
    let warning = controller.wait_log("the last good one stays in use").await;
    assert!(warning.contains("WARN") && warning.contains(&format!("{}:2", policy.path())), "{warning}");
    endpoint.wait_metric("mooring_config_stale{input=\"policy\"} 1").await;
    policy.swap(None);
    wait::until("a second warning", async || controller.count_log("the last good one stays in use") == 2).await;
    policy.swap(Some(" \r\n"));
    controller.wait_log("the file has become empty. Fix: restore it, or write {} for no policy").await;
    for (earlier, nothing) in (1..).zip(["# The policy\n---\n", "null\n"]) {
        policy.swap(Some(nothing));
        wait::until("a warning", async || controller.count_log("the file has become empty") == earlier + 1).await;
    }
    scope.add(NodeSpec::new(&fir)).await;
    scope.wait_ips(&fir, &["InternalIP 10.2.0.6"]).await;
    assert_eq!(scope.node(&elm).await.ips(), ["InternalIP 10.2.0.5"]);

    policy.swap(Some("prefer: [nic=0]\n"));
    scope.wait_ips(&fir, &["InternalIP 10.1.0.6"]).await;
    endpoint.wait_metric("mooring_config_stale{input=\"policy\"} 0").await;
    assert_eq!(controller.count_log("the last good one stays in use"), 5);

    controller.write_file("inventory.yaml", "");
    controller.wait_log("inventory.yaml: the file has become empty").await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_policy_may_start_empty_and_may_be_cleared_on_purpose() {
    let (scope, policy) = (Scope::new().await, Mount::new(""));
    let controller = scope.start(Launch::new(["--cloud-provider=metal", "--policy", &policy.path()])).await;
    controller.wait_log("Watching Nodes").await;
    for (done, text) in ["\n", "prefer: [nic=1]", "{}"].into_iter().enumerate() {
        policy.swap(Some(text));
        wait::until("the reload", async || controller.count_log("Reloaded the policy") == done + 1).await;
    }
}

/// Starts with a wrong secret in the mounted file, then corrects it, then breaks the file.
async fn credentials_reload(cloud: &dyn FakeCloud, good: &str, secret: &str, mounted: impl FnOnce(&str) -> Launch) {
    let (scope, mount) = (Scope::new().await, Mount::new(&good.replace(secret, "out-of-date")));
    let register = async |short, address| {
        let machine = FakeMachine::new(&scope.name(short)).nic("workers", &[address]);
        cloud.put(&machine);
        scope.add(cloud.node(&machine)).await.name().to_owned()
    };
    let first = register("a", "10.3.0.5").await;
    let (controller, endpoint) = Endpoint::start(&scope, mounted(&mount.path()).args([OPEN_METRICS, "--v=9"])).await;
    controller.wait_log("The cloud cannot be read").await;

    mount.swap(Some(good));
    scope.wait_initialised(&first).await;

    mount.swap(Some(&format!("{good}[{secret}\n")));
    let warning = controller.wait_log("The changed cloud-config is broken").await;
    assert!(warning.contains(&format!("{}:{}", mount.path(), good.lines().count() + 1)), "{warning}");
    endpoint.wait_metric("mooring_config_stale{input=\"cloud-config\"} 1").await;
    cloud.expire_credentials();
    scope.wait_initialised(&register("b", "10.3.0.6").await).await;
    let log = controller.log();
    assert!(!log.contains(secret) && !log.contains("out-of-date"), "{log}");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn openstack_credentials_reload() {
    let cloud = FakeOpenStack::start().await;
    let mounted = |path: &str| cloud.launch().args(["--cloud-config", path]);
    credentials_reload(&cloud, &cloud.config(), FakeOpenStack::PASSWORD, mounted).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn vsphere_credentials_reload() {
    let cloud = FakeVCenter::start().await;
    let mounted = |path: &str| cloud.launch().args(["--cloud-config", path]);
    credentials_reload(&cloud, &cloud.section(), FakeVCenter::PASSWORD, mounted).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn aws_credentials_reload() {
    let cloud = FakeEc2::start().await;
    let key = cloud.key();
    let good = format!("[default]\naws_access_key_id = {}\naws_secret_access_key = {}\n", key.id, key.secret);
    let mounted = |path: &str| {
        let mut launch = cloud.launch().env("AWS_SHARED_CREDENTIALS_FILE", path);
        launch.env.retain(|name, _| !name.contains("ACCESS_KEY"));
        launch
    };
    credentials_reload(&cloud, &good, &key.secret, mounted).await;
}
