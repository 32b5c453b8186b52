//! Watches, kept short so that a silent one is noticed.
//!
//! The API server ends each after [`WATCH_TIME`], and the caller takes it up again from its last resourceVersion. That
//! costs one request on the same connection, and no list.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use kube::client::Body;
use tokio::time::{Instant, timeout_at};

use super::pace::{Failure, retry_throttled};
use super::pool::{CALL_TIMEOUT, Connector, HEDGE_READ_AFTER, Pool, with_timeout};
use crate::ApiError;
use crate::message::{get_request, read_body};

const WATCH_TIME: Duration = Duration::from_secs(10);
/// A watch that is past its end, and silent for this long, is on a dead connection.
const GRACE: Duration = Duration::from_secs(5);

pub(crate) struct WatchBody {
    body: Body,
    ends_at: Instant,
    connector: Arc<Connector>,
}

impl WatchBody {
    /// The next bytes. `None` once the watch has ended or gone silent.
    pub async fn next(&mut self) -> Result<Option<Bytes>, kube::Error> {
        match timeout_at(self.ends_at.max(Instant::now()) + GRACE, self.body.frame()).await {
            Ok(frame) => Ok(frame.transpose()?.map(|frame| frame.into_data().unwrap_or_default())),
            Err(_) => {
                tracing::info!("A connection to the API server has gone silent, so all of them are replaced");
                self.connector.report_silence();
                Ok(None)
            }
        }
    }
}

/// Starts a watch that lasts for [`WATCH_TIME`], whatever `timeoutSeconds` the path has.
pub(super) async fn start(pool: &Pool, path: &str, accept: &str) -> Result<Response<WatchBody>, ApiError> {
    let request = get_request(&with_watch_time(path), accept)?;
    let response = retry_throttled(|| attempt(pool, &request)).await?;
    let ends_at = Instant::now() + WATCH_TIME;
    Ok(response.map(|body| WatchBody { body, ends_at, connector: pool.connector().clone() }))
}

async fn attempt(pool: &Pool, request: &Request<Bytes>) -> Result<Response<Body>, Failure> {
    let response = pool.hedged(Some(HEDGE_READ_AFTER), || with_timeout(CALL_TIMEOUT, pool.send(request))).await?;
    if response.status().is_success() {
        return Ok(response);
    }
    let refusal = with_timeout(CALL_TIMEOUT, read_body(response)).await?;
    Err(Failure::of_reply(&refusal))
}

fn with_watch_time(path: &str) -> String {
    let (resource, query) = path.split_once('?').unwrap_or((path, ""));
    let others: Vec<&str> = query.split('&').filter(|pair| !pair.starts_with("timeoutSeconds=")).collect();
    format!("{resource}?timeoutSeconds={}&{}", WATCH_TIME.as_secs(), others.join("&"))
}
