//! One drill for the load balancers and routes of every cloud, which the simulation and the chaos run share.
//!
//! A [`Drill`] draws what operators do to Services and Nodes. After each write to the cloud, it holds a [`Survey`] to
//! the promises `NoLeak`, `SteadyMembers` and `ForeignUntouched`.

mod drill;
mod ledger;
mod service;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;

pub use self::drill::{Drill, Step};
pub use self::ledger::Tally;
pub use self::service::Kind;
use crate::fake::FakeCloud;

/// The drill's `--cluster-cidr`.
pub const POD_NETWORK: &str = "10.244.0.0/16";
/// The name of a load balancer that no controller made, and that Services may share.
pub const BY_HAND: &str = "by-hand";
/// While a Service has this annotation, Mooring waits to see whether a create lands.
pub const CREATE_NOTE: &str = "mooring.node.cluster.x-k8s.io/unconfirmed-create";

/// What a cloud holds for load balancers and routes at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Survey {
    /// Each thing in words, with all its settings.
    pub parts: BTreeSet<String>,
    /// The ids of those that a controller made, and that no load balancer uses.
    pub unused: BTreeSet<String>,
    pub flows: BTreeSet<Flow>,
    /// Each route inside the pod network, with the first address of the interface that it leads to.
    pub pod_routes: BTreeSet<(IpNet, Option<IpAddr>)>,
    /// The id of each load balancer that an external Service could share, by name.
    pub shareable: BTreeMap<String, String>,
}

impl Survey {
    /// `machine` has the name and the address behind the hop. With `is_open`, its interface lets the range through.
    pub fn add_route(&mut self, range: IpNet, hop: &str, machine: Option<(&str, IpAddr)>, is_open: bool) {
        if !POD_NETWORK.parse::<IpNet>().expect("it is a range").contains(&range) {
            self.parts.insert(format!("the route of {range} to {hop}"));
            return;
        }
        self.pod_routes.insert((range, machine.map(|(_, address)| address)));
        self.flows.extend(machine.filter(|_| is_open).map(|(name, _)| Flow::to_pods(range, name)));
    }
}

/// Traffic to a Service's port reaches a machine: it is a member, and every firewall on the way is open.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flow {
    pub service: String,
    pub port: u16,
    pub machine: String,
}

impl Flow {
    /// Traffic to a pod range reaches a machine.
    pub fn to_pods(range: IpNet, machine: &str) -> Self {
        Self { service: format!("pods {range}"), port: 0, machine: machine.to_owned() }
    }
}

pub type Observer = Box<dyn Fn(Survey) + Send>;

/// A fake cloud that has load balancers.
pub trait BalancerCloud: FakeCloud {
    /// Sets up what a cluster needs, and what other clusters and people have beside it. The seed picks the
    /// cloud config's settings, and how slow the cloud is to show and finish a change. Gives the kinds on offer.
    fn prepare_drill(&self, seed: u64) -> Vec<Kind>;

    fn survey(&self) -> Survey;

    /// `observer` gets a survey after each write.
    fn observe_writes(&self, observer: Observer);
}
