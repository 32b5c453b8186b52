//! What each write does to the cloud.
//!
//! Recent writes are also laid over each new read, which may lag behind them. So applying a run of writes a second
//! time must change nothing.

use crate::change::{ClassicWrite, GroupWrite, Made, NetworkWrite, Write};
use crate::model::{Attributes, Classic, Cloud, Health, Listener, Network, SecurityGroup, TargetGroup};
use crate::wanted::{PRESERVE_CLIENT_IP, PROXY_PROTOCOL_V2, classic_defaults, network_defaults};

pub(crate) fn apply(cloud: &mut Cloud, balancer: &str, write: &Write, made: &Made) {
    match write {
        Write::Group(write) => on_group(cloud, write, made),
        Write::Classic(write) => on_classic(cloud, balancer, write, made),
        Write::Network(write) => on_network(cloud, balancer, write, made),
    };
}

/// These give `None` if the thing that was written to is not known.
fn on_group(cloud: &mut Cloud, write: &GroupWrite, made: &Made) -> Option<()> {
    let groups = &mut cloud.inventory.groups;
    match write {
        GroupWrite::Create { name, description, tags, .. } => {
            groups.entry(made.id.clone()).or_insert_with(|| SecurityGroup {
                id: made.id.clone(),
                name: name.clone(),
                description: description.clone(),
                tags: tags.clone(),
                ..SecurityGroup::default()
            });
        }
        GroupWrite::AddTags { id, tags } => groups.get_mut(id)?.tags.extend(tags.clone()),
        GroupWrite::Delete { id } => drop(groups.remove(id)),
        GroupWrite::Authorize { id, rules, .. } => {
            let group = groups.get_mut(id)?;
            for (rule, description) in rules {
                group.rules.entry(rule.clone()).or_insert_with(|| description.clone());
            }
        }
        GroupWrite::Revoke { id, rules, .. } => groups.get_mut(id)?.rules.retain(|rule, _| !rules.contains(rule)),
    }
    Some(())
}

fn on_classic(cloud: &mut Cloud, name: &str, write: &ClassicWrite, made: &Made) -> Option<()> {
    match write {
        ClassicWrite::Create { balancer, tags } => {
            let new = || Classic { dns_name: made.dns_name.clone(), ..(**balancer).clone() };
            cloud.inventory.classic.entry(name.to_owned()).or_insert_with(new);
            cloud.attributes.entry(name.to_owned()).or_insert_with(classic_defaults);
            cloud.tags.entry(name.to_owned()).or_insert_with(|| tags.clone());
        }
        ClassicWrite::Delete => drop(cloud.inventory.classic.remove(name)),
        ClassicWrite::SetAttributes(attributes) => cloud.attributes.get_mut(name)?.extend(attributes.clone()),
        ClassicWrite::AddTags(tags) => cloud.tags.get_mut(name)?.extend(tags.clone()),
        _ => edit_classic(cloud.inventory.classic.get_mut(name)?, write),
    }
    Some(())
}

fn edit_classic(classic: &mut Classic, write: &ClassicWrite) {
    match write {
        ClassicWrite::CreateListener(listener) => drop(classic.listeners.insert(listener.port, listener.clone())),
        ClassicWrite::DeleteListener(port) => {
            classic.listeners.remove(port);
            classic.listener_policies.remove(port);
        }
        ClassicWrite::SetCheck(check) => classic.check = check.clone(),
        ClassicWrite::SetGroups(groups) => classic.groups = groups.clone(),
        ClassicWrite::AttachSubnet(subnet) => drop(classic.subnets.insert(subnet.clone())),
        ClassicWrite::DetachSubnet(subnet) => drop(classic.subnets.remove(subnet)),
        ClassicWrite::CreatePolicy(policy) => drop(classic.policies.insert(policy.clone())),
        ClassicWrite::SetListenerPolicy { port, policy } => {
            drop(classic.listener_policies.insert(*port, vec![policy.clone()]))
        }
        ClassicWrite::SetBackendPolicies { node_port, policies } => {
            drop(classic.backend_policies.insert(*node_port, policies.clone()))
        }
        ClassicWrite::Register(ids) => classic.instances.extend(ids.iter().cloned()),
        ClassicWrite::Deregister(ids) => classic.instances.retain(|id| !ids.contains(id)),
        // The rest are not edits of this record. A listener's replacement is applied as its two calls.
        _ => {}
    }
}

fn on_network(cloud: &mut Cloud, name: &str, write: &NetworkWrite, made: &Made) -> Option<()> {
    match write {
        NetworkWrite::Create { balancer, tags } => {
            let Made { id: arn, dns_name } = made.clone();
            cloud.attributes.entry(arn.clone()).or_insert_with(network_defaults);
            cloud.tags.entry(arn.clone()).or_insert_with(|| tags.clone());
            cloud.listeners.entry(arn.clone()).or_default();
            let new = Network { arn, dns_name, state: "provisioning".to_owned(), ..(**balancer).clone() };
            cloud.inventory.network.entry(name.to_owned()).or_insert(new);
        }
        NetworkWrite::Delete { arn } => {
            cloud.inventory.network.retain(|_, network| network.arn != *arn);
            cloud.listeners.insert(arn.clone(), Default::default());
            link_target_groups(cloud, arn);
        }
        NetworkWrite::SetAttributes { arn, attributes } | NetworkWrite::SetGroupAttributes { arn, attributes } => {
            cloud.attributes.get_mut(arn)?.extend(attributes.clone());
        }
        NetworkWrite::SetGroups { groups, .. } => cloud.inventory.network.get_mut(name)?.groups = groups.clone(),
        NetworkWrite::SetSubnets { placements, .. } => {
            cloud.inventory.network.get_mut(name)?.placements = placements.clone()
        }
        NetworkWrite::CreateListener { arn, settings, .. } => {
            cloud
                .listeners
                .get_mut(arn)?
                .insert(settings.port, Listener { arn: made.id.clone(), settings: settings.clone() });
            link_target_groups(cloud, arn);
        }
        NetworkWrite::ModifyListener { arn, listener } => {
            cloud.listeners.get_mut(arn)?.insert(listener.settings.port, listener.clone());
            link_target_groups(cloud, arn);
        }
        NetworkWrite::DeleteListener { arn, listener } => {
            cloud.listeners.get_mut(arn)?.retain(|_, other| other.arn != listener.arn);
            link_target_groups(cloud, arn);
        }
        NetworkWrite::CreateTargetGroup { group, tags, .. } => {
            let arn = &made.id;
            cloud.attributes.entry(arn.clone()).or_insert_with(|| group_defaults(group));
            cloud.tags.entry(arn.clone()).or_insert_with(|| tags.clone());
            cloud.targets.entry(arn.clone()).or_default();
            let is_known = cloud.inventory.target_groups.get(&group.name).is_some_and(|known| known.arn == *arn);
            if !is_known {
                cloud
                    .inventory
                    .target_groups
                    .insert(group.name.clone(), TargetGroup { arn: arn.clone(), ..(**group).clone() });
            }
        }
        NetworkWrite::DeleteTargetGroup { arn } => cloud.inventory.target_groups.retain(|_, group| group.arn != *arn),
        NetworkWrite::SetCheck { arn, check } => {
            cloud.inventory.target_groups.values_mut().find(|group| group.arn == *arn)?.check = check.clone();
        }
        NetworkWrite::Register { arn, targets } => {
            let present = cloud.targets.get_mut(arn)?;
            for target in targets {
                present.entry(target.clone()).or_insert(Health::Unproven);
            }
        }
        NetworkWrite::Deregister { arn, targets } => {
            cloud.targets.get_mut(arn)?.retain(|target, _| !targets.contains(target))
        }
        NetworkWrite::AddTags { arn, tags } => cloud.tags.get_mut(arn)?.extend(tags.clone()),
    }
    Some(())
}

/// Makes the target groups say which of them this load balancer's listeners send to.
fn link_target_groups(cloud: &mut Cloud, balancer: &String) {
    let Some(listeners) = cloud.listeners.get(balancer) else { return };
    for group in cloud.inventory.target_groups.values_mut() {
        if listeners.values().any(|listener| listener.settings.target_group == group.arn) {
            group.balancers.insert(balancer.clone());
        } else {
            group.balancers.remove(balancer);
        }
    }
}

fn group_defaults(group: &TargetGroup) -> Attributes {
    let keeps_clients = group.shape.target_type == "instance" || group.shape.protocol.ends_with("UDP");
    [(PRESERVE_CLIENT_IP, keeps_clients), (PROXY_PROTOCOL_V2, false)]
        .map(|(key, on)| (key.to_owned(), on.to_string()))
        .into()
}
