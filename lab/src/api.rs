//! A small Kubernetes client on plain JSON, independent of the one that Mooring uses.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::node::{address_list, items, ready_condition, text};
use crate::{Launch, Node, NodeSpec, Output, tls, tools, wait};

pub const NODES: &str = "/api/v1/nodes";

/// How to reach a cluster, as its folder records it for other processes.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Access {
    pub(crate) url: String,
    pub(crate) ca: String,
    pub(crate) token: String,
    pub(crate) dir: PathBuf,
}

impl Access {
    pub(crate) const FILE: &str = "access.json";

    pub(crate) fn read(dir: &Path) -> Result<Self> {
        let file = std::fs::read(dir.join(Self::FILE)).with_context(|| format!("no cluster in {}", dir.display()))?;
        Ok(serde_json::from_slice(&file)?)
    }

    pub(crate) fn kubeconfig(&self) -> String {
        self.kubeconfig_as(json!({"token": self.token}))
    }

    pub(crate) fn kubeconfig_as(&self, user: Value) -> String {
        let cluster = json!({"server": self.url, "certificate-authority-data": BASE64_STANDARD.encode(&self.ca)});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": user}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        });
        format!("{config:#}\n")
    }
}

/// A core v1 Event.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// `Normal` or `Warning`.
    pub kind: String,
    pub reason: String,
    pub message: String,
    pub count: u64,
}

/// A cluster's API, as its administrator. Paths are whole, as in `/api/v1/namespaces/default/services`.
#[derive(Clone)]
pub struct Api {
    pub(crate) access: Access,
    http: reqwest::Client,
}

impl Api {
    pub(crate) fn new(access: Access) -> Self {
        Self { http: tls::client(Some(&access.ca)), access }
    }

    pub fn url(&self) -> &str {
        &self.access.url
    }

    /// The cluster's CA certificate in PEM.
    pub fn ca(&self) -> &str {
        &self.access.ca
    }

    /// The administrator's bearer token.
    pub fn token(&self) -> &str {
        &self.access.token
    }

    /// The administrator's kubeconfig file.
    pub fn kubeconfig_path(&self) -> PathBuf {
        self.access.dir.join("kubeconfig")
    }

    /// The text of a kubeconfig for a bearer token.
    pub fn kubeconfig_for(&self, token: &str) -> String {
        Access { token: token.to_owned(), ..self.access.clone() }.kubeconfig()
    }

    /// The same cluster as another user.
    pub fn with_token(&self, token: &str) -> Self {
        Self { access: Access { token: token.to_owned(), ..self.access.clone() }, http: self.http.clone() }
    }

    /// An authenticated request, for what the other methods do not cover.
    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("{}{path}", self.access.url)).bearer_auth(&self.access.token)
    }

    /// Sends a request and returns any answer with its status code. A PATCH is a JSON merge patch.
    pub async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<(u16, Value)> {
        let media = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let mut request = self.request(method, path).timeout(wait::DEADLINE);
        if let Some(body) = body {
            request = request.header("content-type", media).body(body.to_string());
        }
        let response = request.send().await?;
        let (status, body) = (response.status().as_u16(), response.text().await?);
        Ok((status, serde_json::from_str(&body).unwrap_or(Value::String(body))))
    }

    /// Like [`send`](Self::send), but an answer other than 2xx is an error.
    pub async fn try_call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value> {
        let (status, answer) = self.send(method.clone(), path, body).await?;
        ensure!((200..300).contains(&status), "{method} {path}: {status} {answer}");
        Ok(answer)
    }

    /// `None` if the answer has the status `tolerated`.
    async fn call(&self, method: Method, path: &str, body: Option<&Value>, tolerated: Option<u16>) -> Option<Value> {
        match self.send(method.clone(), path, body).await {
            Ok((200..300, answer)) => Some(answer),
            Ok((status, _)) if Some(status) == tolerated => None,
            Ok((status, answer)) => panic!("{method} {path}: {status} {answer}"),
            Err(error) => panic!("{method} {path}: {error:#}"),
        }
    }

    /// An object, or `None` if there is none.
    pub async fn find(&self, path: &str) -> Option<Value> {
        self.call(Method::GET, path, None, Some(404)).await
    }

    pub async fn get(&self, path: &str) -> Value {
        self.find(path).await.unwrap_or_else(|| panic!("{path} does not exist"))
    }

    /// The items of a collection.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        items(&self.get(path).await["items"]).cloned().collect()
    }

    pub async fn create(&self, collection: &str, object: Value) -> Value {
        self.call(Method::POST, collection, Some(&object), None).await.unwrap_or_default()
    }

    /// Creates an object unless one has that name.
    pub async fn ensure(&self, collection: &str, object: Value) {
        self.call(Method::POST, collection, Some(&object), Some(409)).await;
    }

    pub async fn replace(&self, path: &str, object: Value) -> Value {
        self.call(Method::PUT, path, Some(&object), None).await.unwrap_or_default()
    }

    /// Applies a JSON merge patch.
    pub async fn patch(&self, path: &str, patch: Value) -> Value {
        self.call(Method::PATCH, path, Some(&patch), None).await.unwrap_or_default()
    }

    /// Deletes an object if it exists.
    pub async fn delete(&self, path: &str) {
        self.call(Method::DELETE, path, None, Some(404)).await;
    }

    /// Creates a Node as it is. [`Scope::add`](crate::Scope::add) also labels it.
    pub async fn create_node(&self, spec: NodeSpec) -> Node {
        Node(self.create(NODES, spec.into_json()).await)
    }

    pub async fn find_node(&self, name: &str) -> Option<Node> {
        self.find(&format!("{NODES}/{name}")).await.map(Node)
    }

    pub async fn node(&self, name: &str) -> Node {
        Node(self.get(&format!("{NODES}/{name}")).await)
    }

    pub async fn delete_node(&self, name: &str) {
        self.delete(&format!("{NODES}/{name}")).await;
    }

    /// Merge-patches a Node's metadata or spec.
    pub async fn patch_node(&self, name: &str, patch: Value) -> Node {
        Node(self.patch(&format!("{NODES}/{name}"), patch).await)
    }

    /// Merges `status` into a Node's status.
    pub async fn patch_node_status(&self, name: &str, status: Value) -> Node {
        Node(self.patch(&format!("{NODES}/{name}/status"), json!({"status": status})).await)
    }

    /// Sets an annotation of a Node, or removes it with `None`.
    pub async fn annotate(&self, name: &str, key: &str, value: Option<&str>) -> Node {
        self.patch_node(name, json!({"metadata": {"annotations": {key: value}}})).await
    }

    /// Replaces a Node's addresses, each written as in `"InternalIP 10.1.0.5"`.
    pub async fn set_addresses(&self, name: &str, addresses: &[&str]) -> Node {
        self.patch_node_status(name, json!({"addresses": address_list(addresses)})).await
    }

    pub async fn set_ready(&self, name: &str, ready: bool) -> Node {
        self.patch_node_status(name, json!({"conditions": [ready_condition(ready)]})).await
    }

    /// A status update that changes nothing of substance, as a kubelet's heartbeat does. It always makes a new version.
    pub async fn heartbeat(&self, name: &str) -> Node {
        let mut conditions = self.node(name).await["status"]["conditions"].clone();
        conditions[0]["lastHeartbeatTime"] = ready_condition(true)["lastHeartbeatTime"].take();
        conditions[0]["message"] = crate::unique("heartbeat ").into();
        self.patch_node_status(name, json!({"conditions": conditions})).await
    }

    /// Waits until a Node exists and satisfies `check`.
    pub async fn wait_node(&self, name: &str, what: &str, check: impl Fn(&Node) -> bool) -> Node {
        wait::value(&format!("Node {name}: {what}"), async || match self.find_node(name).await {
            Some(node) if check(&node) => Ok(node),
            other => Err(format!("{other:?}")),
        })
        .await
    }

    /// Waits until the `uninitialized` taint is gone.
    pub async fn wait_initialised(&self, name: &str) -> Node {
        self.wait_node(name, "initialised", Node::is_initialised).await
    }

    /// Waits until a Node is initialised and its [`ips`](Node::ips) are exactly these.
    pub async fn wait_ips(&self, name: &str, ips: &[&str]) -> Node {
        self.wait_node(name, &format!("initialised with {ips:?}"), |node| node.is_initialised() && node.ips() == ips)
            .await
    }

    pub async fn wait_deleted(&self, name: &str) {
        wait::until(&format!("the deletion of Node {name}"), async || self.find_node(name).await.is_none()).await;
    }

    /// The Events about objects of this name in any namespace, oldest first. The API server's own are left out: its
    /// repair loops can race with a new Service, and warn that its cluster IP or node port is not allocated.
    pub async fn events(&self, name: &str) -> Vec<Event> {
        let mut events = self.list(&format!("/api/v1/events?fieldSelector=involvedObject.name%3D{name}")).await;
        events.retain(|event| !text(&event["reportingComponent"]).ends_with("allocator-repair-controller"));
        events.sort_by_key(|event| text(&event["metadata"]["resourceVersion"]).parse::<u64>().ok());
        let read = |event: &Value| Event {
            kind: text(&event["type"]).to_owned(),
            reason: text(&event["reason"]).to_owned(),
            message: text(&event["message"]).to_owned(),
            count: event["count"].as_u64().unwrap_or(1),
        };
        events.iter().map(read).collect()
    }

    /// Waits for an Event about `name` whose reason is `needle` or whose message contains it.
    pub async fn wait_event(&self, name: &str, needle: &str) -> Event {
        wait::value(&format!("an Event about {name} with {needle:?}"), async || {
            let events = self.events(name).await;
            let found = events.iter().find(|event| event.reason == needle || event.message.contains(needle));
            found.cloned().ok_or_else(|| format!("{events:#?}"))
        })
        .await
    }

    /// A token of a ServiceAccount, which is created with its namespace if need be. It is granted nothing.
    pub async fn service_account_token(&self, namespace: &str, name: &str) -> String {
        let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
        self.ensure("/api/v1/namespaces", json!({"metadata": {"name": namespace}})).await;
        self.ensure(&accounts, json!({"metadata": {"name": name}})).await;
        let request = json!({"spec": {"expirationSeconds": 86_400}});
        text(&self.create(&format!("{accounts}/{name}/token"), request).await["status"]["token"]).to_owned()
    }

    /// Runs `kubectl` as the administrator.
    pub async fn kubectl(&self, args: &[&str]) -> Output {
        let launch = Launch::new(args).program(tools::kubectl());
        launch.env("KUBECONFIG", self.kubeconfig_path().to_string_lossy()).run().await
    }
}
