//! Waiting for conditions, with deadlines that a loaded machine can meet.

use std::fmt::Display;
use std::time::{Duration, Instant};

/// How long a test waits for something that should happen.
pub const DEADLINE: Duration = Duration::from_secs(90);

const INTERVAL: Duration = Duration::from_millis(100);

/// Polls until `check` holds. Panics after [`DEADLINE`].
pub async fn until(what: &str, mut check: impl AsyncFnMut() -> bool) {
    value(what, async || if check().await { Ok(()) } else { Err("not yet") }).await
}

/// Polls until `probe` gives a value. Panics after [`DEADLINE`], showing the last `Err`.
pub async fn value<T, E: Display>(what: &str, probe: impl AsyncFnMut() -> Result<T, E>) -> T {
    value_within(DEADLINE, what, probe).await
}

/// [`value`] with a deadline of the caller's.
pub async fn value_within<T, E: Display>(
    deadline: Duration,
    what: &str,
    mut probe: impl AsyncFnMut() -> Result<T, E>,
) -> T {
    let start = Instant::now();
    loop {
        match probe().await {
            Ok(value) => return value,
            Err(seen) if start.elapsed() > deadline => panic!("waited {deadline:?} for {what}; last seen: {seen:#}"),
            Err(_) => {}
        }
        pause().await;
    }
}

/// Panics unless `check` holds throughout `period`.
pub async fn holds(period: Duration, what: &str, mut check: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    loop {
        let last = start.elapsed() >= period;
        assert!(check().await, "no longer true after {:?}: {what}", start.elapsed());
        if last {
            return;
        }
        pause().await;
    }
}

pub(crate) async fn pause() {
    tokio::time::sleep(INTERVAL).await;
}
