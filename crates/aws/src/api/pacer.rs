//! Spaces the calls to one API while AWS throttles it.
//!
//! The limit is the account's and is not published, so it is found by trial: each throttle lowers the rate, and each
//! success raises it a little. Callers that only backed off would either waste the budget or starve.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use mooring_cloud::lock;
use tokio::time::{Instant, sleep_until};

const SECOND: Duration = Duration::from_secs(1);
/// In calls a second.
const LOWEST_RATE: f64 = 2.0;
const SHARE_KEPT_AFTER_THROTTLE: f64 = 0.85;
/// In calls a second, for each success. So the rate grows by a twentieth each second.
const GAIN: f64 = 0.05;
/// After this long without a throttle, calls are no longer spaced.
const CALM: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Pacer {
    /// When the last call started. Callers wait for this lock in order of arrival.
    turn: tokio::sync::Mutex<Option<Instant>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    limit: Option<Limit>,
    /// The times of the last second's successes.
    successes: VecDeque<Instant>,
}

#[derive(Clone, Copy)]
struct Limit {
    calls_a_second: f64,
    lowered_at: Instant,
}

impl Pacer {
    /// Waits until a call may start.
    pub async fn wait(&self) {
        let mut last_start = self.turn.lock().await;
        let limit = lock(&self.state).limit();
        if let (Some(limit), Some(last_start)) = (limit, *last_start) {
            sleep_until(last_start + SECOND.div_f64(limit.calls_a_second)).await;
        }
        *last_start = Some(Instant::now());
    }

    pub fn on_success(&self) {
        let mut state = lock(&self.state);
        state.forget_old_successes();
        state.successes.push_back(Instant::now());
        if let Some(limit) = &mut state.limit {
            limit.calls_a_second += GAIN;
        }
    }

    pub fn on_throttle(&self) {
        let mut state = lock(&self.state);
        state.forget_old_successes();
        let calls_a_second = match state.limit() {
            // A bucket that has run dry refuses calls for a moment, whatever their rate.
            Some(limit) if limit.lowered_at.elapsed() < SECOND => {
                let proven = state.successes.len() as f64;
                state.limit = Some(Limit { calls_a_second: limit.calls_a_second.max(proven), ..limit });
                return;
            }
            Some(limit) => limit.calls_a_second.min(state.successes.len() as f64 + 1.0) * SHARE_KEPT_AFTER_THROTTLE,
            None => state.successes.len() as f64,
        };
        state.limit = Some(Limit { calls_a_second: calls_a_second.max(LOWEST_RATE), lowered_at: Instant::now() });
    }
}

impl State {
    fn limit(&self) -> Option<Limit> {
        self.limit.filter(|limit| limit.lowered_at.elapsed() < CALM)
    }

    fn forget_old_successes(&mut self) {
        self.successes.retain(|time| time.elapsed() < SECOND);
    }
}

#[cfg(test)]
mod tests {
    use futures::StreamExt;

    use super::*;

    /// Makes 200 calls from 32 callers against a bucket of `burst` tokens that refills ten a second.
    async fn run(burst: f64) -> (Duration, usize) {
        let (pacer, started) = (Pacer::default(), Instant::now());
        let (bucket, refused) = (Mutex::new((burst, started)), Mutex::new(0));
        let call = async |_| {
            loop {
                pacer.wait().await;
                let is_admitted = {
                    let (tokens, time) = &mut *lock(&bucket);
                    *tokens = burst.min(*tokens + 10.0 * time.elapsed().as_secs_f64());
                    *time = Instant::now();
                    *tokens >= 1.0 && {
                        *tokens -= 1.0;
                        true
                    }
                };
                tokio::time::sleep(Duration::from_millis(20)).await;
                if is_admitted {
                    return pacer.on_success();
                }
                *lock(&refused) += 1;
                pacer.on_throttle();
            }
        };
        futures::stream::iter(0..200).for_each_concurrent(32, call).await;
        (started.elapsed(), *lock(&refused))
    }

    #[tokio::test(start_paused = true)]
    async fn the_rate_settles_near_the_limit() {
        for burst in [10.0, 40.0] {
            let (simulated_time, refused) = run(burst).await;
            assert!(simulated_time < Duration::from_secs(24) && refused < 100, "{burst}: {simulated_time:?} {refused}");
        }
    }
}
