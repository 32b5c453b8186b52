//! The state of the controller and its cluster, and whether any of it needs a person. As JSON, fields may be added, but
//! none renamed or removed.

use std::time::Duration;

use jiff::Timestamp;
use mooring_core::LabelSelector;
use mooring_inspect::words::count;
use mooring_k8s::leader::{Health, LeaderReport, LoadBalancerHealth, NetworkCount, PolicySettings, RouteHealth};
use mooring_k8s::{LeaseRecord, NodeRecord};
use serde::Serialize;

use super::nodes::{self, Problem};

/// The cloud's data is stale once it is older than this many refreshes, and than the time below.
const REFRESHES_UNTIL_STALE: u64 = 3;
const SHORTEST_STALE_SECONDS: u64 = 180;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Status {
    pub needs_a_person: bool,
    pub leader: Leader,
    /// Those of the leader, or of the last one. `None` unless that is Mooring.
    pub settings: Option<Settings>,
    /// This, the load balancers and the routes are `None` unless Mooring leads now.
    pub cloud: Option<Cloud>,
    pub nodes: Nodes,
    pub load_balancers: Option<LoadBalancerHealth>,
    pub routes: Option<RouteHealth>,
    /// Each needs a person.
    pub alarms: Vec<Alarm>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Leader {
    pub state: Leadership,
    pub lease: Option<String>,
    pub host: Option<String>,
    /// How long it has led, or how long ago it stopped.
    pub seconds: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Leadership {
    Mooring,
    /// A stock controller, or a Mooring that publishes nothing.
    Other,
    Nobody,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Settings {
    pub version: String,
    pub provider: String,
    pub cluster_name: String,
    pub controllers: Vec<String>,
    pub node_selector: String,
    pub policy: Option<PolicySettings>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Cloud {
    pub answers: bool,
    pub trouble: Option<String>,
    pub data_age_seconds: Option<u64>,
}

#[derive(Serialize)]
pub(super) struct Nodes {
    pub total: usize,
    pub networks: Vec<NetworkCount>,
    pub problems: Vec<Problem>,
}

#[derive(Serialize)]
pub(super) struct Alarm {
    pub code: &'static str,
    pub message: String,
}

impl Status {
    pub fn new(lease: Option<&LeaseRecord>, all_nodes: &[NodeRecord], now: Timestamp) -> Self {
        let leader = Leader::of(lease, now);
        let report = lease.and_then(|lease| lease.report.as_ref());
        let current = report.filter(|_| leader.state == Leadership::Mooring);
        let selector = report.and_then(|report| LabelSelector::parse(&report.node_selector).ok()).unwrap_or_default();
        let managed: Vec<&NodeRecord> = all_nodes.iter().filter(|node| selector.matches(&node.labels)).collect();
        let named_networks =
            current.and_then(|report| report.health.nodes.as_ref()).map(|nodes| nodes.networks.clone());
        let nodes = Nodes {
            total: managed.len(),
            networks: named_networks
                .filter(|networks| !networks.is_empty())
                .unwrap_or_else(|| nodes::by_range(&managed)),
            problems: nodes::problems(&managed, now),
        };
        let cloud = current.map(|report| Cloud::of(&report.health, now));
        let load_balancers = current.and_then(|report| report.health.load_balancers.clone());
        let routes = current.and_then(|report| report.health.routes.clone());
        let alarms = current.map(alarms).unwrap_or_default();
        let needs_a_person = cloud.as_ref().is_none_or(|cloud| !cloud.answers)
            || nodes.problems.iter().any(|problem| problem.needs_a_person)
            || load_balancers.as_ref().is_some_and(|load_balancers| load_balancers.failing > 0)
            || routes.as_ref().is_some_and(RouteHealth::needs_a_person)
            || !alarms.is_empty();
        Self {
            needs_a_person,
            leader,
            settings: report.map(Settings::of),
            cloud,
            nodes,
            load_balancers,
            routes,
            alarms,
        }
    }
}

impl Leader {
    fn of(lease: Option<&LeaseRecord>, now: Timestamp) -> Self {
        let (state, since) = match lease {
            Some(lease) if !lease.is_held(now, Duration::ZERO) => (Leadership::Nobody, lease.renewed),
            Some(lease) if lease.report.is_some() => (Leadership::Mooring, lease.acquired),
            Some(lease) => (Leadership::Other, lease.acquired),
            None => (Leadership::Nobody, None),
        };
        Self {
            state,
            lease: lease.map(|lease| lease.key.clone()),
            host: lease.map(|lease| lease.host().to_owned()).filter(|host| !host.is_empty()),
            seconds: since.map(|time| seconds_since(time, now)),
        }
    }
}

impl Settings {
    fn of(report: &LeaderReport) -> Self {
        let LeaderReport { version, provider, cluster_name, controllers, node_selector, policy, .. } = report.clone();
        Self { version, provider, cluster_name, controllers, node_selector, policy }
    }
}

impl Cloud {
    fn of(health: &Health, now: Timestamp) -> Self {
        let data_age_seconds = health.data_time.map(|time| seconds_since(time, now));
        let refresh_seconds = health.nodes.as_ref().map_or(0, |nodes| nodes.refresh_seconds);
        let stale_after = refresh_seconds.saturating_mul(REFRESHES_UNTIL_STALE).max(SHORTEST_STALE_SECONDS);
        let is_stale = data_age_seconds.is_some_and(|age| age > stale_after);
        Self {
            answers: health.cloud_trouble.is_none() && !is_stale,
            trouble: health.cloud_trouble.clone(),
            data_age_seconds,
        }
    }
}

fn alarms(report: &LeaderReport) -> Vec<Alarm> {
    let stale = report.stale_inputs.iter().map(|input| Alarm {
        code: "ConfigStale",
        message: format!(
            "The changed {input} is broken, and the last good one is in use. The leader's log has the line"
        ),
    });
    let health = &report.health;
    let counted = [
        (
            "MachinesUnseen",
            health.machines_unseen,
            "Ready Node",
            "The cloud does not show the machines of",
            "check the project and region",
        ),
        (
            "DeletionsHeld",
            health.deletions_held,
            "Node",
            "The cloud's word is in doubt, which holds the deletion of",
            "see their Events",
        ),
        (
            "LoadBalancerUnserved",
            health.services_unserved,
            "Service",
            "No controller keeps the load balancers of",
            "see their Events",
        ),
        (
            "NodesUntagged",
            health.nodes_untagged,
            "Node",
            "The cloud refuses to tag the machines of",
            "see their Events",
        ),
    ];
    let counted = counted.into_iter().filter_map(|(code, number, noun, problem, fix)| {
        let number = usize::try_from(number).ok().filter(|&number| number > 0)?;
        Some(Alarm { code, message: format!("{problem} {}: {fix}", count(number, noun)) })
    });
    stale.chain(counted).collect()
}

fn seconds_since(time: Timestamp, now: Timestamp) -> u64 {
    now.duration_since(time).as_secs().try_into().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const NOW: &str = "2027-01-01T01:00:00Z";

    fn lease(spec: &Value, health: &Value) -> LeaseRecord {
        let report = json!({"identity": "cp-1_a", "health": health}).to_string();
        let mut lease = json!({
            "metadata": {"annotations": {mooring_k8s::leader::LEADER_KEY: report}},
            "spec": {"holderIdentity": "cp-1_a", "renewTime": NOW, "leaseDurationSeconds": 15},
        });
        lease["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        lease.into()
    }

    fn node(is_initialised: bool, created: &str, reason: Option<&str>) -> NodeRecord {
        let taints = Vec::from_iter(
            (!is_initialised).then(|| json!({"key": mooring_k8s::node::UNINITIALISED_TAINT, "effect": "NoSchedule"})),
        );
        let conditions =
            Vec::from_iter(reason.map(|reason| json!({"type": "AddressProblem", "status": "True", "reason": reason})));
        let node = json!({"metadata": {"creationTimestamp": created}, "spec": {"taints": taints}, "status": {"conditions": conditions}});
        serde_json::from_str(&node.to_string()).unwrap()
    }

    #[test]
    fn a_person_is_needed_unless_mooring_leads_and_all_that_is_unsettled_ends_by_itself() {
        let none = json!({});
        for (spec, health, state, expected) in [
            (
                &none,
                json!({"dataTime": "2027-01-01T00:57:00Z", "loadBalancers": {"changing": 1}}),
                Leadership::Mooring,
                false,
            ),
            (&none, json!({"dataTime": "2027-01-01T00:56:59Z"}), Leadership::Mooring, true),
            (
                &none,
                json!({"dataTime": "2027-01-01T00:50:00Z", "nodes": {"refreshSeconds": 300}}),
                Leadership::Mooring,
                false,
            ),
            (&none, json!({"cloudTrouble": "503"}), Leadership::Mooring, true),
            (&none, json!({"loadBalancers": {"failing": 1}}), Leadership::Mooring, true),
            (&none, json!({"routes": {"routed": 9}}), Leadership::Mooring, false),
            (&none, json!({"routes": {"failing": 1}}), Leadership::Mooring, true),
            (&none, json!({"routes": {"trouble": "503"}}), Leadership::Mooring, true),
            (&none, json!({"nodesUntagged": 1}), Leadership::Mooring, true),
            (&none, json!({"deletionsHeld": 1}), Leadership::Mooring, true),
            (&json!({"renewTime": "2027-01-01T00:59:44Z"}), json!({}), Leadership::Nobody, true),
            (&json!({"holderIdentity": ""}), json!({}), Leadership::Nobody, true),
            (&json!({"holderIdentity": "stock_b"}), json!({}), Leadership::Other, true),
        ] {
            let status = Status::new(Some(&lease(spec, &health)), &[], NOW.parse().unwrap());
            assert_eq!((status.leader.state, status.needs_a_person), (state, expected), "{spec} {health}");
            assert_eq!(status.settings.is_some(), state != Leadership::Other);
        }
    }

    #[test]
    fn only_a_young_node_and_a_move_that_awaits_its_turn_need_nobody() {
        use super::nodes::State::*;
        let old = "2027-01-01T00:59:00Z";
        for (node, state, expected) in [
            (node(false, "2027-01-01T00:59:01Z", None), Waiting, false),
            (node(false, old, None), Waiting, true),
            (node(false, NOW, Some("NodeIPRefused")), Refused, true),
            (node(true, old, Some("MoveAwaitsTurn")), Held, false),
            (node(true, old, Some("MoveAwaitsApproval")), Held, true),
            (node(true, old, Some("AddressConflict")), Contested, true),
        ] {
            let status = Status::new(Some(&lease(&json!({}), &json!({}))), &[node], NOW.parse().unwrap());
            assert_eq!((status.nodes.problems[0].state, status.needs_a_person), (state, expected));
        }
    }
}
