//! Which of the instances that share a name is ours. Private addresses, and so names, repeat from VPC to VPC.

use std::collections::BTreeSet;

use crate::instance::Instance;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Scope {
    pub cluster: Option<String>,
    pub vpc: Option<String>,
}

impl Scope {
    /// Fills what the config left open from the instance that this process runs on.
    pub(crate) fn completed_by(&self, own: &Instance) -> Self {
        let mut clusters: BTreeSet<&String> = own.clusters.iter().collect();
        if self.cluster.is_none() && clusters.len() > 1 {
            tracing::warn!(
                "{} has the tags of several clusters, so none is used: set KubernetesClusterID",
                own.instance_id
            );
            clusters.clear();
        }
        Self {
            cluster: self.cluster.clone().or_else(|| clusters.pop_first().cloned()),
            vpc: self.vpc.clone().or_else(|| Some(own.vpc_id.clone()).filter(|vpc| !vpc.is_empty())),
        }
    }

    pub(crate) fn has_tag_on(&self, instance: &Instance) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| instance.clusters.contains(cluster))
    }

    /// The candidates that fit a Node called `name` best: by cluster tag, then by VPC, then by their own name.
    pub(crate) fn best<'a>(&self, name: &str, candidates: &[&'a Instance]) -> Vec<&'a Instance> {
        let fit = |instance: &Instance| {
            let (tagged, in_vpc) = (self.has_tag_on(instance), self.vpc.as_ref() == Some(&instance.vpc_id));
            let is_anothers = self.cluster.is_some() && !instance.clusters.is_empty();
            (tagged || (in_vpc && !is_anothers)).then(|| (tagged, in_vpc, instance.private_dns_name == name))
        };
        let best = candidates.iter().filter_map(|instance| fit(instance)).max();
        candidates.iter().copied().filter(|instance| best.is_some() && fit(instance) == best).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn instance(vpc: &str, clusters: &[&str]) -> Instance {
        Instance { vpc_id: vpc.into(), clusters: clusters.iter().map(|&id| id.into()).collect(), ..Instance::default() }
    }

    #[test]
    fn our_tag_beats_our_vpc_and_another_clusters_instance_never_fits() {
        let scope = Scope { cluster: Some("ours".into()), vpc: Some("home".into()) };
        let (tagged, untagged) = (instance("peer", &["ours"]), instance("home", &[]));
        assert_eq!(scope.best("n", &[&untagged, &tagged]), [&tagged]);
        assert_eq!(scope.best("n", &[&instance("peer", &[]), &untagged]), [&untagged]);
        assert!(scope.best("n", &[&instance("home", &["theirs"]), &instance("peer", &[])]).is_empty());
        assert_eq!(scope.best("n", &[&tagged, &tagged]).len(), 2);
    }

    #[test]
    fn the_own_instance_fills_only_what_the_config_leaves_open() {
        let configured = Scope { cluster: None, vpc: Some("set".into()) };
        let completed = configured.completed_by(&instance("own", &["a", "a"]));
        assert_eq!(completed, Scope { cluster: Some("a".into()), vpc: Some("set".into()) });
        assert_eq!(configured.completed_by(&instance("own", &["a", "b"])), configured);
    }
}
