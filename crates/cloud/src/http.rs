use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Request, Response};
use mooring_input::{Diagnostic, MIB};

use crate::{Backoff, CallObserver, Context, FailedTry, Origin, ProxyRules, Retry, TlsOptions, Trouble, TroubleKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TRIES: u32 = 4;
const BETWEEN_TRIES: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(2));
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(10);

pub struct HttpOptions {
    pub tls: TlsOptions,
    /// For one whole call, body included.
    pub timeout: Duration,
    /// Replies larger than this many bytes are refused.
    pub reply_limit: usize,
    /// Follow `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
    pub use_proxy: bool,
}

impl Default for HttpOptions {
    fn default() -> Self {
        Self { tls: TlsOptions::default(), timeout: Duration::from_secs(30), reply_limit: 64 * MIB, use_proxy: true }
    }
}

/// An HTTP client that bounds each reply in time and size. It follows no redirect, as requests carry credentials.
#[derive(Clone)]
pub struct Http {
    transport: Transport,
    timeout: Duration,
    reply_limit: usize,
    observer: Option<Arc<dyn CallObserver>>,
}

#[derive(Clone)]
enum Transport {
    Network(reqwest::Client),
    #[cfg(feature = "in-process")]
    InProcess(crate::in_process::Handler),
}

impl Transport {
    fn new(context: &Context, options: &HttpOptions) -> Result<Self, Diagnostic> {
        #[cfg(feature = "in-process")]
        if let Some(handler) = crate::in_process::current() {
            return Ok(Self::InProcess(handler));
        }
        let own_agent = concat!("mooring/", env!("CARGO_PKG_VERSION"));
        let agents: Vec<&str> = context.user_agents.iter().map(String::as_str).chain([own_agent]).collect();
        let proxies = if options.use_proxy { ProxyRules::from_env(&context.env) } else { ProxyRules::default() };
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(options.tls.client_config()?)
            .user_agent(agents.join(" "))
            .redirect(reqwest::redirect::Policy::none())
            .proxy(reqwest::Proxy::custom(move |url| proxies.proxy_for(url.as_str())))
            .connect_timeout(CONNECT_TIMEOUT);
        let client = builder
            .build()
            .map_err(|error| Diagnostic::new("HTTP client", root_cause(&error), "check --user-agent"))?;
        Ok(Self::Network(client))
    }
}

impl Http {
    pub fn new(context: &Context, options: HttpOptions) -> Result<Self, Diagnostic> {
        Ok(Self {
            transport: Transport::new(context, &options)?,
            timeout: options.timeout,
            reply_limit: options.reply_limit,
            observer: context.observer.clone(),
        })
    }

    /// The same client and connections with another time limit, as for a long poll.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// Sends once. Any status is a reply. `call` names the operation in errors and metrics.
    pub async fn send(&self, call: &'static str, request: Request<Bytes>) -> Result<Response<Bytes>, Trouble> {
        // Host and port only: the rest of a URL can hold credentials.
        let authority = request.uri().authority().map_or("", |authority| authority.as_str());
        let host = authority.rsplit('@').next().unwrap_or_default().to_owned();
        let started = Instant::now();
        let timed_out = || (TroubleKind::Unreachable, format!("no whole reply within {:?}", self.timeout));
        let result =
            tokio::time::timeout(self.timeout, self.exchange(request)).await.unwrap_or_else(|_| Err(timed_out()));
        let status = result.as_ref().ok().map(|reply| reply.status().as_u16());
        tracing::trace!(call, host, status, "cloud call");
        if let Some(observer) = &self.observer {
            observer.observe(call, status, started.elapsed());
        }
        let origin = Origin::at(&host);
        match result {
            Ok(mut reply) => {
                reply.extensions_mut().insert(origin);
                Ok(reply)
            }
            Err((kind, cause)) => {
                Err(Trouble::new(kind, format!("{call} to {host} failed: {cause}")).with_origin(Some(origin)))
            }
        }
    }

    /// Sends a request that is safe to repeat, trying again after a broken connection, 429, 502, 503 or 504.
    /// The last reply is returned whatever its status.
    pub async fn send_retrying(&self, call: &'static str, request: Request<Bytes>) -> Result<Response<Bytes>, Trouble> {
        let attempt = || async {
            match self.send(call, request.clone()).await {
                Ok(reply) if matches!(reply.status().as_u16(), 429 | 502..=504) => Err(Failure::Busy(Box::new(reply))),
                Ok(reply) => Ok(reply),
                Err(trouble) => Err(Failure::NoReply(trouble)),
            }
        };
        match Retry::new(BETWEEN_TRIES, self.timeout).run(attempt, Failure::delay).await {
            Ok(reply) => Ok(reply),
            Err(Failure::Busy(reply)) => Ok(*reply),
            Err(Failure::NoReply(trouble)) => Err(trouble),
        }
    }

    async fn exchange(&self, request: Request<Bytes>) -> Result<Response<Bytes>, (TroubleKind, String)> {
        match &self.transport {
            Transport::Network(client) => self.exchange_over(client, request).await,
            #[cfg(feature = "in-process")]
            Transport::InProcess(handler) => {
                handler(request).await.map_err(|error| (TroubleKind::Unreachable, error.to_string()))
            }
        }
    }

    async fn exchange_over(
        &self,
        client: &reqwest::Client,
        request: Request<Bytes>,
    ) -> Result<Response<Bytes>, (TroubleKind, String)> {
        let broken = |error: reqwest::Error| (TroubleKind::Unreachable, root_cause(&error.without_url()));
        let too_large =
            || (TroubleKind::BadReply, format!("the reply is larger than the limit of {} bytes", self.reply_limit));
        let mut reply = client.execute(request.try_into().map_err(broken)?).await.map_err(broken)?;
        let announced = usize::try_from(reply.content_length().unwrap_or(0)).unwrap_or(usize::MAX);
        if announced > self.reply_limit {
            return Err(too_large());
        }
        let mut body = Vec::with_capacity(announced);
        while let Some(chunk) = reply.chunk().await.map_err(broken)? {
            if body.len() + chunk.len() > self.reply_limit {
                return Err(too_large());
            }
            body.extend_from_slice(&chunk);
        }
        let mut response = Response::new(Bytes::from(body));
        *response.status_mut() = reply.status();
        *response.headers_mut() = std::mem::take(reply.headers_mut());
        Ok(response)
    }
}

enum Failure {
    /// The server or a gateway says that it cannot answer now.
    Busy(Box<Response<Bytes>>),
    NoReply(Trouble),
}

impl Failure {
    /// The delay before the next try, if there is to be one.
    fn delay(&self, failed: FailedTry) -> Option<Duration> {
        match self {
            _ if failed.number >= TRIES => None,
            Self::Busy(reply) => Some(failed.delay.max(retry_after(reply))),
            Self::NoReply(trouble) => (trouble.kind == TroubleKind::Unreachable).then_some(failed.delay),
        }
    }
}

fn retry_after(reply: &Response<Bytes>) -> Duration {
    let seconds = reply.headers().get(http::header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(0)).min(LONGEST_RETRY_AFTER)
}

/// The innermost error says what happened; the outer ones only say that a request failed.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    let cause = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    crate::tls::explain_failure(cause).unwrap_or_else(|| cause.to_string())
}
