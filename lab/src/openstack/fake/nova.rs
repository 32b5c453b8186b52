use std::cmp::Reverse;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::store::{PROJECT, Server, Store};
use super::{FakeOpenStack, State, fault, no_route, page};
use crate::fake::{Request, Response};

pub fn answer(state: &mut State, request: &Request, path: &[&str]) -> Response {
    let microversion = request.header("openstack-api-version").is_some();
    match path {
        _ if microversion && state.old_nova => fault(406, "computeFault", "Version 2.47 is not supported by the API."),
        ["servers", "detail"] => list(state, request, microversion),
        ["servers", id] => match state.store.server(id).filter(|server| server.status != "DELETED") {
            Some(server) if server.cell_down => fault(500, "computeFault", "Unexpected API Error."),
            Some(server) if !state.wrong_project => Response::new(
                200,
                "application/json",
                format!(r#"{{"server": {}}}"#, render(state, server, microversion)),
            ),
            _ => fault(404, "itemNotFound", &format!("Instance {id} could not be found.")),
        },
        ["flavors", id] => {
            let flavor = json!({"id": id, "name": FakeOpenStack::FLAVOR_NAME, "ram": 512, "vcpus": 1, "disk": 1});
            Response::json(200, &json!({"flavor": flavor}))
        }
        _ => no_route(),
    }
}

fn list(state: &State, request: &Request, microversion: bool) -> Response {
    let store = &state.store;
    if state.refuses_partial_listings && store.servers.values().any(|server| server.cell_down) {
        return fault(500, "computeFault", "Unexpected API Error.");
    }
    let by_update = request.param("sort_key").as_deref() == Some("updated_at");
    let rank = |key: u64| store.servers.get(&key).filter(|_| by_update).map_or(key, |server| server.updated);
    let before = match request.param("marker").map(|marker| store.keys.get(&marker)) {
        Some(None) => return fault(400, "badRequest", "marker not found"),
        marker => marker.flatten().map_or(u64::MAX, |&key| rank(key)),
    };
    let newest_first: Box<dyn Iterator<Item = &Server>> = match request.param("name") {
        None if !by_update => Box::new(store.servers.range(..before).rev().map(|(_, server)| server)),
        pattern => {
            let mut keys = named(store, pattern.as_deref().unwrap_or("^"));
            keys.retain(|&key| rank(key) < before);
            keys.sort_by_cached_key(|&key| Reverse(rank(key)));
            Box::new(keys.into_iter().map(|key| &store.servers[&key]))
        }
    };
    let with_deleted = request.param("changes-since").is_some();
    let shown =
        |server: &&Server| !state.wrong_project && !server.cell_down && (with_deleted || server.status != "DELETED");
    let size = state.page_size(request, 1000);
    let servers = newest_first.filter(shown).take(size);
    let items: Vec<_> = servers.map(|server| (server.id.as_str(), render(state, server, microversion))).collect();
    page(&state.base_url, request, "servers", &items, size)
}

/// Reads the patterns that controllers send: `^`, a name, and then nothing, `$` or an optional domain.
fn named(store: &Store, pattern: &str) -> Vec<u64> {
    let pattern = pattern.to_lowercase().replace('\\', "");
    let pattern = pattern.strip_prefix('^').expect("the fake reads only anchored patterns");
    let (stem, ending) = pattern.split_at(pattern.find(['(', '$']).unwrap_or(pattern.len()));
    let fits = |rest: &str| ending.is_empty() || rest.is_empty() || (ending == "([.].*)?$" && rest.starts_with('.'));
    let starting = store.names.range((stem.to_owned(), 0)..).take_while(|(name, _)| name.starts_with(stem));
    starting.filter(|(name, _)| fits(&name[stem.len()..])).map(|(_, key)| *key).collect()
}

fn render(state: &State, server: &Server, microversion: bool) -> String {
    let mut networks: IndexMap<&str, Vec<String>> = IndexMap::new();
    for port in server.ports.iter().take(server.cached) {
        networks.entry(&state.store.networks[&port.network_id]).or_default().extend(port.addresses.iter().map(|ip| {
            let (version, mac) = (if ip.is_ipv4() { 4 } else { 6 }, &port.mac);
            format!(
                r#"{{"version": {version}, "addr": "{ip}", "OS-EXT-IPS:type": "fixed", "OS-EXT-IPS-MAC:mac_addr": "{mac}"}}"#
            )
        }));
    }
    let entry = |(name, list): (&&str, &Vec<String>)| format!("{}: [{}]", Value::from(*name), list.join(", "));
    let addresses = networks.iter().map(entry).collect::<Vec<_>>().join(", ");
    let Server { id, status, flavor_name, .. } = server;
    let (name, url) = (Value::from(server.name.as_str()), &state.base_url);
    let flavor = match microversion {
        true => format!(r#""vcpus": 1, "ram": 512, "disk": 1, "original_name": "{flavor_name}", "extra_specs": {{}}"#),
        false => format!(r#""id": "{}", "links": []"#, FakeOpenStack::FLAVOR_ID),
    };
    let record = format!(
        r#"{{"id": "{id}", "name": {name}, "status": "{status}", "tenant_id": "{PROJECT}", "user_id": "{PROJECT}",
"metadata": {{}}, "hostId": "3e4c62f6d8c36cf114b3f38cf68c6f0b28451de321a7a267d680edc8",
"image": {{"id": "{IMAGE}", "links": [{{"rel": "bookmark", "href": "{url}/images/{IMAGE}"}}]}}, "flavor": {{{flavor}}},
"created": "2026-01-01T00:00:00Z", "updated": "2026-01-01T00:00:00Z", "addresses": {{{addresses}}},
"accessIPv4": "", "accessIPv6": "", "links": [{{"rel": "self", "href": "{url}/compute/v2.1/servers/{id}"}},
{{"rel": "bookmark", "href": "{url}/compute/servers/{id}"}}], "OS-DCF:diskConfig": "MANUAL", "progress": 0,
"OS-EXT-AZ:availability_zone": "nova", "config_drive": "", "key_name": null,
"OS-SRV-USG:launched_at": "2026-01-01T00:00:00.000000", "OS-SRV-USG:terminated_at": null,
"security_groups": [{{"name": "default"}}], "OS-EXT-STS:task_state": null, "OS-EXT-STS:vm_state": "active",
"OS-EXT-STS:power_state": 1, "os-extended-volumes:volumes_attached": []}}"#
    );
    state.oddities.apply(id, record)
}

const IMAGE: &str = "60f09b35-f210-45cb-93ba-143b920325e1";
