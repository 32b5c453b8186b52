//! Builds requests to the API server and reads its replies.

use bytes::Bytes;
use http::{Method, Request, Response, header};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use mooring_input::MIB;
use serde::{Deserialize, Serialize};

use crate::ApiError;
use crate::protobuf::Field;

pub(crate) const JSON: &str = "application/json";
pub(crate) const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";
const REPLY_LIMIT: usize = 256 * MIB;

/// A response whose body has been read to its end.
pub(crate) type Reply = Response<Bytes>;

pub(crate) fn request(method: Method, path: &str, accept: &str, body: Bytes) -> Result<Request<Bytes>, ApiError> {
    let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { JSON };
    let request = Request::builder().method(method).uri(path);
    let request = request.header(header::ACCEPT, accept).header(header::CONTENT_TYPE, content_type);
    request.body(body).map_err(|error| ApiError::Unreachable(error.to_string()))
}

pub(crate) fn json_request(method: Method, path: &str, body: &impl Serialize) -> Result<Request<Bytes>, ApiError> {
    request(method, path, JSON, encode(body)?)
}

pub(crate) fn get_request(path: &str, accept: &str) -> Result<Request<Bytes>, ApiError> {
    request(Method::GET, path, accept, Bytes::new())
}

pub(crate) fn encode(body: &impl Serialize) -> Result<Bytes, ApiError> {
    serde_json::to_vec(body).map(Bytes::from).map_err(|error| ApiError::Unreachable(error.to_string()))
}

pub(crate) async fn read_body(response: Response<Body>) -> Result<Reply, ApiError> {
    let (head, body) = response.into_parts();
    let body = Limited::new(body, REPLY_LIMIT).collect().await;
    let body = body.map_err(|error| ApiError::BadReply(error.to_string()))?;
    Ok(Reply::from_parts(head, body.to_bytes()))
}

pub(crate) fn status_error(reply: &Reply) -> ApiError {
    let message = match Status::parse(reply.body()) {
        Ok(status) => status.message,
        Err(_) => reply.status().canonical_reason().unwrap_or("no reason given").to_owned(),
    };
    ApiError::Status { code: reply.status().as_u16(), message }
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(|error| ApiError::from_json(&error))
}

/// The object in which the API server describes a failure.
#[derive(Deserialize)]
pub(crate) struct Status {
    #[serde(default)]
    pub code: u16,
    pub message: String,
}

impl Status {
    /// Reads JSON or protobuf.
    pub fn parse(body: &[u8]) -> Result<Self, ApiError> {
        let Some(status) = Field::unwrap_reply(body).transpose()? else { return parse(body) };
        Ok(Self { code: status.get(6)?.number.try_into().unwrap_or_default(), message: status.get(3)?.text().into() })
    }
}
