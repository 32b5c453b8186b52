//! An audit's result.

use std::collections::BTreeMap;

use super::causes::{Cause, group};
use super::finding::Finding;
use super::pins::Suggestion;
use super::service_finding::ServiceFinding;
use crate::words::{FirstFew, count};

#[derive(Debug, Default)]
pub struct Report {
    /// Every Node that was looked at, with its worst finding first.
    pub nodes: BTreeMap<String, Vec<Finding>>,
    /// Only the Services with findings, as `namespace/name`.
    pub services: BTreeMap<String, Vec<Finding>>,
    /// Those about no single Node or Service.
    pub cluster: Vec<Finding>,
    pub skipped: Vec<Skipped>,
    pub suggested_policy: Option<Suggestion>,
}

#[derive(Debug)]
pub struct Skipped {
    pub check: Check,
    /// Words that can follow "because".
    pub reason: String,
}

/// A part of the audit that can be skipped.
#[derive(Debug, PartialEq, Eq)]
pub enum Check {
    ForeignNodes(FirstFew),
    ApiEndpoint,
    Services,
    ServingCertificates,
    LoadBalancers,
    OrphanedLoadBalancers,
    Routes,
    Policy,
    /// With the Nodes whose check rests on them.
    Ports(FirstFew),
    Guesses,
    /// Whether a machine that is not found is gone.
    Deletions,
    NicOrder,
    RunningSettings,
    Migration,
}

impl Report {
    pub(super) fn new<'a>(nodes: impl Iterator<Item = &'a str>) -> Self {
        Self { nodes: nodes.map(|name| (name.to_owned(), Vec::new())).collect(), ..Self::default() }
    }

    pub fn has_findings(&self) -> bool {
        self.nodes.values().chain(self.services.values()).chain([&self.cluster]).any(|findings| !findings.is_empty())
    }

    /// Each cause once, the worst and then the most widespread first.
    pub fn causes(&self) -> Vec<Cause<'_>> {
        group(&self.cluster, &self.nodes, &self.services)
    }

    /// A finding about a Node that is not being audited is dropped.
    pub(super) fn add(&mut self, node: &str, finding: Finding) {
        if let Some(findings) = self.nodes.get_mut(node) {
            insert_worst_first(findings, finding);
        }
    }

    pub(super) fn add_for_service(&mut self, service: &str, finding: ServiceFinding) {
        insert_worst_first(self.services.entry(service.to_owned()).or_default(), Finding::Service(finding));
    }

    pub fn skip(&mut self, check: Check, reason: &str) {
        self.skipped.push(Skipped { check, reason: reason.to_owned() });
    }
}

fn insert_worst_first(findings: &mut Vec<Finding>, finding: Finding) {
    let position = findings.partition_point(|other| other.severity() <= finding.severity());
    findings.insert(position, finding);
}

impl Check {
    /// A stable name.
    pub fn code(&self) -> &'static str {
        match self {
            Self::ForeignNodes(_) => "foreign-nodes",
            Self::ApiEndpoint => "api-endpoint",
            Self::Services => "services",
            Self::ServingCertificates => "serving-certificates",
            Self::LoadBalancers => "load-balancers",
            Self::OrphanedLoadBalancers => "orphaned-load-balancers",
            Self::Routes => "routes",
            Self::Policy => "policy",
            Self::Ports(_) => "ports",
            Self::Guesses => "guesses",
            Self::Deletions => "deletions",
            Self::NicOrder => "nic-order",
            Self::RunningSettings => "running-settings",
            Self::Migration => "migration",
        }
    }

    /// What it looks at.
    pub fn subject(&self) -> String {
        match self {
            Self::ForeignNodes(names) => format!("the machines of {} ({names})", count(names.total(), "Node")),
            Self::ApiEndpoint => "the API server's VIP".to_owned(),
            Self::Services => "Services".to_owned(),
            Self::ServingCertificates => "serving certificates".to_owned(),
            Self::LoadBalancers => "load balancers".to_owned(),
            Self::OrphanedLoadBalancers => "load balancers with no Service".to_owned(),
            Self::Routes => "routes".to_owned(),
            Self::Policy => "rules and pools that match nothing".to_owned(),
            Self::Ports(names) if names.total() == 0 => "subports and address pairs".to_owned(),
            Self::Ports(names) => format!("subports and address pairs, and so the primary of {names}"),
            Self::Guesses => "guesses among one network's addresses".to_owned(),
            Self::Deletions => "whether missing machines were deleted".to_owned(),
            Self::NicOrder => "whether each primary is on the right network".to_owned(),
            Self::RunningSettings => "the running controller's settings".to_owned(),
            Self::Migration => "the stock controller's arguments".to_owned(),
        }
    }
}
