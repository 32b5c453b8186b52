//! One signed call in the Query protocol that EC2, STS and Elastic Load Balancing share, and what its errors mean.

use std::error::Error;
use std::sync::Arc;
use std::time::SystemTime;

use aws_credential_types::Credentials as Keys;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use mooring_cloud::{Http, Origin, Refusal, RefusalKind, Trouble, TroubleKind};

use crate::clock::Clock;
use crate::endpoint::Endpoint;
use crate::xml::{Malformed, Parsed, Xml};

const THROTTLED: [&str; 6] = [
    "DependencyThrottle",
    "RequestLimitExceeded",
    "Throttling",
    "ThrottlingException",
    "RequestThrottled",
    "EC2ThrottledException",
];
const NOT_PERMITTED: [&str; 3] = ["UnauthorizedOperation", "AccessDenied", "AccessDeniedException"];
const CREDENTIALS_REJECTED: [&str; 9] = [
    "AuthFailure",
    "ExpiredToken",
    "RequestExpired",
    "InvalidClientTokenId",
    "InvalidToken",
    "SignatureDoesNotMatch",
    "RequestTimeTooSkewed",
    "InvalidIdentityToken",
    "ExpiredTokenException",
];
const LONGEST_MESSAGE: usize = 300;

/// A call's name and parameters, already encoded.
#[derive(Clone)]
pub struct Form {
    pub action: &'static str,
    body: String,
}

pub(crate) struct QueryClient {
    http: Http,
    pub endpoint: Endpoint,
    clock: Arc<Clock>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// The API's own error code. Empty if the API gave none.
    pub code: String,
    pub trouble: Trouble,
    /// Asking for less may work.
    pub is_too_large: bool,
}

impl Form {
    pub(crate) fn new(action: &'static str, version: &str) -> Self {
        Self { action, body: format!("Action={action}&Version={version}") }
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.body.extend(["&", name, "="]);
        self.body.extend(url::form_urlencoded::byte_serialize(value.as_bytes()));
        self
    }

    /// Adds `name.1`, `name.2` and so on.
    pub fn with_list(self, name: &str, values: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        (1..).zip(values).fold(self, |form, (number, value)| form.with(&format!("{name}.{number}"), value.as_ref()))
    }
}

impl QueryClient {
    pub(crate) fn new(http: Http, endpoint: Endpoint, clock: Arc<Clock>) -> Self {
        Self { http, endpoint, clock }
    }

    /// A client for another service, over the same connections and by the same clock.
    pub(crate) fn at(&self, endpoint: Endpoint) -> Self {
        Self::new(self.http.clone(), endpoint, self.clock.clone())
    }

    /// Gives a successful reply. It sends once, and once more if a wrong clock was the reason for a refusal.
    pub(crate) async fn send(
        &self,
        form: &Form,
        headers: &[(&'static str, String)],
        keys: &Keys,
    ) -> Result<Response<Bytes>, Failure> {
        let mut is_first_try = true;
        loop {
            let signed_at = self.clock.now();
            let request = self.signed(form, headers, keys, signed_at).map_err(|error| {
                Trouble::new(TroubleKind::Denied, format!("{} cannot be signed: {error}", form.action))
            })?;
            let reply = self.http.send(form.action, request).await.map_err(Failure::of_transport)?;
            if reply.status() == StatusCode::OK {
                return Ok(reply);
            }
            // A complaint about a signature quotes the request, session token included.
            let secrets = [keys.session_token().unwrap_or_default(), keys.secret_access_key()];
            let failure = Failure::of_reply(form.action, &reply, &secrets);
            let was_the_clock = failure.rejects_credentials() && self.clock.correct(reply.headers(), signed_at);
            if !(was_the_clock && is_first_try) {
                return Err(failure);
            }
            is_first_try = false;
        }
    }

    fn signed(
        &self,
        form: &Form,
        own_headers: &[(&'static str, String)],
        keys: &Keys,
        time: SystemTime,
    ) -> Result<Request<Bytes>, Box<dyn Error + Send + Sync>> {
        let Endpoint { url, signing_name, signing_region } = &self.endpoint;
        let identity = keys.clone().into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .name(signing_name)
            .region(signing_region)
            .time(time)
            .settings(SigningSettings::default())
            .build()?;
        let mut headers = vec![("content-type", "application/x-www-form-urlencoded; charset=utf-8")];
        headers.extend(own_headers.iter().map(|(name, value)| (*name, value.as_str())));
        let body = SignableBody::Bytes(form.body.as_bytes());
        let signable = SignableRequest::new("POST", url.as_str(), headers.iter().copied(), body)?;
        let (signature, _) = sign(signable, &parameters.into())?.into_parts();
        let mut request = Request::post(url);
        for (name, value) in headers.iter().copied().chain(signature.headers()) {
            request = request.header(name, value);
        }
        Ok(request.body(Bytes::from(form.body.clone()))?)
    }
}

impl Failure {
    pub(crate) fn malformed(action: &str, reply: &Response<Bytes>, fault: &Malformed) -> Self {
        let message = format!("the reply to {action} is not the API's own: {fault}");
        Trouble::new(TroubleKind::BadReply, message).with_origin(Origin::of(reply)).into()
    }

    pub fn lacks_permission(&self) -> bool {
        NOT_PERMITTED.contains(&&*self.code)
    }

    pub(crate) fn rejects_credentials(&self) -> bool {
        CREDENTIALS_REJECTED.contains(&&*self.code)
    }

    /// The API itself says that it is in trouble, as opposed to a gateway or the network.
    pub(crate) fn is_server_error(&self) -> bool {
        self.trouble.kind == TroubleKind::Unreachable && !self.code.is_empty()
    }

    /// Whether a write that failed so may take effect all the same.
    pub fn may_have_landed(&self) -> bool {
        matches!(self.trouble.kind, TroubleKind::Unreachable | TroubleKind::BadReply) && self.code.is_empty()
    }

    /// What it means as the failure of this write to EC2.
    pub(crate) fn into_refusal(self, action: &str) -> Refusal {
        if self.lacks_permission() {
            let fix = format!("allow ec2:{action} in the IAM policy");
            return Refusal::with_fix(RefusalKind::Forbidden, &self.trouble, &fix);
        }
        let is_about_the_call = self.trouble.kind == TroubleKind::BadReply && !self.code.is_empty();
        let kind = match is_about_the_call {
            true if self.code.ends_with(".NotFound") => RefusalKind::Outdated,
            true => RefusalKind::Rejected,
            false => RefusalKind::Outage,
        };
        Refusal::new(kind, self.trouble)
    }

    pub(crate) fn rejects_an_id(&self) -> bool {
        self.code.starts_with("InvalidInstanceID.")
    }

    /// The only reply that the HTTP client itself calls bad is one over its limit.
    fn of_transport(trouble: Trouble) -> Self {
        Self { is_too_large: trouble.kind == TroubleKind::BadReply, ..trouble.into() }
    }

    pub(crate) fn of_reply(action: &str, reply: &Response<Bytes>, secrets: &[&str]) -> Self {
        let status = reply.status();
        let ErrorReply { error: [code, mut message], request_id } =
            Xml::open(reply.body()).and_then(|(mut xml, _)| read_error(&mut xml)).unwrap_or_default();
        let code = brief(code.trim_start_matches("Client."));
        let kind = match &*code {
            code if THROTTLED.contains(&code) => TroubleKind::Throttled,
            code if NOT_PERMITTED.contains(&code) || CREDENTIALS_REJECTED.contains(&code) => TroubleKind::Denied,
            _ => TroubleKind::of_status(status),
        };
        for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
            message = message.replace(secret, "[hidden]");
        }
        let text = match code.is_empty() {
            true => format!("{action} got HTTP {status}, in a reply that is not the API's own"),
            false => format!("{action} failed with {code}: {}", brief(&message)),
        };
        let origin = Origin::of(reply).map(|origin| origin.with_request_id(&request_id));
        Self { code, trouble: Trouble::new(kind, text).with_origin(origin), is_too_large: false }
    }
}

impl From<Trouble> for Failure {
    fn from(trouble: Trouble) -> Self {
        Self { code: String::new(), trouble, is_too_large: false }
    }
}

#[derive(Default)]
struct ErrorReply {
    /// The code and the message.
    error: [String; 2],
    request_id: String,
}

/// EC2 puts the error in `Errors/Error`, and STS in `Error`.
fn read_error(xml: &mut Xml) -> Parsed<ErrorReply> {
    xml.record(|reply: &mut ErrorReply, xml, name| {
        match name {
            "Errors" => reply.error = xml.list(|xml| xml.fields(["Code", "Message"]))?.pop().unwrap_or_default(),
            "Error" => reply.error = xml.fields(["Code", "Message"])?,
            "RequestID" | "RequestId" => reply.request_id = xml.text()?,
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

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(status: u16, body: &str) -> Failure {
        let reply = Response::builder().status(status).body(Bytes::from(body.to_owned())).unwrap();
        Failure::of_reply("Call", &reply, &["t0ken", "s3cret"])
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
