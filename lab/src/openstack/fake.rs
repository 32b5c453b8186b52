//! Keystone, Nova and Neutron on one port, with replies of the real ones' shape and size. A drill adds Octavia
//! and a router.

mod drill;
mod neutron;
mod nova;
mod octavia;
mod oddities;
mod router;
mod store;

use std::sync::{Arc, Mutex, MutexGuard};

use rustls::ServerConfig;
use serde_json::{Value, json};

use crate::Launch;
use crate::balancers::Observer;
use crate::fake::{FakeCloud, FakeMachine, FakeNic, FakeServer, Request, Response};
use octavia::Balancers;
use oddities::Oddities;
pub use oddities::RecordKind;
pub use router::Router;
use store::Store;

#[derive(Default)]
struct State {
    store: Store,
    base_url: String,
    /// Only the token of this generation is valid.
    generation: u32,
    throttle_every: Option<u32>,
    calls: u32,
    shuffle: Option<fastrand::Rng>,
    page_limit: Option<usize>,
    fail_later_pages: bool,
    wrong_project: bool,
    old_nova: bool,
    oddities: Oddities,
    refuses_partial_listings: bool,
    endless_ports: bool,
    access_rules: Option<&'static [&'static str]>,
    second_region: Option<&'static str>,
    has_octavia: bool,
    balancers: Balancers,
    router: Option<Router>,
    observer: Option<Observer>,
    more_config: String,
}

pub struct FakeOpenStack {
    server: FakeServer,
    state: Arc<Mutex<State>>,
}

impl FakeOpenStack {
    pub const PASSWORD: &str = "fake-password";
    pub const REGION: &str = "RegionOne";
    pub const FLAVOR_ID: &str = "7";
    pub const FLAVOR_NAME: &str = "m1.small";

    pub async fn start() -> Self {
        Self::start_with(None).await
    }

    /// With TLS, the config needs a `ca-file` added.
    pub async fn start_with(tls: Option<Arc<ServerConfig>>) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let server = FakeServer::start(tls, move |request| shared.lock().unwrap().answer(request)).await;
        state.lock().unwrap().base_url = server.url();
        Self { server, state }
    }

    /// A `cloud.conf` that logs in by password. More keys or sections can be appended.
    pub fn config(&self) -> String {
        let (url, region, password) = (self.server.url(), Self::REGION, Self::PASSWORD);
        format!(
            "[Global]\nauth-url = {url}/v3\nregion = {region}\nusername = demo\npassword = {password}\n\
             tenant-name = demo\ndomain-name = Default\n{}",
            self.state().more_config
        )
    }

    /// Caps the size of pages, as an operator can in Nova and Neutron.
    pub fn limit_pages(&self, limit: usize) {
        self.state().page_limit = Some(limit);
    }

    /// Makes Nova refuse every microversion.
    pub fn act_old(&self) {
        self.state().old_nova = true;
    }

    /// Overrides a server's status until it is [put](FakeCloud::put) again.
    pub fn set_status(&self, machine: &FakeMachine, status: &'static str) {
        self.state().store.edit(machine).status = status;
    }

    pub fn set_flavor_name(&self, machine: &FakeMachine, name: &'static str) {
        self.state().store.edit(machine).flavor_name = name;
    }

    /// Makes Nova's `addresses` show only the first `count` NICs, as when its cache lags behind Neutron.
    pub fn cache_only(&self, machine: &FakeMachine, count: usize) {
        self.state().store.edit(machine).cached = count;
    }

    /// Makes listings omit a server and reads of it fail, as when its cell is down.
    pub fn take_cell_down(&self, machine: &FakeMachine) {
        self.state().store.edit(machine).cell_down = true;
    }

    /// Makes listings fail while any cell is down, as with `list_records_by_skipping_down_cells = false`.
    pub fn refuse_partial_listings(&self) {
        self.state().refuses_partial_listings = true;
    }

    /// Makes each page of ports promise another, under a new marker.
    pub fn page_ports_for_ever(&self) {
        self.state().endless_ports = true;
    }

    /// Answers 401 outside these paths, as to an application credential with access rules. `*` is any one segment.
    pub fn set_access_rules(&self, paths: &'static [&'static str]) {
        self.state().access_rules = Some(paths);
    }

    /// Lists another region in the catalog of Keystone v3, after [`Self::REGION`]. It has no servers to offer.
    pub fn add_region(&self, name: &'static str) {
        self.state().second_region = Some(name);
    }

    /// Makes the first NIC a trunk, with this subport.
    pub fn add_subport(&self, machine: &FakeMachine, nic: &FakeNic) {
        self.state().store.add_subport(machine, nic);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl FakeCloud for FakeOpenStack {
    fn provider(&self) -> &'static str {
        "openstack"
    }

    fn launch(&self) -> Launch {
        super::launch(&self.config())
    }

    fn server(&self) -> &FakeServer {
        &self.server
    }

    fn put(&self, machine: &FakeMachine) {
        let State { store, balancers, .. } = &mut *self.state();
        store.put(machine);
        balancers.port_groups.retain(|id, _| store.ports().any(|(_, port)| port.id == *id));
    }

    fn remove(&self, machine: &FakeMachine) {
        self.state().store.remove(machine);
    }

    fn provider_id(&self, machine: &FakeMachine) -> String {
        format!("openstack:///{}", machine.uuid())
    }

    fn throttle_every(&self, n: Option<u32>) {
        self.state().throttle_every = n;
    }

    fn reorder_lists(&self, seed: Option<u64>) {
        self.state().shuffle = seed.map(fastrand::Rng::with_seed);
    }

    fn fail_later_pages(&self, on: bool) {
        self.state().fail_later_pages = on;
    }

    fn expire_credentials(&self) {
        self.state().generation += 1;
    }

    fn spoil_record(&self, machine: &FakeMachine, on: bool) {
        self.state().oddities.set_null_status(machine.uuid(), on);
    }

    fn wrong_project(&self, on: bool) {
        self.state().wrong_project = on;
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Response {
        self.calls += 1;
        if self.throttle_every.is_some_and(|n| self.calls.is_multiple_of(n)) {
            return fault(429, "overLimit", "This request was rate-limited.").header("retry-after", "0");
        }
        let path: Vec<&str> = request.path().split('/').filter(|segment| !segment.is_empty()).collect();
        match path.as_slice() {
            ["v3", "auth", "tokens"] | ["v2.0", "tokens"] => self.log_in(request),
            ["compute", "v2.1"] => Response::json(200, &json!({"version": {"id": "v2.1", "status": "CURRENT"}})),
            ["network"] => Response::json(200, &json!({"versions": [{"id": "v2.0", "status": "CURRENT"}]})),
            ["load-balancer"] => Response::json(200, &json!({"versions": [{"id": "v2.0"}, {"id": "v2.28"}]})),
            _ if request.header("x-auth-token") != Some(&self.token()) => unauthorised(),
            [_service, rest @ ..] if !self.allows(rest) => unauthorised(),
            _ if self.fail_later_pages && request.param("marker").is_some() => {
                fault(500, "computeFault", "Unexpected API Error.")
            }
            ["compute", "v2.1", rest @ ..] => nova::answer(self, request, rest),
            ["load-balancer", "v2.0", "lbaas", rest @ ..] | ["network", "v2.0", rest @ ..] if takes_writes(rest) => {
                self.answer_and_observe(request, rest)
            }
            ["network", "v2.0", rest @ ..] => neutron::answer(self, request, rest),
            _ => no_route(),
        }
    }

    fn answer_and_observe(&mut self, request: &Request, path: &[&str]) -> Response {
        let is_read = request.method == "GET";
        let response = match path {
            ["routers", rest @ ..] => self.answer_for_router(request, rest),
            _ if self.wrong_project && !is_read => return octavia::fault(404, "Not found."),
            _ if self.wrong_project => return Balancers::default().answer(request, path),
            ["ports", id] => neutron::answer_for_port(self, request, id),
            _ => self.balancers.answer(request, path),
        };
        if let Some(observer) = self.observer.as_ref().filter(|_| !is_read) {
            observer(self.survey());
        }
        response
    }

    fn allows(&self, path: &[&str]) -> bool {
        let fits = |rule: &&str| {
            let rule: Vec<&str> = rule.split('/').skip(1).collect();
            rule.len() == path.len() && rule.iter().zip(path).all(|(wanted, given)| *wanted == "*" || wanted == given)
        };
        self.access_rules.is_none_or(|rules| rules.iter().any(fits))
    }

    fn token(&self) -> String {
        format!("fake-token-{}", self.generation)
    }

    fn log_in(&self, request: &Request) -> Response {
        let auth = &request.json()["auth"];
        let passwords = [&auth["identity"]["password"]["user"]["password"], &auth["passwordCredentials"]["password"]];
        if !passwords.iter().any(|password| *password == FakeOpenStack::PASSWORD) {
            return unauthorised();
        }
        let (region, expiry) = (FakeOpenStack::REGION, "2100-01-01T00:00:00.000000Z");
        let catalog = |endpoint: &dyn Fn(String) -> Value| {
            [("compute", "compute/v2.1"), ("network", "network")]
                .map(|(kind, path)| json!({"type": kind, "endpoints": [endpoint(format!("{}/{path}", self.base_url))]}))
        };
        if request.path().starts_with("/v2.0") {
            let catalog = catalog(&|url| json!({"region": region, "publicURL": url}));
            return Response::json(200, &json!({"access": {"token": {"id": self.token()}, "serviceCatalog": catalog}}));
        }
        let endpoint = |region, url| json!({"interface": "public", "region": region, "region_id": region, "url": url});
        let mut catalog = Vec::from(catalog(&|url| endpoint(region, url)));
        if let Some(second) = self.second_region {
            catalog
                .push(json!({"type": "compute", "endpoints": [endpoint(second, format!("{}/none", self.base_url))]}));
        }
        if self.has_octavia {
            let url = format!("{}/load-balancer", self.base_url);
            catalog.push(json!({"type": "load-balancer", "endpoints": [endpoint(region, url)]}));
        }
        let token =
            json!({"catalog": catalog, "expires_at": expiry, "project": {"id": store::PROJECT, "name": "demo"}});
        Response::json(201, &json!({"token": token})).header("x-subject-token", &self.token())
    }

    fn page_size(&self, request: &Request, most: usize) -> usize {
        let asked = request.param("limit").and_then(|limit| limit.parse().ok());
        [asked, self.page_limit, self.fail_later_pages.then_some(2)].into_iter().flatten().fold(most, usize::min)
    }
}

fn takes_writes(path: &[&str]) -> bool {
    let octavia = ["loadbalancers", "listeners", "pools", "healthmonitors"];
    let neutron = ["floatingips", "security-groups", "security-group-rules"];
    matches!(path, ["ports", _] | ["routers", _, ..])
        || path.first().is_some_and(|first| octavia.contains(first) || neutron.contains(first))
}

/// A page of a collection. As in the real services, a full page has a `next` link even if it is the last.
fn page(base_url: &str, request: &Request, collection: &str, items: &[(&str, String)], size: usize) -> Response {
    let bodies: Vec<&str> = items.iter().map(|(_, body)| body.as_str()).collect();
    let links = items.last().filter(|_| items.len() == size).map_or(String::new(), |(marker, _)| {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(request.query().iter().filter(|(key, _)| key != "marker")).append_pair("marker", marker);
        let href = format!("{base_url}{}?{}", request.path(), query.finish());
        format!(r#", "{collection}_links": [{{"rel": "next", "href": "{href}"}}]"#)
    });
    Response::new(200, "application/json", format!(r#"{{"{collection}": [{}]{links}}}"#, bodies.join(", ")))
}

fn fault(status: u16, kind: &str, message: &str) -> Response {
    Response::json(status, &json!({kind: {"code": status, "message": message}}))
}

fn unauthorised() -> Response {
    fault(401, "error", "The request you have made requires authentication.")
}

fn no_route() -> Response {
    Response::json(404, &json!({"message": "The resource could not be found.", "code": "404 Not Found"}))
}
