//! Why a call to the API server failed.

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ApiError {
    #[error("the API server answered {code}: {message}")]
    Status { code: u16, message: String },
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the API server's reply cannot be read: {0}")]
    BadReply(String),
    #[error("this is a dry run")]
    DryRun,
    #[error("this replica's lease has run out")]
    NotLeader,
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the caller lacks a right or the object is missing, so that trying again soon would not help.
    pub(crate) fn is_denied_or_missing(&self) -> bool {
        matches!(self.code(), Some(401..=404))
    }

    /// Whether a list or watch began at a resourceVersion that the API server no longer has.
    pub(crate) fn is_expired_version(&self) -> bool {
        self.code() == Some(410)
    }

    pub(crate) fn from_kube(error: &kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Status { code: status.code, message: status.message.clone() },
            // These can quote a credential plugin's output or a whole object.
            kube::Error::Auth(_) => Self::Unreachable("the kubeconfig's credentials cannot be obtained".to_owned()),
            kube::Error::SerdeError(error) => Self::from_json(error),
            // One of ours, on its way back from kube's watcher.
            kube::Error::Service(inner) if let Some(ours) = inner.downcast_ref::<Self>() => ours.clone(),
            _ => Self::Unreachable(root_cause(error).to_string()),
        }
    }

    pub(crate) fn from_json(error: &serde_json::Error) -> Self {
        Self::BadReply(format!("not the expected JSON, at column {}", error.column()))
    }
}

fn root_cause(mut error: &dyn std::error::Error) -> &dyn std::error::Error {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error
}
