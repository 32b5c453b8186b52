//! Keeps one session with an API, for every cloud.

mod refusals;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

pub use self::refusals::Refusals;
use crate::{Backoff, SingleFlight, Trouble, TroubleKind, lock};

/// How one API gives out sessions: tokens, cookies or temporary keys.
#[async_trait]
pub trait Authenticator: Send + Sync + 'static {
    type Session: Send + Sync + 'static;

    /// It is never called twice at once, and always runs to its end.
    async fn log_in(&self) -> Result<Self::Session, Trouble>;
}

/// Logs in when a session is first needed, and again after that one was discarded. Callers share each attempt.
pub struct Login<A: Authenticator> {
    authenticator: A,
    attempts: SingleFlight,
    state: Mutex<State<A::Session>>,
}

struct State<S> {
    session: Option<Arc<S>>,
    /// No session is discarded before this.
    keep_until: Instant,
    /// What callers are told once the login is closed.
    closed: Option<Trouble>,
}

impl<A: Authenticator> Login<A> {
    /// `after_failure` is how long a failed attempt is given to callers in place of another.
    pub fn new(authenticator: A, after_failure: Backoff) -> Arc<Self> {
        let state = State { session: None, keep_until: Instant::now(), closed: None };
        Arc::new(Self { authenticator, attempts: SingleFlight::new(after_failure), state: Mutex::new(state) })
    }

    pub fn authenticator(&self) -> &A {
        &self.authenticator
    }

    /// The session that is held, without logging in.
    pub fn current(&self) -> Option<Arc<A::Session>> {
        lock(&self.state).session.clone()
    }

    /// The session that is held, or else a new one.
    pub async fn session(self: &Arc<Self>) -> Result<Arc<A::Session>, Trouble> {
        match self.current() {
            Some(session) => Ok(session),
            None => self.replace(None).await,
        }
    }

    /// As [`session`](Self::session), but while a server stays down only the caller that tries it again waits. The
    /// others get the last failure at once.
    pub async fn session_or_last_failure(self: &Arc<Self>) -> Result<Arc<A::Session>, Trouble> {
        match (self.current(), self.attempts.failure_being_retried()) {
            (None, Some(trouble)) => Err(trouble),
            _ => self.session().await,
        }
    }

    /// Replaces a session that is about to expire. It stays in use meanwhile, and afterwards if the login fails.
    pub async fn renew(self: &Arc<Self>, expiring: Arc<A::Session>) -> Result<Arc<A::Session>, Trouble> {
        self.replace(Some(expiring)).await
    }

    /// Drops a session that the server no longer takes, unless another caller has replaced it already. Says whether
    /// the next session will be another.
    pub fn discard(&self, rejected: &Arc<A::Session>) -> bool {
        let mut state = lock(&self.state);
        let is_current = state.session.as_ref().is_some_and(|current| Arc::ptr_eq(current, rejected));
        if !is_current {
            return true;
        }
        if Instant::now() < state.keep_until {
            return false;
        }
        state.session = None;
        true
    }

    /// Discards nothing for a while, so that a server that rejects even new sessions causes no flood of logins.
    pub fn pause_discards(&self, pause: Duration) {
        lock(&self.state).keep_until = Instant::now() + pause;
    }

    /// Logs in no more, and answers callers with `reason`. Gives the last session, for the caller to log out of.
    pub async fn close(&self, reason: Trouble) -> Option<Arc<A::Session>> {
        let _no_attempt = self.attempts.block().await;
        let mut state = lock(&self.state);
        state.closed = Some(reason);
        state.session.take()
    }

    async fn replace(self: &Arc<Self>, old: Option<Arc<A::Session>>) -> Result<Arc<A::Session>, Trouble> {
        // It has a task of its own, so that a caller that gives up can neither leak a session nor hide a refusal.
        let this = self.clone();
        let attempt = tokio::spawn(async move { this.attempts.run(this.log_in_unless_replaced(old)).await });
        attempt.await.unwrap_or_else(|_| Err(Trouble::new(TroubleKind::Unreachable, "the login was cancelled")))
    }

    async fn log_in_unless_replaced(&self, old: Option<Arc<A::Session>>) -> Result<Arc<A::Session>, Trouble> {
        if let Some(reason) = lock(&self.state).closed.clone() {
            return Err(reason);
        }
        // Another caller may have logged in while this one waited for its turn.
        if let Some(current) = self.current()
            && old.is_none_or(|old| !Arc::ptr_eq(&old, &current))
        {
            return Ok(current);
        }
        let session = Arc::new(self.authenticator.log_in().await?);
        lock(&self.state).session = Some(session.clone());
        Ok(session)
    }
}
