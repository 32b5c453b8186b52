use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use futures::FutureExt;
use futures::future::join_all;
use tokio::time::sleep;

use super::*;

const LOGIN_TIME: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(2);

/// Its sessions are the numbers of their attempts.
#[derive(Default)]
struct Server {
    attempts: AtomicUsize,
    is_down: AtomicBool,
}

#[async_trait]
impl Authenticator for Server {
    type Session = usize;

    async fn log_in(&self) -> Result<usize, Trouble> {
        let number = self.attempts.fetch_add(1, Ordering::Relaxed) + 1;
        sleep(LOGIN_TIME).await;
        if self.is_down.load(Ordering::Relaxed) { Err(trouble("down")) } else { Ok(number) }
    }
}

fn trouble(message: &str) -> Trouble {
    Trouble::new(TroubleKind::Unreachable, message)
}

fn login() -> Arc<Login<Server>> {
    Login::new(Server::default(), Backoff::constant(AFTER_FAILURE))
}

fn set_down(login: &Login<Server>, is_down: bool) {
    login.authenticator().is_down.store(is_down, Ordering::Relaxed);
}

#[tokio::test(start_paused = true)]
async fn callers_share_an_attempt_whether_it_fails_or_not() {
    let login = login();
    set_down(&login, true);
    assert_eq!(join_all((0..5).map(|_| login.session())).await, vec![Err(trouble("down")); 5]);
    set_down(&login, false);
    assert_eq!(login.session().await, Err(trouble("down")));
    sleep(AFTER_FAILURE).await;
    assert_eq!(join_all((0..5).map(|_| login.session())).await, vec![Ok(Arc::new(2)); 5]);
}

#[tokio::test(start_paused = true)]
async fn only_the_current_session_is_discarded_and_none_during_a_pause() {
    let login = login();
    let first = login.session().await.unwrap();
    assert!(login.discard(&first));
    let second = login.session().await.unwrap();
    assert!(login.discard(&first) && login.current() == Some(second.clone()));

    login.pause_discards(Duration::from_secs(10));
    assert!(!login.discard(&second) && login.current().is_some());
    sleep(Duration::from_secs(10)).await;
    assert!(login.discard(&second) && login.current().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_session_that_cannot_be_renewed_stays_in_use() {
    let login = login();
    let first = login.session().await.unwrap();
    set_down(&login, true);
    assert!(login.renew(first.clone()).await.is_err());
    assert_eq!(login.session().await, Ok(first.clone()));
    set_down(&login, false);
    sleep(AFTER_FAILURE).await;
    assert_eq!(login.renew(first).await, Ok(Arc::new(3)));
}

#[tokio::test(start_paused = true)]
async fn while_one_caller_retries_the_others_need_not_wait() {
    let login = login();
    set_down(&login, true);
    assert!(login.session().await.is_err());
    sleep(AFTER_FAILURE).await;
    assert!(tokio::time::timeout(LOGIN_TIME / 2, login.session()).await.is_err());
    assert_eq!(login.session_or_last_failure().now_or_never(), Some(Err(trouble("down"))));
}

#[tokio::test(start_paused = true)]
async fn closing_gives_the_session_of_a_caller_that_gave_up() {
    let login = login();
    assert!(tokio::time::timeout(LOGIN_TIME / 2, login.session()).await.is_err());
    assert_eq!(login.close(trouble("closed")).await, Some(Arc::new(1)));
    assert_eq!(login.session().await, Err(trouble("closed")));
}

#[tokio::test(start_paused = true)]
async fn a_refused_credential_waits_ever_longer_and_holds_up_no_other() {
    let refusals = Refusals::default();
    for shortest_pause in [100, 200, 400].map(Duration::from_secs) {
        refusals.refused("old", trouble("refused"));
        sleep(shortest_pause - Duration::from_secs(1)).await;
        assert_eq!((refusals.check(&"old"), refusals.check(&"new")), (Err(trouble("refused")), Ok(())));
        sleep(shortest_pause + Duration::from_secs(1)).await;
        assert_eq!(refusals.check(&"old"), Ok(()));
    }
    refusals.accepted(&"old");
    assert!(refusals.is_empty());
}
