//! The public items of release 0.1.0, as adapters over `mooring_k8s` and the present controllers.
//!
//! Nothing else in Mooring uses them. They are defined here and not re-exported, so that `mooring_k8s` stays free to
//! change.

mod cluster;
mod controllers;
mod election;
mod forward;
mod metrics;
pub mod services;
mod serving;

pub use cluster::{ApiError, Cluster, ClusterOptions, NodeRecord};
pub use controllers::{Cloud, Inputs, run, services_with_stock_finalizer};
pub use election::{Election, ElectionSettings, LeaseLost};
pub use metrics::Metrics;
pub use serving::{AccessSettings, Listener, Server, SniCertificate, Tls, TlsSettings};
