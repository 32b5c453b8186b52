//! Internal to Mooring, with no stable interface: classic and network load balancers on AWS.
//!
//! `wanted` reads a Service and the config. `observe` keeps one picture of the cloud for all Services, which `read`
//! fills. `plan` turns the two into a list of `change`s without any I/O. `execution` steps through that list, `apply`
//! is the one place that writes, and `effect` puts each write into the picture, so that it need not be read back.

mod apply;
mod change;
mod config;
mod descriptor;
mod effect;
mod execution;
mod failure;
mod keys;
mod load_balancers;
mod model;
mod names;
mod observe;
mod orphans;
mod plan;
mod read;
mod request;
mod wanted;

pub use descriptor::DESCRIPTOR;
