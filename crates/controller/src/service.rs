//! The service controller. It knows Services, Nodes and the [`load_balancer`](mooring_cloud::load_balancer) contract,
//! and nothing of any one cloud.
//!
//! Each Service that concerns us has a [`worker`], which is a state machine over the phases in [`phase`]. All of them
//! share one list of [`backends`].

mod backend;
mod backends;
mod changes;
mod phase;
mod reporter;
mod step;
mod sync;
#[cfg(test)]
mod tests;
mod tracked;
mod turns;
mod unconfirmed;
mod worker;

pub(crate) use backend::{backend_of, wiring_of};
pub(crate) use step::ServiceController;
pub(crate) use unconfirmed::UnconfirmedCreate;
