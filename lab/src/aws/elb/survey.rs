//! Works out where traffic would get through, since no packets flow.

use ipnet::IpNet;
use serde_json::Value;

use super::account::target_group_of;
use super::{Account, Classic, Instances, Network, SecurityRule, TargetGroup};
use crate::aws::query::{Tags, number, text};
use crate::aws::{Eni, Instance};
use crate::balancers::{Flow, Survey};

impl Account {
    pub(in crate::aws) fn survey(&self, instances: &Instances) -> Survey {
        let mut survey = Survey::default();
        for (id, group) in &self.groups {
            survey.parts.insert(format!("the security group {id}: {} {:?}", group.name, group.tags));
            survey.parts.extend(group.rule_list().iter().map(|rule| format!("a rule of {id}: {rule}")));
            let of_classic = self.classic.values().flat_map(|classic| &classic.groups);
            let mut attached = of_classic.chain(self.network.values().flat_map(|network| &network.groups));
            if group.made.is_some() && !attached.any(|other| other == id) {
                survey.unused.insert(id.clone());
            }
        }
        for (name, classic) in &self.classic {
            survey.parts.insert(format!("the classic load balancer {name}: {classic:?}"));
            survey.flows.extend(self.classic_flows(classic, instances));
        }
        for network in self.network.values() {
            survey.parts.insert(format!("the network load balancer {network:?}"));
            for (&port, listener) in &network.listeners {
                let reached = self.reached_through(network, port, listener, instances);
                survey.flows.extend(reached.into_iter().map(|instance| flow(&network.tags, port, instance)));
            }
        }
        for (arn, TargetGroup { settings, targets, attributes, tags, .. }) in &self.target_groups {
            survey.parts.insert(format!("the target group {settings} {:?} {attributes:?} {tags:?}", targets.keys()));
            if self.balancers_of(arn).is_empty() {
                survey.unused.insert(arn.clone());
            }
        }
        self.survey_routes(instances, &mut survey);
        survey
    }

    fn classic_flows(&self, classic: &Classic, instances: &Instances) -> Vec<Flow> {
        let mut flows = Vec::new();
        for (&port, listener) in &classic.listeners {
            let is_let_in = |eni: &Eni| {
                let is_own_group = |source: &str| classic.groups.iter().any(|group| group == source);
                self.allows(&eni.groups, "tcp", number(&listener["InstancePort"]), is_own_group)
            };
            if self.allows(&classic.groups, "tcp", port, |_| true) {
                let members = classic.instances.iter().filter_map(|id| instances.get(id));
                let reached = members.filter(|instance| instance.first_eni().is_some_and(is_let_in));
                flows.extend(reached.map(|instance| flow(&classic.tags, port, instance)));
            }
        }
        flows
    }

    /// A target counts if its ENI lets in both clients and the health checks from every subnet.
    fn reached_through<'a>(
        &self,
        network: &Network,
        port: u16,
        listener: &Value,
        instances: &'a Instances,
    ) -> Vec<&'a Instance> {
        let protocol = if listener["Protocol"] == "UDP" { "udp" } else { "tcp" };
        if !network.groups.is_empty() && !self.allows(&network.groups, protocol, port, |_| true) {
            return Vec::new();
        }
        let group = &self.target_groups[target_group_of(listener)];
        let own_ranges: Vec<IpNet> = network.subnets().into_iter().map(|id| self.subnets[id].range).collect();
        let reached = |(id, node_port): &(String, u16)| {
            let (instance, eni) = target(id, instances)?;
            let check_port = text(&group.settings["HealthCheckPort"]).parse().unwrap_or(*node_port);
            let is_checked = own_ranges.iter().all(|own| {
                let covers = |source: &str| source.parse::<IpNet>().is_ok_and(|range| range.contains(own));
                self.allows(&eni.groups, "tcp", check_port, covers)
            });
            let is_client = |source: &str| source.parse::<IpNet>().is_ok_and(|range| !own_ranges.contains(&range));
            (is_checked && self.allows(&eni.groups, protocol, *node_port, is_client)).then_some(instance)
        };
        group.targets.keys().filter_map(reached).collect()
    }

    fn allows(&self, groups: &[String], protocol: &str, port: u16, is_source: impl Fn(&str) -> bool) -> bool {
        let covers = |rule: &SecurityRule| {
            rule.ports.is_none_or(|(from, to)| rule.protocol == protocol && (from..=to).contains(&port.into()))
        };
        let mut rules = groups.iter().filter_map(|id| self.groups.get(id)).flat_map(|group| group.rules.keys());
        rules.any(|rule| covers(rule) && is_source(&rule.source))
    }
}

/// `id` is an instance's, or an address.
fn target<'a>(id: &str, instances: &'a Instances) -> Option<(&'a Instance, &'a Eni)> {
    let Ok(address) = id.parse() else {
        let instance = instances.get(id)?;
        return Some((instance, instance.first_eni()?));
    };
    let mut enis = instances.values().flat_map(|instance| instance.enis.iter().map(move |eni| (&**instance, eni)));
    enis.find(|(_, eni)| eni.addresses.contains(&address))
}

fn flow(tags: &Tags, port: u16, instance: &Instance) -> Flow {
    let service = tags.get("kubernetes.io/service-name").and_then(|name| name.rsplit('/').next());
    Flow { service: service.unwrap_or_default().to_owned(), port, machine: instance.private_dns_name.clone() }
}
