use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Response, StatusCode};
use mooring_cloud::{Backoff, Context, Http, HttpOptions, Login, Trouble};
use mooring_input::Diagnostic;
use serde::de::DeserializeOwned;
use url::Url;

use super::keystone::{Keystone, Token};
use super::{Call, CallError, Service};
use crate::config::Connection;

/// Long enough for the calls that waited on a failed login to share its result.
const AFTER_FAILED_LOGIN: Backoff = Backoff::constant(Duration::from_millis(500));
/// How long a token is kept when a service refuses even new ones.
const FUTILE_LOGIN_PAUSE: Duration = Duration::from_secs(10);
/// An endpoint that fails may have moved, and one that is missing may have been added. A catalog older than this is
/// then read again.
const CATALOG_REFRESH_AGE: Duration = Duration::from_secs(60);

/// Logs in when first used and again after a 401. Clones share the login and the connections.
#[derive(Clone)]
pub struct Session(Arc<Login<Keystone>>);

impl Session {
    pub(crate) fn new(context: &Context, connection: Connection) -> Result<Self, Diagnostic> {
        let options =
            HttpOptions { tls: connection.tls.clone(), timeout: connection.timeout, ..HttpOptions::default() };
        let keystone = Keystone::new(Http::new(context, options)?, connection);
        Ok(Self(Login::new(keystone, AFTER_FAILED_LOGIN)))
    }

    pub fn region(&self) -> Option<&str> {
        self.keystone().connection.region.as_deref()
    }

    /// The configured region, else the one that the catalog led to if it has several.
    pub(crate) fn region_in_use(&self) -> Option<String> {
        self.region().map(str::to_owned).or_else(|| self.keystone().catalog_region())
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
        self.reply_to(call).await.map(Response::into_body)
    }

    pub(super) async fn reply_to(&self, call: &Call) -> Result<Response<Bytes>, CallError> {
        let mut token = self.token_for(call.service).await?;
        let mut reply = self.send_with(call, &token).await?;
        if reply.status() == StatusCode::UNAUTHORIZED && self.0.discard(&token) {
            token = self.0.session().await?;
            reply = self.send_with(call, &token).await?;
            if reply.status() == StatusCode::UNAUTHORIZED {
                self.0.pause_discards(FUTILE_LOGIN_PAUSE);
            }
        }
        match call.is_answered_by(reply.status()) {
            true => Ok(reply),
            false => Err(CallError::refused(call.name, &reply, &String::from_utf8_lossy(token.value.as_bytes()))),
        }
    }

    /// A 2xx reply, read as JSON.
    pub async fn json<T: DeserializeOwned>(&self, call: &Call) -> Result<T, CallError> {
        let reply = self.reply_to(call).await?;
        serde_json::from_slice(reply.body()).map_err(|error| CallError::unreadable(call.name, &reply, &error))
    }

    async fn send_with(&self, call: &Call, token: &Arc<Token>) -> Result<Response<Bytes>, CallError> {
        let request = call.request(&self.endpoint(token, call.service)?, Some(&token.value))?;
        let result = match call.method {
            Method::GET => self.keystone().http.send_retrying(call.name, request).await,
            _ => self.keystone().http.send(call.name, request).await,
        };
        if result.is_err() && token.obtained.elapsed() > CATALOG_REFRESH_AGE {
            self.0.discard(token);
        }
        result.map_err(CallError::unanswered)
    }

    fn endpoint(&self, token: &Token, service: Service) -> Result<Url, Trouble> {
        token.endpoint(service, self.keystone().connection.interface, self.region())
    }

    /// The catalog comes with the token, so only a new login shows a service that was added since.
    async fn token_for(&self, service: Service) -> Result<Arc<Token>, Trouble> {
        let token = self.0.session().await?;
        if token.obtained.elapsed() <= CATALOG_REFRESH_AGE || self.endpoint(&token, service).is_ok() {
            return Ok(token);
        }
        self.0.discard(&token);
        self.0.session().await
    }

    fn keystone(&self) -> &Keystone {
        self.0.authenticator()
    }
}
