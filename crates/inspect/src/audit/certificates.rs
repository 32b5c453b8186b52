//! The check for kubelets that wait for a serving certificate. Every new address makes them ask for one.

use std::collections::BTreeMap;

use super::finding::Finding;
use super::report::Report;
use crate::snapshot::{CertificateRequest, RequestState};

pub(super) fn check(requests: &[CertificateRequest], report: &mut Report) {
    for (node, newest) in newest_by_node(requests) {
        let request = newest.name().to_owned();
        match newest.state() {
            RequestState::Approved => {}
            RequestState::Denied => report.add(node, Finding::CertificateDenied { request }),
            RequestState::Pending => report.add(node, Finding::CertificatePending { request }),
        }
    }
}

/// Only a Node's newest request counts, because kubelet has given up on the earlier ones.
fn newest_by_node(requests: &[CertificateRequest]) -> BTreeMap<&str, &CertificateRequest> {
    let mut oldest_first: Vec<&CertificateRequest> = requests.iter().collect();
    oldest_first.sort_by_key(|&request| request.creation_order());
    oldest_first.into_iter().filter_map(|request| Some((request.node()?, request))).collect()
}
