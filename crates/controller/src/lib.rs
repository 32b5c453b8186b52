//! Mooring's controllers.
//!
//! Each is a step function from an event to actions (`controller`), with no I/O and no clock. The `engine` joins them to
//! a `cache` of the cluster and to the one store of `machines`. The `shell` feeds the engine and carries out its actions;
//! in tests, the `simulation` does that in its place.

mod action;
mod cache;
mod compat;
mod controller;
mod engine;
mod lifecycle;
mod machines;
mod metrics;
mod moves;
mod node_patches;
mod nodes;
// What is hidden serves Mooring's own binary, and is no stable interface.
#[doc(hidden)]
pub mod preview;
mod region;
mod routes;
mod service;
mod service_record;
mod settings;
mod shell;
#[cfg(test)]
mod simulation;
mod tagging;
mod time;
mod unserved;

pub use compat::*;
#[doc(hidden)]
pub use metrics::ControllerMetrics;
#[doc(hidden)]
pub use routes::ClusterRange;
pub use settings::{LifecycleSettings, NodeSettings, ServiceSettings, Settings};
#[doc(hidden)]
pub use settings::{MoreSettings, RouteSettings, TagSettings};
#[doc(hidden)]
pub use shell::Controllers;
