//! moto, a simulator of AWS.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};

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
        let (status, body) = self.send(service, parameters).await?;
        ensure!(status == 200, "{service} {parameters:?}: {status} {body}");
        Ok(body)
    }

    /// As [`call`](Self::call), but it gives the status of a refusal too.
    pub async fn send(&self, service: &str, parameters: &(impl Serialize + ?Sized)) -> Result<(u16, String)> {
        let response = self.post(service).form(parameters).send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    }

    /// Has ACM issue one, and returns its ARN.
    pub async fn certificate(&self) -> Result<String> {
        let request = self.post("acm").header("x-amz-target", "CertificateManager.RequestCertificate");
        let request = request.header("content-type", "application/x-amz-json-1.1");
        let reply: Value = request.json(&json!({"DomainName": "web.example.com"})).send().await?.json().await?;
        reply["CertificateArn"].as_str().map(str::to_owned).context("moto sent no CertificateArn")
    }

    fn post(&self, service: &str) -> reqwest::RequestBuilder {
        // moto finds the service and the region in the credential's scope.
        let credential = format!("lab/20260101/{}/{service}/aws4_request", Self::REGION);
        let authorization = format!("AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders=host, Signature=0");
        tls::client(None).post(&self.url).header("authorization", authorization)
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
