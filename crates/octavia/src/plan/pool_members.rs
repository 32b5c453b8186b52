//! Brings one pool's members in line with the blueprint.

use std::collections::{BTreeSet, HashMap};

use super::Planner;
use crate::change::Write;
use crate::members::Membership;
use crate::model::{Member, Pool};
use crate::names::node_of_member;

const MEMBERS_IN_A_SUMMARY: usize = 6;

/// What is needed to tell whether a member is right.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    /// What Octavia assumes of a member with no subnet.
    pub vip_subnet: Option<&'a String>,
    pub membership: &'a Membership,
    /// Security groups let the load balancer through.
    pub is_reachable: bool,
}

impl Planner<'_> {
    /// Returns whether they are right already. Even an identical batch would lock the load balancer.
    pub(super) fn shape_members(&mut self, pool: &Pool, goals: &[Member], setting: Setting<'_>, socket: &str) -> bool {
        let key = |member: &Member| (member.ip(), member.protocol_port);
        let present: HashMap<_, _> = pool.members.iter().map(|member| (key(member), member)).collect();
        let matched: Vec<_> = goals.iter().map(|goal| (goal, present.get(&key(goal)).copied())).collect();
        let added: Vec<_> = matched.iter().filter(|(_, old)| old.is_none()).map(|(goal, _)| *goal).collect();
        let altered: Vec<_> =
            matched.iter().filter_map(|(goal, old)| old.filter(|old| !is_right(old, goal, setting))).collect();
        let staying: BTreeSet<_> = matched.iter().filter_map(|(_, old)| Some(&old.as_ref()?.id)).collect();
        let removed: Vec<_> = pool.members.iter().filter(|member| !staying.contains(&member.id)).collect();
        if added.is_empty() && altered.is_empty() && removed.is_empty() {
            return true;
        }
        if self.wanted.config.serial {
            for &member in &added {
                let write = Write::AddMember { pool: pool.id.clone(), member: Box::new(member.clone()) };
                self.push(write, format!("add the member {} for {socket}", describe(member)));
            }
            // An altered member has to be made anew, so only one is out at a time.
            let can_return = |member: &&&Member| member.ip().is_none_or(|ip| !setting.membership.kept.contains(&ip));
            let outgoing = removed.iter().chain(altered.iter().find(can_return)).filter(|_| added.is_empty());
            for member in outgoing {
                let write = Write::DeleteMember { pool: pool.id.clone(), id: member.id.clone() };
                self.push(write, format!("remove the member {} for {socket}", describe(member)));
            }
            return false;
        }
        let merge = |&(goal, old): &(&Member, Option<&Member>)| match old {
            Some(old) if is_right(old, goal, setting) => old.clone(),
            Some(old) => Member { address: old.address.clone(), tuning: old.tuning.clone(), ..goal.clone() },
            None => goal.clone(),
        };
        let parts =
            [("add", added), ("update", altered), ("remove", removed)].map(|(verb, members)| list(verb, &members));
        let summary =
            format!("set the members for {socket}: {}", parts.into_iter().flatten().collect::<Vec<_>>().join("; "));
        self.push(Write::SetMembers { pool: pool.id.clone(), members: matched.iter().map(merge).collect() }, summary);
        false
    }
}

fn is_right(member: &Member, goal: &Member, setting: Setting<'_>) -> bool {
    let subnet_is_right = match (&member.subnet_id, &goal.subnet_id) {
        (_, None) => true,
        (None, subnet) => !setting.membership.is_on_named_subnet || subnet.as_ref() == setting.vip_subnet,
        (present, subnet) => present == subnet,
    };
    subnet_is_right
        && member.monitor_port == goal.monitor_port
        && node_of_member(&member.name) == node_of_member(&goal.name)
}

fn describe(member: &Member) -> String {
    format!("{} {}", node_of_member(&member.name), member.address).trim_start().to_owned()
}

fn list(verb: &str, members: &[&Member]) -> Option<String> {
    match members.len() {
        0 => None,
        1..=MEMBERS_IN_A_SUMMARY => {
            Some(format!("{verb} {}", members.iter().map(|member| describe(member)).collect::<Vec<_>>().join(", ")))
        }
        count => Some(format!("{verb} {count}")),
    }
}
