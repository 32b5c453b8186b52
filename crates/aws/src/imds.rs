//! The instance metadata service, in version 2 only: who and where this process is.

use bytes::Bytes;
use http::{Method, Request};
use mooring_cloud::{Http, Trouble, TroubleKind};
use mooring_input::{Diagnostic, same_key};
use serde::Deserialize;

use crate::config::Override;
use crate::endpoint::url_of;
use crate::lazy::Lazy;
use crate::profile::Settings;

pub(crate) const CALL: &str = "InstanceMetadata";

pub(crate) struct Imds {
    http: Http,
    url: String,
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
    pub(crate) fn new(http: Http, url: String) -> Self {
        Self { http, url, identity: Lazy::new() }
    }

    pub(crate) async fn identity(&self) -> Result<&Identity, Trouble> {
        let fetch = async {
            let token = self.ask(Method::PUT, "api/token", ("x-aws-ec2-metadata-token-ttl-seconds", b"60")).await?;
            let header = ("x-aws-ec2-metadata-token", token.trim_ascii());
            let document = self.ask(Method::GET, "dynamic/instance-identity/document", header).await?;
            serde_json::from_slice(&document).map_err(|_| not_its_own("a reply that is no identity document"))
        };
        self.identity.get_or(fetch).await
    }

    async fn ask(&self, method: Method, path: &str, (name, value): (&str, &[u8])) -> Result<Bytes, Trouble> {
        let request = Request::builder().method(method).uri(format!("{}/latest/{path}", self.url));
        let request = request.header(name, value).header(http::header::CONTENT_LENGTH, 0).body(Bytes::new());
        let reply = self.http.send_retrying(CALL, request.map_err(|_| not_its_own("an unusable token"))?).await?;
        match reply.status() {
            http::StatusCode::OK => Ok(reply.into_body()),
            status => Err(not_its_own(&format!("HTTP {status}"))),
        }
    }
}

fn not_its_own(what: &str) -> Trouble {
    Trouble::new(TroubleKind::BadReply, format!("the instance metadata service gave {what}"))
}
