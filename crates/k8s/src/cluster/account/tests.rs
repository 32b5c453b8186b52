//! Whose credentials a call goes out with, against a stand-in for the API server.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use http::{Method, Request, Response, header};
use kube::client::Body;
use serde_json::{Value, json};

use crate::cluster::credentials::Credentials;
use crate::cluster::pool::Connector;
use crate::{ApiError, Cluster, ClusterOptions};

const OWN: &str = "own";

#[derive(Default)]
struct Server {
    issues_tokens: bool,
    tokens_issued: usize,
    /// The callers that may read and write Nodes.
    allowed: Vec<&'static str>,
    revoked: Vec<&'static str>,
    /// Who made each call for a Node.
    callers: Vec<String>,
}

impl Server {
    fn answer(&mut self, request: &Request<Body>) -> (u16, Value) {
        if request.uri().path().ends_with("/token") {
            self.tokens_issued += 1;
            let token = json!({"status": {"token": format!("token-{}", self.tokens_issued)}});
            return (if self.issues_tokens { 201 } else { 403 }, token);
        }
        let authorization = request.headers().get(header::AUTHORIZATION);
        let caller = authorization.map_or(OWN, |value| value.to_str().unwrap().trim_start_matches("Bearer "));
        self.callers.push(caller.to_owned());
        if self.revoked.contains(&caller) {
            return (401, json!({}));
        }
        (if self.allowed.contains(&caller) { 200 } else { 403 }, json!({}))
    }
}

struct Test {
    server: Arc<Mutex<Server>>,
    cluster: Cluster,
}

impl Test {
    fn new(server: Server, options: &ClusterOptions) -> Self {
        let server = Arc::new(Mutex::new(server));
        let shared = server.clone();
        let service = tower::service_fn(move |request| {
            let (status, body) = shared.lock().unwrap().answer(&request);
            let response = Response::builder().status(status).body(Body::from(body.to_string().into_bytes()));
            std::future::ready(Ok::<_, Infallible>(response.unwrap()))
        });
        let credentials = Credentials::load(kube::Config::new("https://127.0.0.1:1".parse().unwrap())).unwrap();
        let connector = Connector::new(credentials, Box::new(move |_| Ok(kube::Client::new(service.clone(), ""))));
        Self { server, cluster: Cluster::with_connector(&connector, options).unwrap().as_account("node-controller") }
    }

    fn allowing(callers: &[&'static str]) -> Self {
        let server = Server { issues_tokens: true, allowed: callers.to_vec(), ..Server::default() };
        Self::new(server, &ClusterOptions::default())
    }

    /// Who tried the call, in order, and its status.
    async fn call(&self, method: Method) -> String {
        let result = self.cluster.send::<Value>(method, "/api/v1/nodes/a", &json!({})).await;
        let status = result.map_or_else(|error| error.code().unwrap(), |_| 200);
        format!("{}: {status}", std::mem::take(&mut self.server.lock().unwrap().callers).join(", "))
    }
}

#[tokio::test(start_paused = true)]
async fn whoever_was_last_allowed_a_write_is_tried_first() {
    let test = Test::allowing(&[OWN]);
    assert_eq!(test.call(Method::GET).await, "token-1, own: 200");
    assert_eq!(test.call(Method::PUT).await, "token-1, own: 200");
    assert_eq!(test.call(Method::PUT).await, "own: 200");

    test.server.lock().unwrap().allowed = Vec::new();
    assert_eq!(test.call(Method::PUT).await, "own, token-1: 403");

    test.server.lock().unwrap().allowed = vec!["token-1"];
    assert_eq!(test.call(Method::GET).await, "own, token-1: 200");
    assert_eq!(test.call(Method::PUT).await, "own, token-1: 200");
    assert_eq!(test.call(Method::PUT).await, "token-1: 200");
}

#[tokio::test(start_paused = true)]
async fn a_rejected_token_is_replaced_once_for_each_call() {
    let test = Test::allowing(&["token-2"]);
    test.server.lock().unwrap().revoked = vec!["token-1"];
    assert_eq!(test.call(Method::PUT).await, "token-1, token-2: 200");

    test.server.lock().unwrap().revoked = vec!["token-2", "token-3"];
    assert_eq!(test.call(Method::PUT).await, "token-2, token-3, own: 403");
}

#[tokio::test(start_paused = true)]
async fn without_a_token_the_process_calls_as_itself_and_asks_again_later() {
    let test = Test::new(Server { allowed: vec![OWN, "token-2"], ..Server::default() }, &ClusterOptions::default());
    assert_eq!(test.call(Method::PUT).await, "own: 200");

    test.server.lock().unwrap().issues_tokens = true;
    assert_eq!(test.call(Method::PUT).await, "own: 200");
    tokio::time::advance(std::time::Duration::from_secs(30)).await;
    assert_eq!(test.call(Method::PUT).await, "token-2: 200");
}

#[tokio::test(start_paused = true)]
async fn a_write_in_a_dry_run_asks_for_no_token() {
    let test = Test::new(Server::default(), &ClusterOptions { dry_run: true, ..ClusterOptions::default() });
    assert!(matches!(test.cluster.patch("/api/v1/nodes/a", &json!({})).await, Err(ApiError::DryRun)));
    assert_eq!(test.server.lock().unwrap().tokens_issued, 0);
}
