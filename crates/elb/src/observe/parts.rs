//! The parts of one load balancer that the inventory does not show.

use std::collections::BTreeSet;

use crate::model::Cloud;
use crate::names::Names;
use crate::read::Part;
use crate::wanted::{Shape, Wanted};

/// Each with its key.
pub(crate) fn parts_of(wanted: &Wanted, names: &Names<'_>, cloud: &Cloud) -> Vec<(Part, String)> {
    let mut parts = Vec::new();
    let mut add = |kinds: &[Part], key: &String| parts.extend(kinds.iter().map(|&part| (part, key.clone())));
    let inventory = &cloud.inventory;
    match &wanted.shape {
        Shape::Classic(_) => {
            if let Some(classic) = inventory.classic.get(&names.balancer) {
                add(&[Part::ClassicAttributes, Part::ClassicTags], &classic.name);
            }
        }
        Shape::Network(shape) => {
            let named = shape
                .ports
                .iter()
                .filter_map(|port| inventory.target_groups.get(&names.target_group(port.port, &port.group)));
            let mut groups: BTreeSet<&String> = named.map(|group| &group.arn).collect();
            if let Some(network) = inventory.network.get(&names.balancer) {
                add(&[Part::NetworkAttributes, Part::NetworkTags, Part::Listeners], &network.arn);
                groups.extend(cloud.attached_groups(network).map(|group| &group.arn));
            }
            for arn in groups {
                add(&[Part::Targets, Part::NetworkTags], arn);
                if !shape.group_attributes.is_empty() {
                    add(&[Part::GroupAttributes], arn);
                }
            }
        }
    }
    parts
}
