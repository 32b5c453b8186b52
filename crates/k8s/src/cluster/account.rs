//! `--use-service-account-credentials`: a controller's calls go out under a ServiceAccount of its own.
//!
//! Some installers grant the rights to that account, and others to the process's own. So a call that is denied to one
//! is sent again as the other, and whichever was last allowed a write is tried first.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, StatusCode, header};

use super::pool::{Connector, Pool, Usage};
use super::token::TokenSource;
use super::transport::Transport;
use crate::ApiError;
use crate::message::Reply;

pub(super) struct Account {
    name: &'static str,
    pool: Arc<Pool>,
    tokens: TokenSource,
    /// Whether the process's own credentials are tried before the account's.
    prefers_own_credentials: AtomicBool,
}

impl Account {
    pub fn new(name: &'static str, connector: &Arc<Connector>) -> Self {
        Self {
            name,
            pool: Pool::new(connector, Usage::BurstsWithoutCredentials),
            tokens: TokenSource::new(name),
            prefers_own_credentials: AtomicBool::new(false),
        }
    }

    pub async fn send(&self, transport: &Transport, request: &Request<Bytes>) -> Result<Reply, ApiError> {
        // No token is requested for a write that the fence would refuse.
        if is_write(request) {
            transport.fence.check()?;
        }
        if self.prefers_own_credentials.load(Ordering::Relaxed) {
            self.try_own_credentials_first(transport, request).await
        } else {
            self.try_account_first(transport, request).await
        }
    }

    async fn try_account_first(&self, transport: &Transport, request: &Request<Bytes>) -> Result<Reply, ApiError> {
        let Some(account_reply) = self.send_as_account(transport, request).await? else {
            return transport.send(request).await;
        };
        if !is_denial(&account_reply) {
            return Ok(account_reply);
        }
        let own_reply = transport.send(request).await?;
        if is_write(request) && !is_denial(&own_reply) {
            let was_known = self.prefers_own_credentials.swap(true, Ordering::Relaxed);
            if !was_known {
                tracing::info!("The ServiceAccount {} lacks rights that this process has, so ours are used", self.name);
            }
        }
        Ok(own_reply)
    }

    async fn try_own_credentials_first(
        &self,
        transport: &Transport,
        request: &Request<Bytes>,
    ) -> Result<Reply, ApiError> {
        let own_reply = transport.send(request).await?;
        if !is_denial(&own_reply) {
            return Ok(own_reply);
        }
        let Some(account_reply) = self.send_as_account(transport, request).await? else {
            return Ok(own_reply);
        };
        if is_write(request) && !is_denial(&account_reply) {
            self.prefers_own_credentials.store(false, Ordering::Relaxed);
        }
        Ok(account_reply)
    }

    /// `None` if the account has no token.
    async fn send_as_account(
        &self,
        transport: &Transport,
        request: &Request<Bytes>,
    ) -> Result<Option<Reply>, ApiError> {
        let Some(token) = self.tokens.current(transport).await else { return Ok(None) };
        let reply = transport.send_through(&self.pool, &with_token(request, &token)).await?;
        if reply.status() != StatusCode::UNAUTHORIZED {
            return Ok(Some(reply));
        }
        // A token stops working early if its account is deleted, so a new one gets one try.
        let Some(token) = self.tokens.replace(transport, &token).await else { return Ok(None) };
        transport.send_through(&self.pool, &with_token(request, &token)).await.map(Some)
    }
}

fn with_token(request: &Request<Bytes>, token: &HeaderValue) -> Request<Bytes> {
    let mut request = request.clone();
    request.headers_mut().insert(header::AUTHORIZATION, token.clone());
    request
}

fn is_write(request: &Request<Bytes>) -> bool {
    request.method() != Method::GET
}

fn is_denial(reply: &Reply) -> bool {
    matches!(reply.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}
