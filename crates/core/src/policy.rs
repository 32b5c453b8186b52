//! What the operator wants: the policy file and the flags that lie over it.

mod amend;
mod coverage;
mod effective;
mod eligibility;
mod file;
mod fingerprint;
mod layers;
mod moves;
mod queries;
mod text;

pub use coverage::Unused;
pub(crate) use effective::{Effective, Role};
pub(crate) use eligibility::Eligibility;
pub use file::POLICY_SIZE_LIMIT;
pub use layers::{Policy, Publish};
pub use moves::{Guards, When};
