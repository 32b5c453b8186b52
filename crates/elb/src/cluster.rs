//! The cluster as AWS knows it: its id and its VPC.

use std::collections::BTreeSet;

use mooring_aws::api::{CLUSTER_TAG_PREFIX, ConfiguredCluster, Instance, LEGACY_CLUSTER_TAG};

use crate::model::Tags;

pub(crate) const OWNED: &str = "owned";

#[derive(Clone, Debug)]
pub(crate) struct Cluster {
    pub id: String,
    /// What is made gets `KubernetesCluster` too. kOps's IAM policy allows nothing without it.
    pub uses_legacy_tag: bool,
    pub vpc: String,
    /// The subnet of the instance that this process runs on, if that was read.
    pub own_subnet: Option<String>,
}

impl Cluster {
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

fn only<'a>(values: impl Iterator<Item = &'a String>) -> Option<String> {
    let mut distinct: BTreeSet<_> = values.filter(|value| !value.is_empty()).collect();
    let first = distinct.pop_first()?;
    distinct.is_empty().then(|| first.clone())
}
