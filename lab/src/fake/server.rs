//! The HTTP server under every fake.

use std::collections::VecDeque;
use std::error::Error;
use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use http_body_util::{BodyExt, Full};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::message::Body;
use super::{Fault, Request, Response, Rule, RuleHandle};
use crate::free_port;

/// The log keeps this many requests, so that a long benchmark does not fill the memory.
const LOG_LIMIT: usize = 50_000;

type InProcess =
    Arc<dyn Fn(http::Request<Bytes>) -> BoxFuture<'static, io::Result<http::Response<Bytes>>> + Send + Sync>;

#[derive(Default)]
struct State {
    log: VecDeque<Request>,
    calls: usize,
    latency: Duration,
    rules: Vec<Rule>,
}

struct Shared {
    handler: Box<dyn Fn(Request) -> BoxFuture<'static, Response> + Send + Sync>,
    tls: Option<TlsAcceptor>,
    state: Mutex<State>,
}

/// An HTTP/1.1 server on a loopback port. It runs on the caller's runtime and stops on drop.
pub struct FakeServer {
    shared: Arc<Shared>,
    port: u16,
    listening: Mutex<JoinSet<()>>,
}

impl FakeServer {
    /// Serves `handler`, over TLS if given [settings](crate::tls::Identity::server_config).
    pub async fn start(
        tls: Option<Arc<ServerConfig>>,
        handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        Self::start_async(tls, move |request| std::future::ready(handler(&request))).await
    }

    /// [`start`](Self::start) for a handler that has to wait.
    pub async fn start_async<F: Future<Output = Response> + Send + 'static>(
        tls: Option<Arc<ServerConfig>>,
        handler: impl Fn(Request) -> F + Send + Sync + 'static,
    ) -> Self {
        let shared = Shared {
            handler: Box::new(move |request| handler(request).boxed()),
            tls: tls.map(TlsAcceptor::from),
            state: Mutex::default(),
        };
        let server = Self { shared: Arc::new(shared), port: free_port(), listening: Mutex::default() };
        server.resume().await;
        server
    }

    /// The scheme, address and port, with no slash at the end.
    pub fn url(&self) -> String {
        format!("{}://127.0.0.1:{}", if self.shared.tls.is_some() { "https" } else { "http" }, self.port)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// How many requests have arrived, whatever became of them.
    pub fn calls(&self) -> usize {
        self.state().calls
    }

    /// The requests that have arrived, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.state().log.iter().cloned().collect()
    }

    /// How many of the [`requests`](Self::requests) satisfy `predicate`.
    pub fn count(&self, predicate: impl Fn(&Request) -> bool) -> usize {
        self.state().log.iter().filter(|request| predicate(request)).count()
    }

    /// Empties the log and sets the call count to zero.
    pub fn clear_log(&self) {
        let mut state = self.state();
        state.log.clear();
        state.calls = 0;
    }

    /// Delays every request.
    pub fn set_latency(&self, latency: Duration) {
        self.state().latency = latency;
    }

    /// Adds a rule. A request gets the fault of the first rule that strikes it.
    pub fn inject(&self, rule: Rule) -> RuleHandle {
        let handle = rule.handle.clone();
        self.state().rules.push(rule);
        handle
    }

    /// Ends every rule. A request that already hangs goes on hanging.
    pub fn clear_faults(&self) {
        self.state().rules.clear();
    }

    /// Closes the port and every open connection.
    pub async fn stop(&self) {
        let mut listening = std::mem::take(&mut *self.listening.lock().unwrap());
        listening.shutdown().await;
    }

    /// Listens again on the same port. If it was listening, open connections are closed.
    pub async fn resume(&self) {
        self.stop().await;
        // A child that another thread has forked holds the old socket until it executes its program.
        let start = Instant::now();
        let listener = loop {
            match TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).await {
                Ok(listener) => break listener,
                Err(error) => assert!(start.elapsed().as_secs() < 10, "cannot listen on {}: {error}", self.port),
            }
            crate::wait::pause().await;
        };
        self.listening.lock().unwrap().spawn(accept(listener, self.shared.clone()));
    }

    /// Answers calls with no socket in the way, so that a paused clock can be used. Rules and the log apply as usual.
    ///
    /// A call is carried out even if its caller goes away, as on a real server.
    pub fn in_process(&self) -> InProcess {
        let shared = self.shared.clone();
        Arc::new(move |mut request| {
            let host = request.uri().authority().map(|authority| authority.as_str().parse().expect("it is ASCII"));
            request.headers_mut().extend(host.map(|host| (http::header::HOST, host)));
            let answered = tokio::spawn(answer(request.map(Full::new), shared.clone()));
            Box::pin(async move {
                let (head, body) = answered.await??.into_parts();
                Ok(http::Response::from_parts(head, body.collect().await?.to_bytes()))
            })
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock().unwrap()
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        match listener.accept().await {
            Ok((socket, _)) => drop(connections.spawn(connection(socket, shared.clone()))),
            Err(_) => crate::wait::pause().await,
        }
    }
}

async fn connection(mut socket: TcpStream, shared: Arc<Shared>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let served = match &shared.tls {
        Some(tls) => serve(tls.accept(&mut socket).await?, &shared).await,
        None => serve(&mut socket, &shared).await,
    };
    if served.is_err() {
        // Closing without lingering sends a reset.
        socket.set_zero_linger()?;
    }
    Ok(())
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, shared: &Arc<Shared>) -> hyper::Result<()> {
    let service = hyper::service::service_fn(|request| answer(request, shared.clone()));
    http1::Builder::new().serve_connection(TokioIo::new(stream), service).await
}

async fn answer(
    request: http::Request<impl hyper::body::Body<Error: Error + Send + Sync + 'static>>,
    shared: Arc<Shared>,
) -> io::Result<http::Response<Body>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let request = Request { method: head.method, uri: head.uri, headers: head.headers, body, received: Instant::now() };
    let (latency, fault) = {
        let mut state = shared.state.lock().unwrap();
        state.calls += 1;
        if state.log.len() == LOG_LIMIT {
            state.log.pop_front();
        }
        state.log.push_back(request.clone());
        (state.latency, state.rules.iter_mut().find_map(|rule| rule.strike(&request)))
    };
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    let response = match fault {
        None => (shared.handler)(request).await,
        Some(Fault::Hang) => std::future::pending().await,
        Some(Fault::Delay(delay)) => {
            tokio::time::sleep(delay).await;
            (shared.handler)(request).await
        }
        Some(Fault::Status(status)) => Response::new(status, "text/plain", "injected fault\n"),
        Some(Fault::RetryAfter(seconds)) => {
            Response::new(429, "text/plain", "Too many requests\n").header("retry-after", &seconds.to_string())
        }
        Some(Fault::Html(status)) => {
            Response::new(status, "text/html", format!("<html><body><h1>{status}</h1><p>Gateway</p></body></html>\n"))
        }
        Some(Fault::Reply(status, content_type, body)) => Response::new(status, content_type, body),
        Some(Fault::CutShort) => cut_short((shared.handler)(request).await).await?,
        Some(Fault::Reset) => return Err(io::ErrorKind::ConnectionReset.into()),
        Some(Fault::LoseAnswer) => {
            (shared.handler)(request).await;
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        Some(Fault::LandsLate(delay)) => {
            tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                (shared.handler)(request).await;
            });
            Response::new(504, "text/plain", "Gateway timeout\n")
        }
    };
    Ok(response.0)
}

/// Sends half of the first piece of the body, which for anything but a stream is all of it.
async fn cut_short(response: Response) -> io::Result<Response> {
    let (head, mut body) = response.0.into_parts();
    let first = body.frame().await.transpose()?.and_then(|frame| frame.into_data().ok()).unwrap_or_default();
    let failure = async {
        // Time for the half to arrive, since a reset discards what is still queued.
        tokio::time::sleep(Duration::from_millis(50)).await;
        Err(io::ErrorKind::ConnectionAborted.into())
    };
    let pieces = stream::iter([Ok(first.slice(..first.len() / 2))]).chain(stream::once(failure));
    Ok(Response::stream(head.status.as_u16(), head.headers, pieces))
}
