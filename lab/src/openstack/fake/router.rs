//! One router with its routes, and the ports' allowed address pairs.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde_json::{Value, json};

use super::{FakeOpenStack, State};
use crate::balancers::Survey;
use crate::fake::{FakeMachine, Request, Response};
use crate::node::{items, text};

#[derive(Clone, Debug)]
pub struct Router {
    /// It has an interface on each subnet of the networks with these names.
    pub networks: Vec<String>,
    /// Each destination and next hop, as text.
    pub routes: BTreeSet<(String, String)>,
    pub max_routes: usize,
    /// Whether the cloud has the extension `extraroute-atomic`.
    pub is_atomic: bool,
    /// By port. `None` if the cloud lacks the extension.
    pub pairs: Option<BTreeMap<String, Vec<Value>>>,
    revision: u64,
}

impl FakeOpenStack {
    pub const ROUTER: &str = "0a1b2c3d-0000-4000-8000-00000000ca5e";

    /// Adds the router, with Neutron's default quota, and names it in the [`config`](Self::config).
    pub fn add_router(&self, networks: &[&str]) {
        let mut state = self.state();
        state.more_config += &format!("[Route]\nrouter-id = {}\n", Self::ROUTER);
        state.router = Some(Router {
            networks: networks.iter().map(|&name| name.to_owned()).collect(),
            routes: BTreeSet::new(),
            max_routes: 30,
            is_atomic: true,
            pairs: Some(BTreeMap::new()),
            revision: 1,
        });
    }

    pub fn edit_router<T>(&self, edit: impl FnOnce(&mut Router) -> T) -> T {
        edit(self.state().router.as_mut().expect("the router was added"))
    }

    pub fn port_id(&self, machine: &FakeMachine, nic: usize) -> String {
        self.state().store.edit(machine).ports[nic].id.clone()
    }
}

impl Router {
    pub fn route(&mut self, destination: &str, hop: &str) -> &mut Self {
        self.routes.insert((destination.to_owned(), hop.to_owned()));
        self
    }

    /// The addresses of a port's pairs.
    pub fn pairs_of(&self, port: &str) -> Vec<String> {
        let pairs = self.pairs.as_ref().and_then(|pairs| pairs.get(port));
        pairs.into_iter().flatten().map(|pair| text(&pair["ip_address"]).to_owned()).collect()
    }
}

fn refuse(status: u16, kind: &str, message: &str) -> Response {
    Response::json(status, &json!({"NeutronError": {"type": kind, "message": message, "detail": ""}}))
}

impl State {
    pub(super) fn answer_for_router(&mut self, request: &Request, path: &[&str]) -> Response {
        let subnets: Vec<_> = self.router_subnets().map(|(_, range)| range).collect();
        let is_visible = path.first() == Some(&FakeOpenStack::ROUTER) && !self.wrong_project;
        let Some(router) = self.router.as_mut().filter(|_| is_visible) else {
            return refuse(404, "RouterNotFound", "The router could not be found");
        };
        if request.method == "PUT" {
            let named = |route: &Value| (text(&route["destination"]).to_owned(), text(&route["nexthop"]).to_owned());
            let named: BTreeSet<_> = items(&request.json()["router"]["routes"]).map(named).collect();
            let routes = match path.get(1).copied() {
                Some("add_extraroutes") if router.is_atomic => &router.routes | &named,
                Some("remove_extraroutes") if router.is_atomic => &router.routes - &named,
                Some(_) => return super::no_route(),
                None => named,
            };
            let is_connected =
                |hop: &String| hop.parse().is_ok_and(|ip: IpAddr| subnets.iter().any(|own| own.contains(&ip)));
            if request.header("if-match").is_some_and(|asked| asked != format!("revision_number={}", router.revision)) {
                return refuse(412, "RevisionNumberConstraintFailed", "Constrained to another revision.");
            } else if routes.len() > router.max_routes {
                let message = format!("The number of routes exceeds the maximum {}.", router.max_routes);
                return refuse(400, "RoutesExhausted", &message);
            } else if !routes.iter().all(|(_, hop)| is_connected(hop)) {
                return refuse(400, "InvalidRoutes", "The nexthop is not connected with router");
            }
            (router.routes, router.revision) = (routes, router.revision + 1);
        }
        let routes: Value = router.routes.iter().map(|(to, hop)| json!({"destination": to, "nexthop": hop})).collect();
        let record =
            json!({"id": path[0], "routes": routes, "revision_number": router.revision, "external_gateway_info": null});
        Response::json(200, &json!({"router": record}))
    }

    /// The id and the range of each.
    fn router_subnets(&self) -> impl Iterator<Item = (String, ipnet::IpNet)> {
        let networks = self.router.iter().flat_map(|router| &router.networks);
        networks.flat_map(|name| self.store.subnets_of(name))
    }

    pub(super) fn router_port(&self) -> String {
        let fixed = |(id, range): (String, ipnet::IpNet)| json!({"subnet_id": id, "ip_address": range.broadcast()});
        let fixed_ips: Value = self.router_subnets().map(fixed).collect();
        let (device_id, device_owner) = (FakeOpenStack::ROUTER, "network:router_interface");
        json!({"id": "router-port", "device_id": device_id, "device_owner": device_owner, "fixed_ips": fixed_ips})
            .to_string()
    }

    /// `null` if the cloud has no pairs.
    pub(super) fn pairs_of(&self, port: &str) -> Value {
        match self.router.as_ref().map(|router| router.pairs.as_ref()) {
            Some(pairs) => json!(pairs.map(|pairs| pairs.get(port).cloned().unwrap_or_default())),
            None => json!([]),
        }
    }

    pub(super) fn survey_routes(&self, survey: &mut Survey) {
        let Some(router) = &self.router else { return };
        for (destination, hop) in &router.routes {
            let ip: IpAddr = hop.parse().expect("a next hop is an address");
            let holder = self.store.ports().find(|(_, port)| port.addresses.contains(&ip));
            let is_open = holder.is_some_and(|(_, port)| router.pairs_of(&port.id).contains(destination));
            let machine = holder.map(|(server, _)| (&*server.name, ip));
            survey.add_route(destination.parse().expect("a destination is a range"), hop, machine, is_open);
        }
        for (_, port) in self.store.ports() {
            let is_routed =
                |pair: &String| port.addresses.iter().any(|ip| router.routes.contains(&(pair.clone(), ip.to_string())));
            let unused = router.pairs_of(&port.id).into_iter().filter(|pair| !is_routed(pair));
            survey.unused.extend(unused.map(|pair| format!("the pair {pair} of {}", port.id)));
        }
    }
}
