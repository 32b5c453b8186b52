//! Mooring's Kubernetes side: watches, writes, Events, election and metrics.
//!
//! One watch feeds a store of slim Nodes. The controllers read that store, ask the provider, let the core decide, and
//! write through [`Cluster`], which is the one place that changes anything.

mod api_endpoint;
mod cluster;
mod election;
mod events;
mod lifecycle;
mod metrics;
mod node;
mod nodes;
mod run;
pub mod services;
mod serving;
mod store;
mod unserved;

pub use cluster::{ApiError, Cluster, ClusterOptions};
pub use election::{Election, ElectionSettings, LeaseLost};
pub use lifecycle::LifecycleSettings;
pub use metrics::Metrics;
pub use node::NodeRecord;
pub use nodes::NodeSettings;
pub use run::{Cloud, Inputs, Settings, run};
pub use services::ServiceSettings;
pub use serving::{AccessSettings, Listener, Server, SniCertificate, Tls, TlsSettings};
pub use unserved::services_with_stock_finalizer;
