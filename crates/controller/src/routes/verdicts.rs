//! Tells each Node how its routes stand: by its `NetworkUnavailable` condition, and by Warnings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use mooring_cloud::routes::Table;
use mooring_cloud::{Reminder, Trouble};
use mooring_k8s::events::{Severity, Subject};
use mooring_k8s::leader::RouteHealth;
use mooring_k8s::node::NetworkCondition;
use serde_json::{Value, json};

use super::node::{FAILED, RouteNode};
use super::plan::{Change, Plan};
use super::setbacks::Setbacks;
use crate::action::{Patch, Reasons, Reply, RequestId};
use crate::controller::Context;
use crate::node_patches::NodePatches;

const COMPONENT: &str = "route_controller";
/// The API server forgets an Event after an hour.
const REMINDER: Reminder = Reminder::every(Duration::from_secs(1800));

pub(super) struct Verdicts {
    routed: BTreeSet<Arc<str>>,
    /// Why a Node lacks a route, or has one that cannot be put right.
    failures: BTreeMap<Arc<str>, String>,
    warned: BTreeMap<Arc<str>, Reminder>,
    /// Whether the network is available, for each Node whose condition does not say so yet.
    unwritten: BTreeMap<Arc<str>, bool>,
    patches: NodePatches,
    /// Why the latest read failed.
    trouble: Option<String>,
    logged_trouble: Reminder,
    has_run: bool,
}

impl Default for Verdicts {
    fn default() -> Self {
        Self {
            routed: BTreeSet::new(),
            failures: BTreeMap::new(),
            warned: BTreeMap::new(),
            unwritten: BTreeMap::new(),
            patches: NodePatches::new("The Node's NetworkUnavailable condition"),
            trouble: None,
            logged_trouble: REMINDER,
            has_run: false,
        }
    }
}

impl Verdicts {
    pub fn take_plan(&mut self, plan: &Plan, setbacks: &Setbacks, context: &mut Context<'_>) {
        (self.has_run, self.trouble) = (true, None);
        self.logged_trouble.clear();
        self.routed.clear();
        self.unwritten.clear();
        let refusal = |Change { write, node }: &Change| {
            Some((node.clone()?, format!("Cannot {write}: {}", setbacks.lasting_refusal(write)?.message)))
        };
        self.failures = plan.changes.iter().rev().filter_map(refusal).collect();
        for (name, routes) in &plan.nodes {
            self.failures.extend(routes.obstacle.as_ref().map(|obstacle| (name.clone(), obstacle.to_string())));
            let failure = self.failures.get(name).cloned();
            let is_routed = routes.is_routed();
            self.routed.extend((is_routed == Some(true)).then(|| name.clone()));
            // A route that is merely on its way is no cause for a taint.
            if let Some(is_available) = is_routed.filter(|&is_routed| is_routed || failure.is_some()) {
                self.want_condition(name, is_available, context);
            }
            let warning = routes.warning.as_ref().map(|warning| (warning.reason, warning.to_string()));
            self.warn(name, failure.map(|failure| (FAILED, failure)).or(warning), context);
        }
        self.count(context);
    }

    /// It changes no condition, since nothing is known of the routes.
    pub fn note_trouble<'a>(
        &mut self,
        trouble: &Trouble,
        nodes: impl Iterator<Item = &'a RouteNode>,
        context: &mut Context<'_>,
    ) {
        let message = format!("The routes cannot be read: {trouble}");
        if self.logged_trouble.is_due(&message, context.now.instant) {
            tracing::warn!(endpoint = trouble.endpoint(), request_id = trouble.request_id(), "{message}");
        }
        // One failed read is no news for a Node.
        if self.trouble.replace(trouble.to_string()).is_some() {
            for node in nodes.filter(|node| node.is_managed && !node.ranges.is_empty()) {
                let record = context.cache.node(&node.name);
                if record.is_some_and(|record| record.network.is_available != Some(true)) {
                    self.warn(&node.name, Some((FAILED, message.clone())), context);
                }
            }
        }
        self.has_run = true;
        self.count(context);
    }

    fn want_condition(&mut self, name: &Arc<str>, is_available: bool, context: &Context<'_>) {
        let differs =
            context.cache.node(name).is_some_and(|node| node.network != NetworkCondition::by_routes(is_available));
        if differs && !context.cache.is_dry_run {
            self.unwritten.insert(name.clone(), is_available);
            self.patches.queue(name);
        }
    }

    fn warn(&mut self, name: &Arc<str>, warning: Option<(&'static str, String)>, context: &mut Context<'_>) {
        let Some(node) = context.cache.node(name) else { return };
        if let Some((reason, message)) = warning {
            if self.warned.entry(name.clone()).or_insert(REMINDER).is_due(&message, context.now.instant) {
                context.record(Subject::node(COMPONENT, node), Severity::Warning, reason, message);
            }
        } else if self.warned.remove(name).is_some() {
            context.end_warnings(Subject::node(COMPONENT, node), Reasons::All);
        }
    }

    fn count(&self, context: &Context<'_>) {
        context.metrics.routes_failing.set(self.failures.len().try_into().unwrap_or(i64::MAX));
        context.metrics.routes_unreadable.set(self.trouble.is_some().into());
    }

    /// A condition is written once for each pass, so a CNI that insists on its own reason starts no fight.
    pub fn write_conditions(&mut self, context: &mut Context<'_>) {
        while let Some(node) = self.patches.next(context) {
            let wanted = self.unwritten.get(&node.name).copied();
            match wanted.filter(|&is_available| node.network != NetworkCondition::by_routes(is_available)) {
                Some(is_available) => {
                    let patch = condition_patch(node.network, is_available, context);
                    self.patches.send(&node, Patch::StrategicStatus(patch), context);
                }
                None => drop(self.unwritten.remove(&node.name)),
            }
        }
    }

    pub fn awaits(&self, id: RequestId) -> bool {
        self.patches.awaits(id)
    }

    pub fn on_reply(&mut self, id: RequestId, reply: Reply, context: &Context<'_>) {
        self.patches.on_reply(id, reply, context);
    }

    pub fn on_node(&mut self, name: &Arc<str>) {
        self.patches.on_node(name);
    }

    pub fn forget(&mut self, name: &Arc<str>) {
        self.routed.remove(name);
        self.failures.remove(name);
        self.warned.remove(name);
        self.unwritten.remove(name);
        self.patches.forget(name);
    }

    /// For a config that no longer has routes.
    pub fn clear(&mut self, context: &Context<'_>) {
        *self = Self::default();
        self.count(context);
    }

    pub fn health(&self, tables: &[Table]) -> Option<RouteHealth> {
        let failures = self.failures.iter().map(|(node, failure)| (&**node, failure.as_str()));
        let tables = tables.iter().map(|table| &*table.id);
        self.has_run.then(|| RouteHealth::new(tables, self.routed.len(), failures, self.trouble.as_deref()))
    }
}

/// It names this one condition, so kubelet's are neither sent nor touched.
fn condition_patch(present: NetworkCondition, is_available: bool, context: &Context<'_>) -> Value {
    let now = format!("{:.0}", context.now.wall);
    let (status, message) = match is_available {
        true => ("False", "RouteController created a route"),
        false => ("True", "RouteController failed to create a route"),
    };
    let mut condition = json!({
        "type": NetworkCondition::TYPE, "status": status, "reason": NetworkCondition::route_reason(is_available),
        "message": message, "lastHeartbeatTime": now,
    });
    if present.is_available != Some(is_available) {
        condition["lastTransitionTime"] = now.into();
    }
    json!({"status": {"conditions": [condition]}})
}
