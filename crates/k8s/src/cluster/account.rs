//! `--use-service-account-credentials`: a controller's calls go out under a ServiceAccount of its own.
//!
//! Some installers grant the rights to that account and others to the pod's, so a call that one is denied is tried
//! as the other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, StatusCode, header};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::pool::{Connector, Pool, Usage};
use super::{ApiError, CALL_TIMEOUT, Cluster, JSON, Reply, encode, request, status_error};

const ACCOUNTS: &str = "/api/v1/namespaces/kube-system/serviceaccounts";
const LIFETIME_SECONDS: u32 = 3600;
const RETRY_AFTER_DENIAL: Duration = Duration::from_secs(30);
const RETRY_AFTER_FAULT: Duration = Duration::from_secs(2);

pub(super) struct Account {
    name: &'static str,
    pool: Arc<Pool>,
    token: Mutex<Token>,
    /// Whether the pod's own account made the last write that only one of the two could.
    own_goes_first: AtomicBool,
}

struct Token {
    header: Option<HeaderValue>,
    renew_at: Instant,
    failing: bool,
}

impl Account {
    pub fn new(name: &'static str, connector: &Arc<Connector>) -> Self {
        let pool = Pool::new(connector, Usage::BurstsWithoutCredentials);
        let token = Mutex::new(Token { header: None, renew_at: Instant::now(), failing: false });
        Self { name, pool, token, own_goes_first: AtomicBool::new(false) }
    }

    pub async fn exchange(&self, cluster: &Cluster, request: &Request<Bytes>) -> Result<Reply, ApiError> {
        // A write that may not be made needs no token.
        cluster.check_allowed(request.method())?;
        let own_first = self.own_goes_first.load(Ordering::Relaxed);
        let send = async |as_own| match as_own {
            true => cluster.fenced(&cluster.calls, request).await.map(Some),
            false => self.send(cluster, request).await,
        };
        let first = match send(own_first).await? {
            Some(reply) if !is_denial(&reply) => return Ok(reply),
            denied => denied,
        };
        let second = send(!own_first).await?;
        if first.is_some()
            && request.method() != Method::GET
            && second.as_ref().is_some_and(|reply| !is_denial(reply))
            && self.own_goes_first.swap(!own_first, Ordering::Relaxed) == own_first
            && !own_first
        {
            tracing::info!("The ServiceAccount {} lacks rights that this process has, so ours are used", self.name);
        }
        second.or(first).ok_or_else(|| ApiError::Unreachable("no credentials".to_owned()))
    }

    /// `None` if the account has no token.
    async fn send(&self, cluster: &Cluster, request: &Request<Bytes>) -> Result<Option<Reply>, ApiError> {
        let mut rejected = None;
        loop {
            let Some(token) = self.token(cluster, rejected.as_ref()).await else { return Ok(None) };
            let mut request = request.clone();
            request.headers_mut().insert(header::AUTHORIZATION, token.clone());
            let reply = cluster.fenced(&self.pool, &request).await?;
            if reply.status() != StatusCode::UNAUTHORIZED || rejected.replace(token).is_some() {
                return Ok(Some(reply));
            }
        }
    }

    async fn token(&self, cluster: &Cluster, rejected: Option<&HeaderValue>) -> Option<HeaderValue> {
        let mut token = self.token.lock().await;
        let was_rejected = token.header.take_if(|header| Some(&*header) == rejected).is_some();
        if was_rejected || token.renew_at <= Instant::now() {
            match self.request_token(cluster).await {
                Ok(new) => *token = new,
                Err(error) => {
                    if !std::mem::replace(&mut token.failing, true) {
                        let name = self.name;
                        tracing::warn!("No token for the ServiceAccount {name}, so our own rights are used: {error}");
                    }
                    let is_denied = matches!(error.code(), Some(401..=404));
                    token.renew_at = Instant::now() + if is_denied { RETRY_AFTER_DENIAL } else { RETRY_AFTER_FAULT };
                }
            }
        }
        token.header.clone()
    }

    async fn create(&self, cluster: &Cluster) -> Result<(), ApiError> {
        let account = encode(&json!({"metadata": {"name": self.name}}))?;
        let reply = cluster.fenced(&cluster.calls, &request(&Method::POST, ACCOUNTS, JSON, account)?).await?;
        let exists = reply.status().is_success() || reply.status() == StatusCode::CONFLICT;
        if exists { Ok(()) } else { Err(status_error(&reply)) }
    }

    async fn request_token(&self, cluster: &Cluster) -> Result<Token, ApiError> {
        let path = format!("{ACCOUNTS}/{}/token", self.name);
        let body = json!({"spec": {"expirationSeconds": LIFETIME_SECONDS}});
        let ask = || cluster.direct::<Value>(Method::POST, &path, Some(&body), CALL_TIMEOUT);
        let issued = match ask().await {
            Err(error) if error.code() == Some(404) => {
                self.create(cluster).await?;
                ask().await?
            }
            issued => issued?,
        };
        let header = issued["status"]["token"].as_str().and_then(|token| format!("Bearer {token}").try_into().ok());
        let mut header: HeaderValue = header.ok_or_else(|| ApiError::BadReply("it holds no token".to_owned()))?;
        header.set_sensitive(true);
        // The API server may grant less time than was asked for.
        let granted = issued["spec"]["expirationSeconds"].as_u64().unwrap_or(u64::MAX).min(LIFETIME_SECONDS.into());
        let renew_at = Instant::now() + Duration::from_secs(granted).mul_f64(0.8);
        Ok(Token { header: Some(header), renew_at, failing: false })
    }
}

fn is_denial(reply: &Reply) -> bool {
    matches!(reply.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}
