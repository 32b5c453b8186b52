use std::fmt::Display;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::lock;

/// How soon a granted right is noticed.
const RETRY_AFTER: Duration = Duration::from_secs(5 * 60);

/// A call that the stock controller does not need, so that its rights may not allow it.
///
/// A refusal costs one feature and one line in the log. The call is then left out, and tried again now and then.
#[derive(Debug, Default)]
pub struct OptionalCall {
    refused_at: Mutex<Option<Instant>>,
}

impl OptionalCall {
    /// Whether to make the call now: it was not refused, or that was a while ago.
    pub fn is_due(&self) -> bool {
        lock(&self.refused_at).is_none_or(|time| time.elapsed() >= RETRY_AFTER)
    }

    /// Notes a refusal, and logs `warning` unless the last try was refused too. The warning says what was refused,
    /// what is lost without it, and the fix.
    pub fn refused(&self, warning: impl Display) {
        if lock(&self.refused_at).replace(Instant::now()).is_none() {
            tracing::warn!("{warning}");
        }
    }

    pub fn succeeded(&self) {
        *lock(&self.refused_at) = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_refused_call_is_left_out_for_a_while() {
        let call = OptionalCall::default();
        assert!(call.is_due());
        call.refused("no right");
        assert!(!call.is_due());
        tokio::time::advance(RETRY_AFTER).await;
        assert!(call.is_due());
        call.refused("no right");
        assert!(!call.is_due());
        call.succeeded();
        assert!(call.is_due());
    }
}
