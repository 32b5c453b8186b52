//! Connections to the API server, and how a dead one is told from a slow reply.
//!
//! A load balancer that forgets a connection may go on acknowledging its packets, and HTTP/1.1 has no ping. So:
//!
//! - A [watch](super::watch) has a set length. One that overruns it in silence proves that connections have died.
//! - Then every pool starts afresh, and each call under way gets a second try on a new connection.
//! - The first try is not given up, since it may only be slow. Whichever is answered first counts.
//! - Connections that are used in bursts are kept only briefly, since nothing shows whether an idle one lives.

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use kube::Config;
use kube::client::Body;
use mooring_input::Diagnostic;
use tokio::sync::watch;
use tokio::time::Instant;

use super::ApiError;
use super::credentials::Credentials;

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
        let (config, silences) = (self.connector.credentials.current(), *self.connector.silences.borrow());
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
        // Each new client runs the kubeconfig's credential plugin, which can take seconds.
        let runs_plugin = self.usage == Usage::Bursts && (user.exec.is_some() || user.auth_provider.is_some());
        self.usage != Usage::Steady && !runs_plugin && generation.built_at.elapsed() >= BURST_POOL_LIFETIME
    }

    /// Sends a request once, and waits for the head of its reply.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Body>, ApiError> {
        let client = self.client().map_err(|error| ApiError::Unreachable(error.to_string()))?;
        client.send(request.map(Into::into)).await.map_err(|error| ApiError::from_kube(&error))
    }

    /// Runs `attempt`, and runs it a second time on a new connection if the first may be on a dead one: when some
    /// connection is found silent, or after `doubt_after`. It fails only if both do.
    ///
    /// Both may arrive, which is safe for Mooring's writes: each names a resourceVersion or a new object's name, or
    /// sets fixed values.
    pub async fn with_second_try<T, F: Future<Output = Result<T, ApiError>>>(
        &self,
        doubt_after: Option<Duration>,
        attempt: impl Fn() -> F,
    ) -> Result<T, ApiError> {
        let mut silences = self.connector.silences.subscribe();
        let mut first = pin!(attempt());
        tokio::select! {
            biased;
            result = &mut first => return result,
            _ = silences.changed() => {}
            () = tokio::time::sleep(doubt_after.unwrap_or_default()), if doubt_after.is_some() => {
                *self.current() = None;
            }
        }
        let second = pin!(attempt());
        futures::future::select_ok([first, second]).await.map(|(answer, _)| answer)
    }

    fn current(&self) -> MutexGuard<'_, Option<Generation>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
