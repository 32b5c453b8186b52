//! What each write does to the cloud. The listeners are those of the first load balancer.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::*;
use crate::model::*;

pub struct Cloud {
    pub state: Observed,
    made: u8,
}

fn remove<T>(list: &mut Vec<T>, is_it: impl Fn(&T) -> bool) -> T {
    list.remove(list.iter().position(is_it).expect("what is deleted exists"))
}

/// Octavia stores another subnet for a member unchecked, and ovn then loses that member.
fn set_members(pool: &mut Pool, members: Vec<Member>) {
    for new in &members {
        let old = pool.members.iter().find(|old| (old.ip(), old.protocol_port) == (new.ip(), new.protocol_port));
        assert!(old.is_none_or(|old| old.subnet_id == new.subnet_id), "a batch changes the subnet of {old:?}");
    }
    pool.members = members;
}

impl Cloud {
    pub fn new(state: Observed) -> Self {
        Self { state, made: 0 }
    }

    pub fn pool(&mut self, id: &str) -> &mut Pool {
        self.pools().find(|pool| pool.id == id).expect("the pool exists")
    }

    pub fn pools(&mut self) -> impl Iterator<Item = &mut Pool> {
        self.state.listeners.iter_mut().filter_map(|listener| listener.default_pool.as_mut())
    }

    fn listener(&mut self, id: &str) -> &mut Listener {
        self.state.listeners.iter_mut().find(|listener| listener.id == id).expect("the listener exists")
    }

    fn monitor(&mut self, id: &str) -> &mut Option<Monitor> {
        let mut slots = self.pools().map(|pool| &mut pool.healthmonitor);
        slots.find(|slot| slot.as_ref().is_some_and(|monitor| monitor.id == id)).expect("the monitor exists")
    }

    pub fn apply(&mut self, write: Write) {
        self.made = self.made.wrapping_add(1);
        match write {
            Write::CreateBalancer(new) => self.create_balancer(*new),
            Write::TagBalancer { tags, .. } => self.state.balancers[0].tags = tags,
            Write::DeleteBalancer { id, cascade } => self.delete_balancer(&id, cascade),
            Write::CreateListener { listener, .. } => {
                assert!(self.state.listeners.iter().all(|old| old.socket() != listener.socket()), "the port is taken");
                self.state.listeners.push(*listener);
            }
            Write::UpdateListener { id, settings } => {
                let old = &mut self.listener(&id).settings;
                let mut merged = serde_json::to_value(&old).unwrap();
                merged
                    .as_object_mut()
                    .unwrap()
                    .append(serde_json::to_value(settings).unwrap().as_object_mut().unwrap());
                *old = serde_json::from_value(merged).unwrap();
            }
            Write::DeleteListener { id } => {
                let listener = remove(&mut self.state.listeners, |listener| listener.id == id);
                self.state.idle_pools.extend(listener.default_pool);
            }
            Write::CreatePool { listener, pool } => {
                assert!(self.listener(&listener).default_pool.replace(*pool).is_none())
            }
            Write::UpdatePool { id, method, persistence } => {
                let pool = self.pool(&id);
                pool.lb_algorithm = method.unwrap_or(pool.lb_algorithm.clone());
                pool.session_persistence = persistence.unwrap_or(pool.session_persistence.clone());
            }
            Write::DeletePool { id } => {
                self.state.idle_pools.retain(|pool| pool.id != id);
                self.state
                    .listeners
                    .iter_mut()
                    .for_each(|listener| drop(listener.default_pool.take_if(|pool| pool.id == id)));
            }
            Write::SetMembers { pool, members } => set_members(self.pool(&pool), members),
            Write::AddMember { pool, member } => self.pool(&pool).members.push(*member),
            Write::DeleteMember { pool, id } => drop(remove(&mut self.pool(&pool).members, |member| member.id == id)),
            Write::CreateMonitor { pool, monitor } => {
                assert!(self.pool(&pool).healthmonitor.replace(monitor).is_none())
            }
            Write::UpdateMonitor { id, settings } => self.monitor(&id).as_mut().unwrap().settings = settings,
            Write::DeleteMonitor { id } => *self.monitor(&id) = None,
            other => self.apply_in_neutron(other),
        }
        self.give_ids();
        self.assert_provider_can_build();
    }

    fn assert_provider_can_build(&self) {
        let state = &self.state;
        let subnets = state.listeners.iter().flat_map(Listener::members).filter_map(|member| member.subnet_id.as_ref());
        let segments: BTreeSet<_> = subnets.filter_map(|id| state.subnets.get(id)?.segment_id.as_ref()).collect();
        assert!(segments.len() < 2, "Neutron refuses a port that spans segments");

        let is_ovn = state.balancers.first().is_some_and(|balancer| balancer.provider == "ovn");
        let pools = state.listeners.iter().filter_map(|listener| listener.default_pool.as_ref());
        for monitor in pools.filter_map(|pool| pool.healthmonitor.as_ref()).filter(|_| is_ovn) {
            assert!(["TCP", "UDP-CONNECT"].contains(&&*monitor.kind), "ovn has no {} monitor", monitor.kind);
        }
    }

    fn apply_in_neutron(&mut self, write: Write) {
        let (id, state) = (format!("neutron-{}", fastrand::u64(..)), &mut self.state);
        let assert_free = |port: &Option<String>, ips: &[FloatingIp]| {
            assert!(port.is_none() || ips.iter().all(|ip| ip.port_id != *port), "the port has a floating IP");
        };
        match write {
            Write::CreateFloatingIp(new) => {
                assert_free(&new.port, &state.floating_ips);
                state.floating_ips.push(FloatingIp {
                    id,
                    floating_ip_address: new.address.unwrap_or(IpAddr::from([203, 0, 113, self.made])),
                    floating_network_id: new.network,
                    port_id: new.port,
                    description: new.description,
                });
            }
            Write::MoveFloatingIp { id, port } => {
                assert_free(&port, &state.floating_ips);
                state.floating_ips.iter_mut().find(|ip| ip.id == id).unwrap().port_id = port;
            }
            Write::DeleteFloatingIp { id } => drop(remove(&mut state.floating_ips, |ip| ip.id == id)),
            Write::CreateSecurityGroup { name, .. } => {
                let egress = Rule { id: "egress".into(), direction: "egress".into(), ..Rule::default() };
                state.security_groups.push(SecurityGroup {
                    id,
                    name,
                    security_group_rules: vec![egress],
                    ..Default::default()
                });
            }
            Write::DeleteSecurityGroup { id } => {
                assert!(state.ports.iter().all(|port| !port.security_groups.contains(&id)), "the group is in use");
                remove(&mut state.security_groups, |group| group.id == id);
            }
            Write::CreateRule { rule, .. } => {
                let rules = &mut state.security_groups[0].security_group_rules;
                assert!(rules.iter().all(|old| !old.is_equivalent(&rule)), "the rule exists");
                rules.push(Rule { id, ..rule });
            }
            Write::DeleteRule { id } => {
                drop(remove(&mut state.security_groups[0].security_group_rules, |rule| rule.id == id))
            }
            Write::SetPortInGroup { port, group, is_member } => {
                let groups = &mut state.ports.iter_mut().find(|known| known.id == port).unwrap().security_groups;
                groups.retain(|id| *id != group);
                groups.extend(is_member.then_some(group));
            }
            other => unreachable!("{other:?} is Octavia's"),
        }
    }

    fn create_balancer(&mut self, new: NewLoadBalancer) {
        let subnet = new.vip_subnet_id.unwrap_or("workers".into());
        let free = || self.state.subnets[&subnet].cidr.hosts().nth(100 + usize::from(self.made % 100));
        self.state.balancers.push(LoadBalancer {
            id: format!("{:x}", self.made),
            name: new.name,
            provider: new.provider,
            tags: new.tags,
            vip_address: new.vip_address.or_else(free),
            vip_port_id: new.vip_port_id.or(Some(format!("vip-{}", self.made))),
            vip_subnet_id: Some(subnet),
            vip_network_id: new.vip_network_id,
            flavor_id: new.flavor_id,
            availability_zone: new.availability_zone,
            ..LoadBalancer::default()
        });
        self.state.listeners = new.listeners;
    }

    fn delete_balancer(&mut self, id: &str, cascade: bool) {
        let state = &mut self.state;
        if state.balancers[0].id == id {
            assert!(cascade || (state.listeners.is_empty() && state.idle_pools.is_empty()), "it has children");
            (state.listeners, state.idle_pools) = Default::default();
        }
        let port = remove(&mut state.balancers, |balancer| balancer.id == id).vip_port_id;
        state.floating_ips.iter_mut().filter(|ip| ip.port_id == port).for_each(|ip| ip.port_id = None);
    }

    fn give_ids(&mut self) {
        let give = |id: &mut String| {
            if id.is_empty() {
                *id = format!("octavia-{}", fastrand::u64(..));
            }
        };
        self.state.listeners.iter_mut().for_each(|listener| give(&mut listener.id));
        for pool in self.pools() {
            give(&mut pool.id);
            pool.healthmonitor.iter_mut().for_each(|monitor| give(&mut monitor.id));
            pool.members.iter_mut().for_each(|member| give(&mut member.id));
            let sockets: std::collections::HashSet<_> =
                pool.members.iter().map(|member| (member.ip(), member.protocol_port)).collect();
            assert_eq!(sockets.len(), pool.members.len(), "a member is listed twice");
        }
    }
}
