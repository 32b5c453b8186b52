use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::{Backoff, Trouble, lock};

/// The shortest pause is half of the first step. That allows two tries in the three minutes in which vCenter counts
/// failures, and makes the six that Keystone may be set to allow take over half an hour.
const AFTER_REFUSAL: Backoff = Backoff::new(Duration::from_secs(200), Duration::from_secs(1800));
/// More than one is remembered, since a store of passwords that comes and goes changes which is tried.
const MOST_REMEMBERED: usize = 8;

/// The credentials that a server has refused. A few refusals can lock an account that other programs share, so each
/// credential waits for minutes before it is sent again. Any other may be sent at once.
pub struct Refusals<C>(Mutex<Vec<Refusal<C>>>);

struct Refusal<C> {
    credential: C,
    trouble: Trouble,
    pauses: Backoff,
    retry_at: Instant,
}

impl<C> Default for Refusals<C> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<C: PartialEq> Refusals<C> {
    /// Gives the last refusal of this credential, if it must not be sent yet.
    pub fn check(&self, credential: &C) -> Result<(), Trouble> {
        match lock(&self.0).iter().find(|refusal| refusal.credential == *credential) {
            Some(refusal) if Instant::now() < refusal.retry_at => Err(refusal.trouble.clone()),
            _ => Ok(()),
        }
    }

    pub fn refused(&self, credential: C, trouble: Trouble) {
        let mut refusals = lock(&self.0);
        let mut pauses = match refusals.iter().position(|refusal| refusal.credential == credential) {
            Some(earlier) => refusals.remove(earlier).pauses,
            None => AFTER_REFUSAL,
        };
        let retry_at = Instant::now() + pauses.next_delay();
        refusals.insert(0, Refusal { credential, trouble, pauses, retry_at });
        refusals.truncate(MOST_REMEMBERED);
    }

    pub fn accepted(&self, credential: &C) {
        lock(&self.0).retain(|refusal| refusal.credential != *credential);
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }
}
