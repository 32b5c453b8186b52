//! The security groups of the load balancer itself.

use std::collections::BTreeSet;

use mooring_balance::annotations::IGNORED;
use mooring_cloud::load_balancer::{Notice, Protocol};

use super::planner::{Facts, Planner};
use crate::change::GroupWrite;
use crate::model::{Kind, Rule, SecurityGroup, Source};
use crate::names::NETWORK_GROUP_DESCRIPTION;
use crate::wanted::Wanted;

/// A summary names no more rules than this.
const RULES_NAMED: usize = 3;

/// The groups that a load balancer should have.
pub(super) struct Groups {
    /// The first is the one that the Nodes let in. Empty while its own is being made.
    pub ids: Vec<String>,
    /// They let clients in, so the load balancer can be switched to them.
    pub are_ready: bool,
}

pub(super) fn ensure(planner: &mut Planner<'_>, wanted: &Wanted, extra: &[String]) -> Result<Groups, Notice> {
    let inventory = &planner.facts.cloud.inventory;
    if let Some(id) = wanted.groups.iter().chain(extra).find(|id| !inventory.groups.contains_key(*id)) {
        let problem = format!("There is no security group {id} in {}", planner.facts.cluster.vpc);
        return Err(Notice::failure(
            problem,
            "correct the annotation security-groups or extra-security-groups, or ElbSecurityGroup in the cloud config",
        ));
    }
    let mut groups = Groups { ids: wanted.groups.clone(), are_ready: true };
    if groups.ids.is_empty() {
        let Some(own) = find(planner.facts, wanted.kind()) else {
            create(planner, wanted);
            return Ok(Groups { ids: Vec::new(), are_ready: false });
        };
        ensure_tags(planner, own)?;
        groups = Groups { ids: vec![own.id.clone()], are_ready: ensure_rules(planner, wanted, own) };
    } else if !wanted.allows_every_client() && wanted.kind() == Kind::Classic {
        let problem = "The source ranges have no effect, since the load balancer has a supplied security group, which is never edited";
        planner.warn(IGNORED, problem, "limit the clients in that group");
    }
    let mut seen = BTreeSet::new();
    groups.ids.extend_from_slice(extra);
    groups.ids.retain(|id| seen.insert(id.clone()));
    Ok(groups)
}

/// The group that was made for the Service's load balancer of this kind.
pub(super) fn find<'a>(facts: Facts<'a>, kind: Kind) -> Option<&'a SecurityGroup> {
    let inventory = &facts.cloud.inventory;
    if kind == Kind::Classic {
        return inventory.group_named(&facts.names.classic_group());
    }
    let attached = inventory.network.get(&facts.names.balancer).into_iter().flat_map(|network| &network.groups);
    let mut attached = attached.filter_map(|id| inventory.groups.get(id));
    inventory
        .group_named(&facts.names.network_group())
        .or_else(|| attached.find(|group| is_under_other_name(facts, group)))
}

/// Whether it could be the Service's own from a time when `--cluster-name`, which goes into the name, was another.
pub(super) fn is_under_other_name(facts: Facts<'_>, group: &SecurityGroup) -> bool {
    let is_supplied = facts
        .service
        .annotations
        .iter()
        .any(|(key, value)| key.ends_with("security-groups") && value.contains(&group.id));
    group.description == NETWORK_GROUP_DESCRIPTION
        && group.name.starts_with(&facts.names.prefix)
        && facts.cluster.has_tag_in(&group.tags)
        && !is_supplied
}

fn create(planner: &mut Planner<'_>, wanted: &Wanted) {
    let Facts { names, cluster, .. } = planner.facts;
    let (name, description) = match wanted.kind() {
        Kind::Classic => (names.classic_group(), names.classic_group_description()),
        Kind::Network => (names.network_group(), NETWORK_GROUP_DESCRIPTION.to_owned()),
    };
    let mut tags = wanted.tags.clone();
    tags.extend(cluster.tags());
    planner.change(
        format!("create the security group {name}"),
        GroupWrite::Create { name, description, vpc: cluster.vpc.clone(), tags },
    );
}

fn ensure_tags(planner: &mut Planner<'_>, group: &SecurityGroup) -> Result<(), Notice> {
    let mut tags = planner.facts.cluster.tags();
    if let Some((key, value)) =
        tags.iter().find(|&(key, value)| group.tags.get(key).is_some_and(|other| other != value))
    {
        let problem = format!("The load balancer's security group {} has another value in the tag {key}", group.id);
        return Err(Notice::failure(problem, format!("set the tag to {value} if the group is this cluster's")));
    }
    tags.retain(|key, _| !group.tags.contains_key(key));
    if !tags.is_empty() {
        planner
            .change(format!("tag the security group {}", group.id), GroupWrite::AddTags { id: group.id.clone(), tags });
    }
    Ok(())
}

/// Returns whether none is missing.
fn ensure_rules(planner: &mut Planner<'_>, wanted: &Wanted, group: &SecurityGroup) -> bool {
    let mut rules = BTreeSet::new();
    for &range in &wanted.source_ranges {
        rules.insert(Rule::path_mtu(Source::Range(range)));
        rules.extend(
            planner.facts.service.ports.iter().map(|port| Rule::port(protocol_name(port.protocol), port.port, range)),
        );
    }
    let surplus = group.rules.keys().filter(|rule| !rules.contains(rule)).cloned().collect();
    let is_complete = authorize(planner, group, rules.into_iter().map(|rule| (rule, String::new())).collect(), false);
    revoke(planner, group, surplus, false);
    is_complete
}

/// As a rule spells it.
pub(super) fn protocol_name(protocol: Protocol) -> &'static str {
    if protocol == Protocol::Udp { "udp" } else { "tcp" }
}

/// Adds those of the rules that the group lacks, under any description. Returns whether it lacks none.
pub(super) fn authorize(
    planner: &mut Planner<'_>,
    group: &SecurityGroup,
    mut rules: Vec<(Rule, String)>,
    is_shared: bool,
) -> bool {
    rules.retain(|(rule, _)| !group.rules.contains_key(rule));
    if rules.is_empty() {
        return true;
    }
    let summary = format!("allow {} in {}", in_words(rules.iter().map(|(rule, _)| rule)), group.id);
    planner.change(summary, GroupWrite::Authorize { id: group.id.clone(), rules, is_shared });
    false
}

pub(super) fn revoke(planner: &mut Planner<'_>, group: &SecurityGroup, rules: Vec<Rule>, is_shared: bool) {
    if !rules.is_empty() {
        let summary = format!("revoke {} in {}", in_words(rules.iter()), group.id);
        planner.change(summary, GroupWrite::Revoke { id: group.id.clone(), rules, is_shared });
    }
}

fn in_words<'a>(rules: impl ExactSizeIterator<Item = &'a Rule>) -> String {
    let more = rules.len().saturating_sub(RULES_NAMED);
    let named = rules.take(RULES_NAMED).map(Rule::to_string).collect::<Vec<_>>().join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}
