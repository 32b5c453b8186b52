//! What `node-ip` is asked, and what it needs to know of the host.

use std::collections::BTreeMap;
use std::net::IpAddr;

use mooring_core::{Family, Machine, Policy};

#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub policy: &'a Policy,
    /// The Node's labels, which choose its pool.
    pub labels: &'a BTreeMap<String, String>,
    /// An address that the chosen interface must route to.
    pub toward: Option<IpAddr>,
    pub dual_stack: bool,
    /// The choice that the environment file holds.
    pub earlier: &'a [IpAddr],
}

/// One reading of a host's interfaces and routes.
pub trait HostNetwork {
    /// The host with its NICs in the order of their routes, where the default route of `leading` counts before the other
    /// family's. An interface that holds an address `in_use` counts even if it is down.
    fn machine(&self, leading: Family, in_use: &[IpAddr]) -> Machine;

    /// The name of the interface that has a family's best default route.
    fn default_interface(&self, family: Family) -> Option<&str>;

    /// The name of the interface that routes to [`Question::toward`].
    fn interface_toward(&self) -> Option<&str>;
}

impl Question<'_> {
    pub(super) fn policy_sets_families(&self) -> bool {
        self.policy.families_for(self.labels).is_some()
    }

    /// Whether the value must have an address of each family.
    pub(super) fn wants_pair(&self) -> bool {
        let names_both = |listed: &[Family]| listed.is_empty() || Family::BOTH.iter().all(|each| listed.contains(each));
        self.dual_stack || self.policy.families_for(self.labels).is_some_and(names_both)
    }
}
