//! The servers that Nova lately denied having.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use mooring_cloud::lock;
use tokio::time::Instant;

use super::target::Target;

/// How late a server is noticed that no listing shows, such as another project's.
const READ_AGAIN_AFTER: Duration = Duration::from_secs(5 * 60);

/// When each id last got a 404. It saves reading, at every retry, each id that a fresh listing lacks too.
#[derive(Default)]
pub(super) struct Misses(Mutex<HashMap<String, Instant>>);

impl Misses {
    pub fn drop_old(&self) {
        lock(&self.0).retain(|_, time| time.elapsed() < READ_AGAIN_AFTER);
    }

    pub fn has(&self, target: &Target<'_>) -> bool {
        target.ids.first().is_some_and(|id| lock(&self.0).contains_key(&**id))
    }

    pub fn note(&self, target: &Target<'_>, is_missing: bool) {
        let Some(id) = target.ids.first() else { return };
        if is_missing {
            lock(&self.0).insert(id.to_string(), Instant::now());
        } else {
            lock(&self.0).remove(&**id);
        }
    }
}
