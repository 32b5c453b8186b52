use std::collections::BTreeMap;

use bytes::Bytes;
use http::{Response, StatusCode};
use mooring_cloud::{Origin, Trouble, TroubleKind};
use serde::Deserialize;
use serde::de::IgnoredAny;

/// An error body is a sentence or two. Anything longer is some other server's page.
const BODY_LIMIT: usize = 16 * 1024;
const MESSAGE_LIMIT: usize = 300;

/// Why a call failed: no reply, a reply that cannot be read, or a status other than 2xx.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{trouble}")]
pub struct CallError {
    trouble: Trouble,
    status: Option<u16>,
    body: String,
    may_have_landed: bool,
}

impl CallError {
    /// `secret` is whatever the request carried that a reply must not bring into a log.
    pub(super) fn refused(call: &str, reply: &Response<Bytes>, secret: &str) -> Self {
        let status = reply.status();
        let body = String::from_utf8_lossy(&reply.body()[..reply.body().len().min(BODY_LIMIT)]).replace(secret, "***");
        let kind = match status {
            // OpenStack's own rate limits answer with it.
            StatusCode::PAYLOAD_TOO_LARGE => TroubleKind::Throttled,
            _ => TroubleKind::of_status(status),
        };
        let message = match explanation(&body) {
            Some(explanation) => format!("{call} got {status}: {explanation}"),
            None => format!("{call} got {status}, with a body that is not OpenStack's"),
        };
        // A gateway's 5xx says nothing of what the service did, and the service's own may come after the write.
        let may_have_landed = status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED;
        let trouble = Trouble::new(kind, message).with_origin(Origin::of(reply));
        Self { trouble, status: Some(status.as_u16()), body, may_have_landed }
    }

    /// The request was sent, or may have been, and no usable reply came.
    pub(super) fn unanswered(trouble: Trouble) -> Self {
        Self { may_have_landed: true, ..trouble.into() }
    }

    pub(crate) fn unreadable(call: &str, reply: &Response<Bytes>, error: &serde_json::Error) -> Self {
        // serde's own message can quote the reply, which may hold a token.
        let fault = if error.is_eof() { "is cut short" } else { "is not the JSON that OpenStack sends" };
        let trouble = Trouble::new(TroubleKind::BadReply, format!("the reply to {call} {fault}"));
        Self::unanswered(trouble.with_origin(Origin::of(reply)))
    }

    /// Whether a write may have taken effect, or may yet: it timed out, its connection broke, its reply cannot be
    /// read, or it got a 5xx other than 501. Otherwise it was refused, or was never sent, as after a failed login.
    pub fn may_have_landed(&self) -> bool {
        self.may_have_landed
    }

    /// The status with which the service refused the call. `None` for every other failure, a failed login included.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// The body of the refusal, or nothing.
    pub fn body(&self) -> &str {
        &self.body
    }

    /// Whether the body is a JSON object with this key, as a service's own error is and a proxy's page is not.
    pub fn is_fault(&self, key: &str) -> bool {
        serde_json::from_str::<BTreeMap<String, IgnoredAny>>(&self.body).is_ok_and(|body| body.contains_key(key))
    }

    pub fn trouble(&self) -> &Trouble {
        &self.trouble
    }
}

impl From<Trouble> for CallError {
    fn from(trouble: Trouble) -> Self {
        Self { trouble, status: None, body: String::new(), may_have_landed: false }
    }
}

impl From<CallError> for Trouble {
    fn from(error: CallError) -> Self {
        error.trouble
    }
}

/// The sentence in an error body. Octavia has it at the top; the others wrap it in an object named for the error.
fn explanation(body: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Fault {
        #[serde(alias = "faultstring", alias = "description")]
        message: String,
    }
    let wrapped = || serde_json::from_str::<BTreeMap<String, Fault>>(body).ok()?.into_values().next();
    let fault = serde_json::from_str::<Fault>(body).ok().or_else(wrapped)?;
    let words = fault.message.split_whitespace().collect::<Vec<_>>().join(" ");
    Some(words.chars().filter(|c| !c.is_control()).take(MESSAGE_LIMIT).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_server_error_leaves_open_whether_a_write_landed() {
        for (status, expected) in [(400, false), (409, false), (429, false), (500, true), (501, false), (504, true)] {
            let reply = Response::builder().status(status).body(Bytes::new()).unwrap();
            assert_eq!(CallError::refused("call", &reply, "token").may_have_landed(), expected, "{status}");
        }
    }

    #[test]
    fn each_service_s_error_is_quoted_without_the_secret() {
        for (body, ending) in [
            (r#"{"itemNotFound":{"code":404,"message":"No\nhunter2."}}"#, "No ***."),
            (r#"{"NeutronError":{"type":"PortNotFound","message":"No port.","detail":""}}"#, "No port."),
            (r#"{"faultcode":"Client","faultstring":"No pool.","debuginfo":null}"#, "No pool."),
            ("<html>hunter2</html>", "not OpenStack's"),
        ] {
            let reply = Response::builder().status(404).body(Bytes::from(body)).unwrap();
            let error = CallError::refused("call", &reply, "hunter2");
            assert!(error.to_string().ends_with(ending) && !error.body().contains("hunter2"), "{error}");
        }
    }
}
