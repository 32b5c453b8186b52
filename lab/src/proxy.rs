//! A proxy in front of the API server.

use std::ops::Deref;

use http::header::{CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING};

use crate::fake::{FakeServer, Request, Response};
use crate::{Api, tls};

/// Passes requests on to the API server, watches included.
///
/// It dereferences to a [`FakeServer`], which logs them with their bodies, and fails or delays chosen ones.
pub struct ApiProxy {
    server: FakeServer,
    ca: String,
}

impl ApiProxy {
    pub(crate) async fn start(api: &Api) -> Self {
        let (client, upstream) = (tls::client(Some(api.ca())), api.url().to_owned());
        let ca = tls::Ca::generate();
        let config = ca.loopback().server_config(None).expect("the certificate is valid");
        let handler = move |request| forward(client.clone(), upstream.clone(), request);
        Self { server: FakeServer::start_async(Some(config), handler).await, ca: ca.cert().to_owned() }
    }

    /// The certificate, in PEM, of the authority behind the proxy's own.
    pub fn ca(&self) -> &str {
        &self.ca
    }
}

impl Deref for ApiProxy {
    type Target = FakeServer;

    fn deref(&self) -> &FakeServer {
        &self.server
    }
}

async fn forward(client: reqwest::Client, upstream: String, mut request: Request) -> Response {
    request.headers.remove(HOST);
    let onward = client.request(request.method, format!("{upstream}{}", request.uri));
    let answer = match onward.headers(request.headers).body(request.body).send().await {
        Ok(answer) => answer,
        Err(error) => return Response::new(502, "text/plain", error.to_string()),
    };
    let (status, mut headers) = (answer.status().as_u16(), answer.headers().clone());
    for name in [CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING] {
        headers.remove(name);
    }
    let chunks = futures::stream::try_unfold(answer, |mut answer| async move {
        Ok(answer.chunk().await.map_err(std::io::Error::other)?.map(|chunk| (chunk, answer)))
    });
    Response::stream(status, headers, chunks)
}
