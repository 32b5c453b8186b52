//! Brings a load balancer's listeners, pools and monitors in line with the blueprint.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use mooring_core::parse_range;

use super::blueprint::{Blueprint, FORWARDED_FOR, SOURCE_IP};
use super::planner::Planner;
use super::pool_members::MemberContext;
use crate::change::Write;
use crate::members::Membership;
use crate::model::{Listener, ListenerSettings, LoadBalancer, Monitor, Pool, Status};

impl Planner<'_> {
    /// Returns whether every listener exists with its source ranges, so that clients may be let in.
    pub(super) fn reconcile_listeners(
        &mut self,
        balancer: &LoadBalancer,
        blueprint: &Blueprint,
        membership: &Membership,
        is_reachable: bool,
    ) -> bool {
        let (wanted, observed) = (self.wanted, self.observed);
        let context =
            MemberContext { vip_subnet: balancer.vip_subnet_id.as_ref(), drain: &membership.drain, is_reachable };
        let before = self.changes.len();
        let mut is_ready = true;
        let mut unproven = None;
        for goal in &blueprint.listeners {
            let socket = goal.socket();
            match observed.listeners.iter().find(|listener| listener.socket() == socket) {
                None => {
                    let listener = Box::new(Listener { default_pool: None, ..goal.clone() });
                    let write = Write::CreateListener { balancer: balancer.id.clone(), listener };
                    self.push(write, format!("create the listener for {socket}"));
                    is_ready = false;
                }
                Some(listener) if !self.may_change(listener) => self.warn_of_foreign_listener(listener),
                Some(listener) if listener.protocol != goal.protocol && !self.is_certificate_proven(goal) => {
                    if let Some((pool, goal)) = listener.default_pool.as_ref().zip(goal.default_pool.as_ref()) {
                        self.reconcile_members(pool, &goal.members, context, &socket);
                    }
                    unproven = Some(goal);
                    is_ready = false;
                }
                // Octavia refuses the new one while the old one holds the port.
                Some(listener) if listener.protocol != goal.protocol => {
                    self.delete_listener(listener);
                    is_ready = false;
                }
                Some(listener) => {
                    self.warn_of_failed_parts(listener);
                    self.reconcile_pool(listener, goal, context);
                    let settings = listener_changes(listener, &goal.settings);
                    is_ready &= settings.allowed_cidrs.is_none();
                    if settings != ListenerSettings::default() {
                        let write = Write::UpdateListener { id: listener.id.clone(), settings };
                        self.push(write, format!("update the listener for {socket}"));
                    }
                    self.renew_certificate(listener, goal);
                }
            }
        }
        if let Some(goal) = unproven {
            self.try_certificate(balancer, goal, blueprint);
        }
        let is_dropped =
            |listener: &&Listener| blueprint.listeners.iter().all(|goal| goal.socket() != listener.socket());
        for listener in observed.listeners.iter().filter(is_dropped) {
            if !wanted.has_marked(listener) {
                self.warn_of_foreign_listener(listener);
            } else if !self.is_still_proof(listener, blueprint) {
                self.delete_listener(listener);
            }
        }
        if membership.drain.depends_on_present_members() {
            self.keep_last_pools(before);
        }
        for pool in observed.idle_pools.iter().filter(|pool| wanted.names.is_child("pool", &pool.name)) {
            self.push(
                Write::DeletePool { id: pool.id.clone() },
                format!("delete {}, which no listener uses", pool.name),
            );
        }
        is_ready
    }

    /// Takes back the deletions of pools from the change `first` on, if no member would outlive them. New pools could
    /// not be filled.
    fn keep_last_pools(&mut self, first: usize) {
        let own = self.observed.listeners.iter().filter(|listener| self.may_change(listener));
        let pools = own.filter_map(|listener| listener.default_pool.as_ref()).filter(|pool| !pool.members.is_empty());
        let deletions: Vec<_> = pools.map(|pool| Write::DeletePool { id: pool.id.clone() }).collect();
        let is_planned = |deletion: &Write| self.changes[first..].iter().any(|change| change.write == *deletion);
        if deletions.iter().all(is_planned) {
            self.changes.retain(|change| !deletions.contains(&change.write));
            let problem = "The old pools stay until some Node's member address is known";
            self.warn("LoadBalancerMemberUnknown", problem, "run mooring explain on this Service to see why none is");
        }
    }

    /// The pool goes first, with its members and monitor, since it would outlive its listener.
    pub(super) fn delete_listener(&mut self, listener: &Listener) {
        let socket = listener.socket();
        match &listener.default_pool {
            Some(pool) => self.push(Write::DeletePool { id: pool.id.clone() }, format!("delete the pool for {socket}")),
            None => self
                .push(Write::DeleteListener { id: listener.id.clone() }, format!("delete the listener for {socket}")),
        }
    }

    fn warn_of_foreign_listener(&mut self, listener: &Listener) {
        if self.belongs_to_others(listener) {
            return;
        }
        let problem =
            format!("The listener for {} was not made for this Service, and is left as it is", listener.socket());
        let fix =
            format!("delete the listener {}, or tag it {} to hand it over", listener.id, self.wanted.names.balancer);
        self.warn("LoadBalancerListenerForeign", problem, fix);
    }

    fn warn_of_failed_parts(&mut self, listener: &Listener) {
        if let Some(part) = first_failed_part(listener) {
            let problem = format!("The {part} for {} is in ERROR", listener.socket());
            self.warn("LoadBalancerPartFailed", problem, "delete it, and a new one is made");
        }
    }

    fn reconcile_pool(&mut self, listener: &Listener, goal: &Listener, context: MemberContext<'_>) {
        let (socket, Some(goal)) = (goal.socket(), &goal.default_pool) else { return };
        let pool = match &listener.default_pool {
            Some(pool) if pool.protocol == goal.protocol => pool,
            Some(_) => return self.delete_listener(listener),
            None => {
                let pool = Box::new(Pool { members: Vec::new(), healthmonitor: None, ..goal.clone() });
                let write = Write::CreatePool { listener: listener.id.clone(), pool };
                return self.push(write, format!("create the pool for {socket}"));
            }
        };
        // A monitor that asks the wrong port, or cannot get through, takes every member down.
        let wanted_kind = goal.healthmonitor.as_ref().map(|monitor| &monitor.kind);
        let obsolete = pool.healthmonitor.as_ref().filter(|old| wanted_kind != Some(&old.kind));
        if let Some(monitor) = obsolete {
            self.push(Write::DeleteMonitor { id: monitor.id.clone() }, format!("delete the monitor for {socket}"));
        }
        let members_are_right = self.reconcile_members(pool, &goal.members, context, &socket);
        if let Some(monitor) = goal.healthmonitor.as_ref().filter(|_| obsolete.is_none()) {
            self.reconcile_monitor(pool, monitor, members_are_right && context.is_reachable, &socket);
        }

        let method = Some(goal.lb_algorithm.clone()).filter(|method| *method != pool.lb_algorithm);
        // Persistence by cookie can only have been set by hand, and no Service setting speaks against it.
        let has_affinity = pool.session_persistence.as_ref().is_some_and(|persistence| persistence.kind == SOURCE_IP);
        let persistence =
            (has_affinity != goal.session_persistence.is_some()).then(|| goal.session_persistence.clone());
        if method.is_some() || persistence.is_some() {
            let write = Write::UpdatePool { id: pool.id.clone(), method, persistence };
            self.push(write, format!("update the pool for {socket}"));
        }
    }

    fn reconcile_monitor(&mut self, pool: &Pool, goal: &Monitor, may_start: bool, socket: &str) {
        match &pool.healthmonitor {
            None if may_start => {
                let write = Write::CreateMonitor { pool: pool.id.clone(), monitor: goal.clone() };
                self.push(write, format!("create the {} monitor for {socket}", goal.kind));
            }
            Some(old) if monitor_differs(old, goal) => {
                let write = Write::UpdateMonitor { id: old.id.clone(), settings: goal.settings.clone() };
                self.push(write, format!("update the monitor for {socket}"));
            }
            _ => {}
        }
    }
}

/// As in `pool 7`.
fn first_failed_part(listener: &Listener) -> Option<String> {
    if listener.provisioning_status == Status::Error {
        return Some(format!("listener {}", listener.id));
    }
    let pool = listener.default_pool.as_ref()?;
    if pool.provisioning_status == Status::Error {
        return Some(format!("pool {}", pool.id));
    }
    if let Some(monitor) = &pool.healthmonitor
        && monitor.provisioning_status == Status::Error
    {
        return Some(format!("monitor {}", monitor.id));
    }
    let member = pool.members.iter().find(|member| member.provisioning_status == Status::Error)?;
    Some(format!("member {}", member.id))
}

/// Some versions of Octavia fill in the HTTP fields of every monitor, so those count only for an HTTP one.
fn monitor_differs(old: &Monitor, goal: &Monitor) -> bool {
    if goal.kind == "HTTP" { old.settings != goal.settings } else { old.settings.timing != goal.settings.timing }
}

/// The fields of `goal` that differ, but for the certificate. Tags and headers that others set are kept.
fn listener_changes(listener: &Listener, goal: &ListenerSettings) -> ListenerSettings {
    let present = &listener.settings;
    let if_changed = |present: Option<i64>, goal: Option<i64>| if goal == present { None } else { goal };
    let present_limit = client_limit(present.allowed_cidrs.as_deref().unwrap_or_default());
    ListenerSettings {
        connection_limit: if_changed(present.connection_limit, goal.connection_limit),
        timeout_client_data: if_changed(present.timeout_client_data, goal.timeout_client_data),
        timeout_member_connect: if_changed(present.timeout_member_connect, goal.timeout_member_connect),
        timeout_member_data: if_changed(present.timeout_member_data, goal.timeout_member_data),
        timeout_tcp_inspect: if_changed(present.timeout_tcp_inspect, goal.timeout_tcp_inspect),
        insert_headers: changed_headers(present, goal),
        allowed_cidrs: goal.allowed_cidrs.clone().filter(|cidrs| client_limit(cidrs) != present_limit),
        tags: changed_tags(listener.tags(), goal),
        default_tls_container_ref: None,
    }
}

/// The ranges that clients are limited to. `None` if every client may connect, however that is written.
fn client_limit(cidrs: &[String]) -> Option<BTreeSet<IpNet>> {
    let ranges: BTreeSet<_> = cidrs.iter().filter_map(|cidr| Some(parse_range(cidr)?.trunc())).collect();
    let allows_everyone = ranges.is_empty() || ranges.iter().any(|range| range.prefix_len() == 0);
    (!allows_everyone).then_some(ranges)
}

fn changed_headers(present: &ListenerSettings, goal: &ListenerSettings) -> Option<BTreeMap<String, String>> {
    let ours = goal.insert_headers.clone()?;
    let mut headers = present.insert_headers.clone().unwrap_or_default();
    let is_added = headers.remove(FORWARDED_FOR).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    if is_added == ours.contains_key(FORWARDED_FOR) {
        return None;
    }
    headers.extend(ours);
    Some(headers)
}

fn changed_tags(present: &[String], goal: &ListenerSettings) -> Option<Vec<String>> {
    let ours = goal.tags.as_deref()?;
    let lacks_one = ours.iter().any(|tag| !present.contains(tag));
    lacks_one.then(|| [present, ours].concat())
}
