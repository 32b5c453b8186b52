//! Brings a load balancer's listeners, pools and monitors in line with the blueprint.

use std::collections::BTreeSet;

use mooring_core::parse_range;

use super::Planner;
use super::blueprint::{Blueprint, FORWARDED_FOR, SOURCE_IP};
use super::pool_members::Setting;
use crate::change::Write;
use crate::members::Membership;
use crate::model::{Listener, ListenerSettings, LoadBalancer, Monitor, Pool, Status};

impl Planner<'_> {
    /// Returns whether every listener exists with its source ranges, so that clients may be let in.
    pub(super) fn shape_listeners(
        &mut self,
        balancer: &LoadBalancer,
        blueprint: &Blueprint,
        membership: &Membership,
        is_reachable: bool,
    ) -> bool {
        let (wanted, observed) = (self.wanted, self.observed);
        let setting = Setting { vip_subnet: balancer.vip_subnet_id.as_ref(), membership, is_reachable };
        let before = self.changes.len();
        let mut is_ready = true;
        for goal in &blueprint.listeners {
            let socket = goal.socket();
            match observed.listeners.iter().find(|listener| listener.socket() == socket) {
                None => {
                    let listener = Box::new(Listener { default_pool: None, ..goal.clone() });
                    let write = Write::CreateListener { balancer: balancer.id.clone(), listener };
                    self.push(write, format!("create the listener for {socket}"));
                    is_ready = false;
                }
                Some(listener) if !wanted.may_change(listener) => self.leave_alone(listener),
                // Octavia refuses the new one while the old one holds the port.
                Some(listener) if listener.protocol != goal.protocol => {
                    self.dismantle(listener);
                    is_ready = false;
                }
                Some(listener) => {
                    self.remark_on_errors(listener);
                    self.shape_pool(listener, goal, setting);
                    let settings = listener_changes(listener, &goal.settings);
                    is_ready &= settings.allowed_cidrs.is_none();
                    if settings != ListenerSettings::default() {
                        let write = Write::UpdateListener { id: listener.id.clone(), settings };
                        self.push(write, format!("update the listener for {socket}"));
                    }
                }
            }
        }
        let is_dropped =
            |listener: &&Listener| blueprint.listeners.iter().all(|goal| goal.socket() != listener.socket());
        for listener in observed.listeners.iter().filter(is_dropped) {
            if wanted.has_marked(listener) { self.dismantle(listener) } else { self.leave_alone(listener) }
        }
        if !membership.kept.is_empty() && membership.kept.len() == membership.targets.len() {
            self.spare_last_members(before);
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
    fn spare_last_members(&mut self, first: usize) {
        let (wanted, listeners) = (self.wanted, &self.observed.listeners);
        let own = listeners.iter().filter(|listener| wanted.may_change(listener));
        let pools = own.filter_map(|listener| listener.default_pool.as_ref()).filter(|pool| !pool.members.is_empty());
        let deletions: Vec<_> = pools.map(|pool| Write::DeletePool { id: pool.id.clone() }).collect();
        if deletions.iter().all(|deletion| self.changes[first..].iter().any(|change| change.write == *deletion)) {
            self.changes.retain(|change| !deletions.contains(&change.write));
            let problem = "The old pools stay until some Node's member address is known";
            self.warn("LoadBalancerMemberUnknown", problem, "run mooring explain on this Service to see why none is");
        }
    }

    /// The pool goes first, with its members and monitor, since it would outlive its listener.
    pub(super) fn dismantle(&mut self, listener: &Listener) {
        let socket = listener.socket();
        match &listener.default_pool {
            Some(pool) => self.push(Write::DeletePool { id: pool.id.clone() }, format!("delete the pool for {socket}")),
            None => self
                .push(Write::DeleteListener { id: listener.id.clone() }, format!("delete the listener for {socket}")),
        }
    }

    fn leave_alone(&mut self, listener: &Listener) {
        let problem =
            format!("The listener for {} was not made for this Service, and is left as it is", listener.socket());
        let fix =
            format!("delete the listener {}, or tag it {} to hand it over", listener.id, self.wanted.names.balancer);
        self.warn("LoadBalancerListenerForeign", problem, fix);
    }

    fn remark_on_errors(&mut self, listener: &Listener) {
        let pool = listener.default_pool.as_ref();
        let monitor = pool.and_then(|pool| pool.healthmonitor.as_ref());
        let parts = [("listener", &listener.id, listener.provisioning_status)]
            .into_iter()
            .chain(pool.map(|pool| ("pool", &pool.id, pool.provisioning_status)))
            .chain(monitor.map(|monitor| ("monitor", &monitor.id, monitor.provisioning_status)))
            .chain(listener.members().map(|member| ("member", &member.id, member.provisioning_status)));
        if let Some((kind, id, _)) = { parts }.find(|(.., status)| *status == Status::Error) {
            let problem = format!("The {kind} {id} for {} is in ERROR", listener.socket());
            self.warn("LoadBalancerPartFailed", problem, "delete it, and a new one is made");
        }
    }

    fn shape_pool(&mut self, listener: &Listener, goal: &Listener, setting: Setting<'_>) {
        let (socket, Some(goal)) = (goal.socket(), &goal.default_pool) else { return };
        let pool = match &listener.default_pool {
            Some(pool) if pool.protocol == goal.protocol => pool,
            Some(_) => return self.dismantle(listener),
            None => {
                let pool = Box::new(Pool { members: Vec::new(), healthmonitor: None, ..goal.clone() });
                let write = Write::CreatePool { listener: listener.id.clone(), pool };
                return self.push(write, format!("create the pool for {socket}"));
            }
        };
        // A monitor that asks the wrong port, or cannot get through, takes every member down.
        let unfit = pool
            .healthmonitor
            .as_ref()
            .filter(|old| goal.healthmonitor.as_ref().is_none_or(|new| new.kind != old.kind));
        if let Some(monitor) = unfit {
            self.push(Write::DeleteMonitor { id: monitor.id.clone() }, format!("delete the monitor for {socket}"));
        }
        let members_are_right = self.shape_members(pool, &goal.members, setting, &socket);
        if let Some(monitor) = goal.healthmonitor.as_ref().filter(|_| unfit.is_none()) {
            self.shape_monitor(pool, monitor, members_are_right && setting.is_reachable, &socket);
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

    fn shape_monitor(&mut self, pool: &Pool, goal: &Monitor, may_start: bool, socket: &str) {
        match &pool.healthmonitor {
            None if may_start => {
                let write = Write::CreateMonitor { pool: pool.id.clone(), monitor: goal.clone() };
                self.push(write, format!("create the {} monitor for {socket}", goal.kind));
            }
            // Some versions fill in the HTTP fields of every monitor.
            Some(old)
                if old.settings.timing != goal.settings.timing
                    || (goal.kind == "HTTP" && old.settings != goal.settings) =>
            {
                let write = Write::UpdateMonitor { id: old.id.clone(), settings: goal.settings.clone() };
                self.push(write, format!("update the monitor for {socket}"));
            }
            _ => {}
        }
    }
}

/// The fields of `goal` that differ. Tags and headers that others set are kept.
fn listener_changes(listener: &Listener, goal: &ListenerSettings) -> ListenerSettings {
    let present = &listener.settings;
    let changed =
        |field: fn(&ListenerSettings) -> Option<i64>| field(goal).filter(|&value| Some(value) != field(present));
    let limits = |cidrs: &[String]| {
        let ranges: BTreeSet<_> = cidrs.iter().filter_map(|cidr| Some(parse_range(cidr)?.trunc())).collect();
        Some(ranges).filter(|ranges| !ranges.is_empty() && ranges.iter().all(|range| range.prefix_len() > 0))
    };
    let present_limits = limits(present.allowed_cidrs.as_deref().unwrap_or_default());
    let headers = present.insert_headers.clone().unwrap_or_default();
    let lacks_header = !headers.get(FORWARDED_FOR).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let tags = goal.tags.as_ref().filter(|tags| tags.iter().any(|tag| !listener.tags().contains(tag)));
    ListenerSettings {
        connection_limit: changed(|settings| settings.connection_limit),
        timeout_client_data: changed(|settings| settings.timeout_client_data),
        timeout_member_connect: changed(|settings| settings.timeout_member_connect),
        timeout_member_data: changed(|settings| settings.timeout_member_data),
        timeout_tcp_inspect: changed(|settings| settings.timeout_tcp_inspect),
        insert_headers: goal
            .insert_headers
            .clone()
            .filter(|_| lacks_header)
            .map(|ours| headers.into_iter().chain(ours).collect()),
        allowed_cidrs: goal.allowed_cidrs.clone().filter(|cidrs| limits(cidrs) != present_limits),
        tags: tags.map(|tags| [listener.tags(), tags].concat()),
    }
}
