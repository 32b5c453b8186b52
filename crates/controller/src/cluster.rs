//! The API server client. Every write passes through here, so dry runs, the rate limit and leadership hold for all.

mod account;
mod config;
mod pace;
pub(crate) mod protobuf;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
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
use pace::{Pace, Throttle, retry_after};
use protobuf::Field;

use crate::NodeRecord;

const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const REPLY_LIMIT: usize = 256 * MIB;
/// Small pages keep the peak of memory low, since a Node with its images runs to tens of kilobytes.
pub(crate) const PAGE_SIZE: u32 = 250;
const NO_REPLY: &str = "no reply in time";
const JSON: &str = "application/json";
/// A Node is large, and a writer needs only its new resourceVersion.
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    /// Where the API server is, for clients with other credentials.
    config: Arc<kube::Config>,
    /// The ServiceAccount that calls are made as, if not the process's own.
    account: Option<Arc<Account>>,
    dry_run: bool,
    pace: Option<Arc<Pace>>,
    /// Writes are refused from this moment on. `None` where no lease limits them.
    write_deadline: Arc<Mutex<Option<Instant>>>,
    patches_in_flight: Arc<AtomicUsize>,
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
        Self::new(config::load(options).await?, options)
    }

    /// The cluster that this process is a pod of, if any, whatever kubeconfig there may be.
    pub fn of_this_pod() -> Option<Self> {
        Self::new(config::finish(kube::Config::incluster().ok()?), &ClusterOptions::default()).ok()
    }

    fn new(config: kube::Config, options: &ClusterOptions) -> Result<Self, Diagnostic> {
        Ok(Self {
            client: config::client(config.clone())?,
            config: Arc::new(config),
            account: None,
            dry_run: options.dry_run,
            pace: options.qps.map(|qps| Arc::new(Pace::new(qps, options.burst))),
            write_deadline: Arc::default(),
            patches_in_flight: Arc::default(),
        })
    }

    /// The same cluster, with calls made as a ServiceAccount of `kube-system` where that works.
    pub(crate) fn as_account(&self, name: &'static str) -> Self {
        Self { account: Account::new(name, &self.config).map(Arc::new), ..self.clone() }
    }

    /// Refuses writes from `deadline` on, here and in every clone.
    pub(crate) fn allow_writes_until(&self, deadline: Instant) {
        *self.write_deadline.lock().unwrap_or_else(PoisonError::into_inner) = Some(deadline);
    }

    /// For kube's watcher. Watches use the process's own account, as the stock controller's do.
    ///
    /// It sends no body. Its lists keep to the rate limit, and it waits out a 429 as every other call does.
    pub(crate) fn client(&self) -> kube::Client {
        let cluster = self.clone();
        let service = tower::service_fn(move |request: Request<Body>| cluster.clone().open(request.map(drop)));
        kube::Client::new(service, self.client.default_namespace())
    }

    /// Starts a watch.
    pub(crate) async fn stream(&self, path: &str, accept: &'static str) -> Result<http::Response<Body>, ApiError> {
        let request = request(&Method::GET, path, accept, Bytes::new())?.map(drop);
        let reply = self.clone().open(request).await.map_err(|error| ApiError::from_kube(&error))?;
        if reply.status().is_success() {
            return Ok(reply);
        }
        let code = reply.status().as_u16();
        let reply = tokio::time::timeout(CALL_TIMEOUT, whole(reply)).await.ok().and_then(Result::ok);
        Err(ApiError::Status { code, message: reply.as_ref().map_or_else(|| NO_REPLY.to_owned(), status_message) })
    }

    async fn open(self, request: Request<()>) -> Result<http::Response<Body>, kube::Error> {
        let is_watch = request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
        let mut throttle = Throttle::default();
        loop {
            if let Some(pace) = self.pace.as_ref().filter(|_| !is_watch) {
                pace.wait().await;
            }
            let sent = tokio::time::timeout(CALL_TIMEOUT, self.client.send(request.clone().map(|()| Body::empty())));
            let reply = sent.await.map_err(|_| kube::Error::Service(NO_REPLY.into()))??;
            if !throttle.wait_out(reply.status(), retry_after(&reply)).await {
                return Ok(reply);
            }
        }
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    /// Whether objects are being patched right now, which matters more than routine Events.
    pub(crate) fn is_busy(&self) -> bool {
        self.patches_in_flight.load(Ordering::Relaxed) > 0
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

    pub async fn node(&self, name: &str) -> Result<NodeRecord, ApiError> {
        self.get(&Self::node_path(name)).await
    }

    /// Makes text safe as one segment of a path or one value of a query.
    pub fn escape(text: &str) -> String {
        url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
    }

    pub(crate) fn node_path(name: &str) -> String {
        format!("/api/v1/nodes/{}", Self::escape(name))
    }

    /// Sends a JSON merge patch, and gives the object's new resourceVersion.
    pub(crate) async fn patch(&self, path: &str, patch: &impl Serialize) -> Result<String, ApiError> {
        #[derive(Deserialize)]
        struct Patched {
            metadata: Version,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            resource_version: String,
        }
        let _in_flight = InFlight::enter(&self.patches_in_flight);
        // Looking for unknown fields, of which we send none, costs the API server a second pass over the object.
        let path = format!("{path}?fieldManager=mooring&fieldValidation=Ignore");
        let patched: Patched = parse(&self.call(Method::PATCH, &path, METADATA_ONLY, encode(patch)?).await?)?;
        Ok(patched.metadata.resource_version)
    }

    /// POST, PUT or DELETE with a JSON body.
    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, ApiError> {
        parse(&self.call(method, path, JSON, encode(body)?).await?)
    }

    /// One try under the process's own account, outside the rate limit, the lease and the dry run.
    ///
    /// It is for the Lease itself, and for reviews and tokens, which store nothing.
    pub(crate) async fn direct<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&serde_json::Value>,
        patience: Duration,
    ) -> Result<T, ApiError> {
        let request = request(&method, path, JSON, body.map(encode).transpose()?.unwrap_or_default())?;
        let reply = exchange(&self.client, request, Instant::now() + patience).await?;
        match reply.status().as_u16() {
            200..=299 => parse(reply.body()),
            code => Err(ApiError::Status { code, message: status_message(&reply) }),
        }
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
                None => self.fenced(&self.client, request.clone()).await?,
            };
            match reply.status().as_u16() {
                200..=299 => return Ok(reply.into_body()),
                _ if throttle.wait_out(reply.status(), retry_after(&reply)).await => {}
                code => return Err(ApiError::Status { code, message: status_message(&reply) }),
            }
        }
    }

    /// When to give up on a call that starts now. A write must be over before the lease is.
    fn deadline(&self, method: &Method) -> Result<Instant, ApiError> {
        let now = Instant::now();
        match *self.write_deadline.lock().unwrap_or_else(PoisonError::into_inner) {
            _ if method == Method::GET => Ok(now + CALL_TIMEOUT),
            _ if self.dry_run => Err(ApiError::DryRun),
            Some(deadline) if deadline <= now => Err(ApiError::NotLeader),
            deadline => Ok(deadline.unwrap_or(now + CALL_TIMEOUT).min(now + CALL_TIMEOUT)),
        }
    }

    async fn fenced(&self, client: &kube::Client, request: Request<Bytes>) -> Result<Reply, ApiError> {
        let deadline = self.deadline(request.method())?;
        exchange(client, request, deadline).await
    }
}

type Reply = http::Response<Bytes>;

fn request(method: &Method, path: &str, accept: &'static str, body: Bytes) -> Result<Request<Bytes>, ApiError> {
    let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { JSON };
    let request = Request::builder().method(method).uri(path);
    let request = request.header(header::ACCEPT, accept).header(header::CONTENT_TYPE, content_type);
    request.body(body).map_err(|error| ApiError::Unreachable(error.to_string()))
}

async fn exchange(client: &kube::Client, request: Request<Bytes>, deadline: Instant) -> Result<Reply, ApiError> {
    let reply =
        async { whole(client.send(request.map(Into::into)).await.map_err(|error| ApiError::from_kube(&error))?).await };
    // The deadline comes first, so that a request that still waits for its connection is not sent late.
    tokio::select! {
        biased;
        () = tokio::time::sleep_until(deadline) => Err(ApiError::Unreachable(NO_REPLY.to_owned())),
        reply = reply => reply,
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

/// Counts itself until it is dropped, so that a cancelled call is counted out too.
struct InFlight<'a>(&'a AtomicUsize);

impl<'a> InFlight<'a> {
    fn enter(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Ordering::Relaxed);
        Self(count)
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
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

fn status_message(reply: &Reply) -> String {
    let fallback = |_| reply.status().canonical_reason().unwrap_or("no reason given").to_owned();
    parse_status(reply.body()).map_or_else(fallback, |(_, message)| message)
}
