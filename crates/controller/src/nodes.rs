//! The node controller: initialises new Nodes and keeps every Node's addresses right.
//!
//! ```text
//! step: a Node changes ─▶ machine store ─▶ readings ─▶ queue ─▶ reconcile ─▶ update ─▶ writes: the result
//! ```

mod contest;
mod readings;
mod reconcile;
mod state;
mod step;
#[cfg(test)]
mod tests;
mod tracked;
mod unseen;
mod update;
mod writes;

pub(crate) use state::NodeController;
