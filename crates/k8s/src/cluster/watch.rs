//! Watches, kept short so that a silent one is noticed.
//!
//! The API server ends each after [`WATCH_TIME`], and the caller takes it up again from its last resourceVersion. That
//! costs one request on the same connection, and no list.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, Uri};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use kube::client::Body;
use tokio::time::{Instant, timeout_at};

use super::pace::{Throttle, retry_after};
use super::pool::Connector;
use super::{ApiError, CALL_TIMEOUT, Cluster, DOUBT_A_READ_AFTER, JSON, request, status_error, whole, within};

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

impl Cluster {
    /// Starts a watch, whatever `timeoutSeconds` the path has. It uses the process's own account, as the stock
    /// controller's watches do.
    pub(crate) async fn watch(&self, path: &str, accept: &'static str) -> Result<Response<WatchBody>, ApiError> {
        let request = request(&Method::GET, &with_watch_time(path), accept, Bytes::new())?;
        let start = || within(CALL_TIMEOUT, self.watches.send(request.clone()));
        let mut throttle = Throttle::default();
        loop {
            let reply = self.watches.with_second_try(Some(DOUBT_A_READ_AFTER), start).await?;
            if reply.status().is_success() {
                let (ends_at, connector) = (Instant::now() + WATCH_TIME, self.watches.connector().clone());
                return Ok(reply.map(|body| WatchBody { body, ends_at, connector }));
            }
            let refusal = within(CALL_TIMEOUT, whole(reply)).await?;
            if !throttle.wait_out(refusal.status(), retry_after(&refusal)).await {
                return Err(status_error(&refusal));
            }
        }
    }

    /// For kube's watcher, whose lists and watches then behave as all others do. It can only read.
    pub fn client(&self) -> kube::Client {
        let own_account = Self { account: None, ..self.clone() };
        let service = tower::service_fn(move |request: Request<Body>| own_account.clone().read(request.uri().clone()));
        kube::Client::new(service, "default")
    }

    async fn read(self, uri: Uri) -> Result<Response<AnyBody>, ApiError> {
        let (path, query) = (uri.to_string(), uri.query().unwrap_or_default());
        if !query.split('&').any(|pair| pair == "watch=true") {
            let page = Full::new(self.get_as(&path, JSON).await?);
            return Ok(Response::new(page.map_err(|never| match never {}).boxed_unsync()));
        }
        let (head, body) = self.watch(&path, JSON).await?.into_parts();
        let frames = futures::stream::try_unfold(body, next_frame);
        Ok(Response::from_parts(head, StreamBody::new(frames).boxed_unsync()))
    }
}

type AnyBody = http_body_util::combinators::UnsyncBoxBody<Bytes, kube::Error>;

async fn next_frame(mut body: WatchBody) -> Result<Option<(Frame<Bytes>, WatchBody)>, kube::Error> {
    Ok(body.next().await?.map(|bytes| (Frame::data(bytes), body)))
}

fn with_watch_time(path: &str) -> String {
    let (resource, query) = path.split_once('?').unwrap_or((path, ""));
    let others: Vec<&str> = query.split('&').filter(|pair| !pair.starts_with("timeoutSeconds=")).collect();
    format!("{resource}?timeoutSeconds={}&{}", WATCH_TIME.as_secs(), others.join("&"))
}
