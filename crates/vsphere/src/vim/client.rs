//! Sends a call, and sends it again where that is safe.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header};
use mooring_cloud::{Backoff, FailedTry, Http, Retry, Trouble, TroubleKind};

use super::reply::{bad_reply, bad_status};
use super::request::Call;

/// The oldest version with everything that is used here. Newer servers answer in it too.
const SOAP_ACTION: &str = "urn:vim25/6.5";
/// How often a call is sent while the server turns it away as busy.
const TRIES_WHEN_BUSY: u32 = 6;
const BETWEEN_TRIES: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
const RETRY: Retry = Retry::new(BETWEEN_TRIES, Duration::from_secs(10));

/// One vCenter's SOAP endpoint.
#[derive(Clone)]
pub(crate) struct Client {
    pub http: Http,
    pub authority: Arc<str>,
    /// How often a call is tried when the connection breaks.
    pub tries: u32,
}

impl Client {
    /// Gives a reply that has a SOAP body, as far as its status can tell.
    pub(super) async fn send(&self, call: &Call, cookie: Option<&HeaderValue>) -> Result<Response<Bytes>, Trouble> {
        let mut request = Request::post(format!("https://{}/sdk", self.authority))
            .header(header::CONTENT_TYPE, "text/xml; charset=utf-8")
            .header("SOAPAction", SOAP_ACTION);
        if let Some(cookie) = cookie {
            request = request.header(header::COOKIE, cookie);
        }
        let request = request.body(call.envelope()).map_err(|error| bad_reply(call.method, error))?;
        let http = call.timeout.map_or(Cow::Borrowed(&self.http), |limit| Cow::Owned(self.http.with_timeout(limit)));
        let attempt = || async {
            let reply = http.send(call.method, request.clone()).await.map_err(SendError::NoReply)?;
            match reply.status() {
                StatusCode::OK | StatusCode::INTERNAL_SERVER_ERROR => Ok(reply),
                status => Err(SendError::Status(status)),
            }
        };
        let delay_after = |error: &SendError, failed: FailedTry| {
            (failed.number < self.most_tries(call, error)).then_some(failed.delay)
        };
        RETRY.run(attempt, delay_after).await.map_err(|error| match error {
            SendError::Status(status) => bad_status(call.method, &self.authority, status),
            SendError::NoReply(trouble) => trouble,
        })
    }

    fn most_tries(&self, call: &Call, error: &SendError) -> u32 {
        let connection_broke = match error {
            // The call was turned away unread, so even one that must not run twice can be sent again.
            SendError::Status(StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) => {
                return TRIES_WHEN_BUSY;
            }
            SendError::Status(status) => matches!(*status, StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT),
            SendError::NoReply(trouble) => trouble.kind == TroubleKind::Unreachable,
        };
        if connection_broke && call.repeatable { self.tries } else { 1 }
    }
}

enum SendError {
    /// A status that comes with no SOAP body.
    Status(StatusCode),
    NoReply(Trouble),
}
