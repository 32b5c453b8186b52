//! Values that are fetched on first use.

use std::sync::OnceLock;
use std::time::Duration;

use mooring_cloud::{Backoff, SingleFlight, Trouble};

/// How long a failed fetch stands, so that callers who queued behind it do not each repeat it.
pub(crate) const AFTER_FAILURE: Backoff = Backoff::constant(Duration::from_secs(2));

/// A value that is kept for good once it has been fetched.
pub(crate) struct Lazy<T> {
    value: OnceLock<T>,
    fetching: SingleFlight,
}

impl<T> Lazy<T> {
    pub(crate) fn new() -> Self {
        Self { value: OnceLock::new(), fetching: SingleFlight::new(AFTER_FAILURE) }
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
