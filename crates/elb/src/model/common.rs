//! What both kinds of load balancer have.

use std::collections::BTreeMap;
use std::fmt;

pub(crate) type Tags = BTreeMap<String, String>;
/// By the API's keys. A classic load balancer's are paths, such as `AccessLog.Enabled`.
pub(crate) type Attributes = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Classic,
    Network,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Classic => "classic load balancer",
            Self::Network => "network load balancer",
        })
    }
}
