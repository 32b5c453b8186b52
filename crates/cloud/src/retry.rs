use std::time::Duration;

use backon::Retryable;
use tokio::time::Instant;

use crate::Backoff;

/// How a cloud call is repeated. Which failures are worth it differs by API, so the caller says.
#[derive(Clone, Debug)]
pub struct Retry {
    backoff: Backoff,
    /// A failure that comes later than this after the start is final.
    window: Duration,
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FailedTry {
    /// The first try is number 1.
    pub number: u32,
    /// The delay that the back-off proposes before the next.
    pub delay: Duration,
}

impl Retry {
    pub const fn new(backoff: Backoff, window: Duration) -> Self {
        Self { backoff, window }
    }

    /// Repeats `attempt` until it succeeds. `delay_after` sees each failure, and gives the delay before the next try, or
    /// `None` to give up.
    pub async fn run<T, E, F>(
        &self,
        attempt: impl FnMut() -> F,
        mut delay_after: impl FnMut(&E, FailedTry) -> Option<Duration>,
    ) -> Result<T, E>
    where
        F: Future<Output = Result<T, E>>,
    {
        let mut backoff = self.backoff.clone();
        let delays = std::iter::repeat_with(move || backoff.next_delay());
        let started = Instant::now();
        let mut number = 0;
        let adjust = |error: &E, proposed: Option<Duration>| {
            number += 1;
            let delay = delay_after(error, FailedTry { number, delay: proposed? });
            delay.filter(|_| started.elapsed() < self.window)
        };
        attempt.retry(delays).adjust(adjust).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn tries_end_with_a_success_the_caller_s_limit_or_the_window() {
        let retry = Retry::new(Backoff::constant(Duration::from_secs(2)), Duration::from_secs(9));
        for (first_success, most_tries, expected) in [(3, 4, Ok(3)), (99, 4, Err(4)), (99, 99, Err(6))] {
            let mut tries = 0;
            let attempt = || {
                tries += 1;
                std::future::ready(if tries == first_success { Ok(tries) } else { Err(tries) })
            };
            let result = retry.run(attempt, |_, failed| (failed.number < most_tries).then_some(failed.delay)).await;
            assert_eq!(result, expected);
        }
    }
}
