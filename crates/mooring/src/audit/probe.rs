//! `--probe`: has the API server call each kubelet, with the user's own rights.

use std::time::Duration;

use anyhow::Context;
use futures::StreamExt;
use mooring_inspect::snapshot::{Lookup, NodeEntry, ProbeFailure};
use mooring_k8s::{Cluster, KubeletReply};

use crate::live::StatusLine;

/// A kubelet answers in milliseconds, and an address that is not routed may never.
const TIMEOUT: Duration = Duration::from_secs(5);
/// With these, 5,000 silent Nodes take four minutes.
const CONCURRENT_PROBES: usize = 100;

pub(super) async fn probe_all(cluster: &Cluster, nodes: &mut [NodeEntry<'_>]) -> anyhow::Result<()> {
    // A new Node has no address to probe yet, and another finding.
    let is_probed = |entry: &&mut NodeEntry<'_>| entry.node.initialised && entry.machine != Lookup::NotSelected;
    let entries: Vec<&mut NodeEntry<'_>> = nodes.iter_mut().filter(is_probed).collect();
    let total = entries.len();
    let probe = async |entry: &mut NodeEntry<'_>| {
        let reply = cluster.probe_kubelet(entry.node.name, TIMEOUT).await;
        reply.map(|reply| entry.probe_failure = failure(reply))
    };
    let mut probes = futures::stream::iter(entries).map(probe).buffer_unordered(CONCURRENT_PROBES).enumerate();
    let mut line = StatusLine::new();
    while let Some((done, result)) = probes.next().await {
        result.context("the kubelets cannot be probed")?;
        line.update(&format!("Probing kubelets... {done} of {total}"));
    }
    Ok(())
}

fn failure(reply: KubeletReply) -> Option<ProbeFailure> {
    match reply {
        KubeletReply::Healthy => None,
        KubeletReply::FromApiServer(code, message) => Some(ProbeFailure::of_api_server(code, &message)),
        KubeletReply::FromKubelet(code, message) => ProbeFailure::of_kubelet(code, &message),
        KubeletReply::Silence => Some(ProbeFailure::of_silence(TIMEOUT.as_secs())),
    }
}
