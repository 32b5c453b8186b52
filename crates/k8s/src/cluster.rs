//! The API server client. Every write passes through here, so dry runs, the rate limit and leadership hold for all.

mod account;
mod config;
mod credentials;
mod fence;
mod kube_client;
mod kubelet;
mod pace;
mod patches;
mod pool;
#[cfg(test)]
mod tests;
mod token;
mod transport;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, Response};
use k8s_openapi::api::core::v1::Secret;
use mooring_cloud::{SecretData, SecretReader, Trouble, TroubleKind};
use mooring_input::Diagnostic;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use account::Account;
pub use config::ClusterOptions;
use credentials::{Credentials, build_client};
use fence::Fence;
pub use kubelet::KubeletReply;
use pace::{Failure, RateLimit, retry_throttled};
use patches::Patches;
use pool::{Connector, Pool, Usage};
use transport::Transport;
pub(crate) use watch::WatchBody;

use crate::ApiError;
use crate::message::{JSON, STRATEGIC_PATCH, encode, get_request, json_request, parse, request};

/// Small pages keep the peak of memory low, since a Node with its images runs to tens of kilobytes.
pub const PAGE_SIZE: u32 = 250;
/// A Node is large, and a writer needs only its new resourceVersion.
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone)]
pub struct Cluster {
    transport: Transport,
    watches: Arc<Pool>,
    /// The ServiceAccount that calls are made as, if not the process's own.
    account: Option<Arc<Account>>,
    rate_limit: Option<Arc<RateLimit>>,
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
        Self::with_connector(&Connector::new(Credentials::load(config)?, Box::new(build_client)), options)
    }

    fn with_connector(connector: &Arc<Connector>, options: &ClusterOptions) -> Result<Self, Diagnostic> {
        let pool = Pool::new(connector, Usage::Bursts);
        // Credentials that cannot be used must stop the start.
        pool.client()?;
        Ok(Self {
            transport: Transport { pool, fence: Fence::new(options.dry_run), patches: Patches::default() },
            watches: Pool::new(connector, Usage::Steady),
            account: None,
            rate_limit: options.qps.map(|qps| Arc::new(RateLimit::new(qps, options.burst))),
        })
    }

    /// The same cluster, with calls made as a ServiceAccount of `kube-system` where that works.
    pub fn as_account(&self, name: &'static str) -> Self {
        Self { account: Some(Arc::new(Account::new(name, self.transport.pool.connector()))), ..self.clone() }
    }

    /// The same cluster through a connection that no other clone can keep busy, for calls that come at a steady pace.
    pub(crate) fn with_own_connections(mut self) -> Self {
        self.transport.pool = Pool::new(self.transport.pool.connector(), Usage::Steady);
        self
    }

    /// Refuses writes from `deadline` on, and stops those under way then, here and in every clone.
    pub fn allow_writes_until(&self, deadline: Instant) {
        self.transport.fence.set_term_end(deadline);
    }

    pub fn is_dry_run(&self) -> bool {
        self.transport.fence.is_dry_run()
    }

    /// Runs `write` if this replica may write, and stops it when the Lease runs out. Every write to Kubernetes or to a
    /// cloud passes this fence. A future does nothing until it is polled, so a refused write is never started.
    pub async fn fence<T>(&self, write: impl Future<Output = T>) -> Result<T, ApiError> {
        self.transport.fence.run(write).await
    }

    /// Whether objects are being patched right now, which matters more than routine Events.
    pub(crate) fn is_busy(&self) -> bool {
        self.transport.patches.any_in_flight()
    }

    /// How many writes a controller may add to its usual number, so that Nodes wait out a hung webhook side by side.
    pub fn extra_writes(&self) -> usize {
        self.transport.patches.extra_writes()
    }

    /// Waits until [`extra_writes`](Self::extra_writes) may have changed.
    pub async fn extra_writes_changed(&self) {
        self.transport.patches.extra_writes_changed().await;
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        parse(&self.get_as(path, JSON).await?)
    }

    pub(crate) async fn get_as(&self, path: &str, accept: &'static str) -> Result<Bytes, ApiError> {
        self.call(get_request(path, accept)?).await
    }

    /// Sends one GET for kubelet's health path through the Node proxy.
    pub async fn probe_kubelet(&self, node: &str, timeout: Duration) -> Result<KubeletReply, ApiError> {
        kubelet::get_health(&self.transport.pool, &Self::node_path(node), timeout).await
    }

    /// Starts a watch. It uses the process's own credentials, as the stock controller's watches do.
    pub(crate) async fn watch(&self, path: &str, accept: &'static str) -> Result<Response<WatchBody>, ApiError> {
        watch::start(&self.watches, path, accept).await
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
        self.send_patch(patch_request(path, patch)?).await
    }

    /// As [`patch`](Self::patch), with lists merged by their keys. It changes one condition without naming the others.
    pub async fn patch_strategically(&self, path: &str, patch: &impl Serialize) -> Result<String, ApiError> {
        let mut request = patch_request(path, patch)?;
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(STRATEGIC_PATCH));
        self.send_patch(request).await
    }

    async fn send_patch(&self, request: Request<Bytes>) -> Result<String, ApiError> {
        #[derive(Deserialize)]
        struct Patched {
            metadata: Version,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            resource_version: String,
        }
        let _in_flight = self.transport.patches.begin();
        let patched: Patched = parse(&self.call(request).await?)?;
        Ok(patched.metadata.resource_version)
    }

    /// POST, PUT or DELETE with a JSON body.
    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, ApiError> {
        parse(&self.call(json_request(method, path, body)?).await?)
    }

    /// A call with the process's own credentials, outside the rate limit and the fence.
    ///
    /// It is for the Lease itself, and for reviews, which store nothing. With `hedge_after`, a call that is unanswered
    /// for that long is also sent on a new connection.
    pub(crate) async fn call_unfenced<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&serde_json::Value>,
        hedge_after: Option<Duration>,
        timeout: Duration,
    ) -> Result<T, ApiError> {
        let body = body.map(encode).transpose()?.unwrap_or_default();
        self.transport.pool.call(&request(method, path, JSON, body)?, hedge_after, timeout).await
    }

    async fn call(&self, request: Request<Bytes>) -> Result<Bytes, ApiError> {
        retry_throttled(|| self.attempt(&request)).await
    }

    async fn attempt(&self, request: &Request<Bytes>) -> Result<Bytes, Failure> {
        if let Some(rate_limit) = &self.rate_limit {
            rate_limit.wait().await;
        }
        let reply = match &self.account {
            Some(account) => account.send(&self.transport, request).await?,
            None => self.transport.send(request).await?,
        };
        if reply.status().is_success() { Ok(reply.into_body()) } else { Err(Failure::of_reply(&reply)) }
    }
}

fn patch_request(path: &str, patch: &impl Serialize) -> Result<Request<Bytes>, ApiError> {
    // Looking for unknown fields, of which we send none, costs the API server a second pass over the object.
    let path = format!("{path}?fieldManager=mooring&fieldValidation=Ignore");
    request(Method::PATCH, &path, METADATA_ONLY, encode(patch)?)
}

#[async_trait]
impl SecretReader for Cluster {
    async fn read(&self, namespace: &str, name: &str) -> Result<SecretData, Trouble> {
        let path = format!("/api/v1/namespaces/{}/secrets/{}", Self::escape(namespace), Self::escape(name));
        let secret: Secret = self.get(&path).await.map_err(|error| {
            let kind = if error.is_denied_or_missing() { TroubleKind::Denied } else { TroubleKind::Unreachable };
            Trouble::new(kind, format!("cannot read the Secret {namespace}/{name}: {error}"))
        })?;
        let entries = secret.data.into_iter().flatten();
        Ok(entries.map(|(key, value)| (key, String::from_utf8_lossy(&value.0).into_owned().into())).collect())
    }
}
