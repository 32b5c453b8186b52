//! A proxy between the controller and the real OpenStack. It sees every call, and can fail or hold chosen ones.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use http::header::HOST;
use mooring_lab::fake::{FakeServer, Request, Response};

use super::*;

const LOOPBACK: &str = "http://127.0.0.1:";

/// `/PORT/PATH` leads to that port of the lab, and the catalog is rewritten to match.
pub struct Gateway {
    server: FakeServer,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    swallows_answers: AtomicBool,
    swallowed: AtomicUsize,
    port_listings: AtomicUsize,
}

impl Gateway {
    pub async fn start() -> Self {
        let (state, client) = (Arc::<State>::default(), mooring_lab::tls::client(None));
        let shared = state.clone();
        let server = FakeServer::start_async(None, move |request| forward(client.clone(), shared.clone(), request));
        Self { server: server.await, state }
    }

    pub fn reroute(&self, config: &str) -> String {
        config.replace(LOOPBACK, &format!("{}/", self.url()))
    }

    /// From now on every write is made, and never answered.
    pub fn swallow_answers(&self) {
        self.state.swallows_answers.store(true, SeqCst);
    }

    pub fn swallowed(&self) -> usize {
        self.state.swallowed.load(SeqCst)
    }

    /// The writes since the last call, each as its method and collection.
    pub fn take_writes(&self) -> Vec<String> {
        let describe = |request: &Request| {
            let is_id = |part: &&str| part.len() == 36;
            format!("{} {}", request.method, request.path().rsplit('/').find(|part| !is_id(part)).unwrap_or_default())
        };
        let writes = self.requests().iter().filter(|request| is_write(request)).map(describe).collect();
        self.clear_log();
        writes
    }

    /// Waits until the Service's load balancer has been compared with the cloud `count` more times.
    pub async fn wait_passes(&self, service: &str, count: usize) {
        let name = Some(octavia::stock_name(service));
        let begun = || self.count(|request| request.param("name") == name);
        let before = begun();
        patiently("more passes", async || (begun() > before + count).then_some(()).ok_or(begun() - before)).await;
    }
}

impl Deref for Gateway {
    type Target = FakeServer;

    fn deref(&self) -> &FakeServer {
        &self.server
    }
}

fn is_login(request: &Request) -> bool {
    request.path().ends_with("/auth/tokens")
}

fn is_write(request: &Request) -> bool {
    request.method != Method::GET && !is_login(request)
}

async fn forward(client: reqwest::Client, state: Arc<State>, mut request: Request) -> Response {
    let own_url = format!("http://{}/", request.header("host").expect("a request names its host"));
    request.headers.remove(HOST);
    let onward = client.request(request.method.clone(), format!("{LOOPBACK}{}", &request.uri.to_string()[1..]));
    let answer = match onward.headers(request.headers.clone()).body(request.body.clone()).send().await {
        Ok(answer) => answer,
        Err(error) => return Response::new(502, "text/plain", error.to_string()),
    };
    let (status, token) = (answer.status().as_u16(), answer.headers().get("x-subject-token").cloned());
    let mut body = answer.text().await.unwrap_or_default();
    if is_write(&request) && state.swallows_answers.load(SeqCst) {
        state.swallowed.fetch_add(1, SeqCst);
        return std::future::pending().await;
    }
    if is_login(&request) {
        body = body.replace(LOOPBACK, &own_url);
    }
    // Some clouds list ports in changing order, and this one would not by itself.
    if status == 200 && request.path().ends_with("/ports") && state.port_listings.fetch_add(1, SeqCst).is_multiple_of(2)
    {
        let mut page: Value = serde_json::from_str(&body).expect("Neutron answers in JSON");
        page["ports"].as_array_mut().expect("a page of ports").reverse();
        body = page.to_string();
    }
    let response = Response::new(status, "application/json", body);
    match token {
        Some(token) => response.header("x-subject-token", token.to_str().expect("a token is text")),
        None => response,
    }
}
