//! A stand-in for the API server on loopback, with one uninitialised Node, two Services, a Secret and room for a Lease.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use mooring_controller::{Cluster, ClusterOptions};
use serde_json::{Value, json};
use tokio::net::TcpListener;

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";

#[derive(Default)]
pub struct Written {
    pub lease: Option<Value>,
    pub patches: Vec<Value>,
}

pub async fn start() -> (Cluster, Arc<Mutex<Written>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let kubeconfig = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    let options = ClusterOptions {
        kubeconfig: Some(file.path().into()),
        context: None,
        master: None,
        qps: None,
        burst: 0,
        dry_run: false,
    };
    let written = Arc::default();
    tokio::spawn(serve(listener, Arc::clone(&written)));
    (Cluster::connect(&options).await.unwrap(), written)
}

async fn serve(listener: TcpListener, written: Arc<Mutex<Written>>) {
    while let Ok((stream, _)) = listener.accept().await {
        let written = written.clone();
        let service = hyper::service::service_fn(move |request| respond(request, written.clone()));
        tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn respond(
    request: Request<Incoming>,
    written: Arc<Mutex<Written>>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    if head.uri.query().unwrap_or_default().contains("watch=true") {
        std::future::pending::<()>().await;
    }
    let body = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap_or_default();
    let (status, reply) = match answer(&head.method, head.uri.path(), body, &mut written.lock().unwrap()) {
        Some(reply) => (200, reply),
        None => (404, json!({"message": "not found"})),
    };
    Ok(Response::builder().status(status).body(reply.to_string().into()).unwrap())
}

fn answer(method: &Method, path: &str, mut body: Value, written: &mut Written) -> Option<Value> {
    let list = |items: Value| Some(json!({"metadata": {"resourceVersion": "1"}, "items": items}));
    match (method.as_str(), path) {
        ("GET", "/api/v1/nodes") => list(json!([node()])),
        ("GET", "/api/v1/nodes/maple") => Some(node()),
        ("GET", "/api/v1/services") => list(services()),
        ("GET", "/api/v1/namespaces/kube-system/secrets/cloud") => Some(json!({"data": {"user": "YWRtaW4="}})),
        ("GET", _) if path.starts_with(LEASES) => written.lease.clone(),
        (_, _) if path.starts_with(LEASES) => {
            body["metadata"]["resourceVersion"] = "1".into();
            written.lease = Some(body);
            written.lease.clone()
        }
        ("PATCH", _) => {
            written.patches.push(body);
            Some(json!({"metadata": {"resourceVersion": "2"}}))
        }
        _ => None,
    }
}

fn node() -> Value {
    json!({
        "metadata": {"name": "maple", "uid": "1", "resourceVersion": "1"},
        "spec": {"taints": [{"key": "node.cloudprovider.kubernetes.io/uninitialized", "effect": "NoSchedule"}]},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    })
}

fn services() -> Value {
    let finalizers = ["service.kubernetes.io/load-balancer-cleanup"];
    json!([
        {"metadata": {"namespace": "shop", "name": "db", "uid": "2"}, "spec": {"type": "ClusterIP"}},
        {
            "metadata": {"namespace": "shop", "name": "web", "uid": "3", "finalizers": finalizers},
            "spec": {"type": "LoadBalancer", "ports": [{"port": 80, "nodePort": 30080}]},
        },
    ])
}
