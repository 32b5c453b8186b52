//! One signed call in the Query protocol that EC2 and STS share, and what its errors mean.

use aws_lc_rs::{digest, hmac};
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use mooring_cloud::{Http, Trouble, TroubleKind};
use reqsign_aws_v4::{Credential, PercentEncodingMode, RequestSigner};
use reqsign_core::SignRequest;
use reqsign_core::crypto::CryptoProvider;

use crate::endpoint::Endpoint;
use crate::xml::{Malformed, Parsed, Xml};

const THROTTLED: [&str; 5] =
    ["RequestLimitExceeded", "Throttling", "ThrottlingException", "RequestThrottled", "EC2ThrottledException"];
const NOT_PERMITTED: [&str; 3] = ["UnauthorizedOperation", "AccessDenied", "AccessDeniedException"];
const CREDENTIALS_REJECTED: [&str; 6] =
    ["AuthFailure", "ExpiredToken", "RequestExpired", "InvalidClientTokenId", "InvalidToken", "SignatureDoesNotMatch"];
const LONGEST_MESSAGE: usize = 300;

/// A call's name and parameters, already encoded.
#[derive(Clone)]
pub(crate) struct Form {
    pub action: &'static str,
    body: String,
}

pub(crate) struct QueryClient {
    http: Http,
    pub endpoint: Endpoint,
    signer: RequestSigner,
    crypto: reqsign_core::Context,
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    /// The API's own error code. Empty if the API gave none.
    pub code: String,
    pub trouble: Trouble,
}

impl Form {
    pub(crate) fn new(action: &'static str, version: &str) -> Self {
        Self { action, body: format!("Action={action}&Version={version}") }
    }

    pub(crate) fn with(mut self, name: &str, value: &str) -> Self {
        self.body.extend(["&", name, "="]);
        self.body.extend(url::form_urlencoded::byte_serialize(value.as_bytes()));
        self
    }

    /// Adds `name.1`, `name.2` and so on.
    pub(crate) fn with_list(self, name: &str, values: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        (1..).zip(values).fold(self, |form, (number, value)| form.with(&format!("{name}.{number}"), value.as_ref()))
    }
}

impl QueryClient {
    pub(crate) fn new(http: Http, endpoint: Endpoint) -> Self {
        let signer = RequestSigner::new(&endpoint.signing_name, &endpoint.signing_region)
            .with_percent_encoding_mode(PercentEncodingMode::Double);
        Self { http, endpoint, signer, crypto: reqsign_core::Context::new().with_crypto(Ring) }
    }

    /// Sends once, and gives the body of a successful reply.
    pub(crate) async fn send(
        &self,
        form: &Form,
        headers: &[(&'static str, String)],
        credential: &Credential,
    ) -> Result<Bytes, Failure> {
        let unsigned = |error: &dyn std::error::Error| {
            Trouble::new(TroubleKind::Denied, format!("{} cannot be signed: {error}", form.action))
        };
        let body_hash = reqsign_core::hash::hex_sha256(&Ring, form.body.as_bytes()).map_err(|e| unsigned(&e))?;
        let request = Request::post(&self.endpoint.url)
            .header(http::header::CONTENT_TYPE, "application/x-www-form-urlencoded; charset=utf-8")
            .header("x-amz-content-sha256", body_hash);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let (mut head, body) = request.body(Bytes::from(form.body.clone())).map_err(|e| unsigned(&e))?.into_parts();
        self.signer.sign_request(&self.crypto, &mut head, Some(credential), None).await.map_err(|e| unsigned(&e))?;
        let reply = self.http.send(form.action, Request::from_parts(head, body)).await?;
        match reply.status() {
            StatusCode::OK => Ok(reply.into_body()),
            _ => Err(Failure::of_reply(form.action, &reply, credential)),
        }
    }
}

impl Failure {
    pub(crate) fn malformed(action: &str, fault: &Malformed) -> Self {
        Trouble::new(TroubleKind::BadReply, format!("the reply to {action} is not the API's own: {fault}")).into()
    }

    pub(crate) fn lacks_permission(&self) -> bool {
        NOT_PERMITTED.contains(&&*self.code)
    }

    pub(crate) fn rejects_credentials(&self) -> bool {
        CREDENTIALS_REJECTED.contains(&&*self.code)
    }

    fn of_reply(action: &str, reply: &Response<Bytes>, credential: &Credential) -> Self {
        let status = reply.status();
        let [code, mut message] =
            Xml::open(reply.body()).and_then(|(mut xml, _)| read_error(&mut xml)).unwrap_or_default();
        let code = brief(code.trim_start_matches("Client."));
        let kind = match status.as_u16() {
            _ if THROTTLED.contains(&&*code) => TroubleKind::Throttled,
            _ if NOT_PERMITTED.contains(&&*code) || CREDENTIALS_REJECTED.contains(&&*code) => TroubleKind::Denied,
            429 => TroubleKind::Throttled,
            401 | 403 => TroubleKind::Denied,
            500.. => TroubleKind::Unreachable,
            _ => TroubleKind::BadReply,
        };
        // A complaint about a signature quotes the request, session token included.
        for secret in credential.session_token.iter().chain([&credential.secret_access_key]) {
            message = message.replace(secret, "[hidden]");
        }
        let text = match code.is_empty() {
            true => format!("{action} got HTTP {status}, in a reply that is not the API's own"),
            false => format!("{action} failed with {code}: {}", brief(&message)),
        };
        Self { code, trouble: Trouble::new(kind, text) }
    }
}

impl From<Trouble> for Failure {
    fn from(trouble: Trouble) -> Self {
        Self { code: String::new(), trouble }
    }
}

/// EC2 puts the error in `Errors/Error`, and STS in `Error`.
fn read_error(xml: &mut Xml) -> Parsed<[String; 2]> {
    xml.record(|error: &mut [String; 2], xml, name| {
        match name {
            "Errors" => *error = xml.list(|xml| xml.fields(["Code", "Message"]))?.pop().unwrap_or_default(),
            "Error" => *error = xml.fields(["Code", "Message"])?,
            _ => {}
        }
        Ok(())
    })
}

/// The first line of a server's message, without the blob that differs on every denial.
pub(crate) fn brief(message: &str) -> String {
    let line = message.lines().next().unwrap_or_default();
    let line = line.split("Encoded authorization failure message").next().unwrap_or(line);
    line.trim().chars().filter(|c| !c.is_control()).take(LONGEST_MESSAGE).collect()
}

/// Gives the signer the same cryptography that TLS uses.
#[derive(Debug)]
struct Ring;

fn to_array<const N: usize>(bytes: impl AsRef<[u8]>) -> reqsign_core::Result<[u8; N]> {
    bytes.as_ref().try_into().map_err(|_| reqsign_core::Error::unexpected("a digest has the wrong length"))
}

impl CryptoProvider for Ring {
    fn sha1(&self, input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        to_array(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        to_array(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        to_array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        to_array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(status: u16, body: &str) -> Failure {
        let credential = Credential {
            secret_access_key: "s3cret".into(),
            session_token: Some("t0ken".into()),
            ..Default::default()
        };
        let reply = Response::builder().status(status).body(Bytes::from(body.to_owned())).unwrap();
        Failure::of_reply("Call", &reply, &credential)
    }

    fn ec2_error(code: &str, message: &str) -> String {
        format!("<Response><Errors><Error><Code>{code}</Code><Message>{message}</Message></Error></Errors></Response>")
    }

    #[test]
    fn the_code_decides_before_the_status() {
        for (status, body, kind) in [
            (503, ec2_error("RequestLimitExceeded", ""), TroubleKind::Throttled),
            (
                400,
                "<ErrorResponse><Error><Code>Throttling</Code></Error></ErrorResponse>".into(),
                TroubleKind::Throttled,
            ),
            (400, ec2_error("RequestExpired", ""), TroubleKind::Denied),
            (503, ec2_error("Unavailable", ""), TroubleKind::Unreachable),
            (404, "<html>Not Found</html>".into(), TroubleKind::BadReply),
        ] {
            assert_eq!(failure(status, &body).trouble.kind, kind, "{body}");
        }
    }

    #[test]
    fn messages_are_stable_and_hold_no_secret() {
        let denied = ec2_error("UnauthorizedOperation", "No. Encoded authorization failure message: 8f3a");
        assert_eq!(failure(403, &denied).trouble.to_string(), "Call failed with UnauthorizedOperation: No.");
        let quoted = ec2_error("SignatureDoesNotMatch", "token:t0ken\nmore");
        assert_eq!(failure(403, &quoted).trouble.to_string(), "Call failed with SignatureDoesNotMatch: token:[hidden]");
    }

    #[test]
    fn values_cannot_add_parameters() {
        assert_eq!(Form::new("A", "1").with_list("V", ["a&b=c"]).body, "Action=A&Version=1&V.1=a%26b%3Dc");
    }
}
