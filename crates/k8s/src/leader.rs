//! What the leader publishes on its Lease, so that the tools know its settings and need no cloud to tell its state.
//!
//! It rides on renewals, and so costs no request. Tools of other versions read it, so fields are only ever added.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The key of the annotation, and of a label by which the Lease can be found under any name.
pub const LEADER_KEY: &str = "mooring.node.cluster.x-k8s.io/leader";
/// In bytes. The API server takes 256 KiB for all annotations, and a renewal must never be refused.
pub const SIZE_LIMIT: usize = 64 * 1024;
/// Networks, Services, tables and Nodes beyond this many are only counted.
const MOST_LISTED: usize = 20;
/// In characters, for each name and message.
const LONGEST_TEXT: usize = 400;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LeaderReport {
    /// Another controller that takes the Lease keeps the annotation, so it counts only for this holder.
    pub identity: String,
    pub version: String,
    pub provider: String,
    pub cluster_name: String,
    /// By their short names.
    pub controllers: Vec<String>,
    /// It would run the service controller, and leaves that job alone until it is told to take it over.
    pub awaits_takeover: bool,
    pub node_selector: String,
    /// `--cluster-cidr`, if it manages routes.
    #[serde(rename = "clusterCIDR")]
    pub cluster_cidr: Option<String>,
    pub has_cloud_config: bool,
    /// `None` if it is too large to publish.
    pub policy: Option<PolicySettings>,
    /// The inputs that are broken, and whose last good version is in use.
    pub stale_inputs: Vec<String>,
    pub health: Health,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicySettings {
    /// The policy file, if there is one, without its comments.
    pub file: Option<String>,
    #[serde(rename = "nodeIPs")]
    pub node_ips: Vec<String>,
    pub publish: Option<String>,
    /// The cloud config's rules for addresses, in words.
    pub cloud_config: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Health {
    /// The time that the age of the cloud's data counts from. Each leader takes it over from the last.
    pub data_time: Option<Timestamp>,
    /// Why the cloud's latest answer was none.
    pub cloud_trouble: Option<String>,
    /// `None` until that controller runs.
    pub nodes: Option<NodeHealth>,
    pub load_balancers: Option<LoadBalancerHealth>,
    pub routes: Option<RouteHealth>,
    pub nodes_untagged: i64,
    pub machines_unseen: i64,
    pub deletions_held: i64,
    pub services_unserved: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeHealth {
    pub refresh_seconds: u64,
    /// By the network of their primary, the largest first.
    pub networks: Vec<NetworkCount>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NetworkCount {
    pub name: String,
    pub nodes: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LoadBalancerHealth {
    pub total: usize,
    pub failing: usize,
    pub changing: usize,
    /// The first few, those that fail before the others.
    pub unsettled: Vec<UnsettledService>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UnsettledService {
    /// `namespace/name`.
    pub service: String,
    /// `None` while its changes go well.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RouteHealth {
    /// The ids of the first few.
    pub tables: Vec<String>,
    /// How many Nodes have all their routes.
    pub routed: usize,
    pub failing: usize,
    /// The first few of those.
    pub failures: Vec<RouteFailure>,
    /// Why the tables cannot be read.
    pub trouble: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RouteFailure {
    pub node: String,
    pub failure: String,
}

impl LeaderReport {
    /// `None` for text that is too long or is no report.
    pub fn parse(annotation: &str) -> Option<Self> {
        serde_json::from_str(Some(annotation).filter(|text| text.len() <= SIZE_LIMIT)?).ok()
    }

    /// The policy is left out if the whole would be too large. `None` if that is not enough.
    pub(crate) fn into_annotation(mut self) -> Option<String> {
        self.health.cloud_trouble = self.health.cloud_trouble.as_deref().map(shortened);
        let within_limit = |report: &Self| serde_json::to_string(report).ok().filter(|text| text.len() <= SIZE_LIMIT);
        within_limit(&self).or_else(|| within_limit(&Self { policy: None, ..self }))
    }
}

impl NodeHealth {
    pub fn new<'a>(refresh: Duration, networks: impl Iterator<Item = (&'a str, usize)>) -> Self {
        let mut networks: Vec<_> = networks.collect();
        networks.sort_by_key(|&(_, nodes)| Reverse(nodes));
        let largest = networks.into_iter().take(MOST_LISTED);
        let networks = largest.map(|(name, nodes)| NetworkCount { name: shortened(name), nodes }).collect();
        Self { refresh_seconds: refresh.as_secs(), networks }
    }
}

impl LoadBalancerHealth {
    pub fn new(total: usize, mut unsettled: Vec<UnsettledService>) -> Self {
        let failing = unsettled.iter().filter(|each| each.failure.is_some()).count();
        let changing = unsettled.len() - failing;
        unsettled.sort_by(|a, b| (a.failure.is_none(), &a.service).cmp(&(b.failure.is_none(), &b.service)));
        unsettled.truncate(MOST_LISTED);
        for each in &mut unsettled {
            each.failure = each.failure.as_deref().map(shortened);
        }
        Self { total, failing, changing, unsettled }
    }
}

impl RouteHealth {
    pub fn needs_a_person(&self) -> bool {
        self.failing > 0 || self.trouble.is_some()
    }

    /// `failures` has the Node and the message of each.
    pub fn new<'a>(
        tables: impl Iterator<Item = &'a str>,
        routed: usize,
        failures: impl ExactSizeIterator<Item = (&'a str, &'a str)>,
        trouble: Option<&str>,
    ) -> Self {
        let failure = |(node, failure): (&str, _)| RouteFailure { node: node.to_owned(), failure: shortened(failure) };
        Self {
            tables: tables.take(MOST_LISTED).map(shortened).collect(),
            routed,
            failing: failures.len(),
            failures: failures.take(MOST_LISTED).map(failure).collect(),
            trouble: trouble.map(shortened),
        }
    }
}

fn shortened(text: &str) -> String {
    text.chars().take(LONGEST_TEXT).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_read_with_fields_of_later_versions_and_without_optional_ones() {
        let text = r#"{"identity":"cp-1_a","version":"0.1.0","clusterName":"c","controllers":["service"],"later":1,
            "policy":{"file":"{}\n","nodeIPs":["nic=1"]},"health":{"dataTime":"2027-01-01T00:00:00Z"}}"#;
        let report = LeaderReport::parse(text).unwrap();
        assert_eq!((&*report.cluster_name, &*report.policy.as_ref().unwrap().node_ips[0]), ("c", "nic=1"));
        assert_eq!(LeaderReport::parse(&report.clone().into_annotation().unwrap()), Some(report));
        assert_eq!(LeaderReport::parse("true"), None);
    }

    #[test]
    fn no_policy_or_outage_makes_the_report_too_large_for_the_lease() {
        let long = "x".repeat(SIZE_LIMIT);
        let failing = UnsettledService { service: "a/b".into(), failure: Some(long.clone()) };
        let health = Health {
            cloud_trouble: Some(long.clone()),
            nodes: Some(NodeHealth::new(Duration::ZERO, std::iter::repeat_n((&*long, 1), 500))),
            load_balancers: Some(LoadBalancerHealth::new(500, vec![failing; 500])),
            ..Health::default()
        };
        let policy = Some(PolicySettings { file: Some(long.clone()), ..PolicySettings::default() });
        let published = LeaderReport { health, policy, ..LeaderReport::default() }.into_annotation().unwrap();
        let report = LeaderReport::parse(&published).unwrap();
        assert_eq!((report.policy, report.health.load_balancers.unwrap().failing), (None, 500));
    }
}
