//! Brings one pool's members in line with the blueprint.

use std::collections::{BTreeSet, HashMap};

use mooring_balance::drain::{self, Drain, NextStep};
use mooring_core::parse_ip;
use mooring_input::UnreadableRecord;

use super::planner::Planner;
use crate::change::Write;
use crate::model::{Member, Pool, describe_unreadable};
use crate::names::node_of_member;

const MEMBERS_IN_A_SUMMARY: usize = 6;

/// What is needed to tell whether a member is right.
#[derive(Clone, Copy)]
pub(super) struct MemberContext<'a> {
    /// What Octavia assumes of a member with no subnet.
    pub vip_subnet: Option<&'a String>,
    pub drain: &'a Drain,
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
    pub(super) fn reconcile_members(
        &mut self,
        pool: &Pool,
        goals: &[Member],
        context: MemberContext<'_>,
        socket: &str,
    ) -> bool {
        if let Some(unreadable) = pool.unreadable_members.first() {
            let problem =
                format!("A member for {socket} is left as it is, since {}", describe_unreadable("member", unreadable));
            self.warn("LoadBalancerMemberUnknown", problem, "delete that member, and a new one is made");
        }
        let Difference { added, altered, misplaced, removed, batch } = self.compare(pool, goals, context);
        if added.is_empty() && altered.is_empty() && removed.is_empty() {
            let are_right = misplaced.is_empty();
            // The next plan adds it again, and only the one after that takes out another.
            if let Some(member) = context.drain.next_to_replace(misplaced, |member| member.ip()) {
                self.remove_member(pool, member, &format!("{socket}, to add it again on the member subnet"));
            }
            return are_right;
        }
        // A batch deletes whatever it does not list, which would include the members that cannot be read.
        let may_use_batch = !self.wanted.config.serial && pool.unreadable_members.is_empty();
        if !may_use_batch {
            let difference = drain::Difference { missing: added, surplus: removed, outdated: altered };
            self.change_one_by_one(pool, context.drain.next_step(difference, |member| member.ip()), socket);
            return false;
        }
        let parts =
            [("add", added), ("update", altered), ("remove", removed)].map(|(verb, members)| list(verb, &members));
        let summary =
            format!("set the members for {socket}: {}", parts.into_iter().flatten().collect::<Vec<_>>().join("; "));
        self.push(Write::SetMembers { pool: pool.id.clone(), members: batch }, summary);
        false
    }

    fn change_one_by_one(&mut self, pool: &Pool, step: NextStep<&Member>, socket: &str) {
        match step {
            NextStep::Add(members) => {
                for member in members {
                    let write = Write::AddMember { pool: pool.id.clone(), member: Box::new(member.clone()) };
                    self.push(write, format!("add the member {} for {socket}", describe(member)));
                }
            }
            NextStep::Remove(members) => {
                for member in members {
                    self.remove_member(pool, member, socket);
                }
            }
        }
    }

    fn remove_member(&mut self, pool: &Pool, member: &Member, place: &str) {
        let write = Write::DeleteMember { pool: pool.id.clone(), id: member.id.clone() };
        self.push(write, format!("remove the member {} for {place}", describe(member)));
    }

    fn compare<'m>(&self, pool: &'m Pool, goals: &'m [Member], context: MemberContext<'_>) -> Difference<'m> {
        let key = |member: &Member| (member.ip(), member.protocol_port);
        let present: HashMap<_, _> = pool.members.iter().map(|member| (key(member), member)).collect();
        let member_subnet = self.wanted.placement.member_subnet.as_ref();
        let mut difference = Difference::default();
        let mut staying = BTreeSet::new();
        for goal in goals {
            let Some(&old) = present.get(&key(goal)) else {
                if !pool.unreadable_members.iter().any(|unreadable| may_stand_for(unreadable, goal)) {
                    difference.added.push(goal);
                    difference.batch.push(goal.clone());
                }
                continue;
            };
            staying.insert(&old.id);
            let belongs_on_member_subnet = member_subnet.is_some() && goal.subnet_id.as_ref() == member_subnet;
            if belongs_on_member_subnet && old.subnet_id.as_ref().or(context.vip_subnet) != member_subnet {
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
        // Until the security group lets traffic through to a Node's new member, its old one may be what carries it.
        let is_still_needed = |old: &Member| {
            !context.is_reachable && goals.iter().any(|goal| node_of_member(&goal.name) == node_of_member(&old.name))
        };
        for old in pool.members.iter().filter(|member| !staying.contains(&member.id)) {
            if is_still_needed(old) {
                difference.batch.push(old.clone());
            } else {
                difference.removed.push(old);
            }
        }
        difference
    }
}

/// Whether a member that cannot be read may be this one, which must then not be added twice.
fn may_stand_for(unreadable: &UnreadableRecord, goal: &Member) -> bool {
    match unreadable.text("address").and_then(parse_ip) {
        Some(ip) => Some(ip) == goal.ip(),
        None => unreadable.text("name").map(node_of_member) == Some(node_of_member(&goal.name)),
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
