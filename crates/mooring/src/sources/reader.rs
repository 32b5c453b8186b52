//! Reads machines and hints from the sources, and joins them into a snapshot.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use jiff::Timestamp;
use mooring_cloud::{Answer, Connection, Need, NodeQuery, Trouble};
use mooring_core::Node;
use mooring_inspect::audit::check_provider;
use mooring_inspect::snapshot::{self, Condition, Gaps, Lookup, NodeEntry, Reading, Snapshot};
use mooring_inspect::words::count;
use mooring_k8s::{ApiError, Cluster, NodeRecord, api_endpoint};

use crate::Exit;
use crate::live::{Progress, lacking};
use crate::providers::ProviderName;
use crate::running::Running;
use crate::saved::SavedObjects;
use crate::settings::Settings;

pub const NOT_IN_FILES: &str = "the files lack them";
/// The API endpoint is only a hint, so it is not worth a long wait.
const API_ENDPOINT_TIMEOUT: Duration = Duration::from_secs(10);
const API_ENDPOINT_RIGHT: &str = "get the ConfigMap cluster-info in kube-public";
const LOGOUT_TIMEOUT: Duration = Duration::from_secs(2);

/// For each Node in order, its machine if that has been read.
pub type Answers = Vec<Option<Answer>>;

pub struct Sources {
    /// By name.
    pub nodes: Vec<Arc<NodeRecord>>,
    /// False for a user who may not list Nodes, and so has only the one that was asked for.
    pub has_all_nodes: bool,
    pub objects: Objects,
    pub provider: ProviderName,
    pub cloud: Connection,
    /// What the listing lacks, if the machines come from one.
    pub gaps: Option<Gaps>,
    pub running: Running,
    pub settings: Settings,
    /// When the Nodes were read.
    pub time: Timestamp,
}

pub enum Objects {
    /// It refuses every write.
    Live(Cluster),
    Saved(Box<SavedObjects>),
}

impl Sources {
    pub fn cluster(&self) -> Option<&Cluster> {
        match &self.objects {
            Objects::Live(cluster) => Some(cluster),
            Objects::Saved(_) => None,
        }
    }

    /// Why the members of a provider that has load balancers cannot be planned, to follow "because".
    pub fn load_balancers_unread(&self) -> Option<&str> {
        let from_files = self.cluster().is_none().then_some(NOT_IN_FILES);
        let why = self.settings.load_balancers_left.as_deref().or(from_files);
        why.filter(|_| self.provider.descriptor().has_load_balancers())
    }

    /// Files are read at once, so there is no progress to show.
    pub fn progress(&self) -> Progress {
        self.cluster().map(|_| Progress::for_cluster_of(self.nodes.len())).unwrap_or_default()
    }

    /// Does a command's work, then ends the cloud's sessions: after an error or Ctrl-C too.
    pub async fn closing_after(&self, work: impl Future<Output = anyhow::Result<Exit>>) -> anyhow::Result<Exit> {
        let result = tokio::select! {
            result = work => result,
            Ok(()) = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
        };
        let _ = tokio::time::timeout(LOGOUT_TIMEOUT, self.cloud.provider.close()).await;
        result
    }

    pub fn no_answers(&self) -> Answers {
        vec![None; self.nodes.len()]
    }

    /// The machine of every Node that the controller would manage.
    pub async fn read_managed_machines(&self) -> anyhow::Result<Answers> {
        let mut answers = self.no_answers();
        let entries = self.snapshot(&answers).nodes;
        check_provider(&entries)?;
        let managed: Vec<usize> = (0..entries.len()).filter(|&position| entries[position].is_managed()).collect();
        let step = format!("Reading {}", count(managed.len(), "machine"));
        self.progress().during(&step, self.read_machines(&managed, &mut answers)).await?;
        Ok(answers)
    }

    /// Reads the machines of the Nodes at these positions. Trouble with the cloud as a whole is an error, so that it
    /// never reads as a result.
    pub async fn read_machines(&self, positions: &[usize], answers: &mut Answers) -> anyhow::Result<()> {
        let read = self.look_up(positions, Need::Addresses).await;
        if let Some(trouble) = outage(&read) {
            bail!("the cloud cannot be read: {}", trouble.in_full());
        }
        for (&position, mut answer) in positions.iter().zip(read) {
            if let (Answer::Found(machine), Some(gaps)) = (&mut answer, self.gaps) {
                gaps.fill_from_node(machine, &self.nodes[position].addresses);
            }
            answers[position] = Some(answer);
        }
        Ok(())
    }

    /// One answer for each position, whatever they are.
    pub async fn look_up(&self, positions: &[usize], need: Need) -> Vec<Answer> {
        if positions.is_empty() {
            return Vec::new();
        }
        let queries: Vec<NodeQuery> = positions.iter().map(|&position| self.nodes[position].query()).collect();
        self.cloud.provider.lookup(&queries, need).await
    }

    /// The Nodes in their order with these machines, and nothing else read yet.
    pub fn snapshot<'a>(&'a self, answers: &'a Answers) -> Snapshot<'a> {
        let entry = |(record, answer): (&'a Arc<NodeRecord>, _)| self.entry(record, record.facts_at(self.time), answer);
        let entries = self.nodes.iter().zip(answers.iter().map(Option::as_ref)).map(entry);
        Snapshot {
            has_all_nodes: self.has_all_nodes,
            is_narrowed: self.settings.is_narrowed,
            provider: self.provider_facts(),
            ..Snapshot::new(entries.collect())
        }
    }

    /// `node` is the record's own facts, or what `explain` supposes in their place.
    pub fn entry<'a>(&self, record: &'a NodeRecord, node: Node<'a>, answer: Option<&'a Answer>) -> NodeEntry<'a> {
        let machine = match answer {
            _ if !self.settings.node_selector.matches(node.labels) => Lookup::NotSelected,
            Some(Answer::Found(machine)) => Lookup::Found(machine),
            Some(Answer::Gone) => Lookup::Gone,
            Some(Answer::NotFound) => Lookup::NotFound,
            Some(Answer::Unknown(trouble)) => Lookup::Failed(trouble.to_string()),
            None if self.cloud.provider.owns(&record.query()) => Lookup::NotRead,
            None => Lookup::Foreign,
        };
        let condition =
            record.problem().map(|problem| Condition { reason: &problem.reason, message: &problem.message });
        NodeEntry { ready: record.ready, region: record.region(), condition, ..NodeEntry::new(node, machine) }
    }

    /// A provider may learn its region only from its first lookup.
    pub fn provider_facts(&self) -> snapshot::Provider {
        let provider = &self.cloud.provider;
        snapshot::Provider { deletes_nodes: provider.allows_deletion(), region: provider.region(), saved: self.gaps }
    }

    pub async fn api_endpoints(&self) -> Reading<Vec<IpAddr>> {
        let cluster = match &self.objects {
            Objects::Live(cluster) => cluster,
            Objects::Saved(saved) => {
                let json = saved.cluster_info.as_deref().ok_or(NOT_IN_FILES)?;
                return Ok(api_endpoint::in_saved_config_map(json).ok_or("cluster-info gives a name, and no address")?);
            }
        };
        let read = match tokio::time::timeout(API_ENDPOINT_TIMEOUT, cluster.api_endpoints()).await {
            Ok(read) => read,
            Err(_) => Err(ApiError::Unreachable("no reply in time".to_owned())),
        };
        read.map_err(|error| lacking(API_ENDPOINT_RIGHT, &error))
    }
}

/// One server's 500 looks just like an outage, so it takes most of the answers to make one.
fn outage(answers: &[Answer]) -> Option<&Trouble> {
    let troubles = answers.iter().filter_map(|answer| match answer {
        Answer::Unknown(trouble) if trouble.kind.is_cloud_wide() => Some(trouble),
        _ => None,
    });
    let troubles: Vec<&Trouble> = troubles.collect();
    troubles.first().copied().filter(|_| 2 * troubles.len() > answers.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_an_outage_only_if_most_answers_say_so() {
        let failed = || Answer::Unknown(Trouble::new(mooring_cloud::TroubleKind::Unreachable, "500"));
        for (failures, others, is_outage) in
            [(1, 0, true), (1, 1, false), (1, 499, false), (300, 200, true), (0, 0, false)]
        {
            let answers = [vec![failed(); failures], vec![Answer::NotFound; others]].concat();
            assert_eq!(outage(&answers).is_some(), is_outage, "{failures} of {}", answers.len());
        }
    }
}
