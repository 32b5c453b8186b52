//! The decision for one machine, and what else the operator should know to read it.

mod explanation;
mod machines;
mod node;
mod note;

pub use explanation::{Explanation, WhatIf};
pub use machines::{NoSuchMachine, explain_machines};
pub use node::{NodeExplanation, NodeQuestion, similar_node};
pub use note::Note;
