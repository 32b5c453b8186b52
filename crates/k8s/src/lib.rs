//! Internal to Mooring, with no stable interface: everything that speaks to Kubernetes.
//!
//! One watch feeds a store of slim Nodes. Every write goes through [`Cluster`], which holds it to the Lease, the dry run
//! and the rate limit.

pub mod api_endpoint;
mod cluster;
mod election;
mod error;
pub mod events;
pub mod leader;
mod message;
mod metrics;
pub mod node;
mod protobuf;
mod serving;
pub mod store;

pub use cluster::{Cluster, ClusterOptions, KubeletReply, PAGE_SIZE};
pub use election::{Election, ElectionSettings, LeaseLost, LeaseRecord};
pub use error::ApiError;
pub use metrics::Metrics;
pub use node::NodeRecord;
pub use serving::{AccessSettings, Listener, Server, SniCertificate, Tls, TlsSettings};
