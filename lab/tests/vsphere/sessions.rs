//! Trust, credentials and sessions.

use aws_lc_rs::digest;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mooring_lab::fake::FakeCloud;
use mooring_lab::servers::Vcsim;
use mooring_lab::vsphere::FakeVCenter;
use mooring_lab::wait;
use serde_json::json;

use crate::*;

/// A section with neither credentials nor a CA file.
fn bare_section(port: u16) -> String {
    format!("[VirtualCenter \"127.0.0.1\"]\nport = {port}\n")
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn an_expired_session_and_a_corrected_secret_need_no_restart_and_exit_logs_out() {
    let site = Site::new().await;
    let (secrets, secret) = ("/api/v1/namespaces/default/secrets", site.scope.name("vcenter"));
    let data = |password: &str| json!({"127.0.0.1.username": Vcsim::USER, "127.0.0.1.password": password});
    let set_password =
        async |password| site.scope.patch(&format!("{secrets}/{secret}"), json!({"stringData": data(password)})).await;
    site.scope.create(secrets, json!({"metadata": {"name": secret}, "stringData": data(Vcsim::PASSWORD)})).await;
    let sage = site.vm("sage", &["10.70.0.6/24"]);
    site.join(&sage).await;
    let section = bare_section(site.vcenter.port());
    let config = format!("{section}ca-file = vcenter-ca.crt\nsecret-name = {secret}\nsecret-namespace = default\n");
    let mut controller = site.start_with(&config).await;
    site.scope.wait_initialised(&sage.name).await;
    site.report(&sage).await;

    set_password("out-of-date").await;
    site.vcenter.end_sessions().await;
    let late = site.vm("late", &["10.70.0.7/24"]);
    site.join(&late).await;
    controller.wait_log("rejected the login").await;
    assert_eq!(site.scope.node(&sage.name).await.ips(), both_roles("10.70.0.6"));

    set_password(Vcsim::PASSWORD).await;
    site.scope.wait_initialised(&late.name).await;
    site.report(&sage).await;
    assert_eq!(site.vcenter.sessions().await.len(), 1);
    assert!(controller.stop().await.success());
    assert_eq!(site.vcenter.sessions().await, [""; 0]);
    assert!(!controller.log().contains(Vcsim::PASSWORD) && !controller.log().contains("out-of-date"));
}

/// The simulator can neither change its password nor count failed logins.
#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_rotated_password_costs_one_failed_login_and_leaves_a_node_that_is_not_ready_alone() {
    let (scope, vcenter) = tokio::join!(Scope::new(), FakeVCenter::start());
    let sage = Vm::new(&scope.name("sage")).nic("workers", &["10.70.0.6/24"]);
    vcenter.put_vm(&sage);
    scope.add(sage.node()).await;
    let config = bare_section(vcenter.server().port()) + "ca-file = vcenter-ca.crt\n[Global]\nsecrets-directory = .\n";
    let launch = vcenter.launch_with(&config).file("127.0.0.1.username", FakeVCenter::USER);
    let launch = launch.file("127.0.0.1.password", FakeVCenter::PASSWORD).arg("--node-monitor-period=200ms");
    let controller = scope.start(launch).await;
    scope.wait_initialised(&sage.name).await;

    vcenter.set_password("rotated");
    vcenter.expire_credentials();
    let not_ready = scope.set_ready(&sage.name, false).await;
    controller.wait_log("rejected the login").await;
    wait::holds(std::time::Duration::from_secs(3), "one login failed", async || vcenter.failed_logins() == 1).await;

    controller.write_file("127.0.0.1.password", "rotated\n");
    wait::until("the VM is watched again", async || vcenter.watched_vms() == 1).await;
    assert_eq!((vcenter.failed_logins(), vcenter.sessions()), (1, (1, 0)));
    assert_eq!(scope.node(&sage.name).await.resource_version(), not_ready.resource_version());
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_thumbprint_stands_in_for_the_ca_and_a_wrong_one_does_not() {
    let site = Site::new().await;
    let cert = site.vcenter.cert();
    let der = STANDARD.decode(cert.lines().filter(|line| !line.starts_with('-')).collect::<String>()).unwrap();
    let config = |algorithm, bytes: &[u8]| {
        let pairs: Vec<_> =
            digest::digest(algorithm, bytes).as_ref().iter().map(|byte| format!("{byte:02X}")).collect();
        let (section, user, password) = (bare_section(site.vcenter.port()), Vcsim::USER, Vcsim::PASSWORD);
        format!("{section}user = {user}\npassword = {password}\nthumbprint = {}\n", pairs.join(":"))
    };
    for (name, algorithm) in [("sha1", &digest::SHA1_FOR_LEGACY_USE_ONLY), ("sha256", &digest::SHA256)] {
        let vm = site.vm(name, &["10.70.0.6/24"]);
        site.join(&vm).await;
        site.start_with(&config(algorithm, b"another certificate")).await.wait_log("invalid peer certificate").await;
        assert!(!site.scope.node(&vm.name).await.is_initialised());
        let _controller = site.start_with(&config(algorithm, &der)).await;
        site.scope.wait_initialised(&vm.name).await;
    }
}
