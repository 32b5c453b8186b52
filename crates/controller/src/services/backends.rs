//! The Nodes and their machines, read once for all Services.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mooring_cloud::balancer::{Backend, Wiring};
use mooring_cloud::{Answer, Backoff, Need, NodeQuery, Provider};
use mooring_core::{Labels, Nic};
use tokio::time::Instant;

use super::Office;
use crate::NodeRecord;
use mooring_k8s::store::Change;

const EXCLUDE_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const AUTOSCALER_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
/// Nodes come and go in bursts, and each change of members locks a load balancer for seconds.
const GATHERING_TIME: Duration = Duration::from_millis(300);

pub(super) struct Backends {
    /// By name.
    pub list: Vec<Backend>,
    /// Counts the changes of anything but labels, which most Services do not read.
    pub revision: u64,
}

/// Nodes by name, each with the state in which its machine was last asked about.
#[derive(Default)]
pub(super) struct Census(HashMap<Arc<str>, (Arc<NodeRecord>, Wiring)>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reread {
    Changed,
    Unknown,
    All,
}

/// Keeps the office's backends up to date while it has workers, and asks the cloud nothing while it has none.
pub(super) async fn follow(office: &Office) {
    let mut workers = office.workers.subscribe();
    office.shared.store.listed().await;
    while workers.wait_for(|&count| count > 0).await.is_ok() {
        tokio::select! {
            () = keep_fresh(office) => {}
            _ = async { workers.wait_for(|&count| count == 0).await.is_ok() } => {}
        }
        office.backends.send_replace(None);
    }
}

async fn keep_fresh(office: &Office) {
    let (mut changes, mut cloud) = (office.shared.store.subscribe(), office.shared.cloud.clone());
    let mut census = Census::default();
    let mut retry = Backoff::new(Duration::from_secs(4), office.resync);
    let (mut reread, mut next_full_read, mut next_retry) = (Reread::All, Instant::now(), None);
    loop {
        let provider = cloud.borrow_and_update().provider.clone();
        let changed = census.update(office.shared.store.snapshot(), &*provider, reread).await;
        if changed || office.backends.borrow().is_none() {
            publish(office, census.backends());
        }
        if reread == Reread::All {
            next_full_read = Instant::now() + office.resync;
        }
        if !census.0.values().any(|(_, wiring)| matches!(wiring, Wiring::Unknown(_))) {
            retry.reset();
            next_retry = None;
        } else if reread != Reread::Changed || next_retry.is_none() {
            next_retry = Some(Instant::now() + retry.next_delay());
        }
        let node_changed = async {
            while changes.recv().await.is_some_and(|change| !census.is_touched_by(&change)) {}
            tokio::time::sleep(GATHERING_TIME).await;
        };
        reread = tokio::select! {
            biased;
            () = tokio::time::sleep_until(next_full_read) => Reread::All,
            Ok(()) = cloud.changed() => Reread::All,
            () = tokio::time::sleep_until(next_retry.unwrap_or(next_full_read)) => Reread::Unknown,
            () = node_changed => Reread::Changed,
        };
    }
}

fn publish(office: &Office, list: Vec<Backend>) {
    let same = |(a, b): (&Backend, &Backend)| {
        (&a.name, a.initialised, a.excluded, &a.addresses, &a.wiring)
            == (&b.name, b.initialised, b.excluded, &b.addresses, &b.wiring)
    };
    office.backends.send_modify(|current| {
        let revision = current.as_ref().map_or(0, |old| {
            let unchanged = old.list.len() == list.len() && old.list.iter().zip(&list).all(same);
            old.revision + u64::from(!unchanged)
        });
        *current = Some(Arc::new(Backends { list, revision }));
    });
}

impl Census {
    /// Returns whether anything that a load balancer may depend on has changed.
    pub async fn update(&mut self, nodes: Vec<Arc<NodeRecord>>, provider: &dyn Provider, reread: Reread) -> bool {
        let mut old = std::mem::take(&mut self.0);
        let mut changed = old.len() != nodes.len();
        let mut asked = Vec::new();
        for node in nodes {
            let before = old.remove(&node.name);
            changed |= before.as_ref().is_none_or(|(known, _)| !is_same_backend(known, &node));
            let before = before.filter(|(known, _)| is_same_machine(known, &node)).map(|(_, wiring)| wiring);
            let is_due = match &before {
                None => true,
                Some(Wiring::Unknown(_)) => reread != Reread::Changed,
                Some(_) => reread == Reread::All,
            };
            let query = is_due.then(|| NodeQuery { wants_labels: false, ..node.query() });
            let wiring = match query {
                Some(query) if !provider.owns(&query) => None,
                query => {
                    asked.extend(query);
                    before
                }
            };
            self.0.insert(node.name.clone(), (node, wiring.unwrap_or(Wiring::Foreign)));
        }
        if asked.is_empty() {
            return changed;
        }
        for (query, answer) in asked.iter().zip(provider.lookup(&asked, Need::Addresses).await) {
            let Some((_, wiring)) = self.0.get_mut(query.name.as_str()) else { continue };
            let fresh = wiring_of(answer);
            // One outage is one change, however its errors are worded.
            if !matches!((&*wiring, &fresh), (Wiring::Unknown(_), Wiring::Unknown(_))) && *wiring != fresh {
                (*wiring, changed) = (fresh, true);
            }
        }
        changed
    }

    pub fn backends(&self) -> Vec<Backend> {
        let backend = |(node, wiring): &(Arc<NodeRecord>, Wiring)| Backend {
            name: node.name.clone(),
            initialised: node.is_initialised(),
            excluded: exclusion(node),
            labels: Arc::new(LabelsOf(node.clone())),
            addresses: node.addresses.to_vec(),
            wiring: wiring.clone(),
        };
        let mut list: Vec<Backend> = self.0.values().map(backend).collect();
        list.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        list
    }

    fn is_touched_by(&self, change: &Change) -> bool {
        match change {
            Change::Updated(node) | Change::Relisted(node) => {
                self.0.get(&node.name).is_none_or(|(known, _)| !is_same_backend(known, node))
            }
            Change::Deleted(name) => self.0.contains_key(name),
        }
    }
}

struct LabelsOf(Arc<NodeRecord>);

impl Labels for LabelsOf {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.labels.get(key)
    }
}

fn wiring_of(answer: Answer) -> Wiring {
    match answer {
        Answer::Found(machine) => {
            let slim = |nic: Nic| Nic { id: nic.id, kind: nic.kind, addresses: nic.addresses, ..Nic::default() };
            Wiring::Known(machine.nics.into_iter().map(slim).collect())
        }
        Answer::Gone => Wiring::Gone,
        // Wrong credentials look the same, so the member stays until its Node goes.
        Answer::NotFound => Wiring::Unknown("the cloud does not show its machine".into()),
        Answer::Unknown(trouble) => Wiring::Unknown(trouble.to_string().into()),
    }
}

/// New addresses on the Node are a sign of new addresses on the machine.
fn is_same_machine(a: &NodeRecord, b: &NodeRecord) -> bool {
    (&a.uid, &a.provider_id, &a.addresses) == (&b.uid, &b.provider_id, &b.addresses)
}

/// Readiness plays no part: health monitors follow it faster than members could.
fn is_same_backend(a: &NodeRecord, b: &NodeRecord) -> bool {
    is_same_machine(a, b)
        && (&a.labels, a.is_initialised(), exclusion(a)) == (&b.labels, b.is_initialised(), exclusion(b))
}

fn exclusion(node: &NodeRecord) -> Option<&'static str> {
    let is_false = |value| matches!(value, "0" | "f" | "F" | "false" | "False" | "FALSE");
    if node.deleting {
        Some("the Node is being deleted")
    } else if node.has_taint(AUTOSCALER_TAINT) {
        Some("the autoscaler is removing the Node")
    } else if node.labels.get(EXCLUDE_LABEL).is_some_and(|value| !is_false(value)) {
        Some("the Node has the label node.kubernetes.io/exclude-from-external-load-balancers")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use mooring_core::Machine;
    use serde_json::{Value, json};

    use super::*;

    fn node(name: &str, mut fields: Value) -> Arc<NodeRecord> {
        fields["metadata"]["name"] = name.into();
        Arc::new(serde_json::from_str(&fields.to_string()).unwrap())
    }

    /// Has every machine but `lost`, and keeps the names that it is asked about.
    #[derive(Default)]
    struct Cloud(Mutex<Vec<String>>);

    #[async_trait::async_trait]
    impl Provider for Cloud {
        fn owns(&self, node: &NodeQuery) -> bool {
            node.name != "foreign"
        }

        async fn lookup(&self, nodes: &[NodeQuery], _: Need) -> Vec<Answer> {
            self.0.lock().unwrap().extend(nodes.iter().map(|node| node.name.clone()));
            nodes
                .iter()
                .map(|node| if node.name == "lost" { Answer::NotFound } else { Machine::default().into() })
                .collect()
        }
    }

    #[test]
    fn nodes_are_excluded_as_the_stock_controller_excludes_them() {
        for (fields, excluded) in [
            (json!({"metadata": {"labels": {EXCLUDE_LABEL: ""}}}), true),
            (json!({"metadata": {"labels": {EXCLUDE_LABEL: "no"}}}), true),
            (json!({"metadata": {"labels": {EXCLUDE_LABEL: "False"}}}), false),
            (json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), true),
            (json!({"spec": {"taints": [{"key": AUTOSCALER_TAINT, "effect": "NoSchedule"}]}}), true),
            (json!({"spec": {"unschedulable": true}}), false),
        ] {
            assert_eq!(exclusion(&node("n", fields.clone())).is_some(), excluded, "{fields}");
        }
    }

    #[tokio::test]
    async fn the_cloud_is_asked_only_about_what_may_have_changed() {
        let (cloud, mut census) = (Cloud::default(), Census::default());
        let mut pass = async |first: Value, reread| {
            let others = ["lost", "foreign"].map(|name| node(name, json!({})));
            let changed = census.update([node("a", first)].into_iter().chain(others).collect(), &cloud, reread).await;
            (changed, std::mem::take(&mut *cloud.0.lock().unwrap()).join(" "))
        };
        let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        let moved = json!({"status": {"addresses": [{"type": "InternalIP", "address": "10.0.0.2"}]}});
        assert_eq!(pass(json!({}), Reread::Changed).await, (true, "a lost".into()));
        assert_eq!(pass(ready, Reread::Changed).await, (false, String::new()));
        assert_eq!(pass(moved.clone(), Reread::Changed).await, (true, "a".into()));
        assert_eq!(pass(moved.clone(), Reread::Unknown).await, (false, "lost".into()));
        assert_eq!(pass(moved, Reread::All).await, (false, "a lost".into()));
    }
}
