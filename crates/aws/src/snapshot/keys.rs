//! Finds a Node's instance in a saved listing, by the keys that EC2 is searched by.

use mooring_cloud::{NodeQuery, Search};
use mooring_core::{AddressType, Machine};

use crate::identity::{Identity, unreadable_provider_id};

pub(super) fn search_for(node: &NodeQuery, region: Option<&str>) -> Search {
    let identity = Identity::of(node);
    if region.is_some_and(|ours| identity.other_region(ours).is_some()) {
        return Search::Foreign;
    }
    match identity {
        Identity::Foreign => Search::Foreign,
        Identity::Unreadable => Search::BadProviderId(unreadable_provider_id(node)),
        Identity::ProviderId { id, .. } | Identity::Name { id: Some(id), .. } => Search::Keys(vec![id_key(id)]),
        Identity::Name { name, ip, .. } => {
            Search::Keys(ip.map(|ip| format!("ip {ip}")).into_iter().chain([format!("name {name}")]).collect())
        }
    }
}

pub(super) fn keys_of(machine: &Machine) -> Vec<String> {
    let first_nic = machine.nics.iter().take(1).flat_map(|nic| &nic.addresses);
    let ips =
        first_nic.filter(|address| address.primary && !address.public).map(|address| format!("ip {}", address.ip));
    let names = machine.names.iter().filter(|name| name.kind == AddressType::InternalDNS);
    [id_key(&machine.name)].into_iter().chain(ips).chain(names.map(|name| format!("name {}", name.address))).collect()
}

fn id_key(id: &str) -> String {
    format!("id {}", id.to_ascii_lowercase())
}
