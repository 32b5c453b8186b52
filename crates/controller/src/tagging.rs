//! The tagging controller: puts `--tags` on each Node's machine, and takes them off when the Node is deleted.
//!
//! A label on the Node records which tags its machine was given. So a restart writes nothing, and no machine is read.

mod calls;
mod step;
#[cfg(test)]
mod tests;

pub(crate) use step::TaggingController;
