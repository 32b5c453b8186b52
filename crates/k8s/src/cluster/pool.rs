//! Connections to the API server, and how a dead one is told from a slow reply.
//!
//! A load balancer that forgets a connection may go on acknowledging its packets, and HTTP/1.1 has no ping. So:
//!
//! - A [watch](super::watch) has a set length. One that overruns it in silence proves that connections have died.
//! - Then every pool starts afresh, and each call under way is hedged: it gets a second try on a new connection.
//! - The first try is not given up, since it may only be slow. Whichever is answered first counts.
//! - Connections that are used in bursts are kept only briefly, since nothing shows whether an idle one lives.

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use kube::Config;
use kube::client::Body;
use mooring_cloud::lock;
use mooring_input::Diagnostic;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::Instant;

use super::credentials::Credentials;
use crate::ApiError;
use crate::message::{Reply, parse, read_body, status_error};

/// The API server gives a write 34 s, of which a webhook may take 30, and flow control may queue it before that.
///
/// No call has the `timeout` parameter, since the API server would cut a webhook short by it and fail the write.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(45);
/// No webhook holds up a read, so one that takes this long may be on a dead connection.
pub(super) const HEDGE_READ_AFTER: Duration = Duration::from_secs(10);
/// How long a pool for bursts is used. It is shorter than the idle timeout of any load balancer or NAT.
const BURST_POOL_LIFETIME: Duration = Duration::from_secs(10);

type BuildClient = Box<dyn Fn(Config) -> Result<kube::Client, Diagnostic> + Send + Sync>;

/// What all pools for one API server share.
pub(super) struct Connector {
    credentials: Credentials,
    build_client: BuildClient,
    /// How many times a connection was found silent.
    silences: watch::Sender<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Usage {
    /// A watch or the Lease, whose connection is never idle for long.
    Steady,
    Bursts,
    /// For calls that bring their own token, over which a client certificate would win.
    BurstsWithoutCredentials,
}

/// A set of connections that no other pool can keep busy.
pub(super) struct Pool {
    connector: Arc<Connector>,
    usage: Usage,
    current: Mutex<Option<Generation>>,
}

/// kube's client cannot be told to close its connections, so it is replaced whole.
struct Generation {
    client: kube::Client,
    config: Arc<Config>,
    silences: u64,
    built_at: Instant,
}

impl Connector {
    pub fn new(credentials: Credentials, build_client: BuildClient) -> Arc<Self> {
        Arc::new(Self { credentials, build_client, silences: watch::Sender::new(0) })
    }

    /// Whatever killed one connection has probably killed the others.
    pub fn report_silence(&self) {
        self.silences.send_modify(|count| *count += 1);
    }
}

impl Pool {
    pub fn new(connector: &Arc<Connector>, usage: Usage) -> Arc<Self> {
        Arc::new(Self { connector: connector.clone(), usage, current: Mutex::default() })
    }

    pub fn connector(&self) -> &Arc<Connector> {
        &self.connector
    }

    /// The client for the next request. It contacts nothing.
    pub fn client(&self) -> Result<kube::Client, Diagnostic> {
        let config = self.connector.credentials.current();
        let silences = *self.connector.silences.borrow();
        let mut current = self.current();
        if let Some(generation) = &*current
            && Arc::ptr_eq(&generation.config, &config)
            && generation.silences == silences
            && !self.is_too_old(generation)
        {
            return Ok(generation.client.clone());
        }
        let mut settings = Config::clone(&config);
        if self.usage == Usage::BurstsWithoutCredentials {
            settings.auth_info = kube::config::AuthInfo::default();
        }
        let client = (self.connector.build_client)(settings)?;
        *current = Some(Generation { client: client.clone(), config, silences, built_at: Instant::now() });
        Ok(client)
    }

    fn is_too_old(&self, generation: &Generation) -> bool {
        let user = &generation.config.auth_info;
        let has_credential_plugin = user.exec.is_some() || user.auth_provider.is_some();
        match self.usage {
            Usage::Steady => false,
            // Each new client would run the plugin, which can take seconds.
            Usage::Bursts if has_credential_plugin => false,
            Usage::Bursts | Usage::BurstsWithoutCredentials => generation.built_at.elapsed() >= BURST_POOL_LIFETIME,
        }
    }

    /// Sends a request once, and waits for the head of its reply.
    pub async fn send(&self, request: &Request<Bytes>) -> Result<Response<Body>, ApiError> {
        let client = self.client().map_err(|error| ApiError::Unreachable(error.to_string()))?;
        client.send(request.clone().map(Into::into)).await.map_err(|error| ApiError::from_kube(&error))
    }

    /// Sends a request once, and reads the whole reply.
    pub async fn exchange(&self, request: &Request<Bytes>) -> Result<Reply, ApiError> {
        read_body(self.send(request).await?).await
    }

    /// A [hedged](Self::hedged) exchange that gives the JSON of a success. `timeout` covers both tries.
    pub async fn call<T: DeserializeOwned>(
        &self,
        request: &Request<Bytes>,
        hedge_after: Option<Duration>,
        timeout: Duration,
    ) -> Result<T, ApiError> {
        let reply = with_timeout(timeout, self.hedged(hedge_after, || self.exchange(request))).await?;
        if reply.status().is_success() { parse(reply.body()) } else { Err(status_error(&reply)) }
    }

    /// Runs `attempt`, and runs it a second time on a new connection if the first may be on a dead one: when some
    /// connection is found silent, or after `hedge_after`. It fails only if both do.
    ///
    /// Both may arrive, which is safe for Mooring's writes: each names a resourceVersion or a new object's name, or
    /// sets fixed values.
    pub async fn hedged<T, F: Future<Output = Result<T, ApiError>>>(
        &self,
        hedge_after: Option<Duration>,
        attempt: impl Fn() -> F,
    ) -> Result<T, ApiError> {
        let mut silences = self.connector.silences.subscribe();
        let mut first = pin!(attempt());
        tokio::select! {
            biased;
            result = &mut first => return result,
            _ = silences.changed() => {}
            () = tokio::time::sleep(hedge_after.unwrap_or_default()), if hedge_after.is_some() => {
                // The second try must not get another connection of the same age.
                *self.current() = None;
            }
        }
        let second = pin!(attempt());
        futures::future::select_ok([first, second]).await.map(|(answer, _)| answer)
    }

    fn current(&self) -> MutexGuard<'_, Option<Generation>> {
        lock(&self.current)
    }
}

pub(super) async fn with_timeout<T>(
    timeout: Duration,
    call: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    // Unlike `tokio::time::timeout`, this takes no reply after the deadline, as when the process was frozen.
    tokio::select! {
        biased;
        () = tokio::time::sleep(timeout) => Err(ApiError::Unreachable("no reply in time".to_owned())),
        reply = call => reply,
    }
}
