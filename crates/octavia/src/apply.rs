//! Carries changes out. Nothing else writes to Octavia or Neutron.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use mooring_cloud::balancer::{Plan, Report, Step};
use mooring_openstack::api::{Call, CallError, Method, Service, Session};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::change::{Change, NewFloatingIp, Write};
use crate::model::Status;
use crate::observe::{get_balancer, is_absent};

#[derive(Clone)]
pub(crate) struct Writer {
    session: Session,
    /// A port's groups are written as a whole list, so two Services' edits of one must not overlap.
    port_edit: Arc<Mutex<()>>,
}

pub(crate) struct Execution {
    writer: Writer,
    changes: VecDeque<Change>,
    report: Report,
    /// An earlier change has put the load balancer in a PENDING state, which may not be over.
    locked: bool,
}

impl Execution {
    pub fn new(writer: Writer, changes: Vec<Change>, report: Report) -> Self {
        Self { writer, changes: changes.into(), report, locked: false }
    }

    fn abandon(&mut self, step: Step) -> Step {
        self.changes.clear();
        step
    }
}

#[async_trait]
impl Plan for Execution {
    fn report(&self) -> &Report {
        &self.report
    }

    async fn advance(&mut self) -> Step {
        let Some(next) = self.changes.front() else { return Step::Done };
        let locks = locks_balancer(&next.write);
        if let Some(id) = self.report.id.as_deref().filter(|_| locks && self.locked) {
            match get_balancer(&self.writer.session, id).await.map(|found| found.map(|found| found.provisioning_status))
            {
                Ok(Some(Status::Active)) => self.locked = false,
                Ok(Some(status)) if status.pending().is_some() => return Step::Busy,
                // The next plan finds out what happened, and says so.
                _ => return self.abandon(Step::Done),
            }
        }
        let Some(change) = self.changes.pop_front() else { return Step::Done };
        let result = self.writer.write(&change.write).await;
        self.locked |= locks;
        let Err(error) = result else { return Step::Applied(change.summary) };
        let failed = Step::Failed(format!("Cannot {change}: {error}"));
        match error.status() {
            // Only the text tells someone else's change in progress from a conflict that waiting cannot end.
            Some(409) if ["immutable", "Invalid state"].iter().any(|text| error.body().contains(text)) => {
                self.abandon(Step::Done)
            }
            Some(400 | 403..=409) => failed,
            // The next change would meet the same outage.
            _ => self.abandon(failed),
        }
    }
}

fn locks_balancer(write: &Write) -> bool {
    !matches!(
        write,
        Write::CreateFloatingIp(_)
            | Write::MoveFloatingIp { .. }
            | Write::DeleteFloatingIp { .. }
            | Write::CreateSecurityGroup { .. }
            | Write::DeleteSecurityGroup { .. }
            | Write::CreateRule { .. }
            | Write::DeleteRule { .. }
            | Write::SetPortInGroup { .. }
    )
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
        Self { session, port_edit: Arc::default() }
    }

    async fn write(&self, write: &Write) -> Result<(), CallError> {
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
        #[derive(Serialize, Deserialize)]
        struct Body {
            port: Groups,
        }
        #[derive(Serialize, Deserialize)]
        struct Groups {
            security_groups: Vec<String>,
        }
        let _alone = self.port_edit.lock().await;
        let mut body: Body = self.session.json(&neutron("get_port", Method::GET, &["ports", port])).await?;
        body.port.security_groups.retain(|id| id != group);
        body.port.security_groups.extend(is_member.then(|| group.to_owned()));
        self.session.send(&neutron("update_port", Method::PUT, &["ports", port]).json(&body)).await.map(drop)
    }
}

fn done_if_absent(result: Result<(), CallError>) -> Result<(), CallError> {
    result.or_else(|error| if is_absent(&error) { Ok(()) } else { Err(error) })
}
