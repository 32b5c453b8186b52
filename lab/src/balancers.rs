//! One drill for the load balancers of every cloud, which the simulation and the chaos run share.
//!
//! A [`Drill`] draws what operators do to Services and Nodes. After each write to the cloud, it holds a [`Survey`] to
//! the promises `NoLeak`, `SteadyMembers` and `ForeignUntouched`.

mod drill;
mod ledger;
mod service;

use std::collections::BTreeSet;

pub use self::drill::{Drill, Step};
pub use self::ledger::Tally;
pub use self::service::Kind;
use crate::fake::FakeCloud;

/// What a cloud holds for load balancers at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Survey {
    /// Each thing in words, with all its settings.
    pub parts: BTreeSet<String>,
    /// The ids of those that a controller made, and that no load balancer uses.
    pub unused: BTreeSet<String>,
    pub routes: BTreeSet<Route>,
}

/// Traffic to a Service's port reaches a machine: it is a member, and every firewall on the way is open.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    pub service: String,
    pub port: u16,
    pub machine: String,
}

pub type Observer = Box<dyn Fn(Survey) + Send>;

/// A fake cloud that has load balancers.
pub trait BalancerCloud: FakeCloud {
    /// Sets up what a cluster needs, and load balancers of other clusters and people beside it. The seed picks the
    /// cloud config's settings, and how slow the cloud is to show and finish a change. Gives the kinds on offer.
    fn prepare_drill(&self, seed: u64) -> Vec<Kind>;

    fn survey(&self) -> Survey;

    /// `observer` gets a survey after each write.
    fn observe_writes(&self, observer: Observer);
}
