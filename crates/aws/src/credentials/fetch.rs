//! Gets keys from the chosen source, and assumes its roles.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials as Keys;
use aws_smithy_types::DateTime;
use aws_smithy_types::date_time::Format;
use bytes::Bytes;
use http::{Request, StatusCode};
use mooring_cloud::{Http, Trouble, TroubleKind};
use mooring_input::MIB;
use serde::Deserialize;
use tokio::io::AsyncReadExt;

use super::sdk;
use super::source::{Chain, Role, Source, denied, read_token};
use crate::query::{Failure, Form, QueryClient, brief};
use crate::xml::{Malformed, Parsed, Xml};

const PROCESS_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Fetcher {
    pub chain: Chain,
    pub sts: QueryClient,
    pub http: Http,
    /// For agents on this machine, which no proxy can reach.
    pub local_http: Http,
}

/// Keys as the metadata service, a container agent and a `credential_process` all write them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Issued {
    access_key_id: String,
    secret_access_key: String,
    #[serde(alias = "Token")]
    session_token: Option<String>,
    expiration: Option<String>,
    /// Why there are none.
    code: Option<String>,
}

impl Fetcher {
    /// Whether fetching again can only give the same keys.
    pub(super) fn is_fixed(&self) -> bool {
        matches!(self.chain.source, Source::Keys { .. }) && self.chain.roles.is_empty()
    }

    pub(super) async fn fetch(&self) -> Result<Keys, Trouble> {
        let Chain { source, roles } = &self.chain;
        let mut keys =
            self.ask_source().await.map_err(|trouble| trouble.in_context(&format!("no credentials from {source}")))?;
        for role in roles {
            keys = self
                .assume(role, &keys)
                .await
                .map_err(|Failure { trouble, .. }| trouble.in_context(&format!("cannot assume {}", role.arn)))?;
        }
        Ok(keys)
    }

    async fn ask_source(&self) -> Result<Keys, Trouble> {
        let json = match &self.chain.source {
            Source::Keys { keys, .. } => return Ok(keys.clone()),
            Source::WebIdentity { token_file, role } => {
                return sdk::web_identity(&self.http, &self.sts.endpoint, token_file, role).await;
            }
            Source::Sso(sso) => return sdk::sso(&self.http, sso).await,
            Source::Container { url, token_file: Some(file), .. } => {
                self.ask_agent(url, Some(&read_token(Path::new(file))?)).await?
            }
            Source::Container { url, token, .. } => self.ask_agent(url, token.as_deref()).await?,
            Source::Process { program, args } => run(program, args).await?,
            Source::Imds(imds) => imds.role_keys().await?,
        };
        // The parser's own message may quote the keys.
        let issued: Issued = serde_json::from_slice(&json).map_err(|_| denied("it gave no keys in AWS's JSON form"))?;
        let reason = issued.code.as_deref().map(|code| format!(" ({})", brief(code))).unwrap_or_default();
        issued.into_keys().map_err(|fault| denied(format!("its reply cannot be used: {fault}{reason}")))
    }

    async fn ask_agent(&self, url: &str, token: Option<&str>) -> Result<Bytes, Trouble> {
        let mut request = Request::get(url);
        if let Some(token) = token {
            request = request.header(http::header::AUTHORIZATION, token);
        }
        let request = request.body(Bytes::new()).map_err(|_| denied("its URL or token cannot be sent"))?;
        let reply = self.local_http.send_retrying("ContainerCredentials", request).await?;
        match reply.status() {
            StatusCode::OK => Ok(reply.into_body()),
            status => Err(Trouble::new(TroubleKind::of_status(status), format!("it gave HTTP {status}"))),
        }
    }

    /// Sent by our own client, because the stock controller's source headers must be signed with it.
    async fn assume(&self, role: &Role, caller: &Keys) -> Result<Keys, Failure> {
        let mut form = Form::new("AssumeRole", "2011-06-15")
            .with("RoleArn", &role.arn)
            .with("RoleSessionName", role.session_name());
        for (name, value) in [("ExternalId", &role.external_id), ("DurationSeconds", &role.duration_seconds)] {
            form = value.iter().fold(form, |form, value| form.with(name, value));
        }
        let reply = self.sts.send(&form, &role.headers, caller).await?;
        read_assumed(reply.body()).map_err(|fault| Failure::malformed(form.action, &reply, &fault))
    }
}

impl Issued {
    fn into_keys(self) -> Parsed<Keys> {
        if self.access_key_id.is_empty() || self.secret_access_key.is_empty() {
            return Err(Malformed::Lacks("keys"));
        }
        let expiry =
            self.expiration.map(|text| parse_time(&text).ok_or(Malformed::Invalid("Expiration"))).transpose()?;
        let token = self.session_token.filter(|token| !token.is_empty());
        Ok(Keys::new(self.access_key_id, self.secret_access_key, token, expiry, "mooring"))
    }
}

fn parse_time(text: &str) -> Option<SystemTime> {
    DateTime::from_str(text, Format::DateTimeWithOffset).ok()?.try_into().ok()
}

fn read_assumed(body: &[u8]) -> Parsed<Keys> {
    let mut fields = None;
    Xml::open(body)?.0.children(|result, _| {
        result.children(|xml, name| {
            if name == "Credentials" {
                fields = Some(xml.fields(["AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration"])?);
            }
            Ok(())
        })
    })?;
    let [access_key_id, secret_access_key, token, expiry] = fields.ok_or(Malformed::Lacks("Credentials"))?;
    Issued { access_key_id, secret_access_key, session_token: Some(token), expiration: Some(expiry), code: None }
        .into_keys()
}

/// No shell runs it, as the image has none. Its error output is dropped, since that may hold secrets.
async fn run(program: &str, args: &[String]) -> Result<Bytes, Trouble> {
    let run = async {
        let mut command = tokio::process::Command::new(program);
        command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        let (mut child, mut stdout) = (command.spawn()?, Vec::new());
        if let Some(pipe) = child.stdout.take() {
            pipe.take(MIB as u64).read_to_end(&mut stdout).await?;
        }
        Ok::<_, std::io::Error>((child.wait().await?, stdout))
    };
    match tokio::time::timeout(PROCESS_TIMEOUT, run).await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        Ok((status, stdout)) if status.success() => Ok(stdout.into()),
        Ok((status, _)) => Err(denied(format!("{program} failed with {status}: run it by hand to see why"))),
        Err(error) => Err(denied(format!("cannot run {program}: {error}"))),
    }
}
