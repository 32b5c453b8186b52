use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Response, StatusCode};
use mooring_cloud::{Backoff, Context, Http, HttpOptions, Trouble, TroubleKind};
use mooring_input::Diagnostic;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;
use url::Url;

use super::keystone::{self, Token};
use super::{Call, CallError, Pages, Service};
use crate::config::Connection;

/// Keystone can lock an account after a few refusals, and other programs may share the account.
const AFTER_REFUSAL: Backoff = Backoff::new(Duration::from_secs(4), Duration::from_secs(300));
/// Long enough for the calls that waited on a failed login to share its result.
const AFTER_OUTAGE: Duration = Duration::from_millis(500);
/// How long a token is kept when a service refuses even new ones.
const FUTILE_LOGIN_PAUSE: Duration = Duration::from_secs(10);
/// An endpoint that fails may have moved, and one that is missing may have been added, so a catalog older than this is read again.
const CATALOG_DOUBT_AGE: Duration = Duration::from_secs(60);

/// Logs in when first used and again after a 401. Clones share the login and the connections.
#[derive(Clone)]
pub struct Session(Arc<Shared>);

struct Shared {
    http: Http,
    connection: Connection,
    login: Mutex<Login>,
    /// Kept apart from `login`, which is locked for as long as a login takes.
    catalog_region: watch::Sender<Option<String>>,
}

struct Login {
    token: Option<Arc<Token>>,
    /// The last failure, and until when it stands in for another attempt.
    failure: Option<(Trouble, Instant)>,
    refusals: Backoff,
    keep_token_until: Instant,
}

impl Session {
    pub(crate) fn new(context: &Context, connection: Connection) -> Result<Self, Diagnostic> {
        let options =
            HttpOptions { tls: connection.tls.clone(), timeout: connection.timeout, ..HttpOptions::default() };
        let login = Login { token: None, failure: None, refusals: AFTER_REFUSAL, keep_token_until: Instant::now() };
        let http = Http::new(context, options)?;
        let catalog_region = watch::Sender::new(None);
        Ok(Self(Arc::new(Shared { http, connection, login: Mutex::new(login), catalog_region })))
    }

    pub fn region(&self) -> Option<&str> {
        self.0.connection.region.as_deref()
    }

    /// The configured region, else the one that the catalog led to if it has several.
    pub(crate) fn region_in_use(&self) -> Option<String> {
        self.region().map(str::to_owned).or_else(|| self.0.catalog_region.borrow().clone())
    }

    /// Whether the catalog lists this service for the configured region and endpoint type.
    pub async fn offers(&self, service: Service) -> Result<bool, CallError> {
        let token = self.token_for(service).await?;
        Ok(self.endpoint(&token, service).is_ok())
    }

    /// The body of a 2xx reply, or of a 300 from a service's [root](Service::root).
    ///
    /// A GET is tried again after a passing fault. Other methods are repeated only after a 401, which is given before
    /// the service sees the request. See [`CallError::may_have_landed`].
    pub async fn send(&self, call: &Call) -> Result<Bytes, CallError> {
        let mut token = self.token_for(call.service).await?;
        let mut reply = self.send_with(call, &token).await?;
        if reply.status() == StatusCode::UNAUTHORIZED && self.discard(&token).await {
            token = self.token().await?;
            reply = self.send_with(call, &token).await?;
            if reply.status() == StatusCode::UNAUTHORIZED {
                self.0.login.lock().await.keep_token_until = Instant::now() + FUTILE_LOGIN_PAUSE;
            }
        }
        match call.is_answered_by(reply.status()) {
            true => Ok(reply.into_body()),
            false => Err(CallError::refused(call.name, &reply, &String::from_utf8_lossy(token.value.as_bytes()))),
        }
    }

    /// A 2xx reply, read as JSON.
    pub async fn json<T: DeserializeOwned>(&self, call: &Call) -> Result<T, CallError> {
        serde_json::from_slice(&self.send(call).await?).map_err(|error| CallError::unreadable(call.name, &error))
    }

    /// Every item under the key `collection`, over all pages. A failed page fails the whole list.
    pub async fn list<T: DeserializeOwned>(&self, call: Call, collection: &'static str) -> Result<Vec<T>, CallError> {
        let mut pages = Pages::new(self, call, collection);
        let mut items = Vec::new();
        while let Some(page) = pages.fetch().await? {
            pages.read(&page, |item| items.push(item))?;
        }
        Ok(items)
    }

    async fn send_with(&self, call: &Call, token: &Arc<Token>) -> Result<Response<Bytes>, CallError> {
        let request = call.request(&self.endpoint(token, call.service)?, Some(&token.value))?;
        let result = match call.method {
            Method::GET => self.0.http.send_retrying(call.name, request).await,
            _ => self.0.http.send(call.name, request).await,
        };
        if result.is_err() && token.obtained.elapsed() > CATALOG_DOUBT_AGE {
            self.discard(token).await;
        }
        result.map_err(CallError::unanswered)
    }

    fn endpoint(&self, token: &Token, service: Service) -> Result<Url, Trouble> {
        token.endpoint(service, self.0.connection.interface, self.region())
    }

    /// The catalog comes with the token, so only a new login shows a service that was added since.
    async fn token_for(&self, service: Service) -> Result<Arc<Token>, Trouble> {
        let token = self.token().await?;
        if token.obtained.elapsed() <= CATALOG_DOUBT_AGE || self.endpoint(&token, service).is_ok() {
            return Ok(token);
        }
        self.discard(&token).await;
        self.token().await
    }

    async fn token(&self) -> Result<Arc<Token>, Trouble> {
        let mut login = self.0.login.lock().await;
        match (&login.token, &login.failure) {
            (Some(token), _) => return Ok(token.clone()),
            (None, Some((trouble, until))) if Instant::now() < *until => return Err(trouble.clone()),
            _ => {}
        }
        match keystone::log_in(&self.0.http, &self.0.connection.credentials).await {
            Ok(token) => {
                login.refusals.reset();
                let region = token.first_of_several_regions(self.0.connection.interface);
                self.0.catalog_region.send_replace(region.map(str::to_owned));
                Ok(login.token.insert(Arc::new(token)).clone())
            }
            Err(trouble) => {
                let refused = trouble.kind == TroubleKind::Denied;
                let pause = if refused { login.refusals.next_delay() } else { AFTER_OUTAGE };
                login.failure = Some((trouble.clone(), Instant::now() + pause));
                Err(trouble)
            }
        }
    }

    /// Drops a token unless another call has replaced it already. Returns whether the next token will differ.
    async fn discard(&self, token: &Arc<Token>) -> bool {
        let mut login = self.0.login.lock().await;
        if login.token.as_ref().is_some_and(|current| Arc::ptr_eq(current, token)) {
            if Instant::now() < login.keep_token_until {
                return false;
            }
            login.token = None;
        }
        true
    }
}
