//! Asks the provider about machines.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use mooring_cloud::{Need, NodeQuery, Provider, gather_answers};
use tokio::time::Instant;

use crate::machines::MachineState;

/// The timer cannot make a shorter pause.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);

pub(super) async fn read(
    provider: Arc<dyn Provider>,
    queries: Vec<NodeQuery>,
    need: Need,
    in_background: bool,
) -> Vec<MachineState> {
    if queries.is_empty() {
        return Vec::new();
    }
    let lookup = gather_answers(&*provider, &queries, need);
    if in_background { at_half_pace(lookup).await } else { lookup.await }
}

/// Pauses `work` after each stretch of computing, for as long as the stretch took.
///
/// The watch gets one event in each round of the one thread. Parsing large replies back to back makes the rounds so
/// long that it falls behind a busy cluster, and new Nodes go unseen.
async fn at_half_pace<T>(work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    loop {
        let stretch = std::future::poll_fn(|context| {
            let began = Instant::now();
            match (work.as_mut().poll(context), began.elapsed()) {
                (Poll::Ready(result), _) => Poll::Ready(ControlFlow::Break(result)),
                (Poll::Pending, spent) if spent >= SHORTEST_PAUSE => Poll::Ready(ControlFlow::Continue(spent)),
                (Poll::Pending, _) => Poll::Pending,
            }
        });
        match stretch.await {
            ControlFlow::Break(result) => return result,
            ControlFlow::Continue(spent) => tokio::time::sleep(spent).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_at_half_pace_leaves_the_thread_free_for_as_long_as_it_held_it() {
        let stretch = Duration::from_millis(20);
        let pause = at_half_pace(async {
            std::thread::sleep(stretch);
            let let_go = Instant::now();
            tokio::task::yield_now().await;
            let_go.elapsed()
        });
        assert!(pause.await >= stretch);
    }
}
