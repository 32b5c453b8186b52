//! What is wrong with each Node's addresses and routes, and each load balancer, whichever controller wrote them.

mod addresses;
mod advisor;
mod case;
mod causes;
mod certificates;
mod duplicates;
mod finding;
mod goal;
mod kubelet_finding;
mod peers;
mod pins;
mod policy;
mod remedy;
mod report;
mod routes;
mod selectors;
mod service_finding;
mod services;
mod severity;
mod trial;

use std::fmt;

pub use causes::Cause;
pub use finding::{Blocker, ClusterFinding, Finding, STUCK_AFTER};
pub use goal::{Difference, Misplacement};
use mooring_core::Policy;
pub use pins::Suggestion;
pub use policy::policy_findings;
pub use remedy::{Amendment, Remedy};
pub use report::{Check, Report, Skipped};
pub use service_finding::ServiceFinding;
pub use severity::Severity;

use self::kubelet_finding::KubeletFinding;
use crate::Absence;
use crate::snapshot::{Lookup, NodeEntry, Reading, Snapshot};
use crate::words::FirstFew;

pub fn audit(snapshot: &Snapshot<'_>, policy: &Policy) -> Report {
    let selected = snapshot.nodes.iter().filter(|entry| entry.machine != Lookup::NotSelected);
    let mut report = Report::new(selected.map(|entry| entry.node.name));
    skip_foreign_nodes(snapshot, &mut report);
    skip_if_unread(&snapshot.api_endpoints, Check::ApiEndpoint, &mut report);
    skip_if_unread(&snapshot.services, Check::Services, &mut report);
    skip_if_unread(&snapshot.certificate_requests, Check::ServingCertificates, &mut report);
    if snapshot.provider.saved.is_some() && snapshot.nodes.iter().any(|entry| entry.machine == Lookup::NotFound) {
        report.skip(Check::Deletions, "a listing does not tell");
    }

    for entry in &snapshot.nodes {
        if let Some(finding) = machine_finding(entry, snapshot) {
            report.add(entry.node.name, finding);
        }
        if let Some(finding) = entry.condition.and_then(Finding::of_condition) {
            report.add(entry.node.name, finding);
        }
        if let Some(failure) = entry.probe_failure.clone() {
            report.add(entry.node.name, Finding::Kubelet(KubeletFinding { failure, is_ready: entry.ready }));
        }
    }
    match policy_findings(snapshot, policy) {
        Ok(findings) => report.cluster.extend(findings.into_iter().map(Finding::Cluster)),
        Err(why) => report.skip(Check::Policy, &why),
    }
    addresses::check(snapshot, policy, &mut report);
    duplicates::check(&snapshot.nodes, &mut report);
    routes::check(snapshot, &mut report);
    if let Ok(requests) = &snapshot.certificate_requests {
        certificates::check(requests, &mut report);
    }
    if let Ok(services) = &snapshot.services {
        services::check(services, &snapshot.load_balancers, &mut report);
    }
    report
}

/// Every selected Node is another provider's, so an audit would check nothing and look clean.
#[derive(Debug)]
pub struct WrongProvider {
    first_node: String,
    why: Absence,
}

/// It needs no machine, so it can run before the cloud is asked.
pub fn check_provider(nodes: &[NodeEntry<'_>]) -> Result<(), WrongProvider> {
    match nodes.iter().find(|entry| entry.machine == Lookup::Foreign) {
        Some(first) if !nodes.iter().any(NodeEntry::is_managed) => {
            Err(WrongProvider { first_node: first.node.name.to_owned(), why: Absence::foreign(first) })
        }
        _ => Ok(()),
    }
}

impl fmt::Display for WrongProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first_node, why } = self;
        write!(f, "no Node is this provider's. The first is {first_node}. {}. Fix: {}", why.problem(), why.fix())
    }
}

impl std::error::Error for WrongProvider {}

fn skip_foreign_nodes(snapshot: &Snapshot<'_>, report: &mut Report) {
    let foreign = snapshot.nodes.iter().filter(|entry| entry.machine == Lookup::Foreign);
    let names = FirstFew::of(foreign.map(|entry| entry.node.name));
    if names.total() > 0 {
        report.skip(Check::ForeignNodes(names), "they are another provider's or region's");
    }
}

fn skip_if_unread<T>(reading: &Reading<T>, check: Check, report: &mut Report) {
    if let Err(why) = reading {
        report.skip(check, why);
    }
}

/// What is wrong with the link between a Node and its machine.
fn machine_finding(entry: &NodeEntry<'_>, snapshot: &Snapshot<'_>) -> Option<Finding> {
    let node = &entry.node;
    let Some(absence) = Absence::of(entry, &snapshot.provider) else {
        let may_outlive_machine = node.initialised && node.provider_id.is_none() && snapshot.provider.deletes_nodes;
        return may_outlive_machine.then_some(Finding::NoProviderId);
    };
    match absence {
        Absence::NotSelected => None,
        _ if !node.initialised => Some(Finding::Uninitialised { age: node.age, cause: Blocker::Absent(absence) }),
        // Another provider's Node is a problem only while nobody initialises it.
        Absence::Foreign { .. } => None,
        _ => Some(Finding::Absent(absence)),
    }
}
