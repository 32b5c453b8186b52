//! Mooring's OpenStack provider.
//!
//! A lookup finds each Node's server in Nova (`locate`), reads the ports and their networks from Neutron
//! (`describe`), and joins the two into a machine (`machine`). Nova alone knows the order of the NICs, and Neutron
//! alone knows their ids and present addresses.
//!
//! The cloud's descriptor is in `mooring-octavia`, which adds load balancers to a [`Cloud`].

pub mod api;
mod cloud;
mod compat;
mod config;
mod describe;
mod empty_cache;
mod locate;
mod machine;
mod neutron;
mod nova;
mod one_by_one;
mod packed_server;
mod provider;
mod provider_id;
mod routes;
mod server;
mod snapshot;

pub use cloud::Cloud;
pub use compat::{connect, manages_routes, read_snapshot};
pub use provider_id::ProviderId;
pub use snapshot::saved_format;
