//! Asks the API server to reach a kubelet, over the path and with the certificate checks that `kubectl logs` gets.

use std::time::Duration;

use http::StatusCode;

use super::pool::Pool;
use crate::ApiError;
use crate::message::{Status, get_request};

/// What kubelet answers is shown, and it could answer anything.
const LONGEST_MESSAGE: usize = 300;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KubeletReply {
    Healthy,
    /// The API server's own refusal or failure, with its status code.
    FromApiServer(u16, String),
    /// Kubelet's own answer, which the API server passes on.
    FromKubelet(u16, String),
    /// The API server waits half a minute for a connection, which is longer than the caller does.
    Silence,
}

pub(super) async fn get_health(pool: &Pool, node_path: &str, timeout: Duration) -> Result<KubeletReply, ApiError> {
    let request = get_request(&format!("{node_path}/proxy/healthz"), "application/json, */*")?;
    let Ok(reply) = tokio::time::timeout(timeout, pool.exchange(&request)).await else {
        return Ok(KubeletReply::Silence);
    };
    let reply = reply?;
    let shortened = |text: &str| text.trim().chars().take(LONGEST_MESSAGE).collect();
    let code = reply.status().as_u16();
    Ok(match Status::parse(reply.body()) {
        _ if reply.status() == StatusCode::OK => KubeletReply::Healthy,
        Ok(status) => KubeletReply::FromApiServer(code, shortened(&status.message)),
        Err(_) => KubeletReply::FromKubelet(code, shortened(&String::from_utf8_lossy(reply.body()))),
    })
}
