//! Where a failure came from, as the cloud's operators ask to be told.

use std::fmt;

use http::Response;
use mooring_input::printable;

/// OpenStack's, Nova's older one, and those of AWS.
const REQUEST_ID_HEADERS: [&str; 4] =
    ["x-openstack-request-id", "x-compute-request-id", "x-amzn-requestid", "x-amz-request-id"];
/// Real ids have about 40 characters.
const LONGEST_REQUEST_ID: usize = 128;

/// The server that was called, and its name for the request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// Host and port.
    pub endpoint: String,
    pub request_id: Option<String>,
}

impl Origin {
    pub fn at(endpoint: &str) -> Self {
        Self { endpoint: printable(endpoint).into_owned(), request_id: None }
    }

    /// `None` for a reply that did not come through [`Http`](crate::Http).
    pub fn of<B>(reply: &Response<B>) -> Option<Self> {
        let header = REQUEST_ID_HEADERS.iter().find_map(|name| reply.headers().get(*name)?.to_str().ok());
        Some(reply.extensions().get::<Self>()?.clone().with_request_id(header.unwrap_or_default()))
    }

    /// An empty or overlong id changes nothing.
    #[must_use]
    pub fn with_request_id(mut self, id: &str) -> Self {
        if (1..=LONGEST_REQUEST_ID).contains(&id.len()) {
            self.request_id = Some(printable(id).into_owned());
        }
        self
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "endpoint {}", self.endpoint)?;
        self.request_id.iter().try_for_each(|id| write!(f, ", request id {id}"))
    }
}
