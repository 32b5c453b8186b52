use std::sync::Mutex;

use crate::{Trouble, lock};

/// Ends a run of calls early once several in a row have failed, so that an outage costs one timeout, not thousands.
pub struct Breaker {
    most_in_a_row: usize,
    failures: Mutex<Option<Failures>>,
}

struct Failures {
    in_a_row: usize,
    last: Trouble,
}

impl Breaker {
    pub fn new(most_in_a_row: usize) -> Self {
        Self { most_in_a_row, failures: Mutex::default() }
    }

    /// Makes the call and counts its result, unless too many have failed.
    pub async fn guard<T>(&self, call: impl Future<Output = Result<T, Trouble>>) -> Result<T, Trouble> {
        self.check()?;
        let result = call.await;
        self.record(result.as_ref().err());
        result
    }

    /// Gives the last failure, if no more calls should be made.
    pub fn check(&self) -> Result<(), Trouble> {
        match &*lock(&self.failures) {
            Some(failures) if failures.in_a_row >= self.most_in_a_row => Err(failures.last.clone()),
            _ => Ok(()),
        }
    }

    /// Counts a call's failure, or with `None` its success.
    pub fn record(&self, failure: Option<&Trouble>) {
        let mut failures = lock(&self.failures);
        let before = failures.as_ref().map_or(0, |failures| failures.in_a_row);
        *failures = failure.map(|trouble| Failures { in_a_row: before + 1, last: trouble.clone() });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::TroubleKind;

    #[tokio::test]
    async fn only_failures_in_a_row_stop_the_calls() {
        let breaker = Breaker::new(2);
        let down = Err(Trouble::new(TroubleKind::Unreachable, "down"));
        for result in [down.clone(), Ok(()), down.clone(), Ok(()), down.clone(), down.clone()] {
            assert_eq!(breaker.guard(async { result.clone() }).await, result);
        }
        assert_eq!(breaker.guard(async { Ok(()) }).await, down);
    }
}
