//! Makes things in the real OpenStack, through its APIs.

use std::ops::Deref;

use http::Method;
use serde_json::{Value, json};

use crate::node::{items, text};
use crate::servers::OpenStack;
use crate::{tls, unique, wait};

/// A logged-in user. A service is named by its type in the catalog, and a path follows the catalog's URL.
pub struct Client {
    http: reqwest::Client,
    token: String,
    catalog: Value,
}

impl Client {
    pub async fn admin() -> Self {
        Self::log_in(OpenStack::ADMIN).await
    }

    /// Logs a user in to the project of the same name.
    async fn log_in(name: &str) -> Self {
        let account = json!({"name": name, "domain": {"name": OpenStack::DOMAIN}});
        let user = json!({"name": name, "domain": account["domain"], "password": OpenStack::PASSWORD});
        let identity = json!({"methods": ["password"], "password": {"user": user}});
        let http = tls::client(None);
        let request = http.post(format!("{}/auth/tokens", OpenStack::shared().auth_url()));
        let login = json!({"auth": {"identity": identity, "scope": {"project": account}}});
        let reply = request.json(&login).send().await.and_then(|reply| reply.error_for_status()).expect("the login");
        let token = reply.headers()["x-subject-token"].to_str().expect("a token is text").to_owned();
        let catalog = reply.json::<Value>().await.expect("Keystone answers in JSON")["token"]["catalog"].take();
        Self { http, token, catalog }
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// Any answer, with its status code.
    pub async fn send(&self, method: Method, service: &str, path: &str, body: Value) -> (u16, Value) {
        let entry = items(&self.catalog).find(|entry| entry["type"] == service).expect("the catalog has the service");
        let url = format!("{}{path}", text(&entry["endpoints"][0]["url"]));
        let request = self.http.request(method, url).header("x-auth-token", &self.token);
        let request = if body.is_null() { request } else { request.json(&body) };
        let reply = request.send().await.expect("OpenStack answers");
        (reply.status().as_u16(), reply.json().await.unwrap_or_default())
    }

    /// Panics unless the answer is a 2xx.
    pub async fn call(&self, method: Method, service: &str, path: &str, body: Value) -> Value {
        let (status, reply) = self.send(method.clone(), service, path, body).await;
        assert!((200..300).contains(&status), "{method} {service} {path}: {status} {reply}");
        reply
    }

    pub async fn get(&self, service: &str, path: &str) -> Value {
        self.call(Method::GET, service, path, Value::Null).await
    }

    /// Posts `{kind: fields}` to the collection of that kind under `parent`, and returns the new object.
    pub async fn create(&self, service: &str, parent: &str, kind: &str, fields: Value) -> Value {
        self.call(Method::POST, service, &format!("{parent}/{kind}s"), json!({kind: fields})).await[kind].take()
    }

    /// Makes a Neutron object, and returns its id.
    pub async fn neutron(&self, kind: &str, fields: Value) -> String {
        id(&self.create("network", "/v2.0", kind, fields).await)
    }

    /// A network with a subnet for each CIDR, named `NAME-0` and so on.
    pub async fn network(&self, name: &str, cidrs: &[&str]) -> Network {
        self.network_with(json!({"name": name}), cidrs).await
    }

    async fn network_with(&self, fields: Value, cidrs: &[&str]) -> Network {
        let name = text(&fields["name"]).to_owned();
        let mut network = Network { id: self.neutron("network", fields).await, subnets: Vec::new() };
        for (index, cidr) in cidrs.iter().enumerate() {
            let version = if cidr.contains(':') { 6 } else { 4 };
            let name = format!("{name}-{index}");
            let subnet = json!({"network_id": network.id, "name": name, "cidr": cidr, "ip_version": version});
            network.subnets.push(self.neutron("subnet", subnet).await);
        }
        network
    }
}

pub struct Network {
    pub id: String,
    pub subnets: Vec<String>,
}

/// A new project with one member, so that a test sees only what it made. It dereferences to that member's [`Client`].
pub struct Project {
    /// Of the project and of the user.
    pub name: String,
    pub id: String,
    pub user_id: String,
    client: Client,
}

impl Project {
    pub async fn new() -> Self {
        let (admin, name) = (Client::admin().await, unique("project-"));
        let project = id(&admin.create("identity", "", "project", json!({"name": name, "domain_id": "default"})).await);
        let user = json!({"name": name, "domain_id": "default", "password": OpenStack::PASSWORD});
        let user_id = id(&admin.create("identity", "", "user", user).await);
        let role = id(&admin.get("identity", "/roles?name=member").await["roles"][0]);
        let grant = format!("/projects/{project}/users/{user_id}/roles/{role}");
        admin.call(Method::PUT, "identity", &grant, Value::Null).await;
        Self { client: Client::log_in(&name).await, name, id: project, user_id }
    }

    /// A `cloud.conf` that logs in by password. More keys or sections can be appended.
    pub fn config(&self) -> String {
        let Self { name, .. } = self;
        let (url, region) = (OpenStack::shared().auth_url().to_owned(), OpenStack::REGION);
        let (password, domain) = (OpenStack::PASSWORD, OpenStack::DOMAIN);
        format!(
            "[Global]\nauth-url = {url}\nregion = {region}\nusername = {name}\npassword = {password}\n\
             tenant-name = {name}\ndomain-name = {domain}\n"
        )
    }

    pub async fn port(&self, network: &Network, addresses: &[&str]) -> String {
        let fixed: Vec<_> = addresses.iter().map(|address| json!({"ip_address": address})).collect();
        self.neutron("port", json!({"network_id": network.id, "fixed_ips": fixed})).await
    }

    pub async fn update_port(&self, port: &str, fields: Value) {
        self.call(Method::PUT, "network", &format!("/v2.0/ports/{port}"), json!({"port": fields})).await;
    }

    /// Boots a server with these ports in this order, and returns its id once it is ACTIVE.
    pub async fn boot(&self, name: &str, ports: &[&str]) -> String {
        let image = id(&self.get("image", &format!("/v2/images?name={}", OpenStack::IMAGE)).await["images"][0]);
        let networks: Vec<_> = ports.iter().map(|port| json!({"port": port})).collect();
        let fields = json!({"name": name, "imageRef": image, "flavorRef": OpenStack::FLAVOR_ID, "networks": networks});
        let server = id(&self.create("compute", "", "server", fields).await);
        self.wait_server(&server, "be ACTIVE", |server| server["status"] == "ACTIVE").await;
        server
    }

    /// Plugs a port into a running server.
    pub async fn attach(&self, server: &str, port: &str) {
        let body = json!({"interfaceAttachment": {"port_id": port}});
        self.call(Method::POST, "compute", &format!("/servers/{server}/os-interface"), body).await;
    }

    /// Gives a port a floating IP in 203.0.113.0/24, through a new router and external network.
    pub async fn float(&self, network: &Network, port: &str) -> String {
        let external = json!({"name": unique("public-"), "router:external": true});
        let external = Client::admin().await.network_with(external, &["203.0.113.0/24"]).await;
        let router = self.neutron("router", json!({"external_gateway_info": {"network_id": external.id}})).await;
        let path = format!("/v2.0/routers/{router}/add_router_interface");
        self.call(Method::PUT, "network", &path, json!({"subnet_id": network.subnets[0]})).await;
        let fields = json!({"floating_network_id": external.id, "port_id": port});
        text(&self.create("network", "/v2.0", "floatingip", fields).await["floating_ip_address"]).to_owned()
    }

    /// Runs an action such as `os-stop`, and waits for the status that it leads to.
    pub async fn act(&self, server: &str, action: &str, status: &str) {
        self.call(Method::POST, "compute", &format!("/servers/{server}/action"), json!({action: null})).await;
        self.wait_server(server, status, |server| server["status"] == status).await;
    }

    /// Returns once Nova answers 404.
    pub async fn delete_server(&self, server: &str) {
        let path = format!("/servers/{server}");
        self.call(Method::DELETE, "compute", &path, Value::Null).await;
        wait::until("the server to go", async || self.send(Method::GET, "compute", &path, Value::Null).await.0 == 404)
            .await;
    }

    pub async fn wait_server(&self, server: &str, what: &str, check: impl Fn(&Value) -> bool) {
        wait::value(&format!("server {server} to {what}"), async || {
            let server = self.get("compute", &format!("/servers/{server}")).await["server"].take();
            if check(&server) {
                return Ok(());
            }
            // Each read takes the one Nova process away from the work that is awaited.
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
            Err(server)
        })
        .await;
    }
}

impl Deref for Project {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

fn id(object: &Value) -> String {
    object["id"].as_str().expect("the object has an id").to_owned()
}
