//! Credentials: one source, chosen at start-up, and a cache that renews them before they expire.

mod fetch;
mod source;

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use mooring_cloud::{Trouble, TroubleKind};
use reqsign_aws_v4::Credential;

pub(crate) use fetch::Fetcher;
pub(crate) use source::{Chain, Role};

use crate::lazy::{OneAtATime, lock};

/// Renewal starts this long before expiry, or half way through a shorter life.
const RENEW_AHEAD: Duration = Duration::from_secs(5 * 60);
/// Credentials this close to expiry could run out on the way, and the signer refuses them.
const TOO_LATE: Duration = Duration::from_secs(15);
/// The least time between two early renewals, and between two discards.
const PAUSE: Duration = Duration::from_secs(10);

pub(crate) struct Credentials {
    fetcher: Fetcher,
    fetching: OneAtATime,
    state: Mutex<State>,
}

/// Times are wall-clock, as expiry is: a monotonic clock stands still while a machine is suspended.
#[derive(Default)]
struct State {
    held: Option<Arc<Credential>>,
    renew_at: Option<SystemTime>,
    discarded_at: Option<SystemTime>,
}

impl Credentials {
    pub(crate) fn new(fetcher: Fetcher) -> Arc<Self> {
        Arc::new(Self { fetcher, fetching: OneAtATime::default(), state: Mutex::default() })
    }

    /// Waits only if nothing usable is held. An early renewal runs beside the calls, and may fail without harm.
    pub(crate) async fn get(self: &Arc<Self>) -> Result<Arc<Credential>, Trouble> {
        let Some(held) = self.usable() else {
            let unless_fetched_meanwhile = async {
                match self.usable() {
                    Some(held) => Ok(held),
                    None => self.renew().await,
                }
            };
            return self.fetching.run(unless_fetched_meanwhile).await;
        };
        if self.take_turn_to_renew() {
            let this = self.clone();
            tokio::spawn(async move {
                if let Err(trouble) = this.fetching.run(this.renew()).await {
                    tracing::warn!("The AWS credentials in use expire soon: {trouble}");
                }
            });
        }
        Ok(held)
    }

    /// Drops credentials that AWS rejected before their time. Says whether another try could go better.
    pub(crate) fn discard(&self, rejected: &Arc<Credential>) -> bool {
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

    fn usable(&self) -> Option<Arc<Credential>> {
        lock(&self.state).held.clone().filter(|held| life_left(held).is_none_or(|left| left > TOO_LATE))
    }

    fn take_turn_to_renew(&self) -> bool {
        let (mut state, now) = (lock(&self.state), SystemTime::now());
        let is_due = state.renew_at.is_some_and(|when| when <= now);
        if is_due {
            state.renew_at = Some(now + PAUSE);
        }
        is_due
    }

    async fn renew(&self) -> Result<Arc<Credential>, Trouble> {
        let fresh = Arc::new(self.fetcher.fetch().await?);
        let life = life_left(&fresh);
        if life.is_some_and(|life| life <= TOO_LATE) {
            let message = "the new AWS credentials have already expired: check this machine's clock";
            return Err(Trouble::new(TroubleKind::Denied, message));
        }
        let mut state = lock(&self.state);
        let usable_for = life.map(|life| life - TOO_LATE);
        state.renew_at = usable_for.map(|time| SystemTime::now() + (time - RENEW_AHEAD.min(time / 2)));
        Ok(state.held.insert(fresh).clone())
    }
}

/// `None` for credentials that do not expire.
fn life_left(credential: &Credential) -> Option<Duration> {
    let seconds = credential.expires_in?.as_second() - reqsign_core::time::Timestamp::now().as_second();
    Some(Duration::from_secs(seconds.try_into().unwrap_or(0)))
}
