//! Counts the patches that are under way, so that other work can adapt to them.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::watch;

/// A patch that takes this long is waiting, most likely for an admission webhook.
const HELD_UP_AFTER: Duration = Duration::from_secs(2);
/// A write that waits still holds a seat in the API server's flow control. By default `kube-system` has 98, shared with
/// the scheduler and kube-controller-manager, so these and the usual 32 must leave some free.
const MOST_EXTRA_WRITES: usize = 48;

#[derive(Clone, Default)]
pub(super) struct Patches {
    in_flight: watch::Sender<usize>,
    held_up: watch::Sender<usize>,
}

impl Patches {
    /// Counts a patch from before its wait for the rate limit.
    pub fn begin(&self) -> Counted<'_> {
        Counted::new(&self.in_flight)
    }

    /// Times a patch on the wire. One that is refused with 429 is never held up, so refusals cannot multiply.
    pub async fn time<T>(&self, exchange: impl Future<Output = T>) -> T {
        let mut exchange = pin!(exchange);
        if let Ok(reply) = tokio::time::timeout(HELD_UP_AFTER, &mut exchange).await {
            return reply;
        }
        let _held_up = Counted::new(&self.held_up);
        exchange.await
    }

    pub fn any_in_flight(&self) -> bool {
        *self.in_flight.borrow() > 0
    }

    /// One for each patch that is held up, to a limit.
    pub fn extra_writes(&self) -> usize {
        MOST_EXTRA_WRITES.min(*self.held_up.borrow())
    }

    pub async fn extra_writes_changed(&self) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.held_up.subscribe().changed().await;
    }
}

/// Counts itself until it is dropped, so that a cancelled call is counted out too.
pub(super) struct Counted<'a>(&'a watch::Sender<usize>);

impl<'a> Counted<'a> {
    fn new(count: &'a watch::Sender<usize>) -> Self {
        count.send_modify(|count| *count += 1);
        Self(count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}
