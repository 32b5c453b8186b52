//! From what is wanted and what the cloud holds to the next changes, without any I/O.
//!
//! A plan holds only changes that can be made now, in any order. What has to wait for one of them is in the next.

mod classic;
mod classic_rules;
mod network;
mod network_rules;
mod node_groups;
mod own_group;
mod placements;
mod planner;
mod removal;
mod roster;
mod subnets;
mod target_groups;

use std::collections::BTreeSet;

use mooring_cloud::load_balancer::{Notice, Service};
use mooring_input::split_list;

use self::planner::Planner;
pub(crate) use self::planner::{Facts, Planned, Rights};
use crate::keys::LOOSE_PARTS;
use crate::model::Kind;
use crate::wanted::{Shape, Wanted};

/// With no `wanted`, the load balancer is to go. A plan for a person `lists_members`.
pub(crate) fn plan(facts: Facts<'_>, wanted: Option<&Wanted>, lists_members: bool) -> Planned {
    let mut planner = Planner::new(facts, noted_parts(&facts), lists_members);
    match wanted {
        Some(wanted) => {
            if let Err(refusal) = ensure(&mut planner, wanted) {
                planner.refuse(refusal);
            }
        }
        None => removal::remove_all(&mut planner),
    }
    planner.planned.summarise();
    planner.planned
}

fn ensure(planner: &mut Planner<'_>, wanted: &Wanted) -> Result<(), Notice> {
    let (inventory, name) = (&planner.facts.cloud.inventory, &planner.facts.names.balancer);
    let (has_classic, has_network) = (inventory.classic.contains_key(name), inventory.network.contains_key(name));
    let (exists, other_exists, other_kind) = match wanted.kind() {
        Kind::Classic => (has_classic, has_network, Kind::Network),
        Kind::Network => (has_network, has_classic, Kind::Classic),
    };
    if other_exists && !exists {
        let problem = format!("The Service has a {other_kind}, which cannot become a {}", wanted.kind());
        let fix = "put the annotation service.beta.kubernetes.io/aws-load-balancer-type back, and make a new Service for the other kind";
        return Err(Notice::failure(problem, fix));
    }
    if let Some(doubt) = wanted.doubts.first().filter(|_| !exists) {
        return Err(Notice { reason: Notice::SYNC_FAILED, ..doubt.clone() });
    }
    planner.planned.report.warnings.extend(wanted.warnings.iter().chain(&wanted.doubts).cloned());
    if other_exists {
        let problem =
            format!("The Service also has a {other_kind}, which is left as it is until the Service is deleted");
        planner.warn("LoadBalancerLeftOver", problem, "delete it in AWS once no client uses it");
    }
    planner.planned.report.reads_labels = !wanted.selector.is_empty();
    match &wanted.shape {
        Shape::Classic(shape) => classic::ensure(planner, wanted, shape),
        Shape::Network(shape) => network::ensure(planner, wanted, shape),
    }
}

/// Anyone who may edit the Service can write the annotation, so it counts only for what could be the Service's own.
fn noted_parts(facts: &Facts<'_>) -> BTreeSet<String> {
    let noted = split_list(facts.service.annotations.get(LOOSE_PARTS).map_or("", String::as_str));
    let plausible = noted.filter(|part| part.starts_with("sg-") || part.starts_with(&facts.names.prefix));
    plausible.map(str::to_owned).chain(facts.remembered_parts.iter().cloned()).collect()
}

/// Has the annotation brought up to date, which the controller does before it makes any change.
pub(crate) fn note_loose_parts(service: &Service, planned: &mut Planned) {
    let parts: Vec<&str> = planned.loose_parts.iter().map(String::as_str).collect();
    let value = (!parts.is_empty()).then(|| parts.join(","));
    if value.as_ref() != service.annotations.get(LOOSE_PARTS) {
        planned.report.annotations.insert(LOOSE_PARTS, value);
    }
}
