//! What both kinds of load balancer have.

use std::collections::BTreeMap;
use std::fmt;

use mooring_aws::api::instance_id_of;
use mooring_cloud::load_balancer::Backend;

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

/// As the API spells it.
pub(crate) fn scheme(is_internal: bool) -> &'static str {
    if is_internal { "internal" } else { "internet-facing" }
}

pub(crate) fn instance_id(node: &Backend) -> Option<&str> {
    instance_id_of(node.provider_id.as_deref()?)
}
