//! Groups findings by their cause, so that a fault of a thousand Nodes is said once.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::finding::Finding;

type FindingsByName = BTreeMap<String, Vec<Finding>>;

/// Findings of one kind that one fix mends.
#[derive(Debug)]
pub struct Cause<'a> {
    /// That of the first Node or Service, which stands for the others.
    pub example: &'a Finding,
    pub fix: String,
    pub nodes: Vec<&'a str>,
    pub services: Vec<&'a str>,
    /// Each Node's or Service's own, with its name.
    pub findings: Vec<(&'a str, &'a Finding)>,
}

impl<'a> Cause<'a> {
    fn new(example: &'a Finding) -> Self {
        Self { example, fix: example.fix(), nodes: Vec::new(), services: Vec::new(), findings: Vec::new() }
    }

    /// The names of its Nodes or Services.
    pub fn subjects(&self) -> &[&'a str] {
        if self.nodes.is_empty() { &self.services } else { &self.nodes }
    }
}

pub(super) fn group<'a>(
    cluster: &'a [Finding],
    nodes: &'a FindingsByName,
    services: &'a FindingsByName,
) -> Vec<Cause<'a>> {
    let mut by_cause = BTreeMap::new();
    for (name, findings) in nodes.iter().chain(services) {
        for finding in findings {
            let key = (finding.severity(), finding.code(), finding.shared_fix());
            let cause = by_cause.entry(key).or_insert_with(|| Cause::new(finding));
            cause.findings.push((name, finding));
            let names = if matches!(finding, Finding::Service(_)) { &mut cause.services } else { &mut cause.nodes };
            // A dual-stack Node may have one finding for each family.
            if names.last() != Some(&name.as_str()) {
                names.push(name);
            }
        }
    }
    let shared = by_cause.into_iter().map(|((_, _, shared_fix), cause)| match cause.subjects().len() {
        1 => cause,
        _ => Cause { fix: shared_fix, ..cause },
    });
    let mut causes: Vec<Cause<'_>> = cluster.iter().map(Cause::new).chain(shared).collect();
    // A fault of the policy or the deployment may be what is behind the others.
    let reach = |cause: &Cause<'_>| if cause.subjects().is_empty() { usize::MAX } else { cause.subjects().len() };
    causes.sort_by_key(|cause| (cause.example.severity(), Reverse(reach(cause))));
    causes
}
