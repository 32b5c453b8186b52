//! A Lease as the tools read it.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::lease::{duration, holder, last_report};
use crate::leader::{LEADER_KEY, LeaderReport};
use crate::{ApiError, Cluster};

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Value")]
pub struct LeaseRecord {
    /// `namespace/name`.
    pub key: String,
    /// Empty if it was released.
    pub holder: String,
    pub acquired: Option<Timestamp>,
    pub renewed: Option<Timestamp>,
    pub duration: Duration,
    /// `None` unless its holder, or its last one, is a Mooring that publishes one.
    pub report: Option<LeaderReport>,
}

impl From<Value> for LeaseRecord {
    fn from(lease: Value) -> Self {
        let metadata = |key| lease["metadata"][key].as_str().unwrap_or_default();
        let time = |key| lease["spec"][key].as_str()?.parse().ok();
        Self {
            key: format!("{}/{}", metadata("namespace"), metadata("name")),
            holder: holder(&lease).to_owned(),
            acquired: time("acquireTime"),
            renewed: time("renewTime"),
            duration: duration(&lease).unwrap_or_default(),
            report: last_report(&lease),
        }
    }
}

impl LeaseRecord {
    /// It compares the holder's clock with the caller's, which may differ by `skew`.
    pub fn is_held(&self, now: Timestamp, skew: Duration) -> bool {
        let is_recent =
            |renewed| Duration::try_from(now.duration_since(renewed)).unwrap_or_default() <= self.duration + skew;
        !self.holder.is_empty() && self.renewed.is_some_and(is_recent)
    }

    /// The holder's name is `HOST_UUID`.
    pub fn host(&self) -> &str {
        self.holder.rsplit_once('_').map_or(&self.holder, |(host, _)| host)
    }
}

impl Cluster {
    /// Every Lease that a Mooring has published on.
    pub async fn published_leases(&self) -> Result<Vec<LeaseRecord>, ApiError> {
        self.list(&format!("/apis/coordination.k8s.io/v1/leases?labelSelector={}", Self::escape(LEADER_KEY))).await
    }

    pub async fn lease(&self, namespace: &str, name: &str) -> Result<Option<LeaseRecord>, ApiError> {
        let (namespace, name) = (Self::escape(namespace), Self::escape(name));
        match self.get(&format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}")).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            result => result.map(Some),
        }
    }
}
