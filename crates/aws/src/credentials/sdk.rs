//! The sources that `aws-config` serves: web identities and SSO. It sends through our client, so that TLS, proxies
//! and limits are those of every other call.
//!
//! Its default chain is not used. That moves on to the instance's role when a source is broken, runs
//! `credential_process` through a shell, and has no IMDSv1.

use std::error::Error;
use std::fmt;
use std::path::Path;

use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::sso::SsoCredentialsProvider;
use aws_config::web_identity_token::{StaticConfiguration, WebIdentityTokenCredentialsProvider};
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials as Keys;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use bytes::Bytes;
use mooring_cloud::{Http, Trouble, TroubleKind};

use super::source::{Role, Sso, denied, read_token};
use crate::endpoint::Endpoint;
use crate::query::Failure;

pub(super) async fn web_identity(http: &Http, sts: &Endpoint, token_file: &Path, role: &Role) -> Result<Keys, Trouble> {
    let connector = Connector {
        http: http.clone(),
        call: "AssumeRoleWithWebIdentity",
        url: Some(sts.url.clone()),
        secret: read_token(token_file)?,
    };
    let identity = StaticConfiguration {
        web_identity_token_file: token_file.to_owned(),
        role_arn: role.arn.clone(),
        session_name: role.session_name().to_owned(),
    };
    let provider = WebIdentityTokenCredentialsProvider::builder()
        .configure(&connector.into_config(&sts.signing_region))
        .static_configuration(identity)
        .build();
    let keys = provider.provide_credentials().await;
    keys.map_err(|error| own_cause(&error).unwrap_or_else(|| denied("STS gave no keys")))
}

/// Uses the token that `aws sso login` left in `~/.aws/sso/cache`.
pub(super) async fn sso(http: &Http, sso: &Sso) -> Result<Keys, Trouble> {
    let connector = Connector { http: http.clone(), call: "SsoCredentials", url: None, secret: String::new() };
    let mut builder = SsoCredentialsProvider::builder()
        .configure(&connector.into_config(&sso.region))
        .region(Region::new(sso.region.clone()))
        .start_url(&sso.start_url)
        .account_id(&sso.account_id)
        .role_name(&sso.role_name);
    builder.set_session_name(sso.session.clone());
    let provider = builder.build();
    provider.provide_credentials().await.map_err(|error| match own_cause(&error) {
        Some(trouble) if trouble.kind != TroubleKind::Denied => trouble,
        _ => denied(format!(
            "there is no cached SSO token that is valid for the role {}. Fix: run aws sso login --profile {}",
            sso.role_name, sso.profile
        )),
    })
}

/// Of an error's causes only ours is shown: a parser's may quote the keys that it choked on.
fn own_cause(error: &CredentialsError) -> Option<Trouble> {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.find_map(|cause| cause.downcast_ref::<Trouble>()).cloned()
}

#[derive(Clone)]
struct Connector {
    http: Http,
    call: &'static str,
    /// Replaces the SDK's choice, which knows no `[ServiceOverride]`.
    url: Option<String>,
    /// What a refusal must not quote.
    secret: String,
}

impl Connector {
    fn into_config(self, region: &str) -> ProviderConfig {
        let connector = SharedHttpConnector::new(self);
        ProviderConfig::without_region()
            .with_region(Some(Region::new(region.to_owned())))
            .with_behavior_version(Some(BehaviorVersion::latest()))
            .with_retry_config(RetryConfig::disabled())
            .with_http_client(http_client_fn(move |_, _| connector.clone()))
    }

    async fn send(&self, mut request: HttpRequest) -> Result<HttpResponse, Trouble> {
        let unusable = |what| Trouble::new(TroubleKind::BadReply, format!("the {what} of {} is not valid", self.call));
        if let Some(url) = &self.url {
            request.set_uri(url.as_str()).map_err(|_| unusable("URL"))?;
        }
        let request = request.try_into_http1x().map_err(|_| unusable("request"))?;
        let mut request = request.map(|body| Bytes::copy_from_slice(body.bytes().unwrap_or_default()));
        // Ours takes its place, with the operator's `--user-agent`.
        request.headers_mut().remove(http::header::USER_AGENT);
        let reply = self.http.send_retrying(self.call, request).await?;
        if !reply.status().is_success() {
            return Err(Failure::of_reply(self.call, &reply, &[&self.secret]).trouble);
        }
        HttpResponse::try_from(reply.map(SdkBody::from)).map_err(|_| unusable("reply"))
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let this = self.clone();
        HttpConnectorFuture::new(async move {
            this.send(request).await.map_err(|trouble| ConnectorError::other(trouble.into(), None))
        })
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.call)
    }
}
