//! An audit's result.

use std::collections::BTreeMap;

use super::advisor::Suggestion;
use super::finding::Finding;
use super::service_finding::ServiceFinding;
use crate::words::{FirstFew, count};

#[derive(Debug, Default)]
pub struct Report {
    /// Every Node that was looked at, with its worst finding first.
    pub nodes: BTreeMap<String, Vec<Finding>>,
    /// Only the Services with findings, as `namespace/name`.
    pub services: BTreeMap<String, Vec<Finding>>,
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
}

impl Report {
    pub(super) fn new<'a>(nodes: impl Iterator<Item = &'a str>) -> Self {
        Self { nodes: nodes.map(|name| (name.to_owned(), Vec::new())).collect(), ..Self::default() }
    }

    pub fn has_findings(&self) -> bool {
        self.nodes.values().chain(self.services.values()).any(|findings| !findings.is_empty())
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

    pub(super) fn skip(&mut self, check: Check, reason: &str) {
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
        }
    }

    /// What it looks at.
    pub fn subject(&self) -> String {
        match self {
            Self::ForeignNodes(names) => format!("the machines of {} ({names})", count(names.total(), "Node")),
            Self::ApiEndpoint => "whether a primary is the API server's VIP".to_owned(),
            Self::Services => "Services' addresses and load balancers".to_owned(),
            Self::ServingCertificates => "kubelet serving certificates".to_owned(),
            Self::LoadBalancers => "load balancers".to_owned(),
            Self::OrphanedLoadBalancers => "load balancers with no Service".to_owned(),
        }
    }
}
