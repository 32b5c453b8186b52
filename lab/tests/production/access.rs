//! Reaching the API server with what the stock controller had: its proxies, certificates and rights.

use std::time::Duration;

use mooring_lab::fake::{FakeCloud, FakeMachine};
use mooring_lab::vsphere::FakeVCenter;
use mooring_lab::{ApiTunnel, Cluster, ClusterOptions, Scope, wait};
use serde_json::{Value, json};

use crate::endpoint::Endpoint;
use crate::replicas::{self, LEADING, LONG_TERM, candidate};
use crate::rights::{self, rule};
use crate::{join, metal};

async fn kubeconfig(scope: &Scope) -> Value {
    serde_json::from_str(&scope.kubeconfig_for(&rights::token(scope, rights::stock()).await)).unwrap()
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_api_server_is_reached_through_the_proxy_that_client_go_would_use() {
    // Only the tunnel knows this name.
    const NAMED: &str = "api.mooring.invalid:6443";
    let scope = Scope::new().await;
    let loopback = scope.url().replace("https://", "");
    for (server, setting, no_proxy, is_proxied) in [
        (&*loopback, "proxy-url", "", true),
        (&loopback, "proxy-url", "*", true),
        (NAMED, "HTTPS_PROXY", "other.invalid,,10.0.0.0/8,", true),
        (&loopback, "HTTPS_PROXY", "", false),
    ] {
        let (tunnel, mut kubeconfig) = tokio::join!(ApiTunnel::start(&scope), kubeconfig(&scope));
        let cluster = &mut kubeconfig["clusters"][0]["cluster"];
        cluster["server"] = format!("https://{server}").into();
        cluster["tls-server-name"] = "localhost".into();
        let mut launch = metal().env("NO_PROXY", no_proxy);
        match setting {
            "proxy-url" => cluster[setting] = tunnel.url().into(),
            _ => launch = launch.env(setting, tunnel.url()),
        }
        let controller = scope.start(launch.file("kubeconfig", kubeconfig.to_string())).await;
        join(&scope).await;
        assert_eq!(controller.log().contains("go through the proxy 127.0.0.1"), is_proxied);
        let mut targets = tunnel.targets();
        targets.dedup();
        assert_eq!(targets, Vec::from_iter(is_proxied.then_some(server)), "{setting} with NO_PROXY={no_proxy}");
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_standby_is_unready_while_its_certificate_is_expired_and_takes_over_with_a_new_one() {
    let cluster = Cluster::start(ClusterOptions::default()).await.unwrap();
    let scope = cluster.scope();
    let mut leader = replicas::start(&scope, LONG_TERM, LEADING).await;
    let mut kubeconfig = kubeconfig(&scope).await;
    kubeconfig["users"][0]["user"] = json!({"client-certificate": "client.crt", "client-key": "client.key"});
    let launch = candidate(&scope, LONG_TERM).await.file("kubeconfig", kubeconfig.to_string());
    let old = cluster.ca().short_lived_admin(Duration::from_secs(15));
    let (standby, endpoint) =
        Endpoint::start(&scope, launch.file("client.crt", old.cert).file("client.key", old.key)).await;
    endpoint.wait_ready().await;
    wait::until("unreadiness", async || endpoint.get("/readyz").await.0 == 503).await;

    let new = cluster.ca().short_lived_admin(Duration::from_secs(3600));
    standby.write_file("client.crt", new.cert);
    standby.write_file("client.key", new.key);
    endpoint.wait_ready().await;
    leader.stop().await;
    join(&scope).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_vsphere_secret_is_read_as_the_stock_controller_s_account() {
    let (scope, vcenter) = tokio::join!(Scope::new(), FakeVCenter::start());
    let login = json!({"127.0.0.1.username": FakeVCenter::USER, "127.0.0.1.password": FakeVCenter::PASSWORD});
    let secret = json!({"metadata": {"name": scope.id()}, "stringData": login});
    scope.create("/api/v1/namespaces/kube-system/secrets", secret).await;
    let mut read_secret = rule("", "secrets", "get");
    read_secret["resourceNames"] = json!([scope.id()]);
    rights::grant(&scope, "kube-system", "vsphere-cloud-controller-manager", vec![read_secret]).await;
    let pod_rights = [rights::stock(), vec![rule("", "serviceaccounts/token", "create")]].concat();
    let account = rights::account(&scope, pod_rights).await;

    let machine = FakeMachine::new(&scope.name("a")).nic("workers", &["10.205.0.5"]);
    vcenter.put(&machine);
    let name = scope.add(vcenter.node(&machine)).await.name().to_owned();
    let config = json!({
        "global": {"secretName": scope.id(), "secretNamespace": "kube-system", "caFile": "vcenter-ca.crt"},
        "vcenter": {"lab": {"server": "127.0.0.1", "port": vcenter.server().port(), "datacenters": ["dc0"]}},
    });
    let launch = vcenter.launch_with(&config.to_string()).arg("--use-service-account-credentials=true");
    let _controller = scope.start(launch.service_account(rights::NAMESPACE, &account)).await;
    assert_eq!(scope.wait_initialised(&name).await.primary(), Some("10.205.0.5"));
}
