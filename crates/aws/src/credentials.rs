//! Credentials: one source, chosen at start-up, and a cache that renews them before they expire.

mod fetch;
mod sdk;
mod source;

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_credential_types::Credentials as Keys;
use mooring_cloud::{Authenticator, Login, Trouble, lock};

pub(crate) use fetch::Fetcher;
pub(crate) use source::{Chain, Role};

use crate::clock::Clock;
use crate::lazy::AFTER_FAILURE;

/// Renewal starts this long before expiry, or half way through a shorter life.
const RENEW_AHEAD: Duration = Duration::from_secs(5 * 60);
/// Keys this close to expiry could run out on the way, so they count as expired.
const EXPIRY_MARGIN: Duration = Duration::from_secs(15);
/// The least time between two early renewals, and between two discards.
const PAUSE: Duration = Duration::from_secs(10);
/// The time between two tries to replace expired keys that AWS still takes.
const PAUSE_ONCE_EXPIRED: Duration = Duration::from_secs(3 * 60);

/// Keys are dropped only when AWS rejects them: while the metadata service cannot renew, AWS honours expired ones.
#[derive(Clone)]
pub(crate) struct Credentials(Arc<Login<Issuer>>);

pub(crate) struct Session {
    pub keys: Keys,
    /// By the wall clock, as expiry is: a monotonic clock stands still while a machine is suspended.
    renew_at: Mutex<Option<SystemTime>>,
}

struct Issuer {
    fetcher: Fetcher,
    clock: Arc<Clock>,
}

impl Credentials {
    pub(crate) fn new(fetcher: Fetcher, clock: Arc<Clock>) -> Self {
        Self(Login::new(Issuer { fetcher, clock }, AFTER_FAILURE))
    }

    /// An early renewal runs beside the calls. Only missing or expired keys make a call wait.
    pub(crate) async fn get(&self) -> Result<Arc<Session>, Trouble> {
        let Some(held) = self.0.current() else { return self.0.session().await };
        let has_expired = self.0.authenticator().life_left(&held.keys) == Some(Duration::ZERO);
        if !held.take_turn_to_renew(if has_expired { PAUSE_ONCE_EXPIRED } else { PAUSE }) {
            return Ok(held);
        }
        let renewal = self.clone().renew_or_keep(held.clone());
        if has_expired {
            return Ok(renewal.await);
        }
        tokio::spawn(renewal);
        Ok(held)
    }

    /// Drops keys that AWS rejected. Says whether another try could go better.
    pub(crate) fn discard(&self, rejected: &Arc<Session>) -> bool {
        let gets_other_keys = !self.0.authenticator().fetcher.is_fixed() && self.0.discard(rejected);
        if gets_other_keys {
            self.0.pause_discards(PAUSE);
        }
        gets_other_keys
    }

    async fn renew_or_keep(self, held: Arc<Session>) -> Arc<Session> {
        self.0.renew(held.clone()).await.unwrap_or_else(|trouble| {
            tracing::warn!("The AWS credentials cannot be renewed, and are used while AWS takes them: {trouble}");
            held
        })
    }
}

impl Session {
    /// Whether a renewal is due. If so, the next is put off by `pause`, so that only this caller makes it.
    fn take_turn_to_renew(&self, pause: Duration) -> bool {
        let now = SystemTime::now();
        let mut renew_at = lock(&self.renew_at);
        let is_due = renew_at.is_some_and(|when| when <= now);
        if is_due {
            *renew_at = Some(now + pause);
        }
        is_due
    }
}

#[async_trait]
impl Authenticator for Issuer {
    type Session = Session;

    async fn log_in(&self) -> Result<Session, Trouble> {
        let keys = self.fetcher.fetch().await?;
        let renew_in = match self.life_left(&keys) {
            Some(Duration::ZERO) => {
                tracing::warn!(
                    "The newest AWS credentials have expired, and are used while AWS takes them. \
                     Either their source cannot renew them, or this machine's clock is wrong"
                );
                Some(PAUSE_ONCE_EXPIRED)
            }
            Some(life) => Some(life - RENEW_AHEAD.min(life / 2)),
            None => None,
        };
        let renew_at = renew_in.and_then(|delay| SystemTime::now().checked_add(delay));
        Ok(Session { keys, renew_at: Mutex::new(renew_at) })
    }
}

impl Issuer {
    /// `None` for keys that do not expire.
    fn life_left(&self, keys: &Keys) -> Option<Duration> {
        Some(keys.expiry()?.duration_since(self.clock.now()).unwrap_or_default().saturating_sub(EXPIRY_MARGIN))
    }
}
