//! Octavia, and what of Neutron lies around a load balancer: floating IPs and security groups.
//!
//! A write takes effect at once, and leaves its load balancer pending for a while. No certificate whose reference
//! ends in `/missing` can be read.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use crate::fake::{Request, Response};
use crate::node::text;

/// The group that a port has until it is edited.
pub const DEFAULT_GROUP: &str = "default";

#[derive(Default)]
pub struct Balancers {
    /// By id.
    pub records: BTreeMap<String, Record>,
    /// Those of the ports that have been edited, each with its revision number.
    pub port_groups: BTreeMap<String, (Value, u64)>,
    pub pending_time: Duration,
    /// By the load balancer's id.
    pending_until: BTreeMap<String, Instant>,
    made: u32,
}

pub struct Record {
    /// As in `listener` or `security_group`.
    pub kind: String,
    /// The id of the record that it is deleted with.
    pub parent: String,
    pub fields: Value,
}

pub fn fault(status: u16, text: &str) -> Response {
    let error = json!({"type": if status == 404 { "NotFound" } else { "Conflict" }, "message": text});
    Response::json(status, &json!({"faultcode": "Client", "faultstring": text, "NeutronError": error}))
}

impl Balancers {
    /// `path` begins with the collection.
    pub fn answer(&mut self, request: &Request, path: &[&str]) -> Response {
        let (parent, path) = match path {
            ["pools", pool, rest @ ..] if !rest.is_empty() => (*pool, rest),
            _ => ("", path),
        };
        let collection = path[0].replace('-', "_");
        let (kind, id) = (collection.trim_end_matches('s'), path.get(1).copied());
        let mut body = request.json();
        let fields = body[kind].take();
        let named = ["loadbalancer_id", "listener_id", "pool_id", "security_group_id"].map(|key| text(&fields[key]));
        let subject = id.unwrap_or(&[parent, &named.concat()].concat()).to_owned();
        if !subject.is_empty() && !self.records.contains_key(&subject) {
            return fault(404, &format!("{subject} not found."));
        }
        let balancer = self.balancer_of(&subject).map(str::to_owned);
        if request.method != "GET" && balancer.as_ref().is_some_and(|id| self.is_pending(id)) {
            return fault(409, "The load balancer is immutable and cannot be updated.");
        }
        if let Some(reference) = fields["default_tls_container_ref"].as_str().filter(|text| text.ends_with("/missing"))
        {
            return fault(400, &format!("Could not retrieve certificate: ['{reference}']"));
        }
        let result = match (request.method.as_str(), id) {
            ("GET", None) => return Response::json(200, &json!({&collection: self.list(kind, parent, request)})),
            ("GET", Some(id)) => return Response::json(200, &json!({kind: self.describe(id)})),
            ("POST", _) => self.create(kind, &subject, fields).map(|id| json!({kind: self.describe(&id)})),
            ("PUT", None) => Ok(self.set_members(parent, body["members"].take())),
            ("PUT", Some(id)) => Ok(json!({kind: self.update(id, fields)})),
            _ => self.delete(&subject, request.param("cascade").is_some()),
        };
        match result {
            Ok(reply) => {
                self.pending_until.extend(balancer.map(|id| (id, Instant::now() + self.pending_time)));
                Response::json(200, &reply)
            }
            Err(conflict) => fault(409, conflict),
        }
    }

    /// The security groups of a port, and its revision number.
    pub fn groups_of(&self, port: &str) -> (Value, u64) {
        self.port_groups.get(port).cloned().unwrap_or((json!([DEFAULT_GROUP]), 1))
    }

    pub fn children<'a>(&'a self, kind: &'a str, parent: &'a str) -> impl Iterator<Item = &'a Value> {
        let records = self.records.values().filter(move |record| record.kind == kind && record.parent == parent);
        records.map(|record| &record.fields)
    }

    /// The default pool of a listener.
    pub fn pool_of(&self, listener: &Value) -> Option<&Value> {
        let mut pools = self.records.values().filter(|record| record.kind == "pool").map(|record| &record.fields);
        pools.find(|pool| pool["listener_id"] == listener["id"])
    }

    fn balancer_of(&self, id: &str) -> Option<&str> {
        let (id, record) = self.records.get_key_value(id)?;
        if record.kind == "loadbalancer" { Some(id) } else { self.balancer_of(&record.parent) }
    }

    fn is_pending(&self, balancer: &str) -> bool {
        self.pending_until.get(balancer).is_some_and(|until| Instant::now() < *until)
    }

    fn list(&self, kind: &str, parent: &str, request: &Request) -> Vec<Value> {
        let query = request.query();
        let filters = || query.iter().filter(|(key, _)| !["limit", "fields"].contains(&key.as_str()));
        let is_wanted = |(_, record): &(&String, &Record)| {
            let passes = |key: &String| filters().any(|(other, value)| other == key && record.fields[key] == **value);
            record.kind == kind
                && (parent.is_empty() || record.parent == parent)
                && filters().all(|(key, _)| passes(key))
        };
        self.records.iter().filter(is_wanted).map(|(id, _)| self.describe(id)).collect()
    }

    fn describe(&self, id: &str) -> Value {
        let Record { kind, fields, .. } = &self.records[id];
        let ids = |kind| self.children(kind, id).map(|child| json!({"id": child["id"]})).collect::<Value>();
        let mut record = fields.clone();
        record["provisioning_status"] = if self.is_pending(id) { "PENDING_UPDATE" } else { "ACTIVE" }.into();
        match kind.as_str() {
            "loadbalancer" => (record["listeners"], record["pools"]) = (ids("listener"), ids("pool")),
            "listener" => record["default_pool_id"] = json!(self.pool_of(fields).map(|pool| &pool["id"])),
            "pool" => {
                let listener = self.records.get(text(&fields["listener_id"]));
                record["listeners"] = listener.iter().map(|listener| json!({"id": listener.fields["id"]})).collect();
                record["healthmonitor_id"] = ids("healthmonitor")[0]["id"].clone();
            }
            "security_group" => {
                record["security_group_rules"] = self.children("security_group_rule", id).cloned().collect()
            }
            _ => {}
        }
        record
    }

    /// Stores a record with the parts inside it, and gives its id. For a pool, `owner` is its listener.
    pub fn create(&mut self, kind: &str, owner: &str, mut fields: Value) -> Result<String, &'static str> {
        if self.is_duplicate(kind, owner, &fields) {
            return Err("Another has that port, pool or listener already.");
        }
        self.made += 1;
        let (id, [_, _, high, low]) =
            (format!("{:08x}-0c7a-4ab1-8000-000000000000", self.made), self.made.to_be_bytes());
        fields["id"] = id.as_str().into();
        let parent = if kind == "pool" { self.records[owner].parent.clone() } else { owner.to_owned() };
        match kind {
            "loadbalancer" => {
                fields["vip_address"] = format!("10.10.{}.{low}", high | 128).into();
                fields["vip_port_id"] = format!("vip-{id}").into();
                fields["created_at"] = format!("2026-01-01T00:00:00.{:06}", self.made).into();
                self.pending_until.insert(id.clone(), Instant::now() + self.pending_time);
            }
            "listener" => fields["loadbalancer_id"] = owner.into(),
            "pool" => (fields["loadbalancer_id"], fields["listener_id"]) = (parent.as_str().into(), owner.into()),
            "floatingip" => fields["floating_ip_address"] = format!("198.18.{high}.{low}").into(),
            _ => {}
        }
        let mut parts = Vec::new();
        for (field, kind) in [
            ("listeners", "listener"),
            ("default_pool", "pool"),
            ("members", "member"),
            ("healthmonitor", "healthmonitor"),
        ] {
            match fields.as_object_mut().and_then(|fields| fields.remove(field)) {
                Some(Value::Array(list)) => parts.extend(list.into_iter().map(|part| (kind, part))),
                Some(part @ Value::Object(_)) => parts.push((kind, part)),
                _ => {}
            }
        }
        self.records.insert(id.clone(), Record { kind: kind.to_owned(), parent, fields });
        for (kind, part) in parts {
            self.create(kind, &id, part)?;
        }
        Ok(id)
    }

    fn is_duplicate(&self, kind: &str, owner: &str, fields: &Value) -> bool {
        let shares =
            |keys: &[&str]| self.children(kind, owner).any(|other| keys.iter().all(|&key| other[key] == fields[key]));
        match kind {
            "listener" => shares(&["protocol_port"]),
            "pool" => self.pool_of(&self.records[owner].fields).is_some(),
            "member" => shares(&["address", "protocol_port"]),
            "healthmonitor" => shares(&[]),
            "floatingip" => fields["port_id"].is_string() && shares(&["port_id"]),
            "security_group_rule" => shares(&["protocol", "port_range_min", "remote_ip_prefix"]),
            _ => false,
        }
    }

    fn update(&mut self, id: &str, changes: Value) -> Value {
        let fields = &mut self.records.get_mut(id).expect("the caller has looked it up").fields;
        for (key, value) in changes.as_object().into_iter().flatten() {
            fields[key] = value.clone();
        }
        self.describe(id)
    }

    fn set_members(&mut self, pool: &str, members: Value) -> Value {
        self.records.retain(|_, record| record.kind != "member" || record.parent != pool);
        for member in members.as_array().into_iter().flatten() {
            let _unless_listed_twice = self.create("member", pool, member.clone());
        }
        Value::Null
    }

    pub fn delete(&mut self, id: &str, cascade: bool) -> Result<Value, &'static str> {
        let children: Vec<String> =
            self.records.iter().filter(|(_, record)| record.parent == id).map(|(id, _)| id.clone()).collect();
        if self.records[id].kind == "loadbalancer" && !cascade && !children.is_empty() {
            return Err("Cannot delete a load balancer with children.");
        }
        if self.port_groups.values().any(|(groups, _)| groups.as_array().is_some_and(|ids| ids.contains(&id.into()))) {
            return Err("The security group is in use.");
        }
        for child in children {
            self.delete(&child, true)?;
        }
        let vip_port = format!("vip-{id}");
        for record in self.records.values_mut().filter(|record| record.fields["port_id"] == vip_port) {
            record.fields["port_id"] = Value::Null;
        }
        self.records.remove(id);
        Ok(Value::Null)
    }
}
