//! A config, a Service, Nodes and a cloud, with the controller's loop around them.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use mooring_cloud::load_balancer::{Backend, Port, Report, Service};
use mooring_core::{Address, AddressType, Named, Nic, NodeAddress};
use mooring_input::{Diagnostic, Source, gcfg};

use super::cloud::Cloud;
use super::*;
use crate::change::Change;
use crate::config::Config;
use crate::model::{FixedIp, FloatingNetwork, NeutronPort, Observed, Subnet};
use crate::wanted::Wanted;

const SUBNETS: [(&str, &str); 4] =
    [("workers", "10.1.0.0/24"), ("storage", "10.2.0.0/24"), ("vips", "10.9.0.0/24"), ("six", "fd00:1::/64")];

pub struct World {
    /// What stands under `[LoadBalancer]`.
    pub keys: String,
    pub service: Service,
    pub nodes: Vec<Backend>,
    pub cloud: Cloud,
    pub has_external_network: bool,
    /// Every write so far.
    pub writes: Vec<Write>,
}

pub fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

pub fn port(protocol: Protocol, port: u16) -> Port {
    Port::new(protocol, port, Some(30_000 + port))
}

fn subnet(id: &str, cidr: &str) -> Subnet {
    let tags = vec![format!("{id}-tag")];
    Subnet { id: id.into(), cidr: cidr.parse().unwrap(), name: id.into(), tags, segment_id: None }
}

/// It has a NIC for each address, and lists them in this order.
pub fn node(name: &str, ips: &[&str]) -> Backend {
    let nic = |text: &&str| {
        let home = SUBNETS.into_iter().find(|(id, cidr)| subnet(id, cidr).cidr.contains(&ip(text))).unwrap().0;
        let address = Address { subnet: Some(Named::new(home, home)), ..Address::new(ip(text)) };
        Nic { id: format!("port-{text}"), addresses: vec![address], ..Nic::default() }
    };
    let labels = Arc::new(BTreeMap::from([("name".to_owned(), name.to_owned())]));
    let mut node = Backend::new(name.into(), labels, Wiring::Known(ips.iter().map(nic).collect()));
    node.addresses = ips.iter().map(|ip| NodeAddress::new(AddressType::InternalIP, ip)).collect();
    node
}

pub fn read_config(text: &str) -> Result<(Option<Config>, Vec<Diagnostic>), Diagnostic> {
    let mut warnings = Vec::new();
    let config = Config::read(&gcfg::Config::parse(&Source::new("cloud.conf", text))?, &mut warnings)?;
    Ok((config, warnings))
}

impl World {
    /// A Service on TCP port 80, and two Nodes that lead with the storage network.
    pub fn new(keys: &str) -> Self {
        let mut service = Service::new("c", "ns", "web", "12-34");
        service.ports = vec![port(Protocol::Tcp, 80)];
        let subnets = SUBNETS.map(|(id, cidr)| (id.to_owned(), subnet(id, cidr))).into();
        Self {
            keys: keys.into(),
            service,
            nodes: vec![
                node("a", &["10.2.0.1", "10.1.0.1", "fd00:1::1"]),
                node("b", &["10.2.0.2", "10.1.0.2", "fd00:1::2"]),
            ],
            cloud: Cloud::new(Observed { version: Some(Version(28)), subnets, ..Observed::default() }),
            has_external_network: true,
            writes: Vec::new(),
        }
    }

    /// [`Self::new`], with the load balancer built.
    pub fn built(keys: &str) -> Self {
        let mut world = Self::new(keys);
        world.settle();
        world.writes.clear();
        world
    }

    pub fn annotate(&mut self, name: &str, value: &str) {
        let prefix = if name.contains('/') { "" } else { "loadbalancer.openstack.org/" };
        self.service.annotations.insert(format!("{prefix}{name}"), value.into());
    }

    /// The Service as it was before any controller wrote to it.
    pub fn forget_marks(&mut self) {
        self.service.annotations.retain(|key, _| !key.contains("/load-balancer-"));
        self.service.ingress.clear();
    }

    pub fn plan_for(&mut self, goal: Goal) -> (Vec<Change>, Report) {
        let config = read_config(&format!("[LoadBalancer]\n{}", self.keys)).unwrap().0.unwrap();
        let wanted = Wanted::read(&self.service, &config);
        let state = &mut self.cloud.state;
        state.floating_network = self.has_external_network.then(|| FloatingNetwork {
            id: wanted.placement.floating_network.clone().unwrap_or("public".into()),
            subnets: vec![subnet("east", "203.0.113.0/24"), subnet("west", "198.51.100.0/24")],
        });
        for node in &self.nodes {
            let Wiring::Known(nics) = &node.wiring else { continue };
            for nic in nics.iter() {
                if state.ports.iter().all(|port| port.id != nic.id) {
                    let fixed_ips = nic.addresses.iter().map(|address| FixedIp { ip_address: address.ip }).collect();
                    state.ports.push(NeutronPort { id: nic.id.clone(), fixed_ips, ..NeutronPort::default() });
                }
            }
        }
        crate::plan::plan(&wanted, goal, &self.nodes, state)
    }

    pub fn plan(&mut self) -> Report {
        self.plan_for(Goal::Present).1
    }

    /// Plans once, and makes the changes that `pick` leaves in the list. Returns the whole plan's report.
    pub fn pass(&mut self, goal: Goal, pick: impl FnOnce(&mut Vec<Change>)) -> Report {
        let (mut changes, report) = self.plan_for(goal);
        for (&key, value) in &report.annotations {
            match value {
                Some(value) => self.service.annotations.insert(key.into(), value.clone()),
                None => self.service.annotations.remove(key),
            };
        }
        if let Some(ingress) = &report.ingress {
            self.service.ingress = vec![ingress.clone()];
        }
        pick(&mut changes);
        for change in changes {
            self.writes.push(change.write.clone());
            self.cloud.apply(change.write);
        }
        report
    }

    /// Returns the changes that it took.
    pub fn reach(&mut self, goal: Goal) -> Vec<String> {
        let mut all = Vec::new();
        for _ in 0..30 {
            let changes = self.pass(goal, |_| {}).changes;
            if changes.is_empty() {
                return all;
            }
            all.extend(changes);
        }
        panic!("it never settles: {all:#?}");
    }

    pub fn settle(&mut self) -> Vec<String> {
        self.reach(Goal::Present)
    }

    /// Those of the first pool, each as `NAME ADDRESS SUBNET`.
    pub fn members(&self) -> Vec<String> {
        let members = self.cloud.state.listeners[0].members();
        members
            .map(|member| format!("{} {} {}", member.name, member.address, member.subnet_id.as_deref().unwrap_or("-")))
            .collect()
    }

    /// The reasons of the obstacle and the warnings.
    pub fn notices(&mut self) -> Vec<&'static str> {
        let report = self.plan();
        report.obstacle.iter().chain(&report.warnings).map(|notice| notice.reason).collect()
    }

    #[track_caller]
    pub fn assert_cloud_is_empty(&self) {
        let Observed { balancers, floating_ips, security_groups, .. } = &self.cloud.state;
        assert_eq!((balancers.len(), floating_ips.len(), security_groups.len()), (0, 0, 0), "{:#?}", self.cloud.state);
    }
}
