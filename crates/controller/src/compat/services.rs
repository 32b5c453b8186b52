//! The service controller's settings, and its plans without carrying anything out.

use mooring_cloud::Trouble;
use mooring_cloud::balancer::Report;

use super::cluster::{ApiError, Cluster};
use super::controllers::Cloud;
use crate::preview::{self, ServicePreview};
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
    let previews = preview::services(&cluster.0, &cloud.to_connection(), cluster_name, only).await;
    Ok(previews.map_err(ApiError::new)?.into_iter().map(|(name, preview)| (name, inspection(preview))).collect())
}

fn inspection(preview: ServicePreview) -> Inspection {
    match preview {
        ServicePreview::Unmanaged(reason) => Inspection::Unmanaged(reason),
        ServicePreview::Planned(report) => Inspection::Planned(report),
        ServicePreview::Unknown(trouble) => Inspection::Unknown(trouble),
    }
}
