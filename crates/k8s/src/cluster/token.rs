//! Requests the token of a ServiceAccount of `kube-system`, and renews it before it expires.

use std::time::Duration;

use http::{HeaderValue, Method, StatusCode};
use mooring_cloud::RepeatFilter;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::pool::CALL_TIMEOUT;
use super::transport::Transport;
use crate::ApiError;
use crate::message::{json_request, status_error};

const ACCOUNTS: &str = "/api/v1/namespaces/kube-system/serviceaccounts";
const LIFETIME_SECONDS: u64 = 3600;
/// The share of its lifetime after which a token is renewed.
const RENEW_AFTER: f64 = 0.8;
const RETRY_AFTER_DENIAL: Duration = Duration::from_secs(30);
const RETRY_AFTER_FAULT: Duration = Duration::from_secs(2);

pub(super) struct TokenSource {
    account: &'static str,
    /// It stays locked during a renewal, so that a burst of calls asks for one token.
    state: Mutex<State>,
}

struct State {
    /// The value of the `Authorization` header.
    token: Option<HeaderValue>,
    renew_at: Instant,
    warnings: RepeatFilter,
}

struct Issued {
    token: HeaderValue,
    lifetime: Duration,
}

impl TokenSource {
    pub fn new(account: &'static str) -> Self {
        let state = State { token: None, renew_at: Instant::now(), warnings: RepeatFilter::default() };
        Self { account, state: Mutex::new(state) }
    }

    /// `None` if the API server issues none.
    pub async fn current(&self, transport: &Transport) -> Option<HeaderValue> {
        let mut state = self.state.lock().await;
        self.renew_if_due(transport, &mut state).await;
        state.token.clone()
    }

    /// A token in place of one that the API server rejected. Another call may have replaced it already.
    pub async fn replace(&self, transport: &Transport, rejected: &HeaderValue) -> Option<HeaderValue> {
        let mut state = self.state.lock().await;
        if state.token.as_ref() == Some(rejected) {
            state.token = None;
            state.renew_at = Instant::now();
        }
        self.renew_if_due(transport, &mut state).await;
        state.token.clone()
    }

    /// If the renewal fails, the old token stays, since it may still be valid.
    async fn renew_if_due(&self, transport: &Transport, state: &mut State) {
        if Instant::now() < state.renew_at {
            return;
        }
        match self.issue(transport).await {
            Ok(Issued { token, lifetime }) => {
                state.token = Some(token);
                state.renew_at = Instant::now() + lifetime.mul_f64(RENEW_AFTER);
                state.warnings.clear();
            }
            Err(error) => {
                let name = self.account;
                if state.warnings.is_new(name) {
                    tracing::warn!("No token for the ServiceAccount {name}, so our own rights are used: {error}");
                }
                let delay = if error.is_denied_or_missing() { RETRY_AFTER_DENIAL } else { RETRY_AFTER_FAULT };
                state.renew_at = Instant::now() + delay;
            }
        }
    }

    /// Creates the ServiceAccount if it is missing, as the stock controller does.
    async fn issue(&self, transport: &Transport) -> Result<Issued, ApiError> {
        match self.request_token(transport).await {
            Err(error) if error.code() == Some(404) => {
                self.create_account(transport).await?;
                self.request_token(transport).await
            }
            result => result,
        }
    }

    async fn create_account(&self, transport: &Transport) -> Result<(), ApiError> {
        let request = json_request(Method::POST, ACCOUNTS, &json!({"metadata": {"name": self.account}}))?;
        let reply = transport.send(&request).await?;
        let exists = reply.status().is_success() || reply.status() == StatusCode::CONFLICT;
        if exists { Ok(()) } else { Err(status_error(&reply)) }
    }

    /// A TokenRequest stores nothing, so it need not pass the fence.
    async fn request_token(&self, transport: &Transport) -> Result<Issued, ApiError> {
        let path = format!("{ACCOUNTS}/{}/token", self.account);
        let request = json_request(Method::POST, &path, &json!({"spec": {"expirationSeconds": LIFETIME_SECONDS}}))?;
        let reply: Value = transport.pool.call(&request, None, CALL_TIMEOUT).await?;
        let token = bearer_header(&reply).ok_or_else(|| ApiError::BadReply("it holds no token".to_owned()))?;
        // The API server may grant less time than was asked for.
        let granted = reply["spec"]["expirationSeconds"].as_u64().unwrap_or(LIFETIME_SECONDS);
        Ok(Issued { token, lifetime: Duration::from_secs(granted.min(LIFETIME_SECONDS)) })
    }
}

fn bearer_header(token_request: &Value) -> Option<HeaderValue> {
    let token = token_request["status"]["token"].as_str()?;
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
    header.set_sensitive(true);
    Some(header)
}
