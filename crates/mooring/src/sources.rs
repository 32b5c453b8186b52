//! Where `audit`, `plan` and `explain` get their facts: from a running cluster and its cloud, or from saved files.

mod open;
mod reader;

pub use open::{SourceArgs, Subject};
pub use reader::{Answers, NOT_IN_FILES, Objects, Sources};
