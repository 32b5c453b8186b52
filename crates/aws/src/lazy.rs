//! Values that are fetched on first use, and the locking that goes with shared state.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use mooring_cloud::Trouble;
use tokio::time::Instant;

/// How long a failure stands, so that callers who queued behind it do not each repeat it.
const FAILURE_STANDS: Duration = Duration::from_secs(2);

/// Lets one caller at a time try something, and shares a failure with those who follow closely.
#[derive(Default)]
pub(crate) struct OneAtATime(tokio::sync::Mutex<Option<(Instant, Trouble)>>);

/// A value that is kept for good once it has been fetched.
pub(crate) struct Lazy<T> {
    value: OnceLock<T>,
    fetching: OneAtATime,
}

impl OneAtATime {
    pub(crate) async fn run<T>(&self, attempt: impl Future<Output = Result<T, Trouble>>) -> Result<T, Trouble> {
        let mut failure = self.0.lock().await;
        if let Some((_, trouble)) = failure.as_ref().filter(|(when, _)| when.elapsed() < FAILURE_STANDS) {
            return Err(trouble.clone());
        }
        attempt.await.inspect_err(|trouble| *failure = Some((Instant::now(), trouble.clone())))
    }
}

impl<T> Lazy<T> {
    pub(crate) fn new() -> Self {
        Self { value: OnceLock::new(), fetching: OneAtATime::default() }
    }

    pub(crate) fn get(&self) -> Option<&T> {
        self.value.get()
    }

    pub(crate) async fn get_or(&self, fetch: impl Future<Output = Result<T, Trouble>>) -> Result<&T, Trouble> {
        if let Some(value) = self.get() {
            return Ok(value);
        }
        let unless_fetched_meanwhile = async {
            match self.get() {
                Some(value) => Ok(value),
                None => fetch.await.map(|value| self.value.get_or_init(|| value)),
            }
        };
        self.fetching.run(unless_fetched_meanwhile).await
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
