//! What is known of a cluster and its cloud at one moment, wherever it was read from.

mod certificates;
mod gaps;
mod load_balancers;
mod probe;
mod routes;
mod services;

use std::net::IpAddr;

pub use certificates::CertificateRequest;
pub(crate) use certificates::RequestState;
pub use gaps::{Gaps, Unanswerable};
pub use load_balancers::{LoadBalancerPlan, LoadBalancers, Member, MemberMove, Notice, Obstacle, Orphan, ServicePlan};
use mooring_core::{Fleet, Machine, Node};
pub use probe::ProbeFailure;
pub use routes::{NodeRoutes, Route, Routes};
pub use services::Service;

/// Something that was read, or why it was not, in words that can follow "because".
pub type Reading<T> = Result<T, String>;

/// It borrows the Nodes and machines, so that the same ones are not held twice in a large cluster.
pub struct Snapshot<'a> {
    pub nodes: Vec<NodeEntry<'a>>,
    /// False if the user may not list Nodes, so that `nodes` holds only the one that was asked for.
    pub has_all_nodes: bool,
    /// The user's selector leaves out Nodes that the controller manages.
    pub is_narrowed: bool,
    pub provider: Provider,
    /// The addresses at which clients reach the API server, which are often a VIP.
    pub api_endpoints: Reading<Vec<IpAddr>>,
    pub services: Reading<Vec<Service>>,
    /// Kubelets' requests for serving certificates.
    pub certificate_requests: Reading<Vec<CertificateRequest>>,
    pub load_balancers: LoadBalancers,
    /// `None` if no routes are managed.
    pub routes: Option<Reading<Routes>>,
}

#[derive(Clone)]
pub struct NodeEntry<'a> {
    pub node: Node<'a>,
    pub ready: bool,
    /// The value of its region label.
    pub region: Option<&'a str>,
    pub machine: Lookup<'a>,
    /// Its `AddressProblem` condition.
    pub condition: Option<Condition<'a>>,
    /// What went wrong when the API server was asked to reach its kubelet.
    pub probe_failure: Option<ProbeFailure>,
}

#[derive(Clone, Copy)]
pub struct Condition<'a> {
    pub reason: &'a str,
    pub message: &'a str,
}

/// What came of looking for a Node's machine.
#[derive(Clone, Debug, PartialEq)]
pub enum Lookup<'a> {
    /// The Node is outside `--node-selector`.
    NotSelected,
    /// The Node is another provider's or region's.
    Foreign,
    /// The Node is the provider's, but nobody has asked for its machine.
    NotRead,
    Found(&'a Machine),
    /// The cloud says that the machine was terminated.
    Gone,
    /// The cloud answered in full, without the machine.
    NotFound,
    /// As `NotFound`, which is what the node controller sees, but a search for terminated machines found it.
    GoneOnSecondLook,
    /// The cloud gave this error.
    Failed(String),
}

/// Where the machines come from.
#[derive(Clone, Debug, Default)]
pub struct Provider {
    /// Whether a Node is deleted once its machine is gone.
    pub deletes_nodes: bool,
    /// The one region that it looks in, if it has one.
    pub region: Option<String>,
    /// The machines come from a saved listing, which has these gaps.
    pub saved: Option<Gaps>,
}

impl<'a> Snapshot<'a> {
    /// These Nodes, with nothing else read.
    pub fn new(nodes: Vec<NodeEntry<'a>>) -> Self {
        Self {
            nodes,
            has_all_nodes: true,
            is_narrowed: false,
            provider: Provider::default(),
            api_endpoints: not_read(),
            services: not_read(),
            certificate_requests: not_read(),
            load_balancers: LoadBalancers::NotManaged,
            routes: None,
        }
    }

    /// Machines with no cluster, each under a new Node. Names repeat in a cloud, so the Nodes are named by providerID.
    pub fn of_machines(machines: &'a [Machine]) -> Self {
        let entry = |machine: &'a Machine| {
            NodeEntry::new(Node { name: &machine.provider_id, ..Node::default() }, Lookup::Found(machine))
        };
        Self::new(machines.iter().map(entry).collect())
    }

    /// The Nodes whose machines were found.
    pub(crate) fn found(&self) -> impl Iterator<Item = (Node<'a>, &'a Machine)> {
        self.nodes.iter().filter_map(|entry| Some((entry.node, entry.found()?)))
    }

    pub(crate) fn gaps(&self) -> Gaps {
        self.provider.saved.unwrap_or_default()
    }

    /// Empty if they could not be read.
    pub(crate) fn known_api_endpoints(&self) -> &[IpAddr] {
        self.api_endpoints.as_deref().unwrap_or_default()
    }

    /// What the controller knows of the cluster before it reads any machine.
    pub(crate) fn fleet_without_machines(&self) -> Fleet {
        let mut fleet = Fleet::default();
        fleet.set_api_endpoints(self.known_api_endpoints().to_vec());
        for entry in self.nodes.iter().filter(|entry| entry.node.initialised) {
            fleet.set_published(entry.node.name, entry.node.addresses);
        }
        fleet
    }

    /// What the controller knows once it has read the machines that were found.
    pub(crate) fn fleet(&self) -> Fleet {
        let mut fleet = self.fleet_without_machines();
        for (node, machine) in self.found() {
            fleet.observe(&node, machine);
        }
        fleet
    }
}

impl<'a> NodeEntry<'a> {
    pub fn new(node: Node<'a>, machine: Lookup<'a>) -> Self {
        Self { node, ready: false, region: None, machine, condition: None, probe_failure: None }
    }

    pub fn found(&self) -> Option<&'a Machine> {
        match self.machine {
            Lookup::Found(machine) => Some(machine),
            _ => None,
        }
    }

    /// Whether the controller would manage this Node.
    pub fn is_managed(&self) -> bool {
        !matches!(self.machine, Lookup::NotSelected | Lookup::Foreign)
    }
}

fn not_read<T>() -> Reading<T> {
    Err("that was not read".to_owned())
}
