//! Sends one request. A write goes through the fence, and a read that stays unanswered is sent again.

use std::sync::Arc;

use bytes::Bytes;
use http::{Method, Request};

use super::fence::Fence;
use super::patches::Patches;
use super::pool::{CALL_TIMEOUT, HEDGE_READ_AFTER, Pool, with_timeout};
use crate::ApiError;
use crate::message::Reply;

#[derive(Clone)]
pub(super) struct Transport {
    /// The connections that carry the process's own credentials.
    pub pool: Arc<Pool>,
    pub fence: Fence,
    pub patches: Patches,
}

impl Transport {
    /// Sends it with the process's own credentials.
    pub async fn send(&self, request: &Request<Bytes>) -> Result<Reply, ApiError> {
        self.send_through(&self.pool, request).await
    }

    pub async fn send_through(&self, pool: &Pool, request: &Request<Bytes>) -> Result<Reply, ApiError> {
        let attempt = || with_timeout(CALL_TIMEOUT, pool.exchange(request));
        match *request.method() {
            Method::GET => pool.hedged(Some(HEDGE_READ_AFTER), attempt).await,
            Method::PATCH => self.fence.run(self.patches.time(pool.hedged(None, attempt))).await?,
            _ => self.fence.run(pool.hedged(None, attempt)).await?,
        }
    }
}
