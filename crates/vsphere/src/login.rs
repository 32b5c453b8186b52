//! Logs in to one of vCenter's APIs, trying each credential in turn without locking the account.

mod lockout;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mooring_cloud::{Authenticator, Backoff, Refusals, Trouble, TroubleKind};

pub(crate) use self::lockout::LockoutGuard;
use crate::credentials::{Credential, Credentials};

/// Between attempts of any kind. With rejected credentials, an attempt only looks whether they have changed.
const AFTER_FAILURE: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(5));

#[async_trait]
pub(crate) trait Api: Send + Sync + 'static {
    type Session: Send + Sync;

    /// `None` if the server rejects the credential.
    async fn log_in(&self, credential: &Credential) -> Result<Option<Self::Session>, Trouble>;

    async fn log_out(&self, session: &Self::Session);
}

pub(crate) struct Login<A: Api>(Arc<mooring_cloud::Login<Account<A>>>);

struct Account<A> {
    api: A,
    credentials: Arc<Credentials>,
    /// Those of this API alone. `lockout` bounds the sum over all APIs.
    refusals: Refusals<Credential>,
    lockout: Arc<LockoutGuard>,
}

impl<A: Api> Login<A> {
    pub fn new(api: A, credentials: Arc<Credentials>, lockout: Arc<LockoutGuard>) -> Self {
        let account = Account { api, credentials, refusals: Refusals::default(), lockout };
        Self(mooring_cloud::Login::new(account, AFTER_FAILURE))
    }

    pub fn api(&self) -> &A {
        &self.0.authenticator().api
    }

    /// A lookup asks every vCenter, so it must not wait for one that stays down.
    pub async fn session(&self) -> Result<Arc<A::Session>, Trouble> {
        self.0.session_or_last_failure().await
    }

    /// The server no longer knows this session.
    pub fn expired(&self, session: &Arc<A::Session>) {
        self.0.discard(session);
    }

    /// Logs out, for good.
    pub async fn close(&self) {
        let reason = Trouble::new(TroubleKind::Unreachable, "the connection to vCenter is being closed");
        if let Some(session) = self.0.close(reason).await {
            self.api().log_out(&session).await;
        }
    }
}

#[async_trait]
impl<A: Api> Authenticator for Account<A> {
    type Session = A::Session;

    async fn log_in(&self) -> Result<A::Session, Trouble> {
        let rejected = self.denied("rejected the login");
        let mut held_back = false;
        for credential in self.credentials.candidates().await? {
            if self.refusals.check(&credential).is_err() {
                continue;
            }
            if !self.lockout.begin(&credential).await {
                held_back = true;
                continue;
            }
            let result = self.api.log_in(&credential).await;
            self.lockout.end(&credential, matches!(result, Ok(None)));
            match result? {
                Some(session) => {
                    self.refusals.accepted(&credential);
                    return Ok(session);
                }
                None => self.refusals.refused(credential, rejected.clone()),
            }
        }
        if held_back && self.refusals.is_empty() {
            return Err(self.denied("is not tried yet, since others rejected the login and may share its lockout"));
        }
        Err(rejected)
    }
}

impl<A> Account<A> {
    fn denied(&self, problem: &str) -> Trouble {
        let message = format!(
            "vCenter {} {problem}. Check the user name, the password and that the user has a role. \
             Changed credentials are tried at once, the same ones only after some minutes",
            self.credentials.server
        );
        Trouble::new(TroubleKind::Denied, message)
    }
}
