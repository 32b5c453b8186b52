//! What the drill for load balancers needs of the fake.

use std::net::IpAddr;
use std::time::Duration;

use serde_json::{Value, json};

use super::octavia::{DEFAULT_GROUP, Record};
use super::{FakeOpenStack, State};
use crate::balancers::{BalancerCloud, Kind, Observer, Route, Survey};
use crate::node::text;

impl BalancerCloud for FakeOpenStack {
    fn prepare_drill(&self, seed: u64) -> Vec<Kind> {
        let mut random = fastrand::Rng::with_seed(seed);
        let is_serial = random.u8(..4) == 0;
        let mut state = self.state();
        state.has_octavia = true;
        state.more_config = format!(
            "[LoadBalancer]\nfloating-network-id = public\nmanage-security-groups = true\n\
             provider-requires-serial-api-calls = {is_serial}\ncreate-monitor = true\n"
        );
        let balancers = &mut state.balancers;
        balancers.pending_time = Duration::from_millis(random.u64(..700));
        // Another cluster has Services of the same names.
        let pool = json!({"protocol": "TCP", "lb_algorithm": "ROUND_ROBIN", "members": [{"address": "10.9.0.1", "protocol_port": 30101}]});
        let listeners = json!([{"protocol": "TCP", "protocol_port": 80, "default_pool": pool}]);
        let name = "kube_service_other_default_s5";
        let balancer =
            balancers.create("loadbalancer", "", json!({"name": name, "tags": [name], "listeners": listeners}));
        let description = "Floating IP for Kubernetes external service default/s5 from cluster other";
        let address = |port| json!({"floating_network_id": "public", "description": description, "port_id": port});
        for (kind, fields) in [
            ("floatingip", address(Some(format!("vip-{}", balancer.expect("it is the first"))))),
            ("floatingip", address(None)),
            ("security_group", json!({"name": "lb-sg-0123-default-s5"})),
        ] {
            balancers.create(kind, "", fields).expect("it is no duplicate");
        }
        vec![if is_serial { Kind::SerialOctavia } else { Kind::Octavia }]
    }

    fn survey(&self) -> Survey {
        self.state().survey()
    }

    fn observe_writes(&self, observer: Observer) {
        self.state().observer = Some(observer);
    }
}

impl State {
    pub(super) fn survey(&self) -> Survey {
        let (mut survey, balancers) = (Survey::default(), &self.balancers);
        for (id, Record { kind, parent, fields }) in &balancers.records {
            survey.parts.insert(format!("the {kind} {fields}"));
            let is_unused = match kind.as_str() {
                "floatingip" => fields["port_id"].is_null(),
                "pool" => !balancers.records.contains_key(text(&fields["listener_id"])),
                _ => false,
            };
            survey.unused.extend(is_unused.then(|| id.clone()));
            if let Some(pool) = balancers.pool_of(fields).filter(|_| kind == "listener") {
                let service = text(&balancers.records[parent].fields["name"]).rsplit('_').next().unwrap_or_default();
                let port = serde_json::from_value(fields["protocol_port"].clone()).expect("a listener has a port");
                let machines =
                    balancers.children("member", text(&pool["id"])).filter_map(|member| self.reached(member));
                survey.routes.extend(machines.map(|machine| Route { service: service.to_owned(), port, machine }));
            }
        }
        let edited = balancers.port_groups.iter().filter(|(_, (groups, _))| *groups != json!([DEFAULT_GROUP]));
        survey.parts.extend(edited.map(|(port, (groups, _))| format!("the port {port} has the groups {groups}")));
        survey
    }

    /// The name of the member's machine, if a security group of its port lets the traffic in.
    fn reached(&self, member: &Value) -> Option<String> {
        let address: IpAddr = text(&member["address"]).parse().ok()?;
        let (server, port) = self.store.ports().find(|(_, port)| port.addresses.contains(&address))?;
        let (groups, _) = self.balancers.groups_of(&port.id);
        let mut rules =
            groups.as_array()?.iter().flat_map(|id| self.balancers.children("security_group_rule", text(id)));
        rules.any(|rule| rule["port_range_min"] == member["protocol_port"]).then(|| server.name.clone())
    }
}
