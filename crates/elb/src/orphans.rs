//! The cluster's load balancers and security groups that no Service leads to.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mooring_aws::api::{Api, Cluster};
use mooring_cloud::Trouble;
use mooring_cloud::load_balancer::{Orphan, Service};

use crate::model::Inventory;
use crate::names::{self, CLASSIC_GROUP_PREFIX, SERVICE_TAG};
use crate::observe::Observer;
use crate::read::{self, MOST_TAGGED_AT_ONCE};
use crate::wanted::is_for_other_controller;

/// For a load balancer whose tags may not be read.
const UNKNOWN_SERVICE: &str = "(unknown)";

/// A load balancer that has a Service's kind of name.
struct Suspect {
    name: String,
    /// What its tags are asked for by.
    key: String,
}

pub(crate) async fn find(observer: &Observer, services: &[Service]) -> Result<Vec<Orphan>, Trouble> {
    let cluster = observer.cluster(true).await?;
    observer.read_inventory(&cluster.vpc, Some(Duration::ZERO)).await?;
    let served = services.iter().filter(|service| !is_for_other_controller(service));
    let owned: BTreeSet<String> = served.map(names::balancer).collect();
    let is_suspect = |name: &String| names::is_balancer(name) && !owned.contains(name);

    let (mut orphans, classic, network) = {
        let inventory = &observer.state().cloud.inventory;
        let suspect =
            |name: &String, key: &String| is_suspect(name).then(|| Suspect { name: name.clone(), key: key.clone() });
        let classic: Vec<Suspect> = inventory.classic.keys().filter_map(|name| suspect(name, name)).collect();
        let network: Vec<Suspect> =
            inventory.network.values().filter_map(|each| suspect(&each.name, &each.arn)).collect();
        (named_by_groups(inventory, cluster), classic, network)
    };
    orphans.retain(|name, _| is_suspect(name));
    for (api, suspects) in [(Api::Classic, classic), (Api::Network, network)] {
        for batch in suspects.chunks(MOST_TAGGED_AT_ONCE) {
            let keys: Vec<&str> = batch.iter().map(|suspect| suspect.key.as_str()).collect();
            let tagged = match read::tags(&observer.session, api, &keys).await {
                Err(failure) if failure.lacks_permission() => break,
                result => result.map_err(|failure| failure.trouble)?,
            };
            for (key, tags) in tagged {
                let Some(Suspect { name, .. }) = batch.iter().find(|suspect| suspect.key == key) else { continue };
                match tags.get(SERVICE_TAG).filter(|_| cluster.has_tag_in(&tags)) {
                    Some(service) => orphans.insert(name.clone(), Orphan::new(name, service)),
                    None => orphans.remove(name),
                };
            }
        }
    }
    Ok(orphans.into_values().collect())
}

/// The load balancers that the cluster's security groups tell of, by name. This needs no right to read their tags.
fn named_by_groups(inventory: &Inventory, cluster: &Cluster) -> BTreeMap<String, Orphan> {
    let mut named = BTreeMap::new();
    for group in inventory.groups.values().filter(|group| cluster.has_tag_in(&group.tags)) {
        if let Some(name) = group.name.strip_prefix(CLASSIC_GROUP_PREFIX) {
            let id = if inventory.classic.contains_key(name) {
                name.to_owned()
            } else {
                format!("security group {}", group.id)
            };
            let service = names::service_of_group(&group.description).unwrap_or(UNKNOWN_SERVICE);
            named.insert(name.to_owned(), Orphan::new(id, service));
        }
        let owners = group.rules.values().filter_map(|description| names::owner_of_rule(description));
        for name in owners.filter(|&name| inventory.network.contains_key(name)) {
            named.entry(name.to_owned()).or_insert_with(|| Orphan::new(name, UNKNOWN_SERVICE));
        }
    }
    named
}
