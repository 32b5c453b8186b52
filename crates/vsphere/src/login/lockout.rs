//! Counts each user's rejected logins over all vCenters and their APIs.
//!
//! By default five failures in three minutes lock an account. That policy belongs to the sign-on domain, which linked
//! vCenters share.

use std::sync::Mutex;
use std::time::Duration;

use mooring_cloud::lock;
use secrecy::ExposeSecret;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::credentials::Credential;

const LOCKOUT_WINDOW: Duration = Duration::from_secs(180);
/// Leaves room under five for one changed password, which is tried at once.
const MOST_IN_WINDOW: usize = 3;

#[derive(Default)]
pub(crate) struct LockoutGuard {
    logins: Mutex<Vec<Counted>>,
    login_ended: Notify,
}

/// A login that was rejected lately, or that still may be.
struct Counted {
    credential: Credential,
    /// `None` while it is under way.
    rejected_at: Option<Instant>,
}

impl LockoutGuard {
    /// Whether this credential may be sent now, which can depend on logins that are under way and so waits for them.
    /// If it may, [`end`](Self::end) must follow.
    pub async fn begin(&self, credential: &Credential) -> bool {
        loop {
            let login_ended = self.login_ended.notified();
            if let Some(allowed) = self.try_begin(credential) {
                return allowed;
            }
            login_ended.await;
        }
    }

    fn try_begin(&self, credential: &Credential) -> Option<bool> {
        let mut logins = lock(&self.logins);
        logins.retain(|login| login.rejected_at.is_none_or(|time| time.elapsed() < LOCKOUT_WINDOW));
        let of_user: Vec<&Counted> =
            logins.iter().filter(|login| login.credential.user.eq_ignore_ascii_case(&credential.user)).collect();
        let is_untried = of_user
            .iter()
            .all(|login| login.credential.password.expose_secret() != credential.password.expose_secret());
        if of_user.len() < MOST_IN_WINDOW || is_untried {
            logins.push(Counted { credential: credential.clone(), rejected_at: None });
            return Some(true);
        }
        let any_under_way = of_user.iter().any(|login| login.rejected_at.is_none());
        if any_under_way { None } else { Some(false) }
    }

    pub fn end(&self, credential: &Credential, rejected: bool) {
        let mut logins = lock(&self.logins);
        if let Some(at) = logins.iter().position(|login| login.rejected_at.is_none() && login.credential == *credential)
        {
            if rejected {
                logins[at].rejected_at = Some(Instant::now());
            } else {
                logins.remove(at);
            }
        }
        self.login_ended.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_user_s_rejections_count_together_until_the_window_has_passed() {
        let lockout = LockoutGuard::default();
        let is_sent = async |user: &str, password: &str| {
            let credential = Credential::new(user, password).ok().unwrap();
            let allowed = lockout.begin(&credential).await;
            if allowed {
                lockout.end(&credential, true);
            }
            allowed
        };
        for user in ["ann", "Ann", "ANN"] {
            assert!(is_sent(user, "old").await);
        }
        assert!(!is_sent("aNN", "old").await && is_sent("bob", "old").await);
        assert!(is_sent("ann", "new").await && !is_sent("ann", "new").await);
        tokio::time::advance(LOCKOUT_WINDOW - Duration::from_secs(1)).await;
        assert!(!is_sent("ann", "old").await);
        tokio::time::advance(Duration::from_secs(1)).await;
        assert!(is_sent("ann", "old").await);
    }
}
