//! Load balancers that release 0.1.0 built on a real Octavia. The README beside the recording says how it was made.
//!
//! These tests also use that release's Rust interface.

use std::net::IpAddr;

use mooring_cloud::Balancer;
use mooring_cloud::balancer::{Backend, Ingress, Port, Service};
use mooring_core::Family;
use mooring_lab::fake::{Request, Response};

use super::*;

fn read(name: &str) -> String {
    let folder = mooring_lab::repository().join("crates/mooring/tests/released/0.1.0/octavia");
    std::fs::read_to_string(folder.join(name)).unwrap()
}

fn recorded(name: &str) -> Value {
    serde_json::from_str(&read(name)).unwrap()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn ip(value: &Value) -> IpAddr {
    text(value).parse().unwrap()
}

fn port_number(value: &Value) -> Option<u16> {
    value.as_u64().map(|number| number.try_into().unwrap())
}

/// Serves these collections of the recording, under the recorded config.
async fn serve(collections: &[&str]) -> (FakeServer, Arc<dyn Balancer>) {
    let cloud = recorded("cloud.json");
    let mut state = fake::State::default();
    for &collection in collections {
        state.all(collection).extend_from_slice(items(&cloud[collection]));
    }
    let state = Mutex::new(state);
    // The fake has room for one pool's members, and the recording has them by pool.
    let answer = move |request: &Request| match request.path().split_once("/lbaas/") {
        Some((_, path)) if path.ends_with("/members") => Response::json(200, &json!({"members": cloud[path]})),
        _ => state.lock().unwrap().answer(request),
    };
    let server = FakeServer::start(None, answer).await;
    let file = config(&server, &read("load-balancer.conf"));
    let context = Context { config: Some(file.path().into()), ..Context::default() };
    (server, mooring_octavia::connect(&context).unwrap().unwrap())
}

fn service(object: &Value) -> Service {
    let (metadata, spec) = (&object["metadata"], &object["spec"]);
    let port = |port: &Value| Port {
        protocol: [Protocol::Tcp, Protocol::Udp, Protocol::Sctp]
            .into_iter()
            .find(|protocol| port["protocol"] == protocol.name())
            .unwrap(),
        port: port_number(&port["port"]).unwrap(),
        node_port: port_number(&port["nodePort"]),
    };
    let ingress = |entry: &Value| match entry["hostname"].as_str() {
        Some(hostname) => Ingress::Hostname(hostname.to_owned()),
        None => Ingress::Ip { ip: ip(&entry["ip"]), proxied: entry["ipMode"] == "Proxy" },
    };
    Service {
        cluster: "kubernetes".into(),
        namespace: text(&metadata["namespace"]).into(),
        name: text(&metadata["name"]).into(),
        uid: text(&metadata["uid"]).into(),
        annotations: serde_json::from_value(metadata["annotations"].clone()).unwrap(),
        ports: items(&spec["ports"]).iter().map(port).collect(),
        family: Family::parse(text(&spec["ipFamilies"][0])).unwrap(),
        dual_stack: false,
        requested_ip: spec["loadBalancerIP"].as_str().map(str::to_owned),
        source_ranges: items(&spec["loadBalancerSourceRanges"]).iter().map(|range| text(range).into()).collect(),
        client_affinity: spec["sessionAffinity"] == "ClientIP",
        health_check_port: port_number(&spec["healthCheckNodePort"]),
        ingress: items(&object["status"]["loadBalancer"]["ingress"]).iter().map(ingress).collect(),
    }
}

fn services() -> Vec<Service> {
    let services: Vec<_> = items(&recorded("services.json")).iter().map(service).collect();
    assert!(!services.is_empty());
    services
}

fn nic(port: &Value) -> Nic {
    let address = |fixed: &Value| Address {
        subnet: Some(Named::new(text(&fixed["subnet_id"]), "")),
        ..Address::new(ip(&fixed["ip_address"]))
    };
    let addresses = items(&port["fixed_ips"]).iter().map(address).collect();
    Nic { id: text(&port["id"]).into(), addresses, ..Nic::default() }
}

fn backend(node: &Value, ports: &[Value]) -> Backend {
    let (_, server) = text(&node["spec"]["providerID"]).rsplit_once('/').unwrap();
    let labels: BTreeMap<String, String> = serde_json::from_value(node["metadata"]["labels"].clone()).unwrap();
    let internal = items(&node["status"]["addresses"]).iter().filter(|entry| entry["type"] == "InternalIP");
    Backend {
        name: text(&node["metadata"]["name"]).into(),
        initialised: true,
        excluded: None,
        labels: Arc::new(labels),
        addresses: internal.map(|entry| NodeAddress::new(AddressType::InternalIP, text(&entry["address"]))).collect(),
        wiring: Wiring::Known(ports.iter().filter(|port| port["device_id"] == server).map(nic).collect()),
    }
}

fn backends() -> Vec<Backend> {
    let cloud = recorded("cloud.json");
    items(&recorded("nodes.json")).iter().map(|node| backend(node, items(&cloud["ports"]))).collect()
}

#[tokio::test]
async fn each_is_adopted_with_no_change_to_the_cloud_or_the_service() {
    let octavia = ["loadbalancers", "listeners", "pools", "healthmonitors"];
    let neutron = ["floatingips", "security_groups", "ports", "subnets"];
    let (_server, balancer) = serve(&[octavia, neutron].concat()).await;
    for service in services() {
        let plan = balancer.plan(&service, Goal::Present, &backends()).await.unwrap();
        let report = plan.report();
        assert_eq!(report.changes, NOTHING, "{}", service.name);
        assert!(report.obstacle.is_none() && report.warnings.is_empty(), "{report:#?}");
        assert_eq!(report.id.as_ref(), service.annotations.get("loadbalancer.openstack.org/load-balancer-id"));
        assert_eq!(report.ingress.as_slice(), service.ingress, "{}", service.name);
        for (&key, value) in &report.annotations {
            assert_eq!(value.as_ref(), service.annotations.get(key), "{key} of {}", service.name);
        }
    }
    assert_eq!(balancer.orphans("kubernetes", &services()).await.unwrap(), []);
}

#[tokio::test]
async fn each_service_asks_an_empty_project_for_the_load_balancer_that_the_release_asked_for() {
    let creates = recorded("creates.json");
    for service in services() {
        let (server, balancer) = serve(&["subnets"]).await;
        let step = balancer.plan(&service, Goal::Present, &backends()).await.unwrap().advance().await;
        assert!(matches!(step, Step::Applied(_)), "{step:?}");
        assert_eq!(server.requests().last().unwrap().json(), creates[&service.name], "{}", service.name);
    }
}
