//! The instance metadata service: who and where this process is, and the keys of its role.

use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use mooring_cloud::{Http, Trouble, TroubleKind};
use mooring_input::{Diagnostic, same_key};
use serde::Deserialize;

use crate::endpoint::{Override, url_of};
use crate::lazy::Lazy;
use crate::profile::Settings;

const CALL: &str = "InstanceMetadata";

pub(crate) struct Imds {
    http: Http,
    url: String,
    /// Whether a call may go without a token, which is version 1.
    allows_v1: bool,
    /// Only version 1 has worked, so no time is lost on asking for a token.
    uses_v1: AtomicBool,
    identity: Lazy<Identity>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Identity {
    pub instance_id: String,
    pub region: String,
}

/// The service's URL with no closing slash, or `None` if it is switched off.
pub(crate) fn url(overrides: &[Override], settings: &Settings) -> Result<Option<String>, Diagnostic> {
    if settings.is_on("ec2_metadata_disabled")? {
        return Ok(None);
    }
    let overridden = overrides.iter().find(|entry| same_key(&entry.service, "ec2imds")).map(|entry| entry.url.clone());
    let configured = settings.get("ec2_metadata_service_endpoint").as_ref().map(url_of).transpose()?;
    if let Some(url) = overridden.or(configured) {
        return Ok(Some(url.as_str().trim_end_matches('/').to_owned()));
    }
    match settings.get("ec2_metadata_service_endpoint_mode") {
        Some(mode) if mode.text.eq_ignore_ascii_case("ipv6") => Ok(Some("http://[fd00:ec2::254]".to_owned())),
        Some(mode) if !mode.text.eq_ignore_ascii_case("ipv4") => Err(mode.error("unknown mode", "write IPv4 or IPv6")),
        _ => Ok(Some("http://169.254.169.254".to_owned())),
    }
}

impl Imds {
    pub(crate) fn new(http: Http, url: String, allows_v1: bool) -> Self {
        Self { http, url, allows_v1, uses_v1: AtomicBool::new(false), identity: Lazy::new() }
    }

    pub(crate) async fn identity(&self) -> Result<&Identity, Trouble> {
        let fetch = async {
            let document = self.get("dynamic/instance-identity/document").await?;
            serde_json::from_slice(&document).map_err(|_| not_its_own("a reply that is no identity document"))
        };
        self.identity.get_or(fetch).await
    }

    /// The keys of the instance's role, as JSON.
    pub(crate) async fn role_keys(&self) -> Result<Bytes, Trouble> {
        let roles = "meta-data/iam/security-credentials/";
        let listed = self.get(roles).await?;
        let role = String::from_utf8_lossy(&listed).trim().to_owned();
        self.get(&format!("{roles}{role}")).await
    }

    async fn get(&self, path: &str) -> Result<Bytes, Trouble> {
        let token = if self.uses_v1.load(Ordering::Relaxed) { None } else { self.token().await? };
        let mut request = Request::get(format!("{}/latest/{path}", self.url));
        if let Some(token) = &token {
            request = request.header("x-aws-ec2-metadata-token", token.trim_ascii());
        }
        let reply = self.send(request).await?;
        self.uses_v1.store(token.is_none() && reply.status().is_success(), Ordering::Relaxed);
        if token.is_none() && reply.status() == StatusCode::UNAUTHORIZED {
            let message = "the instance metadata service requires a token, and none arrives. \
                           Fix: run on the host network, or raise the instance's metadata hop limit to 2";
            return Err(Trouble::new(TroubleKind::Denied, message));
        }
        body_of(reply)
    }

    /// `None` to go on without. Off the host network, a hop limit of 1 drops this one reply and no other.
    async fn token(&self) -> Result<Option<Bytes>, Trouble> {
        let request = Request::put(format!("{}/latest/api/token", self.url))
            .header("x-aws-ec2-metadata-token-ttl-seconds", 60)
            .header(http::header::CONTENT_LENGTH, 0);
        let outcome = self.send(request).await;
        let is_unavailable = match &outcome {
            Ok(reply) => matches!(reply.status().as_u16(), 403..=405),
            Err(trouble) => trouble.kind == TroubleKind::Unreachable,
        };
        if is_unavailable && self.allows_v1 { Ok(None) } else { body_of(outcome?).map(Some) }
    }

    async fn send(&self, request: http::request::Builder) -> Result<Response<Bytes>, Trouble> {
        let request = request.body(Bytes::new()).map_err(|_| not_its_own("an unusable token or role name"))?;
        self.http.send_retrying(CALL, request).await
    }
}

fn body_of(reply: Response<Bytes>) -> Result<Bytes, Trouble> {
    match reply.status() {
        StatusCode::OK => Ok(reply.into_body()),
        status => Err(Trouble::new(
            TroubleKind::of_status(status),
            format!("the instance metadata service gave HTTP {status}"),
        )),
    }
}

fn not_its_own(what: &str) -> Trouble {
    Trouble::new(TroubleKind::BadReply, format!("the instance metadata service gave {what}"))
}
