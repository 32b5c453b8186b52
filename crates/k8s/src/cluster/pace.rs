//! Holding back: the rate limit of `--kube-api-qps`, and the pauses that the API server asks for.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use http::{Response, StatusCode, header};
use mooring_cloud::Backoff;
use tokio::time::Instant;

use crate::ApiError;

const TRIES_WHEN_THROTTLED: u8 = 6;
/// The API server's flow control asks for 32 s at most.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

pub(super) struct RateLimit {
    gap: Duration,
    /// How far calls may run ahead of the steady rate.
    head_start: Duration,
    /// When the next call would be due at the steady rate.
    next_slot: Mutex<Instant>,
}

impl RateLimit {
    pub fn new(qps: f64, burst: u32) -> Self {
        let gap = Duration::from_secs_f64(1.0 / qps.max(0.001));
        Self { gap, head_start: gap * burst.saturating_sub(1), next_slot: Mutex::new(Instant::now()) }
    }

    pub async fn wait(&self) {
        let delay = self.reserve(Instant::now());
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
    }

    fn reserve(&self, now: Instant) -> Duration {
        let mut next_slot = self.next_slot.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = now.max(*next_slot);
        *next_slot = slot + self.gap;
        (slot - now).saturating_sub(self.head_start)
    }
}

/// Repeats a call that the API server answers with 429, a few times at most.
pub(super) async fn retry_throttled<B, F: Future<Output = Result<Response<B>, ApiError>>>(
    attempt: impl Fn() -> F,
) -> Result<Response<B>, ApiError> {
    let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
    let mut tries = 0;
    loop {
        let response = attempt().await?;
        tries += 1;
        if response.status() != StatusCode::TOO_MANY_REQUESTS {
            return Ok(response);
        }
        // The pause follows the last 429 too, since the caller may start anew at once.
        tokio::time::sleep(retry_after(&response)).await;
        if tries == TRIES_WHEN_THROTTLED {
            return Ok(response);
        }
        tokio::time::sleep(backoff.next_delay()).await;
    }
}

fn retry_after<B>(reply: &Response<B>) -> Duration {
    let seconds = reply.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(0)).min(LONGEST_RETRY_AFTER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_the_rest_is_spaced_out() {
        let limit = RateLimit::new(10.0, 3);
        let now = Instant::now();
        assert_eq!([(); 5].map(|()| limit.reserve(now).as_millis()), [0, 0, 0, 100, 200]);
        assert_eq!(limit.reserve(now + Duration::from_secs(1)), Duration::ZERO);
    }
}
