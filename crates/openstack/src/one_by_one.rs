//! Reads servers with a call for each, and tells one server's failure from an outage.

use std::sync::Mutex;

use futures::{FutureExt, StreamExt, stream};
use mooring_cloud::{Trouble, TroubleKind, lock};

use crate::api::CallError;

/// A run of calls ends after this many failures in a row, so that an outage costs one timeout, not thousands.
pub(crate) const FAILURES_IN_A_ROW: usize = 8;

/// A server that a service has lately answered for. Asking for it again shows whether the service still works, even
/// when a lookup has only Nodes that fail, as a retry does.
#[derive(Default)]
pub(crate) struct Witness(Mutex<Option<String>>);

impl Witness {
    pub fn set(&self, server: &str) {
        *lock(&self.0) = Some(server.to_owned());
    }

    pub fn get(&self) -> Option<String> {
        lock(&self.0).clone()
    }
}

/// Whether one server can be the cause: by a policy that denies it, a cell that is down, or a row that is corrupt.
pub(crate) fn may_concern_one_server(error: &CallError) -> bool {
    matches!(error.status(), Some(403 | 500))
}

/// The results of `read` for `0..count`. `others_answer` asks the service for its [`Witness`].
pub(crate) async fn read_each<T, R, W>(
    count: usize,
    at_once: usize,
    read: impl Fn(usize) -> R,
    others_answer: impl Fn() -> W,
) -> Vec<Result<T, Trouble>>
where
    R: Future<Output = Result<T, CallError>>,
    W: Future<Output = bool>,
{
    let mut results: Vec<Option<Result<T, Trouble>>> = (0..count).map(|_| None).collect();
    loop {
        let unread: Vec<usize> = (0..count).filter(|&index| results[index].is_none()).collect();
        if unread.is_empty() {
            return results.into_iter().flatten().collect();
        }
        let numbered = |index: usize| read(index).map(move |result| (index, result));
        let mut reads = stream::iter(unread).map(numbered).buffer_unordered(at_once);
        let mut failures = Vec::new();
        let mut in_a_row = 0;
        while in_a_row < FAILURES_IN_A_ROW {
            let Some((index, result)) = reads.next().await else { break };
            in_a_row = if result.is_ok() { 0 } else { in_a_row + 1 };
            match result {
                Ok(value) => results[index] = Some(Ok(value)),
                Err(error) => failures.push((index, error)),
            }
        }
        drop(reads);

        let is_worth_asking = failures.iter().any(|(_, error)| may_concern_one_server(error));
        let service_works = is_worth_asking && others_answer().await;
        let mut last = None;
        for (index, error) in failures {
            let trouble = blame(error, service_works);
            last = Some(trouble.clone());
            results[index] = Some(Err(trouble));
        }
        if let Some(outage) = last.filter(|trouble| trouble.kind.is_cloud_wide()) {
            return results.into_iter().map(|result| result.unwrap_or_else(|| Err(outage.clone()))).collect();
        }
    }
}

fn blame(error: CallError, service_works: bool) -> Trouble {
    if service_works && may_concern_one_server(&error) {
        Trouble::new(TroubleKind::MachineUnreadable, format!("other servers can be read, but for this one {error}"))
    } else {
        error.into()
    }
}
