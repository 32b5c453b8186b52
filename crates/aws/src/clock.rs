//! AWS's time. It refuses a signature that is dated some minutes off, so a wrong clock here is corrected for.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime};

use aws_smithy_types::DateTime;
use aws_smithy_types::date_time::Format;
use http::HeaderMap;

/// Less than this explains no refusal: AWS allows five minutes at least.
const LEAST_SKEW_SECONDS: u64 = 4 * 60;
/// A date further off is the server's mistake, and might not fit in a signature.
const MOST_SKEW_SECONDS: u64 = 100 * 365 * 24 * 3600;

#[derive(Default)]
pub(crate) struct Clock {
    aws_ahead_seconds: AtomicI64,
}

impl Clock {
    pub(crate) fn now(&self) -> SystemTime {
        let ahead = self.aws_ahead_seconds.load(Ordering::Relaxed);
        let skew = Duration::from_secs(ahead.unsigned_abs());
        if ahead < 0 { SystemTime::now() - skew } else { SystemTime::now() + skew }
    }

    /// Learns the time from the reply that refused a request. Says whether that request's date was wrong.
    pub(crate) fn correct(&self, reply: &HeaderMap, signed_at: SystemTime) -> bool {
        let Some(aws_time) = date_of(reply) else { return false };
        let ahead = aws_time.secs() - DateTime::from(SystemTime::now()).secs();
        let was_wrong = aws_time.secs().abs_diff(DateTime::from(signed_at).secs()) >= LEAST_SKEW_SECONDS;
        if !was_wrong || ahead.unsigned_abs() > MOST_SKEW_SECONDS {
            return false;
        }
        let known = self.aws_ahead_seconds.swap(ahead, Ordering::Relaxed);
        let is_news = known.abs_diff(ahead) >= LEAST_SKEW_SECONDS;
        if is_news && ahead.unsigned_abs() >= LEAST_SKEW_SECONDS {
            let direction = if ahead > 0 { "behind" } else { "ahead of" };
            tracing::warn!(
                "This machine's clock is {} s {direction} AWS's, so calls are signed with AWS's time. \
                 Fix: synchronise the clock",
                ahead.unsigned_abs()
            );
        }
        true
    }
}

fn date_of(reply: &HeaderMap) -> Option<DateTime> {
    DateTime::from_str(reply.get(http::header::DATE)?.to_str().ok()?, Format::HttpDate).ok()
}
