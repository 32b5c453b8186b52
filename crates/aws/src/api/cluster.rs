//! The cluster as AWS knows it: its id and its VPC.

use std::collections::BTreeSet;

use mooring_cloud::tags::Tags;
use mooring_cloud::{Trouble, TroubleKind};

use super::instance::Instance;
use super::session::Session;
use crate::instance::{CLUSTER_TAG_PREFIX, LEGACY_CLUSTER_TAG};

const OWNED: &str = "owned";

/// What the config file says about the cluster.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ConfiguredCluster {
    pub id: Option<String>,
    /// The id came from `KubernetesClusterTag`.
    pub has_legacy_key: bool,
    pub vpc: Option<String>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cluster {
    pub id: String,
    /// What is made gets `KubernetesCluster` too. kOps's IAM policy allows nothing without it.
    pub uses_legacy_tag: bool,
    pub vpc: String,
    /// The subnet of the instance that this process runs on, if that was read.
    pub own_subnet: Option<String>,
}

impl Cluster {
    /// What the config leaves open comes from the instance that this process runs on, as in the stock controller, and
    /// else from the Nodes'. A tool runs elsewhere, so it `prefers_nodes`.
    pub async fn find(
        session: &Session,
        configured: &ConfiguredCluster,
        of_nodes: Option<Self>,
        prefers_nodes: bool,
    ) -> Result<Self, Trouble> {
        if let Some(known) = Self::of(configured, &[]).or_else(|| of_nodes.clone().filter(|_| prefers_nodes)) {
            return Ok(known);
        }
        let around = |own: Instance| {
            let own_subnet = own.enis.first().map(|eni| eni.subnet.clone());
            Some(Self { own_subnet, ..Self::of(configured, &[&own])? })
        };
        match session.own_instance().await {
            Ok(own) => own.and_then(around).or(of_nodes).ok_or_else(|| unknown("")),
            Err(trouble) => of_nodes.ok_or_else(|| unknown(&format!(" ({trouble})"))),
        }
    }

    /// Fills what the config leaves open from the instances that have a cluster's tag. They must all agree.
    pub fn of(configured: &ConfiguredCluster, instances: &[&Instance]) -> Option<Self> {
        let is_tagged = |instance: &&Instance| match &configured.id {
            Some(id) => instance.clusters.contains(id),
            None => !instance.clusters.is_empty(),
        };
        let tagged: Vec<&Instance> = instances.iter().copied().filter(is_tagged).collect();
        let uses_legacy_tag = match configured.id {
            Some(_) => configured.has_legacy_key,
            None => tagged.iter().any(|instance| instance.has_legacy_tag),
        };
        Some(Self {
            id: configured.id.clone().or_else(|| only(tagged.iter().flat_map(|instance| &instance.clusters)))?,
            uses_legacy_tag,
            vpc: configured.vpc.clone().or_else(|| only(tagged.iter().map(|instance| &instance.vpc)))?,
            own_subnet: None,
        })
    }

    pub fn tag_key(&self) -> String {
        format!("{CLUSTER_TAG_PREFIX}{}", self.id)
    }

    pub fn has_tag_in(&self, tags: &Tags) -> bool {
        tags.contains_key(&self.tag_key()) || tags.get(LEGACY_CLUSTER_TAG) == Some(&self.id)
    }

    /// The tags that mark something as the cluster's own.
    pub fn tags(&self) -> Tags {
        let mut tags = Tags::from([(self.tag_key(), OWNED.to_owned())]);
        if self.uses_legacy_tag {
            tags.insert(LEGACY_CLUSTER_TAG.to_owned(), self.id.clone());
        }
        tags
    }
}

fn unknown(cause: &str) -> Trouble {
    let message =
        format!("the cluster's id or VPC is unknown{cause}. Fix: set KubernetesClusterID and VPC in the cloud config");
    Trouble::new(TroubleKind::Denied, message)
}

fn only<'a>(values: impl Iterator<Item = &'a String>) -> Option<String> {
    let mut distinct: BTreeSet<_> = values.filter(|value| !value.is_empty()).collect();
    let first = distinct.pop_first()?;
    distinct.is_empty().then(|| first.clone())
}
