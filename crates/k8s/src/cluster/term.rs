//! The time for which the Lease lets this replica write.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

/// Its clones share one end, which is `None` where no Lease limits writes.
#[derive(Clone, Default)]
pub(super) struct Term(watch::Sender<Option<Instant>>);

impl Term {
    pub fn set_end(&self, end: Instant) {
        self.0.send_replace(Some(end));
    }

    pub fn is_over(&self) -> bool {
        self.0.borrow().is_some_and(|end| end <= Instant::now())
    }

    /// Runs `work` while the term lasts. `None` if the term ended first.
    pub async fn within<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        // After the process was frozen, the clock shows the end of the term before the timer does.
        let checked_work =
            poll_fn(|context| if self.is_over() { Poll::Ready(None) } else { work.as_mut().poll(context).map(Some) });
        tokio::select! {
            () = self.ended() => None,
            result = checked_work => result,
        }
    }

    /// Waits until it is over, through any number of renewals.
    async fn ended(&self) {
        let mut ends = self.0.subscribe();
        while !self.is_over() {
            let end = *ends.borrow_and_update();
            tokio::select! {
                _ = ends.changed() => {}
                () = sleep_until(end.unwrap_or_else(Instant::now)), if end.is_some() => {}
            }
        }
    }
}
