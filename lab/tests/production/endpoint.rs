//! A controller's HTTPS port, as a probe or a scraper sees it.

use mooring_lab::tls::Identity;
use mooring_lab::{Controller, Launch, Scope, free_port, wait};

pub const OPEN_METRICS: &str = "--authorization-always-allow-paths=/healthz,/livez,/readyz,/metrics";

pub struct Endpoint {
    pub address: String,
}

impl Endpoint {
    /// Starts a controller on a port of its own, and waits until it serves.
    pub async fn start(scope: &Scope, launch: Launch) -> (Controller, Self) {
        let port = free_port();
        let controller = scope.start(launch.arg("--bind-address=127.0.0.1").arg(format!("--secure-port={port}"))).await;
        controller.wait_log("Serving health and metrics").await;
        (controller, Self { address: format!("127.0.0.1:{port}") })
    }

    pub fn request(&self, method: http::Method, path: &str, identity: Option<&Identity>) -> reqwest::RequestBuilder {
        // Making the lab's client installs the TLS provider that this one needs.
        drop(mooring_lab::tls::client(None));
        let mut client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true);
        if let Some(Identity { cert, key }) = identity {
            client = client.identity(reqwest::Identity::from_pem(format!("{cert}{key}").as_bytes()).unwrap());
        }
        client.build().unwrap().request(method, format!("https://{}{path}", self.address))
    }

    pub async fn get(&self, path: &str) -> (u16, String) {
        answer(self.request(http::Method::GET, path, None)).await
    }

    pub async fn get_with_token(&self, path: &str, token: &str) -> (u16, String) {
        answer(self.request(http::Method::GET, path, None).bearer_auth(token)).await
    }

    pub async fn get_with_certificate(&self, path: &str, identity: &Identity) -> (u16, String) {
        answer(self.request(http::Method::GET, path, Some(identity))).await
    }

    /// Waits for a whole line of `/metrics`, which must be [open](OPEN_METRICS).
    pub async fn wait_metric(&self, sample: &str) {
        wait::value(sample, async || {
            let (_, text) = self.get("/metrics").await;
            if text.lines().any(|line| line == sample) { Ok(()) } else { Err(text) }
        })
        .await;
    }

    pub async fn wait_ready(&self) {
        wait::until("readiness", async || self.get("/readyz").await.0 == 200).await;
    }
}

pub async fn answer(request: reqwest::RequestBuilder) -> (u16, String) {
    let response = request.send().await.expect("the endpoint answers");
    (response.status().as_u16(), response.text().await.unwrap())
}
