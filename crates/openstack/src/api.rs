//! An authenticated session with OpenStack's services, shared with the load balancer controller.
//!
//! ```no_run
//! use mooring_openstack::api::{Call, Service};
//!
//! #[derive(serde::Deserialize)]
//! struct Port {
//!     id: String,
//! }
//!
//! # async fn example(context: &mooring_cloud::Context) -> Result<(), Box<dyn std::error::Error>> {
//! let session = mooring_openstack::Cloud::connect(context)?.session;
//! let call = Call::get("list_ports", Service::NETWORK, &["ports"]).query("name", "vip");
//! let ports: Vec<Port> = session.list(call, "ports").await?;
//! # Ok(())
//! # }
//! ```

mod call;
mod error;
mod keystone;
mod pages;
mod session;

pub use call::{Call, Service};
pub use error::CallError;
pub use http::Method;
pub(crate) use pages::Pages;
pub use session::Session;
