//! The HTTP client that every provider shares, against loopback servers.

use std::time::Duration;

use bytes::Bytes;
use mooring_cloud::{Context, Http, HttpOptions, TlsOptions, Trouble, TroubleKind};
use mooring_input::Source;
use mooring_lab::fake::{FakeServer, Fault, Request, Response, Rule};
use mooring_lab::tls::Ca;

fn client(options: HttpOptions) -> Http {
    Http::new(&Context::default(), HttpOptions { use_proxy: false, ..options }).unwrap()
}

fn get(url: &str) -> http::Request<Bytes> {
    http::Request::get(url).body(Bytes::new()).unwrap()
}

async fn status(client: &Http, server: &FakeServer) -> Result<u16, Trouble> {
    client.send_retrying("Probe", get(&server.url())).await.map(|reply| reply.status().as_u16())
}

#[tokio::test]
async fn a_reply_past_the_limit_is_refused_whether_or_not_it_gives_its_length() {
    let announced = FakeServer::start(None, |_| Response::new(200, "text/plain", vec![b'x'; 101])).await;
    let chunks = || futures::stream::iter([60, 41].map(|size| Ok(Bytes::from(vec![b'x'; size]))));
    let streamed = FakeServer::start(None, move |_| Response::stream(200, http::HeaderMap::new(), chunks())).await;
    for server in [announced, streamed] {
        let limited = |reply_limit| client(HttpOptions { reply_limit, ..HttpOptions::default() });
        assert_eq!(status(&limited(101), &server).await, Ok(200));
        let trouble = status(&limited(100), &server).await.unwrap_err();
        assert!(trouble.kind == TroubleKind::BadReply && trouble.to_string().contains("100 bytes"), "{trouble}");
    }
}

#[tokio::test]
async fn passing_failures_are_tried_again_a_bounded_number_of_times() {
    let server = FakeServer::start(None, |_| Response::new(200, "text/plain", "ok")).await;
    let client = client(HttpOptions::default());
    for fault in [Fault::Reset, Fault::CutShort, Fault::Status(429)] {
        server.inject(Rule::new(fault).times(1));
    }
    assert_eq!((status(&client, &server).await, server.calls()), (Ok(200), 4));
    for (code, calls) in [(503, 4), (404, 1)] {
        server.clear_faults();
        server.clear_log();
        server.inject(Rule::new(Fault::Status(code)));
        assert_eq!((status(&client, &server).await, server.calls()), (Ok(code), calls));
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed_and_an_error_shows_no_credentials() {
    let server = FakeServer::start(None, |_| Response::new(302, "text/plain", "").header("location", "/next")).await;
    let client = client(HttpOptions::default());
    assert_eq!((status(&client, &server).await, server.calls()), (Ok(302), 1));

    server.inject(Rule::new(Fault::Hang));
    let url = format!("http://user:hunter2@127.0.0.1:{}/?token=hunter2", server.port());
    let trouble = client.with_timeout(Duration::from_millis(50)).send("Probe", get(&url)).await.unwrap_err();
    assert_eq!(trouble.to_string(), format!("Probe to 127.0.0.1:{} failed: no whole reply within 50ms", server.port()));
}

#[tokio::test]
async fn a_server_is_trusted_only_under_its_own_ca_and_name() {
    let (ca, stranger) = (Ca::generate(), Ca::generate());
    let trusting = |ca: &Ca| {
        let ca = Some(Source::new("ca.pem", ca.cert()));
        client(HttpOptions { tls: TlsOptions { ca, ..TlsOptions::default() }, ..HttpOptions::default() })
    };
    let reply = |_: &Request| Response::new(200, "text/plain", "ok");
    let right = FakeServer::start(Some(ca.loopback().server_config(None).unwrap()), reply).await;
    let misnamed = FakeServer::start(Some(ca.server(&["other.example"]).server_config(None).unwrap()), reply).await;
    assert_eq!(status(&trusting(&ca), &right).await, Ok(200));
    for (ca, server) in [(&stranger, &right), (&ca, &misnamed)] {
        let trouble = trusting(ca).send("Probe", get(&server.url())).await.unwrap_err();
        assert!(trouble.to_string().contains("certificate"), "{trouble}");
    }
}

#[tokio::test]
async fn calls_go_through_the_proxy_of_the_environment_unless_they_are_to_loopback() {
    let proxy = FakeServer::start(None, |_| Response::new(200, "text/plain", "proxied")).await;
    let cloud = FakeServer::start(None, |_| Response::new(200, "text/plain", "direct")).await;
    let context = Context { env: [("HTTP_PROXY".to_owned(), proxy.url())].into(), ..Context::default() };
    let client = Http::new(&context, HttpOptions::default()).unwrap();
    for (url, body) in [("http://cloud.invalid/v3", "proxied"), (&cloud.url(), "direct")] {
        assert_eq!(client.send("Probe", get(url)).await.unwrap().body(), body);
    }
}
