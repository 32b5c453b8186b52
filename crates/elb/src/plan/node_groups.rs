//! Which security groups stand between a load balancer and its Nodes.

use std::collections::{BTreeMap, BTreeSet};

use super::planner::{Facts, Planner};
use super::roster::Roster;
use crate::model::SecurityGroup;
use crate::names::{CLASSIC_GROUP_PREFIX, owner_of_rule};

pub(super) struct NodeGroups<'a> {
    /// One group of each ENI that takes traffic, by id.
    pub to_open: BTreeMap<&'a str, &'a SecurityGroup>,
    /// No other group has a target behind it, so rules there can go.
    pub are_all: bool,
}

/// The lowest wins, and the first field that differs decides. So rules stay where they are.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank<'a> {
    lacks_own_rules: bool,
    lacks_any_balancer_rules: bool,
    id: &'a str,
}

/// `has_other_targets` says that the load balancer has targets besides the chosen ones.
pub(super) fn find<'a>(planner: &mut Planner<'a>, roster: &Roster<'a>, has_other_targets: bool) -> NodeGroups<'a> {
    let mut found = NodeGroups { to_open: BTreeMap::new(), are_all: !has_other_targets };
    let inventory = &planner.facts.cloud.inventory;
    for ids in roster.chosen().map(|choice| &choice.eni.groups).collect::<BTreeSet<_>>() {
        let Some(groups) = ids.iter().map(|id| inventory.groups.get(id)).collect::<Option<Vec<_>>>() else {
            planner.planned.not_found = Some(ids.join(","));
            found.are_all = false;
            continue;
        };
        found.to_open.extend(choose(planner, groups).map(|group| (group.id.as_str(), group)));
    }
    found
}

/// One group is enough, since an ENI lets in what any of its groups does.
fn choose<'a>(planner: &mut Planner<'a>, mut groups: Vec<&'a SecurityGroup>) -> Option<&'a SecurityGroup> {
    let facts = planner.facts;
    let is_tagged = |group: &&SecurityGroup| facts.cluster.has_tag_in(&group.tags);
    let has_tagged = groups.iter().any(is_tagged);
    if has_tagged {
        groups.retain(is_tagged);
    }
    if groups.len() < 2 {
        return groups.pop();
    }
    let best = groups.iter().copied().min_by_key(|group| rank(facts, group))?;
    let ids = groups
        .iter()
        .map(|group| group.id.as_str())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect::<Vec<_>>()
        .join(", ");
    let (reason, tag) = ("LoadBalancerNodeGroupAmbiguous", facts.cluster.tag_key());
    if has_tagged {
        let problem =
            format!("Some Nodes have several security groups with the cluster's tag: {ids}. Rules go into {}", best.id);
        planner.warn(reason, problem, format!("leave the tag {tag} on one of them"));
    } else if rank(facts, best).lacks_any_balancer_rules {
        // Any of them may be shared with machines that are none of the cluster's business.
        let problem = format!(
            "Some Nodes are not opened to the load balancer, since none of their security groups has the cluster's tag: {ids}"
        );
        planner.warn(reason, problem, format!("put the tag {tag} on one of them"));
        return None;
    }
    Some(best)
}

fn rank<'a>(facts: Facts<'_>, group: &'a SecurityGroup) -> Rank<'a> {
    let owners = group.rules.iter().filter_map(|(rule, description)| {
        let source = rule.source_group().and_then(|id| facts.cloud.inventory.groups.get(id));
        source.and_then(|source| source.name.strip_prefix(CLASSIC_GROUP_PREFIX)).or_else(|| owner_of_rule(description))
    });
    let owners: Vec<&str> = owners.collect();
    Rank {
        lacks_own_rules: !owners.contains(&&*facts.names.balancer),
        lacks_any_balancer_rules: owners.is_empty(),
        id: &group.id,
    }
}
