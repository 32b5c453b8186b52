//! Why the API server did not reach a kubelet.
//!
//! The API server gives every failure to connect the same status, so only Go's wording tells them apart.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProbeFailure {
    /// Nothing answers at the Node's address.
    Unreachable(String),
    /// Something answers, with a certificate for other addresses.
    CertificateLacksAddress(String),
    /// Kubelet has no certificate yet, or one that the API server does not trust.
    CertificateUnusable(String),
    /// The user may not use the Node proxy.
    UserForbidden,
    /// Kubelet does not let the API server in.
    ApiServerForbidden(String),
    Other(String),
}

impl ProbeFailure {
    pub fn of_silence(seconds: u64) -> Self {
        Self::Unreachable(format!("no answer within {seconds} s"))
    }

    pub fn of_api_server(code: u16, message: &str) -> Self {
        let detail = message.strip_prefix("error trying to reach service: ").unwrap_or(message).to_owned();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        if code == 403 {
            Self::UserForbidden
        } else if says(&["certificate is valid for", "any IP SANs", "not valid for any names", "legacy Common Name"]) {
            Self::CertificateLacksAddress(detail)
        } else if says(&["x509: ", "tls: internal error"]) {
            Self::CertificateUnusable(detail)
        } else if says(&["dial tcp", "no preferred addresses", "address not allowed", "no such host"]) {
            Self::Unreachable(detail)
        } else {
            Self::Other(format!("{code}: {detail}"))
        }
    }

    /// `None` if the answer, although no good one, shows that kubelet was reached and let the API server in.
    pub fn of_kubelet(code: u16, message: &str) -> Option<Self> {
        match code {
            401 | 403 => Some(Self::ApiServerForbidden(message.to_owned())),
            500 if message.contains("healthz check failed") || message.starts_with(['[']) => None,
            _ => Some(Self::Other(format!("{code}: {message}"))),
        }
    }
}
