//! Who else uses a load balancer. Its tags and its listeners' tell, since the others may be in other clusters.

use std::collections::BTreeSet;

use crate::model::{Listener, LoadBalancer};
use crate::names::{Names, SERVICE_PREFIX, internal_tag};

/// The Services on a load balancer, other than the one that asks.
pub(crate) struct Others<'a> {
    /// Each one's tag.
    tags: BTreeSet<&'a str>,
    balancer: &'a LoadBalancer,
}

impl<'a> Others<'a> {
    /// A listener's tag counts too, since the stock controller builds for a guest before it tags the load balancer.
    pub fn on(balancer: &'a LoadBalancer, listeners: &'a [Listener], names: &Names) -> Self {
        let tags = balancer.tags.iter().chain(listeners.iter().flat_map(Listener::tags));
        Self { tags: tags.filter(|tag| names.is_anothers(tag)).map(String::as_str).collect(), balancer }
    }

    pub fn count(&self) -> usize {
        self.tags.len()
    }

    pub fn are_none(&self) -> bool {
        self.tags.is_empty()
    }

    /// Only Mooring lets an internal Service be a guest, and it marks each.
    pub fn first_guest(&self, is_internal: bool) -> Option<&'a str> {
        let fits = |tag: &&str| self.balancer.tags.contains(&internal_tag(tag)) == is_internal;
        self.tags.iter().copied().find(fits)
    }
}

/// Whether a controller made it for some Service, so that it goes with its last user.
pub(crate) fn is_made_for_a_service(balancer: &LoadBalancer) -> bool {
    balancer.name.starts_with(SERVICE_PREFIX)
}
