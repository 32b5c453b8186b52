use std::time::Duration;

/// Delays that double up to a cap. Each is drawn from the upper half of its step, so that callers spread out.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    cap: Duration,
    has_jitter: bool,
    failures: u32,
}

impl Backoff {
    pub const fn new(first: Duration, cap: Duration) -> Self {
        Self { first, cap, has_jitter: true, failures: 0 }
    }

    /// Exactly this delay, every time.
    pub const fn constant(delay: Duration) -> Self {
        Self { first: delay, cap: delay, has_jitter: false, failures: 0 }
    }

    pub fn next_delay(&mut self) -> Duration {
        self.next_delay_with(&mut fastrand::Rng::new())
    }

    /// For a caller that must behave the same in every run with the same seed.
    pub fn next_delay_with(&mut self, random: &mut fastrand::Rng) -> Duration {
        let step = self.first.saturating_mul(1 << self.failures.min(20)).min(self.cap);
        self.failures = self.failures.saturating_add(1);
        if self.has_jitter { step.mul_f64(0.5 + random.f64() / 2.0) } else { step }
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_and_stop_at_the_cap() {
        let mut backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(10));
        for step in [2, 4, 8].into_iter().chain([10; 100]).map(Duration::from_secs) {
            assert!((step / 2..=step).contains(&backoff.next_delay()));
        }
        backoff.reset();
        assert!(backoff.next_delay() <= Duration::from_secs(2));
    }
}
