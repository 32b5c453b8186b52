//! Why a cloud did not take a write, in the terms that decide what to try next.

use crate::{Trouble, TroubleKind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub kind: RefusalKind,
    /// For the operator. It reads the same for each try, and ends in a fix where one is known.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    /// The cloud refuses something in this write, and may take the rest of a batch.
    Rejected,
    /// The credentials lack the right.
    Forbidden,
    /// There is no room for all of it.
    Quota,
    /// The cloud is no longer as it was read.
    Outdated,
    /// Any other write would fail too.
    Outage,
}

impl Refusal {
    pub fn new(kind: RefusalKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn with_fix(kind: RefusalKind, trouble: &Trouble, fix: &str) -> Self {
        Self::new(kind, format!("{}. Fix: {fix}", trouble.to_string().trim_end_matches('.')))
    }
}

impl From<Trouble> for Refusal {
    fn from(trouble: Trouble) -> Self {
        let is_one_record = trouble.kind == TroubleKind::MachineUnreadable;
        Self::new(if is_one_record { RefusalKind::Rejected } else { RefusalKind::Outage }, trouble)
    }
}
