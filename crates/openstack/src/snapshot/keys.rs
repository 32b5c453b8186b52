//! Finds a Node's server in a saved listing, by the keys that Nova is searched by.

use mooring_cloud::{NodeQuery, Search};
use mooring_core::Machine;

use crate::ProviderId;
use crate::locate::{Target, short};

pub(super) fn search_for(node: &NodeQuery, region: Option<&str>) -> Search {
    let provider_id = node.provider_id.as_deref().filter(|id| !id.is_empty());
    // Without a cloud config, nothing says which region the listing is of.
    let region = region.or_else(|| ProviderId::parse(provider_id?)?.region);
    if provider_id.is_some_and(|id| !ProviderId::is_of_region(id, region)) {
        return Search::Foreign;
    }
    let target = match Target::new(node, region) {
        Ok(target) => target,
        Err(trouble) => return Search::BadProviderId(trouble),
    };
    let mut keys: Vec<String> = target.ids.iter().map(|id| format!("id {id}")).collect();
    if target.by_name {
        let name = node.name.to_ascii_lowercase();
        keys.extend([format!("name {name}"), format!("name {}", short(&name)), format!("short {name}")]);
    }
    Search::Keys(keys)
}

pub(super) fn keys_of(machine: &Machine) -> Vec<String> {
    let id = machine.provider_id.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    let name = machine.name.to_ascii_lowercase();
    vec![format!("id {id}"), format!("short {}", short(&name)), format!("name {name}")]
}
