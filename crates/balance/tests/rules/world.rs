//! Nodes on two subnets, and requests about them.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use mooring_balance::members::{NodeSelector, PresentMember, Request, SettingNames, Subnet, SubnetRule};
use mooring_cloud::load_balancer::{Backend, Wiring};
use mooring_core::{Address, AddressType, Family, Named, Nic, NodeAddress};

/// No machine is on `vips`.
const SUBNETS: [(&str, &str); 3] = [("workers", "10.1.0.0/24"), ("storage", "10.2.0.0/24"), ("vips", "10.9.0.0/24")];
static EVERY_NODE: LazyLock<NodeSelector> = LazyLock::new(NodeSelector::default);

pub fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

pub fn subnet(id: &'static str) -> Subnet<'static> {
    let range = SUBNETS.iter().find(|(known, _)| *known == id).map(|(_, range)| range.parse().unwrap());
    Subnet { id, label: id, range }
}

pub fn required(id: &'static str) -> SubnetRule<'static> {
    SubnetRule::Required(subnet(id))
}

pub fn preferred(ids: &[&'static str]) -> SubnetRule<'static> {
    SubnetRule::Preferred(ids.iter().copied().map(subnet).collect())
}

pub fn nic(address: &str) -> Nic {
    let ip = ip(address);
    let (id, _) = SUBNETS.into_iter().find(|(id, _)| subnet(id).range.unwrap().contains(&ip)).unwrap();
    let addresses = vec![Address { subnet: Some(Named::new(id, id)), ..Address::new(ip) }];
    Nic { id: format!("nic-{address}"), addresses, ..Nic::default() }
}

/// It has the label `name`, and a NIC for each address. It lists the addresses in this order.
pub fn node(name: &str, addresses: &[&str]) -> Backend {
    let labels = Arc::new(BTreeMap::from([("name".to_owned(), name.to_owned())]));
    let mut node = Backend::new(name.into(), labels, Wiring::Known(addresses.iter().copied().map(nic).collect()));
    node.addresses = addresses.iter().map(|address| NodeAddress::new(AddressType::InternalIP, address)).collect();
    node
}

pub fn unknown(mut node: Backend) -> Backend {
    node.wiring = Wiring::Unknown("the cloud is down".into());
    node
}

/// `present` holds each member's name and address.
pub fn request<'a>(subnet_rule: SubnetRule<'a>, present: &[(&'a str, &str)]) -> Request<'a> {
    let member = |&(name, address): &(&'a str, &str)| PresentMember { name, ip: Some(ip(address)), subnet: None };
    Request {
        family: Family::V4,
        selector: &EVERY_NODE,
        subnet_rule,
        ranges: SUBNETS.into_iter().map(|(id, range)| (id, range.parse().unwrap())).collect(),
        present: present.iter().map(member).collect(),
        setting_names: SettingNames {
            selector: "labels",
            required_subnet: "must-be-on",
            preferred_subnet: "own-subnet",
        },
    }
}
