//! An admission webhook whose pods are not up yet, as in a new cluster.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use serde_json::{Value, json};

use crate::fake::{FakeServer, Fault, Response, Rule, RuleHandle};
use crate::{Api, NODES, tls, unique, wait};

const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
const PROBE_LABEL: &str = "lab.mooring.test/webhook-probe";

/// A fail-open webhook on updates of Nodes and their status. It never answers, so each update takes its whole timeout.
///
/// Once it is dropped its port is closed, and it delays nothing even if it was not [removed](Self::remove).
pub struct HungWebhook {
    api: Api,
    name: String,
    reviews: RuleHandle,
    _server: FakeServer,
}

impl HungWebhook {
    /// Returns once it is in force. `timeout` is 1 to 30 s.
    ///
    /// `selector` is one `KEY=VALUE`, such as [`Scope::selector`](crate::Scope::selector), or empty for every Node.
    pub async fn install(api: &Api, timeout: Duration, selector: &str) -> Self {
        let (name, ca) = (unique("hung-"), tls::Ca::generate());
        let config = ca.loopback().server_config(None).expect("the certificate is valid");
        let server = FakeServer::start(Some(config), |_| Response::new(500, "text/plain", "refused")).await;
        let reviews = server.inject(Rule::new(Fault::Hang).on("POST", "/hang"));

        let webhook = |path: &str, operation: &str, policy: &str, labels: Value| {
            json!({
                "name": format!("{path}.lab.mooring.test"),
                "clientConfig": {"url": format!("{}/{path}", server.url()), "caBundle": BASE64_STANDARD.encode(ca.cert())},
                "rules": [{
                    "apiGroups": [""], "apiVersions": ["v1"], "resources": ["nodes", "nodes/status"],
                    "operations": [operation],
                }],
                "objectSelector": {"matchLabels": labels},
                "failurePolicy": policy,
                "timeoutSeconds": timeout.as_secs(),
                "sideEffects": "None",
                "admissionReviewVersions": ["v1"],
            })
        };
        let labels = selector.split_once('=').map_or(json!({}), |(key, value)| json!({key: value}));
        // The second one refuses a probe at once, which shows when the API server has taken up the first.
        let webhooks = [
            webhook("hang", "UPDATE", "Ignore", labels),
            webhook("probe", "CREATE", "Fail", json!({PROBE_LABEL: name})),
        ];
        api.create(CONFIGURATIONS, json!({"metadata": {"name": name}, "webhooks": webhooks})).await;

        let installed = Self { api: api.clone(), name, reviews, _server: server };
        wait::until("the webhook is in force", async || installed.probe_status().await == Some(500)).await;
        installed
    }

    /// How many updates it has held up.
    pub fn reviews(&self) -> usize {
        self.reviews.hits()
    }

    /// Returns once it is out of force. Updates that it was holding go through.
    pub async fn remove(self) {
        self.api.delete(&format!("{CONFIGURATIONS}/{}", self.name)).await;
        wait::until("the webhook is gone", async || self.probe_status().await == Some(201)).await;
    }

    async fn probe_status(&self) -> Option<u16> {
        let node = json!({"metadata": {"name": self.name, "labels": {PROBE_LABEL: self.name}}});
        let answer = self.api.send(Method::POST, &format!("{NODES}?dryRun=All"), Some(&node)).await;
        answer.ok().map(|(status, _)| status)
    }
}
