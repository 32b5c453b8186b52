//! A TCP relay in front of the API server, which can lose track of its connections as a load balancer does.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::{Api, wait};

/// Passes bytes between its clients and the API server. It runs on the caller's runtime and stops on drop.
pub struct ApiRelay {
    port: u16,
    ca: String,
    silence: watch::Sender<()>,
    accepted: Arc<AtomicUsize>,
    _listening: JoinSet<()>,
}

impl ApiRelay {
    pub async fn start(api: &Api) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a loopback port is free");
        let port = listener.local_addr().expect("the listener has an address").port();
        let upstream = api.url().trim_start_matches("https://").to_owned();
        let (silence, accepted) = (watch::Sender::new(()), Arc::new(AtomicUsize::new(0)));
        let mut listening = JoinSet::new();
        listening.spawn(accept(listener, upstream, silence.clone(), accepted.clone()));
        Self { port, ca: api.ca().to_owned(), silence, accepted, _listening: listening }
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// The cluster's CA certificate in PEM.
    pub fn ca(&self) -> &str {
        &self.ca
    }

    /// Stops passing bytes on the connections that are open, for good. New connections work.
    ///
    /// The silent ones are not closed, so the kernel goes on acknowledging data and TCP keepalives on them.
    pub fn silence_open_connections(&self) {
        self.silence.send_replace(());
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.accepted.load(Ordering::Relaxed)
    }
}

async fn accept(listener: TcpListener, upstream: String, silence: watch::Sender<()>, accepted: Arc<AtomicUsize>) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        let Ok((client, _)) = listener.accept().await else {
            wait::pause().await;
            continue;
        };
        accepted.fetch_add(1, Ordering::Relaxed);
        connections.spawn(relay(client, upstream.clone(), silence.subscribe()));
    }
}

async fn relay(mut client: TcpStream, upstream: String, mut silence: watch::Receiver<()>) -> io::Result<()> {
    let mut server = TcpStream::connect(upstream).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::select! {
        biased;
        _ = silence.changed() => {}
        copied = tokio::io::copy_bidirectional(&mut client, &mut server) => return copied.map(drop),
    }
    drop(server);
    // Whatever the client sends is lost, until it gives up.
    tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop)
}
