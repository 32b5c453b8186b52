//! Gets credentials from the chosen source. reqsign speaks each protocol, through our HTTP client and size limits.

use std::error::Error as _;
use std::fmt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use bytes::Bytes;
use mooring_cloud::{Http, Trouble, TroubleKind};
use mooring_input::MIB;
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, ECSCredentialProvider, IMDSv2CredentialProvider,
    ProcessCredentialProvider,
};
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, ErrorKind, FileRead, HttpSend, ProvideCredential};
use tokio::io::AsyncReadExt;

use super::source::{Chain, Role, Source};
use crate::imds;
use crate::query::{Failure, Form, QueryClient, brief};
use crate::xml::{Malformed, Parsed, Xml};

const SESSION_NAME: &str = "mooring";
const PROCESS_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Fetcher {
    pub chain: Chain,
    pub sts: QueryClient,
    pub http: Http,
    /// For agents on this machine, which no proxy can reach.
    pub local_http: Http,
}

impl Fetcher {
    /// Whether fetching again can only give the same keys.
    pub(super) fn is_fixed(&self) -> bool {
        matches!(self.chain.source, Source::Keys { .. }) && self.chain.roles.is_empty()
    }

    pub(super) async fn fetch(&self) -> Result<Credential, Trouble> {
        let failed = |(kind, cause)| Trouble::new(kind, format!("no credentials from {}: {cause}", self.chain.source));
        let mut credential = self.ask_source().await.map_err(|error| failed(explain(&error)))?;
        for role in &self.chain.roles {
            credential = self.assume(role, &credential).await.map_err(|Failure { trouble, .. }| {
                Trouble::new(trouble.kind, format!("cannot assume {}: {trouble}", role.arn))
            })?;
        }
        Ok(credential)
    }

    async fn ask_source(&self) -> Result<Credential, Error> {
        let through = |http: &Http, call| {
            Context::new().with_file_read(TokenFiles).with_http_send(Sender { http: http.clone(), call })
        };
        let credential = match &self.chain.source {
            Source::Keys { credential, .. } => Some(credential.clone()),
            Source::WebIdentity { token_file, role } => {
                AssumeRoleWithWebIdentityCredentialProvider::with_config(role.arn.clone(), token_file.clone())
                    .with_role_session_name(role.session_name.as_deref().unwrap_or(SESSION_NAME).to_owned())
                    .with_sts_endpoint(&self.sts.endpoint.url)
                    .provide_credential(&through(&self.http, "AssumeRoleWithWebIdentity"))
                    .await?
            }
            Source::Container { url, token_file, token } => {
                let agent = ECSCredentialProvider::new().with_endpoint(url);
                let agent = match (token_file, token) {
                    (Some(file), _) => agent.with_auth_token_file(file),
                    (None, Some(token)) => agent.with_auth_token(token),
                    (None, None) => agent,
                };
                agent.provide_credential(&through(&self.local_http, "ContainerCredentials")).await?
            }
            Source::Process { program, args } => {
                // reqsign knows no single quotes and logs the command, so it gets a stand-in and only reads the output.
                let command = Command { program: program.clone(), args: args.clone() };
                let context = Context::new().with_command_execute(command);
                ProcessCredentialProvider::new().with_command("credential_process").provide_credential(&context).await?
            }
            Source::Imds { url } => {
                let context = through(&self.local_http, imds::CALL);
                IMDSv2CredentialProvider::new().with_endpoint(url).provide_credential(&context).await?
            }
        };
        credential.filter(has_keys).ok_or_else(|| Error::credential_invalid("it gave no keys"))
    }

    /// Sent by our own client, because the stock controller's source headers must be signed with it.
    async fn assume(&self, role: &Role, caller: &Credential) -> Result<Credential, Failure> {
        let mut form = Form::new("AssumeRole", "2011-06-15")
            .with("RoleArn", &role.arn)
            .with("RoleSessionName", role.session_name.as_deref().unwrap_or(SESSION_NAME));
        for (name, value) in [("ExternalId", &role.external_id), ("DurationSeconds", &role.duration_seconds)] {
            form = value.iter().fold(form, |form, value| form.with(name, value));
        }
        let body = self.sts.send(&form, &role.headers, caller).await?;
        read_assumed(&body).map_err(|fault| Failure::malformed(form.action, &fault))
    }
}

fn has_keys(credential: &Credential) -> bool {
    !credential.access_key_id.is_empty() && !credential.secret_access_key.is_empty()
}

fn read_assumed(body: &[u8]) -> Parsed<Credential> {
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
    let expires_in = Some(expiry.parse().map_err(|_| Malformed::Invalid("Expiration"))?);
    let credential = Credential { access_key_id, secret_access_key, session_token: Some(token), expires_in };
    Some(credential).filter(has_keys).ok_or(Malformed::Lacks("keys"))
}

/// Of an error's causes only our own are shown: a parser's may quote the credentials that it choked on.
fn explain(error: &Error) -> (TroubleKind, String) {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    if let Some(trouble) = causes.find_map(|cause| cause.downcast_ref::<Error>()?.context().first()) {
        let kind = if error.is_retryable() { TroubleKind::Unreachable } else { TroubleKind::Denied };
        return (kind, trouble.clone());
    }
    let kind = match error.kind() {
        ErrorKind::RateLimited => TroubleKind::Throttled,
        _ if error.is_retryable() => TroubleKind::Unreachable,
        _ => TroubleKind::Denied,
    };
    let message = error.to_string();
    let is_from_parser = message.starts_with("failed to parse");
    (kind, brief(message.split(':').next().filter(|_| is_from_parser).unwrap_or(&message)))
}

/// An error whose text is known to hold no secret, marked so that [`explain`] finds it among the causes.
fn own_error(cause: impl fmt::Display) -> Error {
    Error::unexpected(cause.to_string()).with_context(cause.to_string())
}

struct Sender {
    http: Http,
    call: &'static str,
}

impl fmt::Debug for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.call)
    }
}

impl HttpSend for Sender {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, Error> {
        self.http.send_retrying(self.call, request).await.map_err(own_error)
    }
}

/// Kubelet rotates token files, so they are read at each use.
#[derive(Debug)]
struct TokenFiles;

impl FileRead for TokenFiles {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>, Error> {
        mooring_input::Source::read(Path::new(path), MIB).map(|file| file.text().into()).map_err(own_error)
    }
}

struct Command {
    program: String,
    args: Vec<String>,
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.program)
    }
}

impl CommandExecute for Command {
    /// Its error output is dropped, since nothing says that it is free of secrets.
    async fn command_execute(&self, _: &str, _: &[&str]) -> Result<CommandOutput, Error> {
        let Self { program, args } = self;
        let run = async {
            let mut command = tokio::process::Command::new(program);
            command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
            let (mut child, mut stdout) = (command.spawn()?, Vec::new());
            if let Some(pipe) = child.stdout.take() {
                pipe.take(MIB as u64).read_to_end(&mut stdout).await?;
            }
            let status = child.wait().await?.code().unwrap_or(-1);
            Ok::<_, std::io::Error>(CommandOutput { status, stdout, stderr: b"run it by hand to see why".to_vec() })
        };
        let output = tokio::time::timeout(PROCESS_TIMEOUT, run).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        output.map_err(|error| own_error(format_args!("cannot run {program}: {error}")))
    }
}
