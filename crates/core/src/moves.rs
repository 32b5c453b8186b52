//! Moves of an initialised Node's primary addresses.
//!
//! A move is *forced* if kubelet's `--node-ip` changed or the address left the machine. Any other is *chosen*, and
//! must pass the policy's guards. This module tells the two apart; the controller applies the guards.

mod cause;
mod stages;
mod undo;

pub use cause::Cause;
pub use stages::{ChosenMove, Stages, decide_in_stages};
pub use undo::{UndoRefusal, decide_undo};
