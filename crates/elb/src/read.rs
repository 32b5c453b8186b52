//! The calls that only read, and their replies.
//!
//! A value that cannot be read becomes an empty one, so that one odd record fails no listing.

mod classic;
mod ec2;
mod inventory;
mod network;
mod parts;
mod values;

pub(crate) use inventory::inventory;
pub(crate) use parts::{MOST_TAGGED_AT_ONCE, Part, Reading, tags};
