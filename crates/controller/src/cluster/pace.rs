//! The client-side rate limit of `--kube-api-qps`.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

pub(super) struct Pace {
    gap: Duration,
    /// How far calls may run ahead of the steady rate.
    head_start: Duration,
    /// When the next call would be due at the steady rate.
    next_slot: Mutex<Instant>,
}

impl Pace {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_the_rest_is_spaced_out() {
        let pace = Pace::new(10.0, 3);
        let now = Instant::now();
        assert_eq!([(); 5].map(|()| pace.reserve(now).as_millis()), [0, 0, 0, 100, 200]);
        assert_eq!(pace.reserve(now + Duration::from_secs(1)), Duration::ZERO);
    }
}
