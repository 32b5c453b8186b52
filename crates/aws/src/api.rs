//! Internal to Mooring, with no stable interface: the session and the Query client, for `mooring-elb`.

mod cloud;
mod cluster;
mod instance;
mod listing;
mod pacer;
mod session;

pub use cloud::Cloud;
pub use cluster::{Cluster, ConfiguredCluster};
pub use instance::{Eni, Instance};
pub use listing::Listing;
pub use session::{Api, Session};

pub use crate::identity::{instance_id_of, is_id};
pub use crate::instance::{CLUSTER_TAG_PREFIX, LEGACY_CLUSTER_TAG};
pub use crate::query::{Failure, Form};
pub use crate::region::is_edge_zone;
pub use crate::xml::{Malformed, Parsed, Xml};
