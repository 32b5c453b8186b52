//! The rules through the crate's public face, with no cluster, cloud or host.

mod audit_advice;
mod audit_nodes;
mod audit_remedies;
mod audit_services;
mod explain;
mod fixtures;
mod fleets;
mod node_ip;
