//! Lets kube's watcher read through a [`Cluster`], so that its lists and watches behave as all others do.

use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use kube::client::Body;

use super::Cluster;
use super::watch::WatchBody;
use crate::ApiError;
use crate::message::JSON;

impl Cluster {
    /// A client for kube's watcher. It can only read, and does so with the process's own credentials.
    pub fn client(&self) -> kube::Client {
        let cluster = Self { account: None, ..self.clone() };
        let service = tower::service_fn(move |request: Request<Body>| read(cluster.clone(), request.uri().clone()));
        kube::Client::new(service, "default")
    }
}

async fn read(cluster: Cluster, uri: Uri) -> Result<Response<UnsyncBoxBody<Bytes, kube::Error>>, ApiError> {
    let path = uri.to_string();
    let is_watch = uri.query().unwrap_or_default().split('&').any(|pair| pair == "watch=true");
    if !is_watch {
        let page = Full::new(cluster.get_as(&path, JSON).await?);
        return Ok(Response::new(page.map_err(|never| match never {}).boxed_unsync()));
    }
    let (head, body) = cluster.watch(&path, JSON).await?.into_parts();
    let frames = futures::stream::try_unfold(body, next_frame);
    Ok(Response::from_parts(head, StreamBody::new(frames).boxed_unsync()))
}

async fn next_frame(mut body: WatchBody) -> Result<Option<(Frame<Bytes>, WatchBody)>, kube::Error> {
    Ok(body.next().await?.map(|bytes| (Frame::data(bytes), body)))
}
