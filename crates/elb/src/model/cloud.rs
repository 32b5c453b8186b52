//! One picture of the cloud, which all Services share.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use ipnet::IpNet;
use mooring_aws::api::Instance;

use super::classic::Classic;
use super::common::{Attributes, Tags};
use super::ec2::{Rule, SecurityGroup, Source, Subnet};
use super::network::{Health, Listener, Network, Target, TargetGroup};
use crate::names::is_balancer;

/// What a few listings tell, however many Services there are.
#[derive(Debug, Default)]
pub(crate) struct Inventory {
    /// The VPC's subnets and security groups, by id.
    pub subnets: BTreeMap<String, Subnet>,
    pub groups: BTreeMap<String, SecurityGroup>,
    /// The region's load balancers and target groups, by name.
    pub classic: BTreeMap<String, Classic>,
    pub network: BTreeMap<String, Network>,
    pub target_groups: BTreeMap<String, TargetGroup>,
}

/// The maps beside the inventory hold what costs a call for each item. Their keys are ARNs, and classic load
/// balancers' names. An item that is missing has not been read.
#[derive(Debug, Default)]
pub(crate) struct Cloud {
    pub inventory: Inventory,
    pub attributes: HashMap<String, Attributes>,
    pub tags: HashMap<String, Tags>,
    pub listeners: HashMap<String, BTreeMap<u16, Listener>>,
    /// A target that is draining counts as absent.
    pub targets: HashMap<String, BTreeMap<Target, Health>>,
    /// The Nodes' instances, by id.
    pub instances: HashMap<Arc<str>, Instance>,
    /// The rules that each load balancer needs on the Nodes' groups, by its name, as its last plan said.
    pub needed_rules: HashMap<String, BTreeSet<Rule>>,
}

impl Inventory {
    pub fn group_named(&self, name: &str) -> Option<&SecurityGroup> {
        self.groups.values().find(|group| group.name == name)
    }

    fn target_groups_of<'a>(&'a self, network: &'a Network) -> impl Iterator<Item = &'a TargetGroup> {
        self.target_groups.values().filter(|group| group.balancers.contains(&network.arn))
    }

    /// The names of the load balancers, of any kind and owner, that have this security group.
    pub fn users_of<'a>(&'a self, group: &'a str) -> impl Iterator<Item = &'a str> {
        let classic = self.classic.values().map(|classic| (&classic.name, &classic.groups));
        let network = self.network.values().map(|network| (&network.name, &network.groups));
        let users = classic.chain(network).filter(move |(_, groups)| groups.iter().any(|id| id == group));
        users.map(|(name, _)| name.as_str())
    }

    /// The ranges that the load balancer's own addresses lie in. `None` if one of its subnets is not known.
    pub fn ranges_of(&self, network: &Network) -> Option<Vec<IpNet>> {
        network.placements.iter().map(|placement| self.subnets.get(&placement.subnet)?.range).collect()
    }

    /// Whether the health checks of this load balancer come in through the rule.
    fn checks_through(&self, network: &Network, rule: &Rule) -> bool {
        let Source::Range(range) = &rule.source else { return false };
        let checks_its_port = |group: &TargetGroup| rule.is_for_port(group.check.port_number(group.shape.port));
        &*rule.protocol == "tcp"
            && self.ranges_of(network).is_none_or(|ranges| ranges.contains(range))
            && self.target_groups_of(network).any(checks_its_port)
    }
}

impl Cloud {
    /// Whether a load balancer other than `balancer` needs this rule on the Nodes' groups.
    ///
    /// The cloud speaks for one that has no plan: its Service is refused, has yet to be planned, or is not ours. It also
    /// shows the health checks that a plan has yet to move elsewhere.
    pub fn is_needed_elsewhere(&self, rule: &Rule, balancer: &str) -> bool {
        let has_no_plan = |name: &str| name != balancer && !self.needed_rules.contains_key(name);
        if self.needed_rules.iter().any(|(name, rules)| name != balancer && rules.contains(rule)) {
            return true;
        }
        if let Some(group) = rule.source_group() {
            // A Service's NLB is let in by ranges, so it would never revoke a rule that was kept for it.
            let is_a_service_s_nlb = |name: &str| is_balancer(name) && !self.inventory.classic.contains_key(name);
            return self.inventory.users_of(group).any(|user| has_no_plan(user) && !is_a_service_s_nlb(user));
        }
        let mut others = self.inventory.network.values().filter(|network| network.name != balancer);
        others.any(|network| self.inventory.checks_through(network, rule))
    }

    /// The target groups that it sends to. The listeners may tell of one before the inventory does.
    pub fn attached_groups<'a>(&'a self, network: &'a Network) -> impl Iterator<Item = &'a TargetGroup> {
        let listeners = self.listeners.get(&network.arn).into_iter().flat_map(BTreeMap::values);
        let in_use: Vec<&String> = listeners.map(|listener| &listener.settings.target_group).collect();
        let is_attached =
            move |group: &&TargetGroup| group.balancers.contains(&network.arn) || in_use.contains(&&group.arn);
        self.inventory.target_groups.values().filter(is_attached)
    }

    pub fn is_node_group(&self, group: &str) -> bool {
        self.instances.values().flat_map(|instance| &instance.enis).any(|eni| eni.groups.iter().any(|id| id == group))
    }

    /// Drops what was read of things that are gone.
    pub fn forget_deleted(&mut self) {
        let Inventory { classic, network, target_groups, .. } = &self.inventory;
        let mut keys: BTreeSet<&String> = classic.keys().collect();
        keys.extend(network.values().map(|network| &network.arn));
        keys.extend(target_groups.values().map(|group| &group.arn));
        self.attributes.retain(|key, _| keys.contains(key));
        self.tags.retain(|key, _| keys.contains(key));
        self.listeners.retain(|key, _| keys.contains(key));
        self.targets.retain(|key, _| keys.contains(key));
    }
}
