//! Real servers and fakes for Mooring's end-to-end tests.
//!
//! A suite is `lab/tests/NAME.rs` or `lab/tests/NAME/main.rs`. A `//! needs:` line in that file names its
//! [servers], and `cargo xtask test NAME [FILTER]` starts them, builds the binary and runs the suite.
//!
//! ```ignore
//! //! needs: kubernetes
//!
//! use mooring_lab::{Launch, NodeSpec, Scope};
//!
//! #[tokio::test]
//! #[ignore = "needs the lab: run cargo xtask test"]
//! async fn the_pin_leads() {
//!     let scope = Scope::new().await;
//!     let name = scope.name("maple");
//!     let inventory = format!("machines: [{{name: {name}, nics: [{{addresses: [10.1.0.5, 10.1.0.6]}}]}}]");
//!     let recorder = scope.record().await;
//!     scope.add(NodeSpec::new(&name).pin("10.1.0.6")).await;
//!
//!     let launch = Launch::new(["--cloud-provider=metal", "--cloud-config=inventory.yaml"]);
//!     let controller = scope.start(launch.file("inventory.yaml", inventory)).await;
//!
//!     assert_eq!(scope.wait_initialised(&name).await.ips(), ["InternalIP 10.1.0.6"]);
//!     recorder.assert_never_untainted_without_addresses().await;
//!     assert_eq!(controller.node_writes().len(), 2);
//! }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Share the API server with other tests | [`Scope::new`] |
//! | Have it alone and empty | [`Scope::exclusive`] |
//! | Stop, restart or reconfigure one | [`Cluster`] |
//! | Read, write and wait for objects | [`Api`], which a [`Scope`] dereferences to; [`NodeSpec`], [`Node`] |
//! | See every state of every Node | [`Scope::record`] |
//! | Run the controller, or one command | [`Launch`] with [`Scope::start`], [`Scope::run`] or [`Launch::run`] |
//! | Fail or delay API requests | [`Scope::proxy`] and [`Launch::via`] |
//! | Silence connections to the API server | [`ApiRelay`] and [`Launch::via_relay`] |
//! | Reach the API server through an HTTP proxy | [`ApiTunnel`] |
//! | Run with chosen rights | [`rights`] |
//! | Hold up writes to Nodes | [`HungWebhook`] |
//! | Run a real kubelet and pods | [`kubelet`], [`netns`] |
//! | Drill a fake cloud's load balancers | [`balancers`] |
//! | Run the first release | [`release`] |
//! | Build a fake cloud | [`fake`], [`tls`] |
//! | Reach OpenStack, moto or the vSphere simulator | [`servers`] |
//!
//! What a test calls panics on failure, and a process that is dropped by a panic prints the end of its log.
//! What installs or starts a server returns a `Result`. Whole logs are kept in [`process::log_dir`].

pub mod aws;
pub mod balancers;
pub mod browser;
pub mod chaos;
pub mod fake;
pub mod from_files;
pub mod kubelet;
pub mod netns;
pub mod openstack;
pub mod process;
pub mod release;
pub mod rights;
pub mod servers;
pub mod terminal;
pub mod tls;
pub mod tools;
pub mod vsphere;
pub mod wait;

mod api;
mod cluster;
mod controller;
mod launch;
mod node;
mod proxy;
mod recorder;
mod relay;
mod scope;
mod tunnel;
mod webhook;

pub use api::{Api, Event, NODES};
pub use cluster::{Cluster, ClusterOptions};
pub use controller::{ApiRequest, Controller};
pub use launch::{Launch, Output};
pub use node::{Node, NodeSpec, PIN_ANNOTATION, SHUTDOWN_TAINT, UNINITIALIZED_TAINT};
pub use process::{Signal, free_port};
pub use proxy::ApiProxy;
pub use recorder::Recorder;
pub use relay::ApiRelay;
pub use scope::Scope;
pub use tunnel::ApiTunnel;
pub use webhook::HungWebhook;

/// A DNS label that starts with `prefix` and that no other test uses.
pub fn unique(prefix: &str) -> String {
    let suffix: String = std::iter::repeat_with(fastrand::lowercase).take(7).collect();
    format!("{prefix}{suffix}")
}

/// The root of the repository.
pub fn repository() -> &'static std::path::Path {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the lab is a folder of the repository")
}
