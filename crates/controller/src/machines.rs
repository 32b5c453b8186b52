//! The machine store: the one place that asks the cloud about machines.
//!
//! It batches the controllers' requests in [`lanes`], refreshes every machine as often as the most demanding subscriber
//! needs, and gives each answer to all subscribers. It keeps no machine, since 5,000 of them would double the memory in
//! use: a subscriber keeps the little that it needs.

mod health;
mod lanes;
mod packed;
mod reading;
mod store;

pub(crate) use lanes::Lane;
pub(crate) use packed::PackedMachine;
pub(crate) use reading::{Batch, ExistenceCheck, MachineState, Reading, identity};
pub(crate) use store::{Finished, MachineStore, Scope, Subscription};
