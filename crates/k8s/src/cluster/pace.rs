//! Holding back: the rate limit of `--kube-api-qps`, and the pauses that the API server asks for.

use std::sync::Mutex;
use std::time::Duration;

use http::{StatusCode, header};
use mooring_cloud::{Backoff, FailedTry, Retry, lock};
use tokio::time::Instant;

use crate::ApiError;
use crate::message::{Reply, status_error};

const TRIES_WHEN_THROTTLED: u32 = 6;
const WHEN_THROTTLED: Retry =
    Retry::new(Backoff::new(Duration::from_millis(500), Duration::from_secs(30)), Duration::MAX);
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
        let mut next_slot = lock(&self.next_slot);
        let slot = now.max(*next_slot);
        *next_slot = slot + self.gap;
        (slot - now).saturating_sub(self.head_start)
    }
}

/// A failed try.
pub(super) struct Failure {
    error: ApiError,
    /// The pause that the API server asked for, if it answered 429.
    retry_after: Option<Duration>,
}

impl Failure {
    pub fn of_reply(reply: &Reply) -> Self {
        let is_throttled = reply.status() == StatusCode::TOO_MANY_REQUESTS;
        Self { error: status_error(reply), retry_after: is_throttled.then(|| retry_after(reply)) }
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self { error, retry_after: None }
    }
}

/// Repeats a call that the API server answers with 429, a few times at most.
pub(super) async fn retry_throttled<T, F: Future<Output = Result<T, Failure>>>(
    attempt: impl FnMut() -> F,
) -> Result<T, ApiError> {
    let failure = match WHEN_THROTTLED.run(attempt, delay_after).await {
        Ok(value) => return Ok(value),
        Err(failure) => failure,
    };
    // The last 429 is waited out too, since the caller may start anew at once.
    if let Some(pause) = failure.retry_after {
        tokio::time::sleep(pause).await;
    }
    Err(failure.error)
}

fn delay_after(failure: &Failure, failed: FailedTry) -> Option<Duration> {
    let asked = failure.retry_after?;
    (failed.number < TRIES_WHEN_THROTTLED).then_some(asked + failed.delay)
}

fn retry_after(reply: &Reply) -> Duration {
    let seconds = reply.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(0)).min(LONGEST_RETRY_AFTER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_429_is_tried_again_and_each_is_waited_out() {
        // Five back-offs add 7.75 to 15.5 s to the six pauses that are asked for.
        for (status, wanted_tries, seconds) in [(429, 6, 367..376), (503, 1, 0..1)] {
            let reply = http::Response::builder().status(status).header(header::RETRY_AFTER, 60);
            let reply = reply.body(bytes::Bytes::new()).unwrap();
            let (start, mut tries) = (Instant::now(), 0);
            let result: Result<(), _> = retry_throttled(|| {
                tries += 1;
                std::future::ready(Err(Failure::of_reply(&reply)))
            })
            .await;
            assert_eq!((result.unwrap_err().code(), tries), (Some(status), wanted_tries));
            assert!(seconds.contains(&start.elapsed().as_secs()), "{:?}", start.elapsed());
        }
    }

    #[test]
    fn a_burst_passes_and_the_rest_is_spaced_out() {
        let limit = RateLimit::new(10.0, 3);
        let now = Instant::now();
        assert_eq!([(); 5].map(|()| limit.reserve(now).as_millis()), [0, 0, 0, 100, 200]);
        assert_eq!(limit.reserve(now + Duration::from_secs(1)), Duration::ZERO);
    }
}
