//! Mooring's controllers.

mod lifecycle;
mod metrics;
mod nodes;
mod region;
mod run;
pub mod services;
mod unserved;

pub use lifecycle::LifecycleSettings;
pub use metrics::ControllerMetrics;
use mooring_k8s::{ApiError, Cluster, NodeRecord};
pub use nodes::NodeSettings;
pub use run::{Cloud, Inputs, Settings, run};
pub use services::ServiceSettings;
pub use unserved::services_with_stock_finalizer;
