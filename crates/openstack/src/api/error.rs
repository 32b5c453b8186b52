use std::collections::BTreeMap;

use bytes::Bytes;
use http::Response;
use mooring_cloud::{Trouble, TroubleKind};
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
}

impl CallError {
    /// `secret` is whatever the request carried that a reply must not bring into a log.
    pub(super) fn refused(call: &str, reply: &Response<Bytes>, secret: &str) -> Self {
        let status = reply.status();
        let body = String::from_utf8_lossy(&reply.body()[..reply.body().len().min(BODY_LIMIT)]).replace(secret, "***");
        let kind = match status.as_u16() {
            401 | 403 => TroubleKind::Denied,
            413 | 429 => TroubleKind::Throttled,
            500.. => TroubleKind::Unreachable,
            _ => TroubleKind::BadReply,
        };
        let message = match explanation(&body) {
            Some(explanation) => format!("{call} got {status}: {explanation}"),
            None => format!("{call} got {status}, with a body that is not OpenStack's"),
        };
        Self { trouble: Trouble::new(kind, message), status: Some(status.as_u16()), body }
    }

    pub(crate) fn unreadable(call: &str, error: &serde_json::Error) -> Self {
        // serde's own message can quote the reply, which may hold a token.
        let fault = if error.is_eof() { "is cut short" } else { "is not the JSON that OpenStack sends" };
        Trouble::new(TroubleKind::BadReply, format!("the reply to {call} {fault}")).into()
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
        Self { trouble, status: None, body: String::new() }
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
