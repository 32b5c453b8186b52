//! The service controller's settings, and its plans without carrying anything out.

use std::collections::BTreeMap;

use mooring_cloud::Trouble;
use mooring_cloud::balancer::Report;

use super::cluster::{ApiError, Cluster};
use super::controllers::Cloud;
use crate::preview::{self, Members, ServicePreview};
pub use crate::settings::ServiceSettings;

/// What the controller would do about one Service.
pub enum Inspection {
    /// Nothing, for this reason.
    Unmanaged(String),
    Planned(Box<Report>),
    /// The cloud could not be read.
    Unknown(Trouble),
}

/// Every Service, or only the one given by namespace and name, each under `namespace/name`.
pub async fn inspect(
    cluster: &Cluster,
    cloud: &Cloud,
    cluster_name: &str,
    only: Option<(&str, &str)>,
) -> Result<Vec<(String, Inspection)>, ApiError> {
    let nodes = cluster.0.list("/api/v1/nodes").await.map_err(ApiError::new)?;
    let members = Members { nodes: &nodes, answers: &vec![None; nodes.len()], planned: BTreeMap::new() };
    let forecasts = preview::services(&cluster.0, &cloud.to_connection(), cluster_name, only, &members).await;
    let forecasts = forecasts.map_err(ApiError::new)?.into_iter();
    Ok(forecasts.map(|forecast| (forecast.service, inspection(forecast.before))).collect())
}

fn inspection(preview: ServicePreview) -> Inspection {
    match preview {
        ServicePreview::Unmanaged(reason) => Inspection::Unmanaged(reason),
        ServicePreview::Planned(report) => Inspection::Planned(report),
        ServicePreview::Unknown(trouble) => Inspection::Unknown(trouble),
    }
}
