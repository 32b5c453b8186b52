//! Mooring's AWS provider.
//!
//! Connecting settles what the config file, the environment and the profile say. The first lookup finds the region
//! and credentials. From then on a lookup is a few batched `DescribeInstances` calls, translated into machines.

#[doc(hidden)]
pub mod api;
mod clock;
mod compat;
mod config;
mod credentials;
mod descriptor;
mod ec2;
mod endpoint;
mod identity;
mod imds;
mod instance;
mod labels;
mod lazy;
mod listing;
mod profile;
mod provider;
mod query;
mod region;
mod routes;
mod scope;
mod search;
mod snapshot;
mod tags;
#[cfg(test)]
mod testing;
mod translate;
mod xml;

pub use compat::{connect, read_snapshot};
pub use descriptor::DESCRIPTOR;
