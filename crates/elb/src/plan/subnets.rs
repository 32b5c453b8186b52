//! Which subnets a load balancer lies in.

use std::collections::{BTreeMap, BTreeSet};

use mooring_aws::api::{CLUSTER_TAG_PREFIX, is_edge_zone};
use mooring_cloud::load_balancer::Notice;

use super::planner::Facts;
use crate::model::Subnet;
use crate::wanted::Wanted;

/// AWS builds no load balancer in a subnet with fewer.
pub(super) const FREE_ADDRESSES_NEEDED: u32 = 8;
const ANNOTATION: &str = "The annotation service.beta.kubernetes.io/aws-load-balancer-subnets";

/// The lowest wins, and the first field that differs decides.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank<'a> {
    lacks_role_tag: bool,
    lacks_cluster_tag: bool,
    is_unused: bool,
    is_full: bool,
    is_needlessly_public: bool,
    id: &'a str,
}

/// For a load balancer that is yet to be made.
pub(super) fn for_new<'a>(facts: Facts<'a>, wanted: &Wanted) -> Result<Vec<&'a Subnet>, Notice> {
    let subnets = choose(facts, wanted, &BTreeSet::new())?;
    if subnets.is_empty() {
        let (kind, more) = if wanted.is_internal {
            ("", "")
        } else {
            (" with a route to an internet gateway", ", or make the Service internal")
        };
        let problem = format!("{} has no subnet{kind} that the cluster may use", facts.cluster.vpc);
        let fix = format!("tag one with {}, name one in the annotation subnets{more}", facts.cluster.tag_key());
        return Err(Notice::failure(problem, fix));
    }
    Ok(subnets)
}

/// At most one in each zone: those of the annotation in its order, or else the best by zone. `present` are those that
/// the load balancer has.
pub(super) fn choose<'a>(
    facts: Facts<'a>,
    wanted: &Wanted,
    present: &BTreeSet<String>,
) -> Result<Vec<&'a Subnet>, Notice> {
    if wanted.subnets.is_empty() {
        return Ok(discover(facts, wanted.is_internal, present));
    }
    let mut subnets: Vec<&Subnet> = Vec::new();
    for name in &wanted.subnets {
        let is_named = |subnet: &&Subnet| subnet.id == *name || subnet.tags.get("Name") == Some(name);
        let found: Vec<&Subnet> = facts.cloud.inventory.subnets.values().filter(is_named).collect();
        let [subnet] = found[..] else {
            let how_many = if found.is_empty() { "no subnet" } else { "several subnets" };
            let problem = format!("{ANNOTATION} has {name:.100?}, which names {how_many} of {}", facts.cluster.vpc);
            return Err(Notice::failure(problem, "write the subnet's id"));
        };
        if subnets.iter().any(|earlier| earlier.zone == subnet.zone) {
            return Err(Notice::failure(
                format!("{ANNOTATION} has two subnets in {}", subnet.zone),
                "keep one of them",
            ));
        }
        subnets.push(subnet);
    }
    Ok(subnets)
}

fn discover<'a>(facts: Facts<'a>, is_internal: bool, present: &BTreeSet<String>) -> Vec<&'a Subnet> {
    let all = &facts.cloud.inventory.subnets;
    let is_ours = |subnet: &Subnet| facts.cluster.has_tag_in(&subnet.tags);
    let is_unclaimed = |subnet: &Subnet| !subnet.tags.keys().any(|key| key.starts_with(CLUSTER_TAG_PREFIX));
    let mut candidates: Vec<&Subnet> = all.values().filter(|subnet| is_ours(subnet) || is_unclaimed(subnet)).collect();
    if candidates.is_empty() {
        let fallback = facts.config.fallback_subnet.as_ref().or(facts.cluster.own_subnet.as_ref());
        candidates.extend(fallback.and_then(|id| all.get(id)));
    }
    candidates
        .retain(|subnet| (is_internal || subnet.is_public) && subnet.range.is_some() && !is_edge_zone(&subnet.zone));

    let role_tag = if is_internal { "kubernetes.io/role/internal-elb" } else { "kubernetes.io/role/elb" };
    let is_new = present.is_empty();
    candidates.sort_by_key(|subnet| Rank {
        lacks_role_tag: !subnet.tags.contains_key(role_tag),
        lacks_cluster_tag: !is_ours(subnet),
        is_unused: !present.contains(&subnet.id),
        is_full: is_new && subnet.free_addresses < FREE_ADDRESSES_NEEDED,
        is_needlessly_public: is_new && is_internal && subnet.is_public,
        id: &subnet.id,
    });
    let mut best = BTreeMap::new();
    for subnet in candidates {
        best.entry(&subnet.zone).or_insert(subnet);
    }
    best.into_values().collect()
}
