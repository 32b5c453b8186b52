//! Decides whether this replica may write: never in a dry run, and only until its term as leader ends.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::ApiError;

#[derive(Clone)]
pub(super) struct Fence {
    dry_run: bool,
    /// All clones share it. It is `None` where no Lease limits writes.
    term_end: watch::Sender<Option<Instant>>,
}

impl Fence {
    pub fn new(dry_run: bool) -> Self {
        Self { dry_run, term_end: watch::Sender::new(None) }
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    pub fn set_term_end(&self, end: Instant) {
        self.term_end.send_replace(Some(end));
    }

    /// Fails if no write may start or go on now.
    pub fn check(&self) -> Result<(), ApiError> {
        if self.dry_run {
            return Err(ApiError::DryRun);
        }
        if self.term_is_over() {
            return Err(ApiError::NotLeader);
        }
        Ok(())
    }

    /// Runs `write` for as long as writes are allowed.
    pub async fn run<T>(&self, write: impl Future<Output = T>) -> Result<T, ApiError> {
        self.check()?;
        let mut write = pin!(write);
        // After the process was frozen, the clock shows the end of the term before the timer fires. So the clock is
        // read before each step of the write.
        let checked_write = poll_fn(|context| match self.check() {
            Ok(()) => write.as_mut().poll(context).map(Ok),
            Err(refusal) => Poll::Ready(Err(refusal)),
        });
        tokio::select! {
            () = self.term_ended() => Err(ApiError::NotLeader),
            result = checked_write => result,
        }
    }

    fn term_is_over(&self) -> bool {
        self.term_end.borrow().is_some_and(|end| end <= Instant::now())
    }

    /// Waits until the term is over, through any number of renewals.
    async fn term_ended(&self) {
        let mut renewals = self.term_end.subscribe();
        while !self.term_is_over() {
            let end = *renewals.borrow_and_update();
            tokio::select! {
                _ = renewals.changed() => {}
                () = sleep_until(end.unwrap_or_else(Instant::now)), if end.is_some() => {}
            }
        }
    }
}
