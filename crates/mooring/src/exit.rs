//! Exit codes.

/// How a command that ran to its end went. An error, as from bad usage, config or connection, is exit code 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Fine = 0,
    /// A refusal, findings, or a lost lease.
    Flagged = 1,
}

impl Exit {
    pub fn flagged_if(condition: bool) -> Self {
        if condition { Self::Flagged } else { Self::Fine }
    }
}
