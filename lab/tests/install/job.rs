//! Each thing that Mooring does to a cluster, for tests that limit its rights.

use mooring_lab::fake::{FakeCloud, FakeMachine, MachineState};
use mooring_lab::vsphere::FakeVCenter;
use mooring_lab::{ApiRequest, Controller, NodeSpec, PIN_ANNOTATION, SHUTDOWN_TAINT, Scope, wait};
use serde_json::{Value, json};

/// The steps below need these, and a policy that prefers 10.1.0.0/16.
pub const FLAGS: [&str; 3] =
    ["--node-monitor-period=500ms", "--node-status-update-frequency=500ms", "--publish=interfaces"];

/// A controller that serves HTTPS on `port`, and whose Lease has the scope's name.
pub struct Job {
    pub scope: Scope,
    pub controller: Controller,
    pub port: u16,
}

impl Job {
    pub async fn get(&self, path: &str, token: Option<&str>) -> (u16, String) {
        // The certificate is self-signed.
        let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
        let request = client.get(format!("https://127.0.0.1:{}{path}", self.port));
        let reply = token.into_iter().fold(request, reqwest::RequestBuilder::bearer_auth).send().await.unwrap();
        (reply.status().as_u16(), reply.text().await.unwrap())
    }

    pub async fn explains_a_refusal_then_initialises(&self, node: NodeSpec) -> String {
        let name = self.scope.add(node.pin("10.9.9.9")).await.name().to_owned();
        assert_eq!(self.scope.wait_event(&name, "10.9.9.9").await.kind, "Warning");
        self.scope.annotate(&name, PIN_ANNOTATION, None).await;
        assert_eq!(self.scope.wait_initialised(&name).await.primary(), Some("10.1.0.5"));
        name
    }

    pub async fn follows_a_machine_from_boot_to_deletion(&self, cloud: &dyn FakeCloud) {
        let scope = &self.scope;
        let machine = FakeMachine::new(&scope.name("elm")).nic("storage", &["10.2.0.5"]).nic("cluster", &["10.1.0.5"]);
        cloud.put(&machine);
        let name = self.explains_a_refusal_then_initialises(cloud.node(&machine)).await;

        let machine = machine.nic("backup", &["10.3.0.5"]);
        cloud.put(&machine);
        scope.wait_node(&name, "the new NIC", |node| node.0["status"].to_string().contains("10.3.0.5")).await;

        cloud.put(&machine.clone().state(MachineState::Stopped));
        scope.set_ready(&name, false).await;
        scope.wait_node(&name, "the shutdown taint", |node| node.has_taint(SHUTDOWN_TAINT)).await;
        cloud.put(&machine.state(MachineState::Terminated));
        scope.wait_deleted(&name).await;
    }

    /// Returns the scrape.
    pub async fn serves_metrics_only_to_the_authorised(&self) -> String {
        let stranger = self.scope.service_account_token("default", &self.scope.name("stranger")).await;
        assert!(matches!(self.get("/metrics", None).await.0, 401 | 403));
        assert_eq!(self.get("/metrics", Some(&stranger)).await.0, 403);
        let (code, metrics) = self.get("/metrics", Some(self.scope.token())).await;
        assert_eq!(code, 200, "{metrics}");
        metrics
    }

    pub async fn renews_and_releases_its_lease(&mut self) {
        let lease = format!("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{}", self.scope.id());
        wait::until("the Lease to be renewed", async || {
            let spec = self.scope.get(&lease).await["spec"].take();
            spec["renewTime"] != spec["acquireTime"] && spec["holderIdentity"] != ""
        })
        .await;
        assert!(self.controller.stop().await.success());
        assert_eq!(self.scope.get(&lease).await["spec"]["holderIdentity"].as_str().unwrap_or_default(), "");
    }

    pub fn forbidden_requests(&self) -> Vec<ApiRequest> {
        let mut requests = self.controller.requests();
        assert!(requests.iter().any(|request| request.resource == "nodes"), "the audit log has its requests");
        requests.retain(|request| request.code == 403);
        requests
    }
}

/// Puts the login in a Secret of kube-system with the scope's name, and returns a config that names it.
pub async fn vsphere_config_with_secret(scope: &Scope, cloud: &FakeVCenter, ca_file: &str) -> Value {
    let login = json!({"127.0.0.1.username": FakeVCenter::USER, "127.0.0.1.password": FakeVCenter::PASSWORD});
    let secret = json!({"metadata": {"name": scope.id()}, "stringData": login});
    scope.create("/api/v1/namespaces/kube-system/secrets", secret).await;
    json!({
        "global": {"secretName": scope.id(), "secretNamespace": "kube-system", "caFile": ca_file},
        "vcenter": {"lab": {"server": "127.0.0.1", "port": cloud.server().port(), "datacenters": ["dc0"]}},
    })
}
