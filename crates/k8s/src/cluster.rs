//! The API server client. Every write passes through here, so dry runs, the rate limit and leadership hold for all.

mod account;
mod config;
mod credentials;
mod pace;
mod patches;
mod pool;
pub(crate) mod protobuf;
mod term;
#[cfg(test)]
mod tests;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{Method, Request, header};
use http_body_util::{BodyExt, Limited};
use k8s_openapi::api::core::v1::Secret;
use kube::client::Body;
use mooring_cloud::{SecretData, SecretReader, Trouble, TroubleKind};
use mooring_input::{Diagnostic, MIB};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use account::Account;
pub use config::ClusterOptions;
use credentials::Credentials;
use pace::{Pace, Throttle, retry_after};
use patches::Patches;
use pool::{Connector, Pool, Usage};
use protobuf::Field;
use term::Term;
pub(crate) use watch::WatchBody;

/// The API server gives a write 34 s, of which a webhook may take 30, and flow control may queue it before that.
///
/// No call has the `timeout` parameter, since the API server would cut a webhook short by it and fail the write.
const CALL_TIMEOUT: Duration = Duration::from_secs(45);
/// No webhook holds up a read, so one that takes this long may be on a dead connection.
const DOUBT_A_READ_AFTER: Duration = Duration::from_secs(10);
const REPLY_LIMIT: usize = 256 * MIB;
/// Small pages keep the peak of memory low, since a Node with its images runs to tens of kilobytes.
pub const PAGE_SIZE: u32 = 250;
const JSON: &str = "application/json";
/// A Node is large, and a writer needs only its new resourceVersion.
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone)]
pub struct Cluster {
    calls: Arc<Pool>,
    watches: Arc<Pool>,
    /// The ServiceAccount that calls are made as, if not the process's own.
    account: Option<Arc<Account>>,
    dry_run: bool,
    pace: Option<Arc<Pace>>,
    term: Term,
    patches: Patches,
}

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ApiError {
    #[error("the API server answered {code}: {message}")]
    Status { code: u16, message: String },
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the API server's reply cannot be read: {0}")]
    BadReply(String),
    #[error("this is a dry run")]
    DryRun,
    #[error("this replica's lease has run out")]
    NotLeader,
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub(crate) fn from_kube(error: &kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Status { code: status.code, message: status.message.clone() },
            // These can quote a credential plugin's output or a whole object.
            kube::Error::Auth(_) => Self::Unreachable("the kubeconfig's credentials cannot be obtained".to_owned()),
            kube::Error::SerdeError(error) => Self::unparsed(error),
            // One of ours, on its way back from kube's watcher.
            kube::Error::Service(inner) if let Some(ours) = inner.downcast_ref::<Self>() => ours.clone(),
            _ => {
                let causes = std::iter::successors(Some(error as &dyn std::error::Error), |&error| error.source());
                Self::Unreachable(causes.last().unwrap_or(error).to_string())
            }
        }
    }

    fn unparsed(error: &serde_json::Error) -> Self {
        Self::BadReply(format!("not the expected JSON, at column {}", error.column()))
    }
}

impl Cluster {
    /// Finds the API server and credentials. It contacts nothing.
    pub async fn connect(options: &ClusterOptions) -> Result<Self, Diagnostic> {
        Self::new(config::load(options)?, options)
    }

    /// The cluster that this process is a pod of, if any, whatever kubeconfig there may be.
    pub fn of_this_pod() -> Option<Self> {
        Self::new(config::finish(kube::Config::incluster().ok()?), &ClusterOptions::default()).ok()
    }

    fn new(config: kube::Config, options: &ClusterOptions) -> Result<Self, Diagnostic> {
        Self::with_connector(&Connector::new(Credentials::load(config)?, Box::new(config::client)), options)
    }

    fn with_connector(connector: &Arc<Connector>, options: &ClusterOptions) -> Result<Self, Diagnostic> {
        let calls = Pool::new(connector, Usage::Bursts);
        // Credentials that cannot be used must stop the start.
        calls.client()?;
        Ok(Self {
            calls,
            watches: Pool::new(connector, Usage::Steady),
            account: None,
            dry_run: options.dry_run,
            pace: options.qps.map(|qps| Arc::new(Pace::new(qps, options.burst))),
            term: Term::default(),
            patches: Patches::default(),
        })
    }

    /// The same cluster, with calls made as a ServiceAccount of `kube-system` where that works.
    pub fn as_account(&self, name: &'static str) -> Self {
        Self { account: Some(Arc::new(Account::new(name, self.calls.connector()))), ..self.clone() }
    }

    /// The same cluster through a connection that no other clone can keep busy, for calls that come at a steady pace.
    pub(crate) fn with_own_connections(self) -> Self {
        Self { calls: Pool::new(self.calls.connector(), Usage::Steady), ..self }
    }

    /// Refuses writes from `deadline` on, and stops those under way then, here and in every clone.
    pub fn allow_writes_until(&self, deadline: Instant) {
        self.term.set_end(deadline);
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    /// Runs `write` if this replica may write, and stops it when the Lease runs out. Every write to Kubernetes or to a
    /// cloud goes through here. A future does nothing until it is polled, so a refused write is never started.
    pub async fn fence<T>(&self, write: impl Future<Output = T>) -> Result<T, ApiError> {
        if self.dry_run {
            return Err(ApiError::DryRun);
        }
        self.term.within(write).await.ok_or(ApiError::NotLeader)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        parse(&self.get_as(path, JSON).await?)
    }

    pub(crate) async fn get_as(&self, path: &str, accept: &'static str) -> Result<Bytes, ApiError> {
        self.call(Method::GET, path, accept, Bytes::new()).await
    }

    /// Every item of a collection, page by page. `path` may carry a query.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, ApiError> {
        #[derive(Deserialize)]
        struct Page<T> {
            metadata: kube::core::ListMeta,
            items: Option<Vec<T>>,
        }
        let first_page = format!("{path}{}limit={PAGE_SIZE}", if path.contains('?') { '&' } else { '?' });
        let mut url = first_page.clone();
        let mut items = Vec::new();
        loop {
            let page: Page<T> = self.get(&url).await?;
            items.extend(page.items.into_iter().flatten());
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => url = format!("{first_page}&continue={}", Self::escape(&token)),
                None => return Ok(items),
            }
        }
    }

    /// Makes text safe as one segment of a path or one value of a query.
    pub fn escape(text: &str) -> String {
        url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
    }

    pub fn node_path(name: &str) -> String {
        format!("/api/v1/nodes/{}", Self::escape(name))
    }

    /// Sends a JSON merge patch, and gives the object's new resourceVersion.
    pub async fn patch(&self, path: &str, patch: &impl Serialize) -> Result<String, ApiError> {
        #[derive(Deserialize)]
        struct Patched {
            metadata: Version,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            resource_version: String,
        }
        let _in_flight = self.patches.begin();
        // Looking for unknown fields, of which we send none, costs the API server a second pass over the object.
        let path = format!("{path}?fieldManager=mooring&fieldValidation=Ignore");
        let patched: Patched = parse(&self.call(Method::PATCH, &path, METADATA_ONLY, encode(patch)?).await?)?;
        Ok(patched.metadata.resource_version)
    }

    /// POST, PUT or DELETE with a JSON body.
    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, ApiError> {
        parse(&self.call(method, path, JSON, encode(body)?).await?)
    }

    /// A call under the process's own account, outside the rate limit, the lease and the dry run.
    ///
    /// It is for the Lease itself, and for reviews and tokens, which store nothing.
    pub(crate) async fn direct<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&serde_json::Value>,
        patience: Duration,
    ) -> Result<T, ApiError> {
        self.direct_with_second_try(method, path, body, None, patience).await
    }

    /// [`direct`](Self::direct), with a second try beside the first if that is not answered within `doubt_after`.
    pub(crate) async fn direct_with_second_try<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&serde_json::Value>,
        doubt_after: Option<Duration>,
        patience: Duration,
    ) -> Result<T, ApiError> {
        let request = request(&method, path, JSON, body.map(encode).transpose()?.unwrap_or_default())?;
        let reply =
            within(patience, self.calls.with_second_try(doubt_after, || exchange(&self.calls, &request))).await?;
        if reply.status().is_success() { parse(reply.body()) } else { Err(status_error(&reply)) }
    }

    async fn call(&self, method: Method, path: &str, accept: &'static str, body: Bytes) -> Result<Bytes, ApiError> {
        let request = request(&method, path, accept, body)?;
        let mut throttle = Throttle::default();
        loop {
            if let Some(pace) = &self.pace {
                pace.wait().await;
            }
            let reply = match &self.account {
                Some(account) => account.exchange(self, &request).await?,
                None => self.fenced(&self.calls, &request).await?,
            };
            match reply.status().as_u16() {
                200..=299 => return Ok(reply.into_body()),
                _ if throttle.wait_out(reply.status(), retry_after(&reply)).await => {}
                _ => return Err(status_error(&reply)),
            }
        }
    }

    /// Fails if a call with this method may not start now.
    fn check_allowed(&self, method: &Method) -> Result<(), ApiError> {
        match *method {
            Method::GET => Ok(()),
            _ if self.dry_run => Err(ApiError::DryRun),
            _ if self.term.is_over() => Err(ApiError::NotLeader),
            _ => Ok(()),
        }
    }

    /// One call. A write goes on for as long as the Lease is renewed, and no longer.
    async fn fenced(&self, pool: &Pool, request: &Request<Bytes>) -> Result<Reply, ApiError> {
        let attempt = || within(CALL_TIMEOUT, exchange(pool, request));
        if request.method() == Method::GET {
            return pool.with_second_try(Some(DOUBT_A_READ_AFTER), attempt).await;
        }
        let write = async {
            let write = pool.with_second_try(None, attempt);
            if request.method() == Method::PATCH { self.patches.time(write).await } else { write.await }
        };
        self.fence(write).await?
    }
}

type Reply = http::Response<Bytes>;

fn request(method: &Method, path: &str, accept: &'static str, body: Bytes) -> Result<Request<Bytes>, ApiError> {
    let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { JSON };
    let request = Request::builder().method(method).uri(path);
    let request = request.header(header::ACCEPT, accept).header(header::CONTENT_TYPE, content_type);
    request.body(body).map_err(|error| ApiError::Unreachable(error.to_string()))
}

async fn exchange(pool: &Pool, request: &Request<Bytes>) -> Result<Reply, ApiError> {
    whole(pool.send(request.clone()).await?).await
}

async fn within<T>(patience: Duration, call: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    tokio::select! {
        biased;
        () = tokio::time::sleep(patience) => Err(ApiError::Unreachable("no reply in time".to_owned())),
        reply = call => reply,
    }
}

async fn whole(reply: http::Response<Body>) -> Result<Reply, ApiError> {
    let (head, body) = reply.into_parts();
    let body =
        Limited::new(body, REPLY_LIMIT).collect().await.map_err(|error| ApiError::BadReply(error.to_string()))?;
    Ok(Reply::from_parts(head, body.to_bytes()))
}

#[async_trait]
impl SecretReader for Cluster {
    async fn read(&self, namespace: &str, name: &str) -> Result<SecretData, Trouble> {
        let path = format!("/api/v1/namespaces/{}/secrets/{}", Self::escape(namespace), Self::escape(name));
        let secret: Secret = self.get(&path).await.map_err(|error| {
            let kind =
                if matches!(error.code(), Some(401..=404)) { TroubleKind::Denied } else { TroubleKind::Unreachable };
            Trouble::new(kind, format!("cannot read the Secret {namespace}/{name}: {error}"))
        })?;
        let entries = secret.data.into_iter().flatten();
        Ok(entries.map(|(key, value)| (key, String::from_utf8_lossy(&value.0).into_owned().into())).collect())
    }
}

fn encode(body: &impl Serialize) -> Result<Bytes, ApiError> {
    serde_json::to_vec(body).map(Bytes::from).map_err(|error| ApiError::Unreachable(error.to_string()))
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(|error| ApiError::unparsed(&error))
}

/// The code and message of a Status, in either encoding.
pub(crate) fn parse_status(body: &[u8]) -> Result<(u16, String), ApiError> {
    #[derive(Deserialize)]
    struct Status {
        #[serde(default)]
        code: u16,
        message: String,
    }
    match Field::unwrap_reply(body).transpose()? {
        Some(status) => Ok((status.get(6)?.number.try_into().unwrap_or_default(), status.get(3)?.text().into())),
        None => parse(body).map(|Status { code, message }| (code, message)),
    }
}

fn status_error(reply: &Reply) -> ApiError {
    let fallback = |_| reply.status().canonical_reason().unwrap_or("no reason given").to_owned();
    let message = parse_status(reply.body()).map_or_else(fallback, |(_, message)| message);
    ApiError::Status { code: reply.status().as_u16(), message }
}
