//! Reads and writes a project's load balancers behind the controller's back.

use super::*;

pub fn stock_name(service: &str) -> String {
    format!("kube_service_kubernetes_default_{service}")
}

/// One listener, with its pool and the pool's members, ordered by name.
#[derive(Debug)]
pub struct Lane {
    pub listener: Value,
    pub pool: Value,
    pub members: Vec<Value>,
}

impl Lane {
    /// Each as `NAME ADDRESS:PORT`.
    pub fn targets(&self) -> Vec<String> {
        let target = |member: &Value| {
            format!("{} {}:{}", text(&member["name"]), text(&member["address"]), member["protocol_port"])
        };
        self.members.iter().map(target).collect()
    }

    pub fn of_members(&self, field: &str) -> Vec<Value> {
        self.members.iter().map(|member| member[field].clone()).collect()
    }

    /// As in `TCP 80 to PROXY`.
    pub fn protocols(&self) -> String {
        let Self { listener, pool, .. } = self;
        format!("{} {} to {}", text(&listener["protocol"]), listener["protocol_port"], text(&pool["protocol"]))
    }
}

impl Site {
    pub async fn octavia(&self, method: Method, path: &str, body: Value) -> Value {
        self.project.call(method, "load-balancer", &format!("/v2.0/lbaas/{path}"), body).await
    }

    /// `path` ends in a collection, with any query.
    async fn listed(&self, path: &str, collection: &str) -> Vec<Value> {
        items(&self.octavia(Method::GET, path, Value::Null).await[collection]).to_vec()
    }

    pub async fn balancers(&self) -> Vec<Value> {
        self.listed("loadbalancers", "loadbalancers").await
    }

    /// The only one with the Service's name.
    pub async fn balancer(&self, service: &str) -> Value {
        let mut found = self.listed(&format!("loadbalancers?name={}", stock_name(service)), "loadbalancers").await;
        assert_eq!(found.len(), 1, "{found:?}");
        found.remove(0)
    }

    pub async fn wait_active(&self, id: &Value) -> Value {
        patiently("the load balancer to be ACTIVE", async || {
            let balancer =
                self.octavia(Method::GET, &format!("loadbalancers/{}", text(id)), Value::Null).await["loadbalancer"]
                    .take();
            if balancer["provisioning_status"] == "ACTIVE" { Ok(balancer) } else { Err(balancer) }
        })
        .await
    }

    /// By port. It fails if a pool has no listener.
    pub async fn lanes(&self, balancer: &Value) -> Vec<Lane> {
        let filter = format!("?loadbalancer_id={}", text(&balancer["id"]));
        let mut listeners = self.listed(&format!("listeners{filter}"), "listeners").await;
        let pools = self.listed(&format!("pools{filter}"), "pools").await;
        assert_eq!(pools.len(), listeners.len(), "{pools:?} {listeners:?}");
        listeners.sort_by_key(|listener| listener["protocol_port"].as_u64());
        let mut lanes = Vec::new();
        for listener in listeners {
            let pool = pools.iter().find(|pool| pool["id"] == listener["default_pool_id"]).expect("a pool").clone();
            let mut members = self.listed(&format!("pools/{}/members", text(&pool["id"])), "members").await;
            members.sort_by_key(|member| member["name"].to_string());
            lanes.push(Lane { listener, pool, members });
        }
        lanes
    }

    pub async fn only_lane(&self, balancer: &Value) -> Lane {
        let mut lanes = self.lanes(balancer).await;
        assert_eq!(lanes.len(), 1);
        lanes.remove(0)
    }

    pub async fn monitor(&self, lane: &Lane) -> Value {
        let path = format!("healthmonitors/{}", text(&lane.pool["healthmonitor_id"]));
        self.octavia(Method::GET, &path, Value::Null).await["healthmonitor"].take()
    }

    pub async fn floating_ips(&self) -> Vec<Value> {
        items(&self.project.get("network", "/v2.0/floatingips").await["floatingips"]).to_vec()
    }

    /// Those that Neutron and Octavia did not make by themselves.
    pub async fn security_groups(&self) -> Vec<Value> {
        let groups = self.project.get("network", "/v2.0/security-groups").await;
        items(&groups["security_groups"])
            .iter()
            .filter(|group| text(&group["name"]).starts_with("lb-sg-"))
            .cloned()
            .collect()
    }

    pub async fn is_in_group(&self, port: &str, group: &Value) -> bool {
        let port = self.project.get("network", &format!("/v2.0/ports/{port}")).await;
        items(&port["port"]["security_groups"]).contains(&group["id"])
    }

    pub async fn assert_nothing_is_left(&self) {
        let ports = self.project.get("network", "/v2.0/ports?device_owner=Octavia").await;
        let left = [
            self.balancers().await,
            self.floating_ips().await,
            self.security_groups().await,
            items(&ports["ports"]).to_vec(),
        ];
        assert_eq!(left.concat(), [Value::Null; 0]);
    }
}

/// Fails unless `object` has each of the fields of `expected`.
#[track_caller]
pub fn assert_has(object: &Value, expected: Value) {
    for (field, value) in expected.as_object().expect("an object") {
        assert_eq!(object[field], *value, "{field} of {object:#}");
    }
}
