//! The changes that bring one load balancer to its goal.

use async_trait::async_trait;

use super::report::Report;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    Present,
    Absent,
}

/// Changes that do not depend on each other, so that any may fail or be left undone. What has to wait for one of
/// them is in the next plan.
#[async_trait]
pub trait Plan: Send {
    fn report(&self) -> &Report;

    /// Makes at most one change. It never waits for the cloud to finish one.
    async fn advance(&mut self) -> Step;

    /// What kind of change [`advance`](Self::advance) would make next. With `None` it is never held back.
    fn upcoming(&self) -> Option<Upcoming> {
        None
    }

    /// What the upcoming change shares with other plans, such as `port/ID`. Changes that name the same thing are made
    /// one at a time.
    fn upcoming_lock(&self) -> Option<String> {
        None
    }

    /// Leaves the [`upcoming`](Self::upcoming) change undone.
    fn skip(&mut self) {}

    /// Whether the change that last failed may take effect all the same, as after a timeout.
    fn failure_may_land(&self) -> bool {
        false
    }

    /// Whether the cloud refuses a second thing of the same name, so that a create may be sent again at once. Only a
    /// deletion then waits for one whose result is unknown.
    fn can_repeat_creates(&self) -> bool {
        false
    }

    /// Whether the cloud, as it was read for this plan, has what an [`Upcoming::Creation`] of any plan named.
    fn has_landed(&self, _creation: &str) -> bool {
        false
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Upcoming {
    /// It creates something that must not be asked for twice, named as in `the security group`. The name is kept on
    /// the Service, so it has to mean the same to a later release.
    Creation(String),
    /// It follows a change of Nodes.
    Members,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// The cloud took this change.
    Applied(String),
    /// The cloud is still at work on the last change. Ask again shortly.
    Busy,
    /// One change failed. The rest of the plan may still work.
    Failed(String),
    Done,
}
