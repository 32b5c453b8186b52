//! The API server client, and a Node as it reads one.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use mooring_cloud::{NodeQuery, SecretData, SecretReader, Trouble};
use mooring_input::Diagnostic;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

#[derive(Clone, Debug, Default)]
pub struct ClusterOptions {
    /// Without it: `$KUBECONFIG`, else `~/.kube/config`, else the pod's ServiceAccount.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// Replaces the API server's URL.
    pub master: Option<String>,
    /// `None` leaves the pace to the API server's own flow control.
    pub qps: Option<f64>,
    pub burst: u32,
    /// Refuse every write.
    pub dry_run: bool,
}

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ApiError {
    #[error("the API server answered {code}: {message}")]
    Status { code: u16, message: String },
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the API server's reply cannot be read: {0}")]
    BadReply(String),
    #[error("this is a dry run")]
    DryRun,
    #[error("this replica's lease has run out")]
    NotLeader,
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub(super) fn new(error: mooring_k8s::ApiError) -> Self {
        match error {
            mooring_k8s::ApiError::Status { code, message } => Self::Status { code, message },
            mooring_k8s::ApiError::Unreachable(cause) => Self::Unreachable(cause),
            mooring_k8s::ApiError::BadReply(cause) => Self::BadReply(cause),
            mooring_k8s::ApiError::DryRun => Self::DryRun,
            mooring_k8s::ApiError::NotLeader => Self::NotLeader,
            other => Self::Unreachable(other.to_string()),
        }
    }
}

#[derive(Clone)]
pub struct Cluster(pub(super) mooring_k8s::Cluster);

impl Cluster {
    /// Finds the API server and credentials. It contacts nothing.
    pub async fn connect(options: &ClusterOptions) -> Result<Self, Diagnostic> {
        let ClusterOptions { kubeconfig, context, master, qps, burst, dry_run } = options.clone();
        let options = mooring_k8s::ClusterOptions { kubeconfig, context, master, qps, burst, dry_run };
        mooring_k8s::Cluster::connect(&options).await.map(Self)
    }

    /// The cluster that this process is a pod of, if any, whatever kubeconfig there may be.
    pub fn of_this_pod() -> Option<Self> {
        mooring_k8s::Cluster::of_this_pod().map(Self)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        self.0.get(path).await.map_err(ApiError::new)
    }

    /// Every item of a collection, page by page. `path` may carry a query.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, ApiError> {
        self.0.list(path).await.map_err(ApiError::new)
    }

    pub async fn node(&self, name: &str) -> Result<NodeRecord, ApiError> {
        self.0.node(name).await.map(NodeRecord::new).map_err(ApiError::new)
    }

    /// The addresses of the server in the `cluster-info` ConfigMap; none if the cluster has no such ConfigMap.
    pub async fn api_endpoints(&self) -> Result<Vec<IpAddr>, ApiError> {
        self.0.api_endpoints().await.map_err(ApiError::new)
    }

    /// Makes text safe as one segment of a path or one value of a query.
    pub fn escape(text: &str) -> String {
        mooring_k8s::Cluster::escape(text)
    }
}

#[async_trait]
impl SecretReader for Cluster {
    async fn read(&self, namespace: &str, name: &str) -> Result<SecretData, Trouble> {
        SecretReader::read(&self.0, namespace, name).await
    }
}

/// The part of a Node that Mooring uses.
#[derive(Clone, Debug)]
pub struct NodeRecord {
    pub name: Arc<str>,
    pub ready: bool,
    record: mooring_k8s::NodeRecord,
}

impl NodeRecord {
    fn new(record: mooring_k8s::NodeRecord) -> Self {
        Self { name: record.name.clone(), ready: record.ready, record }
    }

    pub fn is_initialised(&self) -> bool {
        self.record.is_initialised()
    }

    /// The Node as the core sees it, now.
    pub fn facts(&self) -> mooring_core::Node<'_> {
        mooring_core::Node { name: &self.name, ..self.record.facts() }
    }

    /// The Node as a provider is asked about it.
    pub fn query(&self) -> NodeQuery {
        NodeQuery { name: self.name.to_string(), ..self.record.query() }
    }
}

impl<'de> Deserialize<'de> for NodeRecord {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        mooring_k8s::NodeRecord::deserialize(deserializer).map(Self::new)
    }
}
