//! The HTTPS endpoint: health and metrics.

mod access;
mod peer;
mod tls;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode, header};
use http_body_util::Full;
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus_client::encoding::prometheus_text;
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};

pub use access::AccessSettings;
use access::{Access, Caller};
pub use tls::{SniCertificate, Tls, TlsSettings};

use crate::Metrics;

/// Past this the oldest connection is closed, so that idle ones can never lock out a probe.
const CONNECTION_LIMIT: usize = 128;
const HEAD_LIMIT: usize = 64 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the usual scrape interval, so that a scraper keeps its connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(90);

type Response = http::Response<Full<Bytes>>;

pub struct Listener(TcpListener);

impl Listener {
    pub fn bind(address: SocketAddr, share_port: bool) -> io::Result<Self> {
        if !address.ip().is_unspecified() {
            return Self::bind_exactly(address.ip(), address.port(), share_port);
        }
        // As in Go, either wildcard means both families, so the default serves an IPv6-only Node too.
        match Self::bind_exactly(Ipv6Addr::UNSPECIFIED.into(), address.port(), share_port) {
            Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                Self::bind_exactly(Ipv4Addr::UNSPECIFIED.into(), address.port(), share_port)
            }
            result => result,
        }
    }

    fn bind_exactly(ip: IpAddr, port: u16, share_port: bool) -> io::Result<Self> {
        let address = SocketAddr::new(ip, port);
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if ip == Ipv6Addr::UNSPECIFIED {
            socket.set_only_v6(false)?;
        }
        socket.set_reuse_address(true)?;
        if share_port {
            socket.set_reuse_port(true)?;
        }
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        socket.listen(128)?;
        TcpListener::from_std(socket.into()).map(Self)
    }
}

pub struct Server {
    access: Access,
    tls: watch::Receiver<Tls>,
    metrics: Arc<Metrics>,
    ready: Arc<AtomicBool>,
}

impl Server {
    pub fn new(
        access: AccessSettings,
        tls: watch::Receiver<Tls>,
        metrics: Arc<Metrics>,
        ready: Arc<AtomicBool>,
    ) -> Self {
        Self { access: Access::new(access), tls, metrics, ready }
    }

    /// Serves until the future is dropped.
    pub async fn run(self, listener: Listener) {
        let server = Arc::new(self);
        let mut tasks = JoinSet::new();
        let mut open = VecDeque::<AbortHandle>::new();
        loop {
            match listener.0.accept().await {
                Ok((stream, _)) => {
                    // Connections that have ended do not count towards the limit.
                    while tasks.try_join_next().is_some() {}
                    open.retain(|task| !task.is_finished());
                    open.push_back(tasks.spawn(server.clone().serve_connection(stream)));
                    if open.len() > CONNECTION_LIMIT
                        && let Some(oldest) = open.pop_front()
                    {
                        oldest.abort();
                    }
                }
                Err(error) => {
                    tracing::debug!("Cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    async fn serve_connection(self: Arc<Self>, stream: TcpStream) {
        let acceptor = tokio_rustls::TlsAcceptor::from(self.tls.borrow().config.clone());
        let stream = match tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await {
            Ok(Ok(stream)) => stream,
            Ok(Err(error)) => return tracing::debug!("A TLS handshake failed: {error}"),
            Err(_) => return,
        };
        let chain = stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec();
        let service = hyper::service::service_fn(|request: http::Request<_>| {
            let (head, _body) = request.into_parts();
            let (server, chain) = (&self, &chain);
            async move {
                let client_ca = server.tls.borrow().client_ca.clone();
                let caller = Caller { chain, client_ca, authorization: head.headers.get(header::AUTHORIZATION) };
                Ok::<_, Infallible>(server.answer(&head.method, head.uri.path(), caller).await)
            }
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_header_size(HEAD_LIMIT);
        // A client that goes away is no fault of ours.
        let _ = http.serve_connection(TokioIo::new(stream), service).await;
    }

    async fn answer(&self, method: &Method, path: &str, caller: Caller<'_>) -> Response {
        if !matches!(path, "/healthz" | "/livez" | "/readyz" | "/metrics") {
            return text(StatusCode::NOT_FOUND, "the paths are /healthz, /livez, /readyz and /metrics\n");
        }
        if !matches!(*method, Method::GET | Method::HEAD) {
            let response = text(StatusCode::METHOD_NOT_ALLOWED, "use GET\n");
            return with_header(response, header::ALLOW, "GET, HEAD");
        }
        if let Err(denial) = self.access.check(path, caller).await {
            return text(denial.status(), format!("{denial}\n"));
        }
        match path {
            "/metrics" => {
                let response = text(StatusCode::OK, self.metrics.encode());
                with_header(response, header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)
            }
            "/readyz" if !self.ready.load(Ordering::Relaxed) => {
                text(StatusCode::SERVICE_UNAVAILABLE, "starting: the log says what it waits for\n")
            }
            // The controllers share this thread and a lost lease ends the process, so an answer is proof of life.
            _ => text(StatusCode::OK, "ok"),
        }
    }
}

fn text(status: StatusCode, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    let response = with_header(response, header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    with_header(response, header::CONTENT_TYPE, "text/plain; charset=utf-8")
}

fn with_header(mut response: Response, name: header::HeaderName, value: &'static str) -> Response {
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}
