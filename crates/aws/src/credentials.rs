//! Credentials: one source, chosen at start-up, and a cache that renews them before they expire.

mod fetch;
mod sdk;
mod source;

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

pub(crate) use aws_credential_types::Credentials as Keys;
use mooring_cloud::Trouble;

pub(crate) use fetch::Fetcher;
pub(crate) use source::{Chain, Role};

use crate::clock::Clock;
use crate::lazy::{OneAtATime, lock};

/// Renewal starts this long before expiry, or half way through a shorter life.
const RENEW_AHEAD: Duration = Duration::from_secs(5 * 60);
/// Keys this close to expiry could run out on the way, so they count as expired.
const TOO_LATE: Duration = Duration::from_secs(15);
/// The least time between two early renewals, and between two discards.
const PAUSE: Duration = Duration::from_secs(10);
/// The time between two tries to replace expired keys that AWS still takes.
const PAUSE_ONCE_EXPIRED: Duration = Duration::from_secs(3 * 60);

/// Keys are dropped only when AWS rejects them: while the metadata service cannot renew, AWS honours expired ones.
pub(crate) struct Credentials {
    fetcher: Fetcher,
    clock: Arc<Clock>,
    fetching: OneAtATime,
    state: Mutex<State>,
}

/// Times are wall-clock, as expiry is: a monotonic clock stands still while a machine is suspended.
#[derive(Default)]
struct State {
    held: Option<Arc<Keys>>,
    renew_at: Option<SystemTime>,
    discarded_at: Option<SystemTime>,
}

impl Credentials {
    pub(crate) fn new(fetcher: Fetcher, clock: Arc<Clock>) -> Arc<Self> {
        Arc::new(Self { fetcher, clock, fetching: OneAtATime::default(), state: Mutex::default() })
    }

    /// An early renewal runs beside the calls. Only missing or expired keys make a call wait.
    pub(crate) async fn get(self: &Arc<Self>) -> Result<Arc<Keys>, Trouble> {
        let Some(held) = self.held() else {
            let unless_fetched_meanwhile = async {
                match self.held() {
                    Some(held) => Ok(held),
                    None => self.renew().await,
                }
            };
            return self.fetching.run(unless_fetched_meanwhile).await;
        };
        let has_expired = self.life_left(&held) == Some(Duration::ZERO);
        if !self.take_turn_to_renew(if has_expired { PAUSE_ONCE_EXPIRED } else { PAUSE }) {
            return Ok(held);
        }
        if has_expired {
            return Ok(self.clone().renew_or_warn().await.unwrap_or(held));
        }
        tokio::spawn(self.clone().renew_or_warn());
        Ok(held)
    }

    /// Drops keys that AWS rejected. Says whether another try could go better.
    pub(crate) fn discard(&self, rejected: &Arc<Keys>) -> bool {
        let mut state = lock(&self.state);
        if !state.held.as_ref().is_some_and(|held| Arc::ptr_eq(held, rejected)) {
            return true;
        }
        let just_did = state.discarded_at.is_some_and(|when| when.elapsed().is_ok_and(|since| since < PAUSE));
        if just_did || self.fetcher.is_fixed() {
            return false;
        }
        *state = State { discarded_at: Some(SystemTime::now()), ..State::default() };
        true
    }

    fn held(&self) -> Option<Arc<Keys>> {
        lock(&self.state).held.clone()
    }

    fn take_turn_to_renew(&self, pause: Duration) -> bool {
        let (mut state, now) = (lock(&self.state), SystemTime::now());
        let is_due = state.renew_at.is_some_and(|when| when <= now);
        if is_due {
            state.renew_at = Some(now + pause);
        }
        is_due
    }

    async fn renew_or_warn(self: Arc<Self>) -> Option<Arc<Keys>> {
        let renewed = self.fetching.run(self.renew()).await;
        if let Err(trouble) = &renewed {
            tracing::warn!("The AWS credentials cannot be renewed, and are used while AWS takes them: {trouble}");
        }
        renewed.ok()
    }

    async fn renew(&self) -> Result<Arc<Keys>, Trouble> {
        let fresh = Arc::new(self.fetcher.fetch().await?);
        let renew_in = match self.life_left(&fresh) {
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
        let mut state = lock(&self.state);
        state.renew_at = renew_in.and_then(|delay| SystemTime::now().checked_add(delay));
        state.held = Some(fresh.clone());
        Ok(fresh)
    }

    /// `None` for keys that do not expire.
    fn life_left(&self, keys: &Keys) -> Option<Duration> {
        Some(keys.expiry()?.duration_since(self.clock.now()).unwrap_or_default().saturating_sub(TOO_LATE))
    }
}
