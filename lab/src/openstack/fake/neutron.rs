use std::net::IpAddr;

use serde_json::{Value, json};

use super::octavia::{DEFAULT_GROUP, fault};
use super::store::{PROJECT, Port, subnet};
use super::{FakeOpenStack, State, no_route, page};
use crate::fake::{Request, Response};
use crate::node::text;

/// It lists only by id and address, which is how controllers ask.
pub fn answer(state: &mut State, request: &Request, path: &[&str]) -> Response {
    let query = request.query();
    let wanted = |filter: &'static str| query.iter().filter(move |(key, _)| key == filter).map(|(_, id)| id.as_str());
    let whole = wanted("fields").next().is_none();
    let mut shuffle = state.shuffle.as_mut().map(fastrand::Rng::fork);
    let store = &state.store;
    let mut items: Vec<(&str, String)> = match path {
        ["ports"]
            if wanted("fields").any(|field| field == "security_groups") && wanted("device_id").next().is_none() =>
        {
            let is_wanted = |port: &&Port| {
                let (groups, _) = state.balancers.groups_of(&port.id);
                let has = |group: &str| groups.as_array().is_some_and(|ids| ids.contains(&group.into()));
                wanted("id").any(|id| id == port.id) || wanted("security_groups").any(has)
            };
            let ports = store.ports().map(|(_, port)| port).filter(is_wanted);
            ports.map(|port| (port.id.as_str(), with_groups(state, port).to_string())).collect()
        }
        ["ports"] if wanted("device_id").any(|id| id == FakeOpenStack::ROUTER) => {
            vec![("router-port", state.router_port())]
        }
        ["ports"] => {
            let servers = wanted("device_id").filter_map(|id| store.server(id));
            let attached = servers.flat_map(|server| server.ports.iter().map(|port| (port, server.id.as_str())));
            let subports = wanted("id").filter_map(|id| Some((store.subports.get(id)?, "")));
            let addresses: Vec<IpAddr> =
                wanted("fixed_ips").filter_map(|filter| filter.split_once('=')?.1.parse().ok()).collect();
            let holders = store.ports_with_devices().take_while(|_| !addresses.is_empty());
            let holders = holders.filter(|(port, _)| port.addresses.iter().any(|ip| addresses.contains(ip)));
            let ports = attached.chain(subports).chain(holders);
            ports
                .map(|(port, device)| {
                    (port.id.as_str(), render(port, device, &state.pairs_of(&port.id), whole, shuffle.as_mut()))
                })
                .collect()
        }
        ["networks"] => {
            let network = |id| Some((id, json!({"id": id, "name": store.networks.get(id)?}).to_string()));
            wanted("id").filter_map(network).collect()
        }
        ["networks", id] => {
            return match store.networks.get(*id) {
                Some(name) => Response::json(200, &json!({"network": {"id": id, "name": name}})),
                None => Response::json(404, &json!({"NeutronError": {"type": "NetworkNotFound", "message": "None."}})),
            };
        }
        ["subnets"] => {
            let subnet = |id| {
                let range = store.subnets.get(id)?;
                let mode = range.addr().is_ipv6().then_some("slaac");
                let body = json!({"id": id, "name": "", "cidr": range, "enable_dhcp": true, "ipv6_address_mode": mode});
                Some((id, body.to_string()))
            };
            wanted("id").filter_map(subnet).collect()
        }
        ["subnets", id] if state.has_octavia => {
            return match store.subnets.get(*id).filter(|_| !state.wrong_project) {
                Some(range) => Response::json(200, &json!({"subnet": {"id": id, "name": "", "cidr": range}})),
                None => fault(404, "The subnet could not be found."),
            };
        }
        ["extensions"] => {
            let is_atomic = state.router.as_ref().is_some_and(|router| router.is_atomic);
            Vec::from_iter(is_atomic.then(|| ("extraroute-atomic", json!({"alias": "extraroute-atomic"}).to_string())))
        }
        _ => return no_route(),
    };
    for (id, record) in &mut items {
        *record = state.oddities.apply(id, std::mem::take(record));
    }
    if state.endless_ports && path == ["ports"] {
        let marker = state.calls.to_string();
        let items = vec![(marker.as_str(), items[0].1.clone()); 1000];
        return page(&state.base_url, request, "ports", &items, items.len());
    }
    let (marker, size) = (request.param("marker").unwrap_or_default(), state.page_size(request, usize::MAX));
    items.retain(|(id, _)| !state.wrong_project && *id > marker.as_str());
    items.sort_unstable();
    items.truncate(size);
    // A full page must end in its marker.
    if let Some(shuffle) = shuffle.as_mut().filter(|_| items.len() < size) {
        shuffle.shuffle(&mut items);
    }
    page(&state.base_url, request, path[0], &items, size)
}

/// Reads or sets a port's security groups and address pairs.
pub fn answer_for_port(state: &mut State, request: &Request, id: &str) -> Response {
    let Some((port, _)) = state.store.ports_with_devices().find(|(port, _)| port.id == id) else {
        return fault(404, "The port could not be found.");
    };
    if request.method == "PUT" {
        let (present, revision) = state.balancers.groups_of(id);
        if request.header("if-match").is_some_and(|asked| asked != format!("revision_number={revision}")) {
            return fault(412, "Constrained to another revision.");
        }
        let fields = request.json()["port"].take();
        if let Some(new) = fields["allowed_address_pairs"].as_array() {
            let Some(pairs) = state.router.as_mut().and_then(|router| router.pairs.as_mut()) else {
                return fault(400, "Unrecognized attribute(s) 'allowed_address_pairs'");
            };
            pairs.insert(id.to_owned(), new.clone());
        }
        let groups = fields.get("security_groups").cloned().unwrap_or(present);
        let exists = |id: &Value| id == DEFAULT_GROUP || state.balancers.records.contains_key(text(id));
        if !groups.as_array().is_some_and(|ids| ids.iter().all(exists)) {
            return fault(404, "The security group does not exist.");
        }
        state.balancers.port_groups.insert(id.to_owned(), (groups, revision + 1));
    }
    Response::json(200, &json!({"port": with_groups(state, port)}))
}

fn with_groups(state: &State, port: &Port) -> Value {
    let (groups, revision) = state.balancers.groups_of(&port.id);
    let addresses: Value = port.addresses.iter().map(|ip| json!({"ip_address": ip})).collect();
    json!({
        "id": port.id, "security_groups": groups, "revision_number": revision, "fixed_ips": addresses,
        "mac_address": port.mac, "allowed_address_pairs": state.pairs_of(&port.id),
    })
}

fn render(port: &Port, device: &str, pairs: &Value, whole: bool, shuffle: Option<&mut fastrand::Rng>) -> String {
    let Port { id, mac, network_id, .. } = port;
    let fixed = |&ip| format!(r#"{{"subnet_id": "{}", "ip_address": "{ip}"}}"#, subnet(network_id, ip).0);
    let mut fixed: Vec<String> = port.addresses.iter().map(fixed).collect();
    if let Some(shuffle) = shuffle {
        shuffle.shuffle(&mut fixed);
    }
    let owner = if device.is_empty() { "trunk:subport" } else { "compute:nova" };
    let mut body = format!(
        r#"{{"id": "{id}", "name": "", "status": "ACTIVE", "mac_address": "{mac}", "network_id": "{network_id}",
"device_id": "{device}", "device_owner": "{owner}", "fixed_ips": [{}], "allowed_address_pairs": {pairs}"#,
        fixed.join(", ")
    );
    if !port.subports.is_empty() {
        let subport = |(id, vlan)| json!({"port_id": id, "segmentation_id": vlan, "segmentation_type": "vlan"});
        let subports: Vec<_> = port.subports.iter().zip(100..).map(subport).collect();
        body += &format!(r#", "trunk_details": {}"#, json!({"trunk_id": id, "sub_ports": subports}));
    }
    if whole {
        body += &format!(
            r#", "tenant_id": "{PROJECT}", "project_id": "{PROJECT}", "admin_state_up": true, "extra_dhcp_opts": [],
"security_groups": [], "description": "", "binding:vnic_type": "normal", "port_security_enabled": true, "tags": [],
"created_at": "2026-01-01T00:00:00Z", "updated_at": "2026-01-01T00:00:00Z", "revision_number": 4"#
        );
    }
    body + "}"
}
