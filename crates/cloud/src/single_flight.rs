use std::sync::Mutex;

use tokio::time::Instant;

use crate::{Backoff, Trouble, lock};

/// Lets one caller at a time try something. A failure stands for a while, so that those who queued behind it do not
/// each repeat it.
pub struct SingleFlight {
    /// How long each failure in a row stands. It is locked for the length of an attempt.
    turn: tokio::sync::Mutex<Backoff>,
    last_failure: Mutex<Option<Failure>>,
}

#[derive(Clone)]
struct Failure {
    trouble: Trouble,
    retry_at: Instant,
}

impl SingleFlight {
    pub fn new(after_failure: Backoff) -> Self {
        Self { turn: after_failure.into(), last_failure: Mutex::default() }
    }

    /// Waits for its turn and runs `attempt`, unless the last failure still stands.
    pub async fn run<T>(&self, attempt: impl Future<Output = Result<T, Trouble>>) -> Result<T, Trouble> {
        let mut pauses = self.turn.lock().await;
        if let Some(failure) = self.last_failure()
            && Instant::now() < failure.retry_at
        {
            return Err(failure.trouble);
        }
        let result = attempt.await;
        *lock(&self.last_failure) = match &result {
            Ok(_) => {
                pauses.reset();
                None
            }
            Err(trouble) => Some(Failure { trouble: trouble.clone(), retry_at: Instant::now() + pauses.next_delay() }),
        };
        result
    }

    /// The last failure, if another attempt is under way after it.
    pub(crate) fn failure_being_retried(&self) -> Option<Trouble> {
        let is_under_way = self.turn.try_lock().is_err();
        self.last_failure().filter(|_| is_under_way).map(|failure| failure.trouble)
    }

    /// Waits until no attempt is under way. None starts while the guard is held.
    pub(crate) async fn block(&self) -> tokio::sync::MutexGuard<'_, Backoff> {
        self.turn.lock().await
    }

    fn last_failure(&self) -> Option<Failure> {
        lock(&self.last_failure).clone()
    }
}
