//! An instance, with only what a load balancer needs of it.

use std::net::IpAddr;

use mooring_core::parse_ip;

use crate::instance;
use crate::translate::{carries_ip, slot};

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Instance {
    pub id: String,
    pub is_running: bool,
    pub zone: String,
    pub vpc: String,
    /// The ids of the clusters that its tags name.
    pub clusters: Vec<String>,
    pub has_legacy_tag: bool,
    /// By network card, then device index.
    pub enis: Vec<Eni>,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Eni {
    pub id: String,
    pub vpc: String,
    pub subnet: String,
    /// Its primary private address.
    pub address: Option<IpAddr>,
    /// The ids of its security groups.
    pub groups: Vec<String>,
}

impl Instance {
    /// `None` if its record cannot be trusted.
    pub(crate) fn of(record: &instance::Instance) -> Option<Self> {
        let mut enis: Vec<_> = record.network_interfaces.iter().filter(|eni| carries_ip(eni)).collect();
        let has_unknown_order = enis.iter().any(|eni| eni.attachment.unreadable_index.is_some());
        if has_unknown_order || record.unreadable_field().is_some() {
            return None;
        }
        enis.sort_by_key(|eni| slot(eni));
        Some(Self {
            id: record.instance_id.clone(),
            is_running: record.state.name == "running",
            zone: record.placement.availability_zone.clone(),
            vpc: record.vpc_id.clone(),
            clusters: record.clusters.clone(),
            has_legacy_tag: record.has_legacy_tag,
            enis: enis.into_iter().map(Eni::of).collect(),
        })
    }
}

impl Eni {
    fn of(record: &instance::Eni) -> Self {
        Self {
            id: record.network_interface_id.clone(),
            vpc: record.vpc_id.clone(),
            subnet: record.subnet_id.clone(),
            address: parse_ip(&record.private_ip_address),
            groups: record.groups.clone(),
        }
    }
}
