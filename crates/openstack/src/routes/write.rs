//! Edits the router's routes and a port's pairs. Both are lists that others write too.

use ipnet::IpNet;
use mooring_cloud::routes::{NextHop, Write};
use mooring_cloud::{Refusal, RefusalKind, Trouble, TroubleKind};
use mooring_input::Record;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Router;
use super::read::{Port, parse_route};
use crate::api::{Call, CallError, Method, Service};

const ROUTE_QUOTA_FIX: &str =
    "ask the cloud's operator to raise Neutron's quota max_routes, or use a pod network that needs no routes";
const PAIR_QUOTA_FIX: &str =
    "remove other pairs from the port, or ask the cloud's operator to raise Neutron's quota max_allowed_address_pair";

impl Router {
    pub(super) async fn apply(&self, writes: &[Write]) -> Result<(), Refusal> {
        let (mut added, mut removed) = (Vec::new(), Vec::new());
        let route =
            |destination: &IpNet, hop: &NextHop| json!({"destination": destination, "nexthop": hop.to_string()});
        for write in writes {
            match write {
                Write::AddPairs { interface, ranges } => self.edit_pairs(interface, ranges, true).await?,
                Write::RemovePairs { interface, ranges } => self.edit_pairs(interface, ranges, false).await?,
                Write::Create { destination, hop, .. } => added.push(route(destination, hop)),
                Write::Delete { destination, hop, .. } => removed.push((*destination, hop.clone())),
                Write::Replace { destination, old, hop, .. } => {
                    added.push(route(destination, hop));
                    removed.push((*destination, old.clone()));
                }
                Write::DisableCheck { .. } => {
                    return Err(Refusal::new(RefusalKind::Rejected, "Neutron has no source/destination check"));
                }
            }
        }
        if added.is_empty() && removed.is_empty() {
            return Ok(());
        }
        if self.is_atomic().await? {
            self.add_and_remove(&added, &removed).await
        } else {
            self.rewrite(&added, &removed).await
        }
    }

    /// The new routes come first, so that a destination that moves always has one.
    async fn add_and_remove(&self, added: &[Value], removed: &[(IpNet, NextHop)]) -> Result<(), Refusal> {
        match self.send_routes("add_extraroutes", added).await {
            Ok(()) => self.remove(removed).await,
            // A full router has no room for both.
            Err(refusal) if refusal.kind == RefusalKind::Quota && !removed.is_empty() => {
                self.rewrite(added, removed).await
            }
            Err(refusal) => Err(refusal),
        }
    }

    async fn remove(&self, removed: &[(IpNet, NextHop)]) -> Result<(), Refusal> {
        if removed.is_empty() {
            return Ok(());
        }
        let mut routes = self.record().await.map_err(refusal)?.routes.unwrap_or_default();
        routes.retain(|route| is_among(route, removed));
        self.send_routes("remove_extraroutes", &routes).await
    }

    async fn send_routes(&self, action: &'static str, routes: &[Value]) -> Result<(), Refusal> {
        if routes.is_empty() {
            return Ok(());
        }
        let call = Call::new(action, Method::PUT, Service::NETWORK, &["routers", &self.id, action]);
        self.put(call.json(&json!({"router": {"routes": routes}})), None).await
    }

    async fn rewrite(&self, added: &[Value], removed: &[(IpNet, NextHop)]) -> Result<(), Refusal> {
        let record = self.record().await.map_err(refusal)?;
        let mut routes =
            record.routes.ok_or_else(|| Refusal::new(RefusalKind::Outdated, "the router lists no routes"))?;
        routes.retain(|route| !is_among(route, removed));
        let present: Vec<_> = routes.iter().filter_map(parse_route).collect();
        routes.extend(added.iter().filter(|route| !is_among(route, &present)).cloned());
        let call = Call::new("update_router", Method::PUT, Service::NETWORK, &["routers", &self.id]);
        self.put(call.json(&json!({"router": {"routes": routes}})), record.revision_number).await
    }

    async fn edit_pairs(&self, id: &str, ranges: &[IpNet], are_wanted: bool) -> Result<(), Refusal> {
        #[derive(Deserialize)]
        struct Reply {
            port: Record<Port>,
        }
        let reply: Reply =
            self.session.json(&Call::get("get_port", Service::NETWORK, &["ports", id])).await.map_err(refusal)?;
        let port = reply.port.into_result().map_err(|unreadable| {
            Trouble::new(TroubleKind::MachineUnreadable, format!("the port is not usable: {unreadable}"))
        })?;
        let present = port.allowed_address_pairs.clone().unwrap_or_default();
        let mut pairs = present.clone();
        if are_wanted {
            let is_missing = |range: &&IpNet| present.iter().all(|pair| port.range_of(pair) != Some(**range));
            pairs.extend(ranges.iter().filter(is_missing).map(|range| json!({"ip_address": range})));
        } else {
            pairs.retain(|pair| port.range_of(pair).is_none_or(|range| !ranges.contains(&range)));
        }
        if pairs == present {
            return Ok(());
        }
        let call = Call::new("update_port", Method::PUT, Service::NETWORK, &["ports", id]);
        self.put(call.json(&json!({"port": {"allowed_address_pairs": pairs}})), port.revision_number).await
    }

    /// With a revision, Neutron refuses the write if anyone has changed the object since it was read.
    async fn put(&self, mut call: Call, revision: Option<u64>) -> Result<(), Refusal> {
        if let Some(revision) = revision {
            call = call.header("if-match", format!("revision_number={revision}"));
        }
        self.session.send(&call).await.map(drop).map_err(refusal)
    }

    async fn is_atomic(&self) -> Result<bool, Refusal> {
        #[derive(Deserialize)]
        struct Extension {
            alias: String,
        }
        let ask = async || {
            let call = Call::get("list_extensions", Service::NETWORK, &["extensions"]);
            let extensions: Vec<Record<Extension>> = self.session.list(call, "extensions").await.map_err(refusal)?;
            Ok(extensions.iter().any(|each| each.as_result().is_ok_and(|each| each.alias == "extraroute-atomic")))
        };
        self.is_atomic.get_or_try_init(ask).await.copied()
    }
}

fn is_among(route: &Value, routes: &[(IpNet, NextHop)]) -> bool {
    parse_route(route).is_some_and(|route| routes.contains(&route))
}

fn refusal(error: CallError) -> Refusal {
    let body: Value = serde_json::from_str(error.body()).unwrap_or_default();
    let trouble = error.trouble();
    match (body["NeutronError"]["type"].as_str(), error.status()) {
        (Some("RoutesExhausted"), _) => Refusal::with_fix(RefusalKind::Quota, trouble, ROUTE_QUOTA_FIX),
        (Some("AllowedAddressPairExhausted"), _) => Refusal::with_fix(RefusalKind::Quota, trouble, PAIR_QUOTA_FIX),
        (Some(_), Some(403)) => Refusal::with_fix(RefusalKind::Forbidden, trouble, "allow the credentials this call"),
        (Some(_), Some(404 | 412)) => Refusal::new(RefusalKind::Outdated, trouble),
        (Some(_), Some(400 | 409)) => Refusal::new(RefusalKind::Rejected, trouble),
        _ => Refusal::new(RefusalKind::Outage, trouble),
    }
}
