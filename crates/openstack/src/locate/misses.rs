//! The servers that Nova lately denied having.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::target::Target;

/// How late a server is noticed that no listing shows, such as another project's.
const READ_AGAIN_AFTER: Duration = Duration::from_secs(5 * 60);

/// When each id last got a 404. It saves reading, at every retry, each id that a fresh listing lacks too.
#[derive(Default)]
pub(super) struct Misses(Mutex<HashMap<String, Instant>>);

impl Misses {
    pub fn drop_old(&self) {
        self.times().retain(|_, time| time.elapsed() < READ_AGAIN_AFTER);
    }

    pub fn has(&self, target: &Target<'_>) -> bool {
        target.ids.first().is_some_and(|id| self.times().contains_key(&**id))
    }

    pub fn note(&self, target: &Target<'_>, is_missing: bool) {
        let Some(id) = target.ids.first() else { return };
        if is_missing {
            self.times().insert(id.to_string(), Instant::now());
        } else {
            self.times().remove(&**id);
        }
    }

    fn times(&self) -> MutexGuard<'_, HashMap<String, Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
