//! What the choice of members rests on, besides the Nodes.

use std::collections::HashMap;
use std::net::IpAddr;

use ipnet::IpNet;
use mooring_core::Family;

use super::present::PresentMember;
use super::selector::NodeSelector;

pub struct Request<'a> {
    pub family: Family,
    pub selector: &'a NodeSelector,
    pub subnet_rule: SubnetRule<'a>,
    /// The ranges of the subnets that Nodes' addresses lie on, by id, as far as they are known.
    pub ranges: HashMap<&'a str, IpNet>,
    /// The members that the load balancer has now.
    pub present: Vec<PresentMember<'a>>,
    pub setting_names: SettingNames,
}

/// Which of a machine's addresses is its member.
pub enum SubnetRule<'a> {
    /// The one on this subnet. A machine that has none there is left out.
    Required(Subnet<'a>),
    /// The one on the first of these subnets that any machine is on, and else the Node's primary address, which the
    /// load balancer reaches through a router. The load balancer's own subnet comes last. With an empty list, every
    /// member is a primary address.
    Preferred(Vec<Subnet<'a>>),
}

#[derive(Clone, Copy, Debug)]
pub struct Subnet<'a> {
    pub id: &'a str,
    /// What messages call it.
    pub label: &'a str,
    /// Without a range, only the addresses that the cloud assigns to the subnet count as on it.
    pub range: Option<IpNet>,
}

/// What the cloud calls its settings, for messages.
#[derive(Clone, Copy, Debug)]
pub struct SettingNames {
    /// The source of [`Request::selector`].
    pub selector: &'static str,
    /// The source of [`SubnetRule::Required`].
    pub required_subnet: &'static str,
    /// The source of [`SubnetRule::Preferred`].
    pub preferred_subnet: &'static str,
}

impl<'a> Request<'a> {
    pub(super) fn required_subnet(&self) -> Option<Subnet<'a>> {
        match self.subnet_rule {
            SubnetRule::Required(subnet) => Some(subnet),
            SubnetRule::Preferred(_) => None,
        }
    }
}

impl Subnet<'_> {
    pub(super) fn contains(&self, ip: IpAddr) -> bool {
        self.range.is_some_and(|range| range.contains(&ip))
    }
}
