//! The order in which members come and go, so that a load balancer never loses more of them than it must.

use std::collections::HashSet;
use std::net::IpAddr;

use crate::members::Selection;

/// How the members that a load balancer has differ from those that it should have. `M` is the cloud's type of member.
pub struct Difference<M> {
    pub missing: Vec<M>,
    pub surplus: Vec<M>,
    /// Members that can only be corrected by removing them and adding them again.
    pub outdated: Vec<M>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum NextStep<M> {
    Add(Vec<M>),
    /// The list is empty if there is nothing to do, or nothing that is safe.
    Remove(Vec<M>),
}

/// Knows which members could be put back once they are out.
pub struct Drain {
    /// The addresses that only the load balancer itself tells of, as during an outage of the cloud's machine API.
    kept: HashSet<IpAddr>,
    target_count: usize,
}

impl Drain {
    pub fn new(selection: &Selection<'_>) -> Self {
        let kept = selection.targets().filter(|target| target.is_kept).map(|target| target.ip).collect();
        Self { kept, target_count: selection.targets().count() }
    }

    /// Whether the present members are the only record of every target. If all of them were deleted, as with their
    /// pools, the next plan would have none to add.
    pub fn depends_on_present_members(&self) -> bool {
        self.target_count > 0 && self.kept.len() == self.target_count
    }

    /// What one plan may do about the difference. The next plan sees what is left.
    ///
    /// Nothing is removed while a member is missing. An outdated member is missing once it is removed, so they are
    /// replaced one at a time.
    pub fn next_step<M>(&self, difference: Difference<M>, address_of: impl Fn(&M) -> Option<IpAddr>) -> NextStep<M> {
        let Difference { missing, mut surplus, outdated } = difference;
        if !missing.is_empty() {
            return NextStep::Add(missing);
        }
        surplus.extend(self.next_to_replace(outdated, address_of));
        NextStep::Remove(surplus)
    }

    /// The first of `outdated` that could be added again.
    pub fn next_to_replace<M>(&self, outdated: Vec<M>, address_of: impl Fn(&M) -> Option<IpAddr>) -> Option<M> {
        outdated.into_iter().find(|member| address_of(member).is_none_or(|ip| !self.kept.contains(&ip)))
    }
}
