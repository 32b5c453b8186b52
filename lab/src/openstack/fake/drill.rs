//! What the drill and the tests of load balancers need of the fake.

use std::net::IpAddr;
use std::time::Duration;

use serde_json::{Value, json};

use super::octavia::{DEFAULT_GROUP, Record};
use super::{FakeOpenStack, State};
use crate::balancers::{BY_HAND, BalancerCloud, Flow, Kind, Observer, Survey};
use crate::fake::{FakeCloud, FakeMachine};
use crate::node::{items, text};

impl FakeOpenStack {
    /// `keys` go under `[LoadBalancer]`. Each write leaves its load balancer pending for `pending_time`.
    pub fn add_octavia(&self, keys: &str, pending_time: Duration) {
        let mut state = self.state();
        (state.has_octavia, state.balancers.pending_time) = (true, pending_time);
        state.more_config += &format!(
            "[LoadBalancer]\nfloating-network-id = public\nmanage-security-groups = true\ncreate-monitor = true\n{keys}\n"
        );
    }

    /// It has a floating IP and the tag `billing`. Gives its id.
    pub fn add_balancer_by_hand(&self) -> String {
        let balancers = &mut self.state().balancers;
        let fields = json!({"name": BY_HAND, "tags": ["billing"], "provider": "amphora"});
        let id = balancers.create("loadbalancer", "", fields).expect("it has no parts");
        let floating = json!({"floating_network_id": "public", "port_id": format!("vip-{id}")});
        balancers.create("floatingip", "", floating).expect("its port is free");
        id
    }

    /// `kind` is as in `listener`.
    pub fn records(&self, kind: &str) -> Vec<Value> {
        let state = self.state();
        state
            .balancers
            .records
            .values()
            .filter(|record| record.kind == kind)
            .map(|record| record.fields.clone())
            .collect()
    }

    /// With its parts.
    pub fn delete_record(&self, id: &str) {
        self.state().balancers.delete(id, true).expect("nothing holds it");
    }
}

impl BalancerCloud for FakeOpenStack {
    fn prepare_drill(&self, seed: u64) -> Vec<Kind> {
        let mut random = fastrand::Rng::with_seed(seed);
        let is_serial = random.u8(..4) == 0;
        let keys = format!("provider-requires-serial-api-calls = {is_serial}\nmax-shared-lb = 100");
        self.add_octavia(&keys, Duration::from_millis(random.u64(..700)));
        self.add_balancer_by_hand();
        let mut state = self.state();
        let balancers = &mut state.balancers;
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
        drop(state);

        self.put(&FakeMachine::new("stranger").nic("workers", &["10.10.99.1"]));
        self.add_router(&["workers", "storage"]);
        self.edit_router(|router| {
            router.is_atomic = random.bool();
            router.route("10.244.0.0/15", "10.10.99.2").route("10.99.0.0/24", "10.10.99.1");
        });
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
            let name = text(&fields["name"]);
            if name == BY_HAND {
                // Guests add their tags to it.
                survey.parts.extend(items(&fields["tags"]).map(|tag| format!("the tag {tag} of {name}")));
            } else {
                survey.parts.insert(format!("the {kind} {fields}"));
            }
            if kind == "loadbalancer" && self.has_floating_ip(id) {
                survey.shareable.insert(name.to_owned(), id.clone());
            }
            let is_unused = match kind.as_str() {
                "floatingip" => fields["port_id"].is_null(),
                "pool" => !balancers.records.contains_key(text(&fields["listener_id"])),
                _ => false,
            };
            survey.unused.extend(is_unused.then(|| id.clone()));
            if let Some(pool) = balancers.pool_of(fields).filter(|_| kind == "listener") {
                let owner = &balancers.records[parent].fields["name"];
                let user = fields["tags"].get(0).unwrap_or(owner);
                // A drill's guests are external.
                if user != owner && !self.has_floating_ip(parent) {
                    continue;
                }
                let service = text(user).rsplit('_').next().unwrap_or_default();
                let port = serde_json::from_value(fields["protocol_port"].clone()).expect("a listener has a port");
                let machines =
                    balancers.children("member", text(&pool["id"])).filter_map(|member| self.reached(member));
                survey.flows.extend(machines.map(|machine| Flow { service: service.to_owned(), port, machine }));
            }
        }
        let edited = balancers.port_groups.iter().filter(|(_, (groups, _))| *groups != json!([DEFAULT_GROUP]));
        survey.parts.extend(edited.map(|(port, (groups, _))| format!("the port {port} has the groups {groups}")));
        self.survey_routes(&mut survey);
        survey
    }

    fn has_floating_ip(&self, balancer: &str) -> bool {
        self.balancers.children("floatingip", "").any(|ip| ip["port_id"] == format!("vip-{balancer}"))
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
