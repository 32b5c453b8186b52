//! An HTTP proxy, as `HTTPS_PROXY` names one.

use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::Api;

/// Takes every CONNECT to the API server, whichever host it names, and so looks up no name. It stops on drop.
pub struct ApiTunnel {
    url: String,
    targets: Arc<Mutex<Vec<String>>>,
    _listening: JoinSet<()>,
}

impl ApiTunnel {
    pub async fn start(api: &Api) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a loopback port is free");
        let url = format!("http://{}", listener.local_addr().expect("the listener has an address"));
        let (upstream, targets) = (api.url().replace("https://", ""), Arc::default());
        let mut listening = JoinSet::new();
        let asked = Arc::clone(&targets);
        listening.spawn(async move {
            let mut tunnels = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                tunnels.spawn(tunnel(client, upstream.clone(), Arc::clone(&asked)));
            }
        });
        Self { url, targets, _listening: listening }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The `HOST:PORT` of each CONNECT so far.
    pub fn targets(&self) -> Vec<String> {
        self.targets.lock().unwrap().clone()
    }
}

async fn tunnel(client: TcpStream, upstream: String, targets: Arc<Mutex<Vec<String>>>) -> io::Result<()> {
    let mut head = BufReader::new(client).lines();
    while let Some(line) = head.next_line().await?.filter(|line| !line.is_empty()) {
        let target = line.strip_prefix("CONNECT ").and_then(|rest| rest.split(' ').next());
        targets.lock().unwrap().extend(target.map(str::to_owned));
    }
    let (mut client, mut server) = (head.into_inner(), TcpStream::connect(upstream).await?);
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
