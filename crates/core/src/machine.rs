//! The facts that a provider reports about one machine.

use std::net::IpAddr;
use std::sync::Arc;

use crate::{Address, Named, Nic, NicKind, NodeAddress, StockRules};

/// A machine as its provider sees it. Build one with `..Machine::default()`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Machine {
    /// What goes into an empty `spec.providerID`.
    pub provider_id: String,
    /// What the cloud calls it, for people to read.
    pub name: String,
    /// It exists but does not run: powered off, suspended, shelved.
    pub stopped: bool,
    /// In attach order, with devices that the guest made last.
    pub nics: Vec<Nic>,
    /// Public addresses that belong to no NIC, such as Nova's access IPs.
    pub public_addresses: Vec<IpAddr>,
    /// Hostname and DNS entries, in the stock provider's order.
    pub names: Vec<NodeAddress>,
    /// Label values as the cloud spells them; the plan makes them valid.
    pub instance_type: Option<String>,
    pub zone: Option<String>,
    pub region: Option<String>,
    pub extra_labels: Vec<(String, String)>,
    /// Some labels could not be read this time, and asking again may bring them.
    pub labels_pending: bool,
    /// The agent in the guest that reports the addresses, if the cloud does not know them itself. Such reports
    /// arrive late and have gaps, so the plan is slower to believe that an address is absent.
    pub guest_agent: Option<&'static str>,
    /// What the operator should hear about, as whole sentences. Each becomes one Warning, so keep the text stable.
    pub notes: Vec<String>,
    /// What the provider's own config file says about this machine's addresses.
    pub stock_rules: Arc<StockRules>,
}

impl Machine {
    /// What to call the network that an address is on, or `None` if no NIC has the address.
    pub fn network_of(&self, ip: IpAddr) -> Option<String> {
        let (position, nic, address) = self.nics.iter().enumerate().find_map(|(position, nic)| {
            Some((position, nic, nic.addresses.iter().find(|address| address.ip == ip)?))
        })?;
        let network = nic.network.as_deref();
        // A network with only an id is a VPC, whose subnets say more.
        let names = [
            network.map(|network| network.name.as_str()),
            address.subnet.as_deref().map(Named::label),
            network.map(|network| network.id.as_str()),
        ];
        let name = names.into_iter().flatten().find(|name| !name.is_empty()).map(str::to_owned);
        let range = || address.range().filter(|range| range.prefix_len() < range.max_prefix_len());
        Some(name.or_else(|| range().map(|range| range.to_string())).unwrap_or_else(|| format!("NIC {position}")))
    }

    /// The addresses that could be a Node's, in a stable order.
    pub(crate) fn usable_ips(&self) -> Vec<IpAddr> {
        let mut ips = Vec::new();
        for nic in self.nics.iter().filter(|nic| nic.kind != NicKind::Guest) {
            let mut usable: Vec<&Address> = nic.addresses.iter().filter(|address| address.is_usable()).collect();
            usable.sort_by_key(|address| (address.public, !address.primary, address.ip));
            ips.extend(usable.iter().map(|address| address.ip));
        }
        ips.extend(&self.public_addresses);
        ips
    }

    pub(crate) fn shows(&self, ip: IpAddr) -> bool {
        let mut addresses = self.nics.iter().filter(|nic| nic.kind != NicKind::Guest).flat_map(|nic| &nic.addresses);
        addresses.any(|address| address.ip == ip && address.is_usable()) || self.public_addresses.contains(&ip)
    }
}
