//! Keystone, Octavia and Neutron as lists of JSON records, with room for one load balancer.

use std::collections::BTreeMap;

use mooring_lab::fake::{Request, Response};
use serde_json::{Value, json};

#[derive(Default)]
pub struct State {
    /// By the collection's name in a reply.
    records: BTreeMap<String, Vec<Value>>,
    made: usize,
    pub catalog_lacks_octavia: bool,
    pub member_quota: Option<usize>,
    /// Acts as an ovn driver that has only the method `SOURCE_IP_PORT`.
    pub is_old_ovn: bool,
    /// Listings hold every record, whatever was asked for.
    pub ignores_filters: bool,
    /// A group that someone else adds to a port just after the next read of it.
    pub intruder: Option<&'static str>,
}

fn fault(status: u16, text: &str) -> Response {
    Response::json(status, &json!({"faultcode": "Client", "faultstring": text}))
}

fn matches(record: &Value, query: &[(String, String)]) -> bool {
    let has = |key: &str, value: &String| match &record[key] {
        Value::String(text) => text == value,
        Value::Array(items) => items.contains(&json!(value)),
        _ => true,
    };
    query.iter().all(|(key, _)| query.iter().any(|(other, value)| other == key && has(key, value)))
}

impl State {
    pub fn all(&mut self, collection: &str) -> &mut Vec<Value> {
        self.records.entry(collection.to_owned()).or_default()
    }

    pub fn answer(&mut self, request: &Request) -> Response {
        let path: Vec<&str> = request.path().split('/').filter(|part| !part.is_empty()).collect();
        match path.as_slice() {
            ["v3", "auth", "tokens"] => log_in(request, self.catalog_lacks_octavia),
            ["load-balancer"] => Response::json(200, &json!({"versions": [{"id": "v2.0"}, {"id": "v2.28"}]})),
            ["load-balancer", "v2.0", "lbaas", "pools", _, rest @ ..] if !rest.is_empty() => self.serve(request, rest),
            ["load-balancer", "v2.0", "lbaas", rest @ ..] | ["network", "v2.0", rest @ ..] => self.serve(request, rest),
            _ => fault(404, "No such route"),
        }
    }

    fn serve(&mut self, request: &Request, path: &[&str]) -> Response {
        let collection = path[0].replace('-', "_");
        let kind = collection.trim_end_matches('s');
        let mut body = request.json();
        let Some(id) = path.get(1) else {
            return match request.method.as_str() {
                "GET" => {
                    let query = if self.ignores_filters { Vec::new() } else { request.query() };
                    let found: Vec<_> = self.all(&collection).iter().filter(|record| matches(record, &query)).collect();
                    Response::json(200, &json!({&collection: found}))
                }
                "POST" => self.create(&collection, body[kind].take()),
                _ => self.set_members(body["members"].take()),
            };
        };
        let Some(index) = self.all(&collection).iter().position(|record| record["id"] == *id) else {
            return fault(404, "Not found");
        };
        let record = self.all(&collection)[index].clone();
        match request.method.as_str() {
            "GET" if kind == "port" => {
                if let Some(group) = self.intruder.take() {
                    let groups = [record["security_groups"].as_array().unwrap().clone(), vec![json!(group)]].concat();
                    self.update("ports", index, &json!({"security_groups": groups}));
                }
            }
            "PUT" => {
                let current = format!("revision_number={}", record["revision_number"]);
                if request.header("if-match").is_some_and(|asked| asked != current) {
                    return fault(412, "Constrained to another revision");
                }
                self.update(&collection, index, &body[kind]);
            }
            "DELETE" => drop(self.all(&collection).remove(index)),
            _ => {}
        }
        Response::json(200, &json!({kind: record}))
    }

    fn update(&mut self, collection: &str, index: usize, fields: &Value) {
        let record = &mut self.all(collection)[index];
        record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        record["revision_number"] = json!(record["revision_number"].as_u64().unwrap_or(0) + 1);
    }

    fn create(&mut self, collection: &str, mut fields: Value) -> Response {
        if collection == "loadbalancers" {
            // Octavia makes the port before it checks the parts, and does not take it back.
            fields["vip_port_id"] = self.store("ports", json!({"device_owner": "Octavia", "security_groups": []}));
        }
        let pool = if collection == "pools" { &fields } else { &fields["listeners"][0]["default_pool"] };
        self.refusal(pool).unwrap_or_else(|| Response::json(201, &json!({"id": self.store(collection, fields)})))
    }

    fn refusal(&self, pool: &Value) -> Option<Response> {
        let members = pool["members"].as_array().map_or(0, Vec::len);
        if self.member_quota.is_some_and(|quota| members > quota) {
            return Some(fault(403, "Quota has been met for resources: Member"));
        }
        let text =
            "Provider 'ovn' does not support a requested option: OVN provider does not support SOURCE_IP algorithm";
        (self.is_old_ovn && pool["lb_algorithm"] == "SOURCE_IP").then(|| fault(501, text))
    }

    fn set_members(&mut self, members: Value) -> Response {
        self.refusal(&json!({"members": members})).unwrap_or_else(|| {
            self.all("members").clear();
            members.as_array().unwrap().iter().for_each(|member| drop(self.store("members", member.clone())));
            Response::json(202, &Value::Null)
        })
    }

    /// Stores a record and the parts inside it, and gives its id.
    fn store(&mut self, collection: &str, mut fields: Value) -> Value {
        self.made += 1;
        let id = json!(format!("{:x}", self.made));
        (fields["id"], fields["provisioning_status"]) = (id.clone(), json!("ACTIVE"));
        let mut part = |key: &str| fields.as_object_mut().unwrap().remove(key);
        let (listeners, pool, members) = (part("listeners"), part("default_pool"), part("members"));
        match collection {
            "loadbalancers" => {
                (fields["vip_address"], fields["listeners"], fields["pools"]) =
                    (json!("10.1.0.99"), json!([]), json!([]));
            }
            "listeners" | "pools" => {
                self.all("loadbalancers")[0][collection].as_array_mut().unwrap().push(json!({"id": id}))
            }
            "floatingips" => fields["floating_ip_address"] = json!("203.0.113.7"),
            "security_groups" => fields["security_group_rules"] = json!([]),
            "security_group_rules" => {
                self.all("security_groups")[0][collection].as_array_mut().unwrap().push(fields.clone())
            }
            _ => {}
        }
        if collection == "pools" {
            self.all("listeners")[0]["default_pool_id"] = id.clone();
        }
        self.all(collection).push(fields);
        for (collection, parts) in
            [("listeners", listeners), ("pools", pool.map(|pool| json!([pool]))), ("members", members)]
        {
            for part in parts.iter().filter_map(Value::as_array).flatten() {
                self.store(collection, part.clone());
            }
        }
        id
    }
}

fn log_in(request: &Request, lacks_octavia: bool) -> Response {
    let service = |kind| {
        let url = format!("http://{}/{kind}", request.header("host").unwrap());
        json!({"type": kind, "endpoints": [{"interface": "public", "region": "r", "region_id": "r", "url": url}]})
    };
    let catalog = [service("network"), service(if lacks_octavia { "image" } else { "load-balancer" })];
    let token = json!({"catalog": catalog, "project": {"id": "p"}});
    Response::json(201, &json!({"token": token})).header("x-subject-token", "token")
}
