//! The lifecycle controller: taints the Nodes of stopped machines, and deletes those of machines that are no more.
//!
//! Each [`pass`] reads the machines of all Nodes that are not Ready in one batch. [`evidence`] says what the answers
//! prove, and [`cases`] keeps that from one pass to the next.

mod cases;
mod change;
mod evidence;
mod pass;
mod step;
#[cfg(test)]
mod tests;
mod writes;

pub(crate) use step::LifecycleController;
