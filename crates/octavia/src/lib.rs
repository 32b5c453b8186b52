//! Load balancers on OpenStack Octavia.
//!
//! `wanted` reads a Service and the config, `observe` reads Octavia and Neutron, and `plan` turns the two into a list
//! of `change`s without any I/O. `execution` steps through that list, and `apply` is the one place that writes.

mod apply;
mod change;
mod compat;
mod config;
mod creation;
mod descriptor;
mod errors;
mod execution;
mod keys;
mod load_balancers;
mod members;
mod model;
mod names;
mod observe;
mod ownership;
mod plan;
mod sharing;
mod subnet_filter;
#[cfg(test)]
mod tests;
mod wanted;

pub use compat::connect;
pub use descriptor::DESCRIPTOR;
pub(crate) use load_balancers::load_balancers;
