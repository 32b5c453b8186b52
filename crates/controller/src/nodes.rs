//! The node controller: initialises new Nodes and keeps every Node's addresses right.
//!
//! ```text
//! step: a Node changes ─▶ machine store ─▶ readings ─▶ queue ─▶ reconcile ─▶ update ─▶ writes: the result
//! ```
//!
//! `guard` holds a chosen move back until the rollout grants it, and `reports` shows on the Node that it is held.

mod contest;
mod guard;
mod networks;
mod readings;
mod reconcile;
mod reports;
mod requests;
mod state;
mod step;
mod survey;
#[cfg(test)]
mod tests;
mod tracked;
mod unseen;
mod update;
mod writes;

pub(crate) use state::NodeController;
