//! Finds the controllers that run in the cluster: Mooring by what it publishes, and any other by its arguments.

pub mod deployed;
pub mod leases;
pub mod workload;

use std::time::Duration;

use jiff::Timestamp;
use mooring_core::LabelSelector;
use mooring_k8s::leader::LeaderReport;
use mooring_k8s::{Cluster, LeaseRecord, NodeRecord};

use self::deployed::Deployed;
use self::leases::{LeaseName, STOCK_LEASE};
use self::workload::Workload;
use crate::providers::ProviderName;

/// A default is worth having even if the user's clock and the leader's differ by this much.
const CLOCK_SKEW: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Running {
    pub leader: Option<Leader>,
    /// Stock controllers, and any Mooring that does not publish its settings.
    pub deployed: Vec<Deployed>,
    /// Something other than Mooring holds the stock controller's Lease.
    pub is_stock_lease_held: bool,
    /// Why Mooring's settings are unknown, to follow "because".
    pub leases_unread: Option<String>,
    pub workloads_unread: Option<String>,
}

pub struct Leader {
    /// `namespace/name`.
    pub lease: String,
    pub report: LeaderReport,
    /// False if it has stopped, and nothing has taken its place.
    pub is_current: bool,
}

/// What the user asks about. A controller that manages none of it is passed over.
pub struct Focus<'a> {
    pub provider: Option<ProviderName>,
    pub nodes: Vec<&'a NodeRecord>,
    pub time: Timestamp,
}

impl Running {
    pub async fn read(
        cluster: &Cluster,
        lease: Option<&LeaseName>,
        focus: &Focus<'_>,
        all_nodes: &[NodeRecord],
    ) -> anyhow::Result<Self> {
        let mut running = Self::default();
        let leases = match (leases::read(cluster, lease).await, lease) {
            (Ok(leases), _) => leases,
            (Err(why), Some(lease)) => anyhow::bail!("--lease: {lease} cannot be read, because {why}"),
            (Err(why), None) => {
                running.leases_unread = Some(why);
                Vec::new()
            }
        };
        running.take_leases(&leases, focus);
        let does_every_job = |leader: &Leader| leader.is_current && leader.runs("cloud-node") && leader.runs("service");
        if !running.leader.as_ref().is_some_and(does_every_job) {
            match workload::read(cluster, all_nodes).await {
                Ok(workloads) => running.take_workloads(&workloads, focus),
                Err(why) => running.workloads_unread = Some(why),
            }
        }
        Ok(running)
    }

    pub fn of_saved(leases: &[LeaseRecord], workloads: &[Workload], focus: &Focus<'_>) -> Self {
        let mut running = Self::default();
        running.take_leases(leases, focus);
        running.take_workloads(workloads, focus);
        running
    }

    /// The deployed controller that writes the Nodes' addresses, unless that is the leader.
    pub fn deployed_for_nodes(&self) -> Option<&Deployed> {
        let leader_does_it = self.leader.as_ref().is_some_and(|leader| leader.is_current && leader.runs("cloud-node"));
        self.deployed.iter().find(|each| !leader_does_it && each.arguments.runs("cloud-node"))
    }

    /// Whether a controller other than Mooring keeps the load balancers, as far as can be seen.
    pub fn may_have_stock_service_controller(&self) -> bool {
        let is_unseen = self.deployed.is_empty() && self.is_stock_lease_held;
        let is_deployed = self.deployed.iter().any(|each| !each.is_mooring && each.arguments.runs("service"));
        is_deployed || is_unseen || self.workloads_unread.is_some()
    }

    fn take_leases(&mut self, leases: &[LeaseRecord], focus: &Focus<'_>) {
        let is_held = |lease: &LeaseRecord| lease.is_held(focus.time, CLOCK_SKEW);
        self.is_stock_lease_held =
            leases.iter().any(|lease| lease.key == STOCK_LEASE && lease.report.is_none() && is_held(lease));
        let leader = |lease: &LeaseRecord| {
            Some(Leader { lease: lease.key.clone(), report: lease.report.clone()?, is_current: is_held(lease) })
        };
        let mut leaders: Vec<Leader> =
            leases.iter().filter_map(leader).filter(|leader| leader.manages(focus)).collect();
        let rank = |leader: &Leader| (leader.is_current, leader.runs("cloud-node"));
        let best = leaders.iter().map(rank).max();
        leaders.retain(|leader| Some(rank(leader)) == best);
        if leaders.len() > 1 {
            let keys: Vec<&str> = leaders.iter().map(|leader| leader.lease.as_str()).collect();
            self.leases_unread = Some(format!("Mooring leads on {}, and --lease names none", keys.join(" and ")));
        } else {
            self.leader = leaders.pop();
        }
    }

    fn take_workloads(&mut self, workloads: &[Workload], focus: &Focus<'_>) {
        let leaders_lease = self.leader.as_ref().filter(|leader| leader.is_current).map(|leader| &leader.lease);
        // After a swap of the image, the leader's own pods look like the stock controller's.
        let is_leader = |each: &Deployed| leaders_lease.is_some() && each.arguments.lease().as_ref() == leaders_lease;
        let is_wanted = |each: &Deployed| focus.provider.is_none_or(|provider| provider == each.arguments.provider());
        let deployed = workloads.iter().filter_map(Deployed::of);
        self.deployed =
            deployed.filter(|each| is_wanted(each) && !is_leader(each) && !each.arguments.is_dry_run()).collect();
        // A Mooring that was taken out leaves its Lease behind.
        if self.deployed.iter().any(|each| !each.is_mooring && each.arguments.runs("cloud-node")) {
            self.leader.take_if(|leader| !leader.is_current);
        }
    }
}

impl Leader {
    pub fn runs(&self, controller: &str) -> bool {
        self.report.controllers.iter().any(|name| name == controller)
    }

    pub fn node_selector(&self) -> LabelSelector {
        LabelSelector::parse(&self.report.node_selector).unwrap_or_default()
    }

    fn manages(&self, focus: &Focus<'_>) -> bool {
        let selector = self.node_selector();
        let has_a_node = focus.nodes.is_empty() || focus.nodes.iter().any(|node| selector.matches(&node.labels));
        has_a_node && focus.provider.is_none_or(|provider| provider.descriptor().name() == self.report.provider)
    }
}
