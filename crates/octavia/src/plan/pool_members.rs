//! Brings one pool's members in line with the blueprint.

use std::collections::{BTreeSet, HashMap};

use mooring_core::parse_ip;
use mooring_input::UnreadableRecord;

use super::Planner;
use crate::change::Write;
use crate::members::Membership;
use crate::model::{Member, Pool, describe_odd};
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

/// How a pool's members differ from the goals.
#[derive(Default)]
struct Difference<'a> {
    added: Vec<&'a Member>,
    /// They differ in what a batch can change in place.
    altered: Vec<&'a Member>,
    /// They have another subnet than `member-subnet-id`, and a member's subnet cannot change.
    misplaced: Vec<&'a Member>,
    removed: Vec<&'a Member>,
    /// The pool as a batch would leave it.
    batch: Vec<Member>,
}

impl Planner<'_> {
    /// Returns whether they are right already. Even an identical batch would lock the load balancer.
    pub(super) fn shape_members(&mut self, pool: &Pool, goals: &[Member], setting: Setting<'_>, socket: &str) -> bool {
        if let Some(odd) = pool.odd_members.first() {
            let problem = format!("A member for {socket} is left as it is, since {}", describe_odd("member", odd));
            self.warn("LoadBalancerMemberUnknown", problem, "delete that member, and a new one is made");
        }
        let Difference { added, altered, misplaced, removed, batch } = self.compare(pool, goals, setting);
        // A member that only the pool tells of could not be put back.
        let can_return = |member: &&Member| member.ip().is_none_or(|ip| !setting.membership.kept.contains(&ip));
        if added.is_empty() && altered.is_empty() && removed.is_empty() {
            // The next plan adds it again, and only the one after that takes out another.
            if let Some(member) = misplaced.iter().copied().find(can_return) {
                self.remove_member(pool, member, &format!("{socket}, to add it again on the member subnet"));
            }
            return misplaced.is_empty();
        }
        // A batch deletes whatever it does not list.
        if self.wanted.config.serial || !pool.odd_members.is_empty() {
            for &member in &added {
                let write = Write::AddMember { pool: pool.id.clone(), member: Box::new(member.clone()) };
                self.push(write, format!("add the member {} for {socket}", describe(member)));
            }
            if added.is_empty() {
                // An altered member has to be made anew, so only one is out at a time.
                for member in removed.into_iter().chain(altered.into_iter().find(can_return)) {
                    self.remove_member(pool, member, socket);
                }
            }
            return false;
        }
        let parts =
            [("add", added), ("update", altered), ("remove", removed)].map(|(verb, members)| list(verb, &members));
        let summary =
            format!("set the members for {socket}: {}", parts.into_iter().flatten().collect::<Vec<_>>().join("; "));
        self.push(Write::SetMembers { pool: pool.id.clone(), members: batch }, summary);
        false
    }

    fn remove_member(&mut self, pool: &Pool, member: &Member, place: &str) {
        let write = Write::DeleteMember { pool: pool.id.clone(), id: member.id.clone() };
        self.push(write, format!("remove the member {} for {place}", describe(member)));
    }

    fn compare<'m>(&self, pool: &'m Pool, goals: &'m [Member], setting: Setting<'_>) -> Difference<'m> {
        let key = |member: &Member| (member.ip(), member.protocol_port);
        let present: HashMap<_, _> = pool.members.iter().map(|member| (key(member), member)).collect();
        let member_subnet = self.wanted.placement.member_subnet.as_ref();
        let mut difference = Difference::default();
        let mut staying = BTreeSet::new();
        for goal in goals {
            let Some(&old) = present.get(&key(goal)) else {
                if !pool.odd_members.iter().any(|odd| may_stand_for(odd, goal)) {
                    difference.added.push(goal);
                    difference.batch.push(goal.clone());
                }
                continue;
            };
            staying.insert(&old.id);
            let belongs_on_member_subnet = member_subnet.is_some() && goal.subnet_id.as_ref() == member_subnet;
            if belongs_on_member_subnet && old.subnet_id.as_ref().or(setting.vip_subnet) != member_subnet {
                difference.misplaced.push(old);
            }
            if old.monitor_port == goal.monitor_port && node_of_member(&old.name) == node_of_member(&goal.name) {
                difference.batch.push(old.clone());
            } else {
                difference.altered.push(old);
                difference.batch.push(Member {
                    name: goal.name.clone(),
                    monitor_port: goal.monitor_port,
                    ..old.clone()
                });
            }
        }
        difference.removed = pool.members.iter().filter(|member| !staying.contains(&member.id)).collect();
        difference
    }
}

fn may_stand_for(odd: &UnreadableRecord, goal: &Member) -> bool {
    match odd.text("address").and_then(parse_ip) {
        Some(ip) => Some(ip) == goal.ip(),
        None => odd.text("name").map(node_of_member) == Some(node_of_member(&goal.name)),
    }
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
