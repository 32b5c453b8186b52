//! Keeps one session with an API, and logs in again without locking the account.

mod rejections;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use mooring_cloud::{Backoff, Trouble, TroubleKind};

pub(crate) use self::rejections::Rejections;
use crate::credentials::{Credential, Credentials};
use crate::lock;

/// Before this API is sent a rejected credential again. The shortest pause is half of the first step, which allows two
/// tries within vCenter's lockout window. [`Rejections`] bounds the sum over all APIs.
const AFTER_REJECTION: Backoff = Backoff::new(Duration::from_secs(200), Duration::from_secs(1800));
/// How many rejected credentials are remembered. More than one, since a store that comes and goes changes the list.
const REJECTIONS_KEPT: usize = 8;
/// Between attempts of any kind. With rejected credentials, an attempt only looks whether they have changed.
const AFTER_FAILURE: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(5));

#[async_trait]
pub(crate) trait Api: Send + Sync + 'static {
    type Session: Send + Sync;

    /// `None` if the server rejects the credential.
    async fn log_in(&self, credential: &Credential) -> Result<Option<Self::Session>, Trouble>;

    async fn log_out(&self, session: &Self::Session);
}

pub(crate) struct Login<A: Api> {
    pub api: A,
    credentials: Arc<Credentials>,
    rejections: Arc<Rejections>,
    state: Mutex<State<A::Session>>,
    /// Held for the length of an attempt.
    attempts: tokio::sync::Mutex<Attempts>,
}

enum State<S> {
    Out,
    In(Arc<S>),
    Failed { trouble: Trouble, retry_at: Instant },
    Closed,
}

struct Attempts {
    failures: Backoff,
    rejected: Vec<Rejected>,
}

struct Rejected {
    credential: Credential,
    pauses: Backoff,
    retry_at: Instant,
}

impl<A: Api> Login<A> {
    pub fn new(api: A, credentials: Arc<Credentials>, rejections: Arc<Rejections>) -> Arc<Self> {
        let attempts = Attempts { failures: AFTER_FAILURE, rejected: Vec::new() };
        Arc::new(Self { api, credentials, rejections, state: Mutex::new(State::Out), attempts: attempts.into() })
    }

    pub async fn session(self: &Arc<Self>) -> Result<Arc<A::Session>, Trouble> {
        if let Some(settled) = self.settled() {
            return settled;
        }
        // While a server stays down, only the caller that retries waits for it.
        if let (State::Failed { trouble, .. }, Err(_)) = (&*lock(&self.state), self.attempts.try_lock()) {
            return Err(trouble.clone());
        }
        // A task of its own, so that a caller that gives up can neither leak a session nor hide a rejection.
        let this = self.clone();
        let attempt = tokio::spawn(async move {
            let mut attempts = this.attempts.lock().await;
            if let Some(settled) = this.settled() {
                return settled;
            }
            let result = this.attempt(&mut attempts).await.map(Arc::new);
            *lock(&this.state) = match &result {
                Ok(session) => State::In(session.clone()),
                Err(trouble) => State::Failed {
                    trouble: trouble.clone(),
                    retry_at: Instant::now() + attempts.failures.next_delay(),
                },
            };
            result
        });
        attempt.await.unwrap_or_else(|_| Err(closed()))
    }

    /// The server no longer knows this session.
    pub fn expired(&self, session: &Arc<A::Session>) {
        let mut state = lock(&self.state);
        if matches!(&*state, State::In(current) if Arc::ptr_eq(current, session)) {
            *state = State::Out;
        }
    }

    /// Logs out, for good.
    pub async fn close(&self) {
        let _no_attempt = self.attempts.lock().await;
        let last = std::mem::replace(&mut *lock(&self.state), State::Closed);
        if let State::In(session) = last {
            self.api.log_out(&session).await;
        }
    }

    fn settled(&self) -> Option<Result<Arc<A::Session>, Trouble>> {
        match &*lock(&self.state) {
            State::In(session) => Some(Ok(session.clone())),
            State::Failed { trouble, retry_at } if Instant::now() < *retry_at => Some(Err(trouble.clone())),
            State::Closed => Some(Err(closed())),
            State::Out | State::Failed { .. } => None,
        }
    }

    async fn attempt(&self, attempts: &mut Attempts) -> Result<A::Session, Trouble> {
        let mut held_back = false;
        for credential in self.credentials.candidates().await? {
            let earlier = attempts.rejected.iter().position(|rejected| rejected.credential == credential);
            if earlier.is_some_and(|at| Instant::now() < attempts.rejected[at].retry_at) {
                continue;
            }
            if !self.rejections.begin(&credential).await {
                held_back = true;
                continue;
            }
            let result = self.api.log_in(&credential).await;
            self.rejections.end(&credential, matches!(result, Ok(None)));
            let session = result?;
            let mut pauses = earlier.map_or(AFTER_REJECTION, |at| attempts.rejected.remove(at).pauses);
            if let Some(session) = session {
                attempts.failures.reset();
                return Ok(session);
            }
            attempts
                .rejected
                .insert(0, Rejected { credential, retry_at: Instant::now() + pauses.next_delay(), pauses });
            attempts.rejected.truncate(REJECTIONS_KEPT);
        }
        let server = &self.credentials.server;
        let problem = if held_back && attempts.rejected.is_empty() {
            format!("vCenter {server} is not tried yet, since others rejected the login and may share its lockout")
        } else {
            format!("vCenter {server} rejected the login")
        };
        let message = format!(
            "{problem}. Check the user name, the password and that the user has a role. \
             Changed credentials are tried at once, the same ones only after some minutes"
        );
        Err(Trouble::new(TroubleKind::Denied, message))
    }
}

fn closed() -> Trouble {
    Trouble::new(TroubleKind::Unreachable, "the connection to vCenter is being closed")
}
