//! Carries changes out. Nothing else writes to Octavia or Neutron.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use mooring_cloud::{Backoff, FailedTry, Retry, lock};
use mooring_openstack::api::{Call, CallError, Method, Service, Session};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::change::{NewFloatingIp, Write};
use crate::errors::is_absent;

/// How often a port is read and written before others' edits count as a failure.
const PORT_EDIT_TRIES: u32 = 5;

#[derive(Clone)]
pub(crate) struct Writer {
    pub session: Session,
    /// The UIDs of the Services whose load balancer Octavia has refused to create.
    refused: Arc<Mutex<HashSet<String>>>,
}

fn octavia(name: &'static str, method: Method, path: &[&str]) -> Call {
    Call::new(name, method, Service::LOAD_BALANCER, &[&["lbaas"], path].concat())
}

fn neutron(name: &'static str, method: Method, path: &[&str]) -> Call {
    Call::new(name, method, Service::NETWORK, path)
}

/// `{kind: fields}`, with the id of the parent among the fields.
fn child(kind: &str, fields: &impl Serialize, parent: &str, id: &str) -> Value {
    let mut body = json!({kind: fields});
    body[kind][parent] = id.into();
    body
}

/// Leaves out the fields that are not set, which an API may refuse or take for "clear this".
fn set_fields<const N: usize>(fields: [(&str, Option<Value>); N]) -> Value {
    fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

impl Writer {
    pub fn new(session: Session) -> Self {
        Self { session, refused: Arc::default() }
    }

    pub fn note_refusal_to_create(&self, service_uid: &str) {
        self.refused().insert(service_uid.to_owned());
    }

    pub fn has_refused_to_create(&self, service_uid: &str) -> bool {
        self.refused().contains(service_uid)
    }

    pub fn forget(&self, service_uid: &str) {
        self.refused().remove(service_uid);
    }

    fn refused(&self) -> MutexGuard<'_, HashSet<String>> {
        lock(&self.refused)
    }

    pub async fn write(&self, write: &Write) -> Result<(), CallError> {
        const POST: Method = Method::POST;
        const PUT: Method = Method::PUT;
        const DELETE: Method = Method::DELETE;
        let call = match write {
            Write::CreateBalancer(new) => {
                octavia("create_load_balancer", POST, &["loadbalancers"]).json(&json!({"loadbalancer": new}))
            }
            Write::TagBalancer { id, tags } => octavia("update_load_balancer", PUT, &["loadbalancers", id])
                .json(&json!({"loadbalancer": {"tags": tags}})),
            Write::DeleteBalancer { id, cascade } => {
                let call = octavia("delete_load_balancer", DELETE, &["loadbalancers", id]);
                return self.delete(call.query_each("cascade", cascade.then_some("true"))).await;
            }
            Write::CreateListener { balancer, listener } => octavia("create_listener", POST, &["listeners"])
                .json(&child("listener", listener, "loadbalancer_id", balancer)),
            Write::UpdateListener { id, settings } => {
                octavia("update_listener", PUT, &["listeners", id]).json(&json!({"listener": settings}))
            }
            Write::DeleteListener { id } => {
                return self.delete(octavia("delete_listener", DELETE, &["listeners", id])).await;
            }
            Write::CreatePool { listener, pool } => {
                octavia("create_pool", POST, &["pools"]).json(&child("pool", pool, "listener_id", listener))
            }
            Write::UpdatePool { id, method, persistence } => {
                let pool = set_fields([
                    ("lb_algorithm", method.as_ref().map(|method| json!(method))),
                    ("session_persistence", persistence.as_ref().map(|persistence| json!(persistence))),
                ]);
                octavia("update_pool", PUT, &["pools", id]).json(&json!({"pool": pool}))
            }
            Write::DeletePool { id } => return self.delete(octavia("delete_pool", DELETE, &["pools", id])).await,
            Write::SetMembers { pool, members } => {
                octavia("set_members", PUT, &["pools", pool, "members"]).json(&json!({"members": members}))
            }
            Write::AddMember { pool, member } => {
                octavia("create_member", POST, &["pools", pool, "members"]).json(&json!({"member": member}))
            }
            Write::DeleteMember { pool, id } => {
                return self.delete(octavia("delete_member", DELETE, &["pools", pool, "members", id])).await;
            }
            Write::CreateMonitor { pool, monitor } => octavia("create_monitor", POST, &["healthmonitors"])
                .json(&child("healthmonitor", monitor, "pool_id", pool)),
            Write::UpdateMonitor { id, settings } => {
                octavia("update_monitor", PUT, &["healthmonitors", id]).json(&json!({"healthmonitor": settings}))
            }
            Write::DeleteMonitor { id } => {
                return self.delete(octavia("delete_monitor", DELETE, &["healthmonitors", id])).await;
            }
            Write::CreateFloatingIp(new) => return self.create_floating_ip(new).await,
            Write::MoveFloatingIp { id, port } => {
                neutron("update_floating_ip", PUT, &["floatingips", id]).json(&json!({"floatingip": {"port_id": port}}))
            }
            Write::DeleteFloatingIp { id } => {
                return self.delete(neutron("delete_floating_ip", DELETE, &["floatingips", id])).await;
            }
            Write::CreateSecurityGroup { name, description } => {
                neutron("create_security_group", POST, &["security-groups"])
                    .json(&json!({"security_group": {"name": name, "description": description}}))
            }
            Write::DeleteSecurityGroup { id } => {
                return self.delete(neutron("delete_security_group", DELETE, &["security-groups", id])).await;
            }
            Write::CreateRule { group, rule } => neutron("create_security_group_rule", POST, &["security-group-rules"])
                .json(&child("security_group_rule", rule, "security_group_id", group)),
            Write::DeleteRule { id } => {
                return self.delete(neutron("delete_security_group_rule", DELETE, &["security-group-rules", id])).await;
            }
            Write::SetPortInGroup { port, group, is_member } => {
                return done_if_absent(self.edit_port(port, group, *is_member).await);
            }
        };
        self.session.send(&call).await.map(drop)
    }

    async fn delete(&self, call: Call) -> Result<(), CallError> {
        done_if_absent(self.session.send(&call).await.map(drop))
    }

    async fn create_floating_ip(&self, new: &NewFloatingIp) -> Result<(), CallError> {
        let mut subnets = new.subnets.iter();
        loop {
            let fields = set_fields([
                ("floating_network_id", Some(json!(new.network))),
                ("description", Some(json!(new.description))),
                ("subnet_id", subnets.next().map(|subnet| json!(subnet))),
                ("floating_ip_address", new.address.map(|address| json!(address))),
                ("port_id", new.port.as_ref().map(|port| json!(port))),
            ]);
            let call =
                neutron("create_floating_ip", Method::POST, &["floatingips"]).json(&json!({"floatingip": fields}));
            match self.session.send(&call).await {
                // Only a refusal proves that none was made.
                Err(error) if matches!(error.status(), Some(400 | 404 | 409)) && subnets.len() > 0 => {}
                result => return result.map(drop),
            }
        }
    }

    async fn edit_port(&self, port: &str, group: &str, is_member: bool) -> Result<(), CallError> {
        let delay_after = |error: &CallError, failed: FailedTry| {
            let was_changed_after_the_read = error.status() == Some(412);
            (was_changed_after_the_read && failed.number < PORT_EDIT_TRIES).then_some(failed.delay)
        };
        let at_once = Retry::new(Backoff::constant(Duration::ZERO), Duration::MAX);
        at_once.run(|| self.try_to_edit_port(port, group, is_member), delay_after).await
    }

    async fn try_to_edit_port(&self, id: &str, group: &str, is_member: bool) -> Result<(), CallError> {
        #[derive(Deserialize)]
        struct Reply {
            port: Port,
        }
        #[derive(Deserialize)]
        struct Port {
            security_groups: Vec<String>,
            revision_number: Option<u64>,
        }
        let Reply { mut port } = self.session.json(&neutron("get_port", Method::GET, &["ports", id])).await?;
        port.security_groups.retain(|id| id != group);
        port.security_groups.extend(is_member.then(|| group.to_owned()));
        let body = json!({"port": {"security_groups": port.security_groups}});
        let mut call = neutron("update_port", Method::PUT, &["ports", id]).json(&body);
        if let Some(revision) = port.revision_number {
            call = call.header("if-match", format!("revision_number={revision}"));
        }
        self.session.send(&call).await.map(drop)
    }
}

fn done_if_absent(result: Result<(), CallError>) -> Result<(), CallError> {
    result.or_else(|error| if is_absent(&error) { Ok(()) } else { Err(error) })
}
