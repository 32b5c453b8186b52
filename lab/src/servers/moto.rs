//! moto, a simulator of AWS.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::Server;
use crate::process::{Process, Scratch};
use crate::{free_port, tls, tools, unique};

const REQUIREMENTS: &str = include_str!("../../moto/requirements.lock");

const ALLOW_ALL: &str = r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"*","Resource":"*"}]}"#;

/// A pair of AWS credentials.
#[derive(Clone, Debug)]
pub struct AccessKey {
    pub id: String,
    pub secret: String,
}

/// moto over plain HTTP. It takes any credentials unless told to [check](Self::check_signatures) them.
pub struct Moto {
    url: String,
    owned: Option<(Process, Scratch)>,
}

impl Moto {
    pub const REGION: &str = "us-east-1";

    /// The one that the run shares.
    pub fn shared() -> Self {
        Self { url: Server::Moto.address(), owned: None }
    }

    /// Starts one of the caller's own.
    pub async fn start() -> Result<Self> {
        let bin = tokio::task::spawn_blocking(|| tools::python_env("moto", REQUIREMENTS)).await??;
        let (dir, port) = (Scratch::new("moto")?, free_port());
        let mut command = Command::new(bin.join("moto_server"));
        command.args(["--host", "127.0.0.1", "--port", &port.to_string()]).current_dir(dir.path());
        command.env_clear().env("HOME", dir.path()).env("AWS_EC2_METADATA_DISABLED", "true");
        let mut process = Process::spawn("moto", command.env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false"))?;
        let mut moto = Self { url: format!("http://127.0.0.1:{port}"), owned: None };
        // The first call to EC2 loads it, which takes seconds.
        process.wait_ready(|| async { moto.call("ec2", &[("Action", "DescribeInstances")]).await.is_ok() }).await?;
        moto.owned = Some((process, dir));
        Ok(moto)
    }

    /// The value for `AWS_ENDPOINT_URL`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Makes a Query API call without a real signature, and returns the XML.
    pub async fn call(&self, service: &str, parameters: &[(&str, &str)]) -> Result<String> {
        // moto finds the service and the region in the credential's scope.
        let credential = format!("lab/20260101/{}/{service}/aws4_request", Self::REGION);
        let authorization = format!("AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders=host, Signature=0");
        let request = tls::client(None).post(&self.url).header("authorization", authorization).form(parameters);
        let response = request.send().await?;
        let (status, body) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "{service} {parameters:?}: {status} {body}");
        Ok(body)
    }

    /// Creates an IAM user that may do anything, and returns its key.
    pub async fn access_key(&self) -> Result<AccessKey> {
        let name = unique("user-");
        let user = ("UserName", name.as_str());
        self.call("iam", &[("Action", "CreateUser"), user]).await?;
        self.call("iam", &[("Action", "PutUserPolicy"), user, ("PolicyName", "all"), ("PolicyDocument", ALLOW_ALL)])
            .await?;
        let xml = self.call("iam", &[("Action", "CreateAccessKey"), user]).await?;
        let element = |name: &str| {
            let text = xml.split_once(&format!("<{name}>")).and_then(|(_, rest)| rest.split('<').next());
            text.map(str::to_owned).with_context(|| format!("moto sent no {name}"))
        };
        Ok(AccessKey { id: element("AccessKeyId")?, secret: element("SecretAccessKey")? })
    }

    /// While on, every call must be signed with an [`access_key`](Self::access_key), so seed first.
    /// Only for a moto of the caller's [own](Self::start).
    pub async fn check_signatures(&self, on: bool) -> Result<()> {
        ensure!(self.owned.is_some(), "other tests use this moto: take one from Moto::start");
        let unchecked_calls = if on { "0" } else { "inf" };
        let request = tls::client(None).post(format!("{}/moto-api/reset-auth", self.url));
        request.header("content-type", "text/plain").body(unchecked_calls).send().await?.error_for_status()?;
        Ok(())
    }
}
