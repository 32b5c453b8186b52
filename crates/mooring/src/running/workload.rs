//! DaemonSets, Deployments and static pods, with only the fields that show how a controller is started.

use mooring_inspect::snapshot::Reading;
use mooring_k8s::{ApiError, Cluster, NodeRecord};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::cli::go_style::is_binary_path;
use crate::live::lacking;

/// Every control-plane Node has the same static pods, so a few Nodes will do.
const NODES_SEARCHED_FOR_STATIC_PODS: usize = 3;
/// Parts of the names of the stock controllers' images, and of Mooring's.
const IMAGE_NAMES: [&str; 4] = ["cloud-controller-manager", "cloud-provider-vsphere", "/cpi/", "mooring"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    #[serde(skip)]
    pub kind: String,
    pub metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub namespace: String,
    pub name: String,
}

/// A pod's own, or one with a template for pods.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    replicas: Option<u32>,
    template: Option<Box<Template>>,
    pub containers: Vec<Container>,
    pub volumes: Vec<Volume>,
    pub security_context: SecurityContext,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: Option<u64>,
    desired_number_scheduled: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub image: String,
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub env: Vec<Variable>,
    pub volume_mounts: Vec<Mount>,
    pub security_context: SecurityContext,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Variable {
    pub name: String,
    /// `None` if it comes from a Secret or the like.
    pub value: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Mount {
    pub name: String,
    pub mount_path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub name: String,
    pub host_path: Option<IgnoredAny>,
    #[serde(rename = "secret", alias = "configMap", alias = "projected")]
    pub files: Option<Files>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Files {
    pub default_mode: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SecurityContext {
    pub run_as_user: Option<i64>,
    pub fs_group: Option<i64>,
}

impl Workload {
    /// The API server leaves the kind out of a list's items.
    pub fn of_kind(self, kind: &str) -> Self {
        Self { kind: kind.to_owned(), ..self }
    }

    pub fn pod(&self) -> &Spec {
        self.spec.template.as_ref().map_or(&self.spec, |template| &template.spec)
    }

    /// The container that looks like a cloud controller manager's, unless the workload is set to have no pods.
    pub fn controller(&self) -> Option<&Container> {
        let has_no_node = self.status.observed_generation.is_some() && self.status.desired_number_scheduled == Some(0);
        let is_stopped = has_no_node || self.spec.replicas == Some(0);
        self.pod().containers.iter().find(|container| !is_stopped && container.looks_like_controller())
    }
}

impl Container {
    fn looks_like_controller(&self) -> bool {
        let mut words = self.command.iter().chain(&self.args).flat_map(|word| word.split_whitespace());
        IMAGE_NAMES.iter().any(|name| self.image.contains(name)) || words.any(is_binary_path)
    }
}

/// Those that may be a cloud controller manager. It looks in the usual place first, since a cluster may have thousands.
pub async fn read(cluster: &Cluster, nodes: &[NodeRecord]) -> Reading<Vec<Workload>> {
    let in_kube_system = read_apps(cluster, "namespaces/kube-system/").await;
    let mut found = in_kube_system.map_err(|error| lacking("list daemonsets and deployments", &error))?;
    if found.iter().all(|each| each.controller().is_some_and(|container| container.image.contains("mooring"))) {
        // The user's rights may end at kube-system.
        found = read_apps(cluster, "").await.unwrap_or(found);
    }
    if !found.is_empty() {
        return Ok(found);
    }
    for node in nodes.iter().filter(|node| node.is_control_plane()).take(NODES_SEARCHED_FOR_STATIC_PODS) {
        let selector = Cluster::escape(&format!("spec.nodeName={}", node.name));
        let pods = list(cluster, &format!("/api/v1/namespaces/kube-system/pods?fieldSelector={selector}"), "Pod").await;
        found = pods.map_err(|error| lacking("list pods in kube-system", &error))?;
        if !found.is_empty() {
            break;
        }
    }
    Ok(found)
}

async fn read_apps(cluster: &Cluster, scope: &str) -> Result<Vec<Workload>, ApiError> {
    let mut found = list(cluster, &format!("/apis/apps/v1/{scope}daemonsets"), "DaemonSet").await?;
    found.extend(list(cluster, &format!("/apis/apps/v1/{scope}deployments"), "Deployment").await?);
    Ok(found)
}

async fn list(cluster: &Cluster, path: &str, kind: &str) -> Result<Vec<Workload>, ApiError> {
    let listed: Vec<Workload> = cluster.list(path).await?;
    Ok(listed.into_iter().filter(|each| each.controller().is_some()).map(|each| each.of_kind(kind)).collect())
}
