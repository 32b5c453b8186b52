//! A cloud's machines, and the ways in which it fails to tell of them.

use std::collections::BTreeMap;
use std::net::IpAddr;

use mooring_cloud::{Answer, Need, NodeQuery, Provider, Trouble, TroubleKind};
use mooring_core::{Address, Machine, Named, Nic};

const SCHEME: &str = "fake:///";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CloudFault {
    Errors,
    /// Reads end in an error, after two minutes.
    Hangs,
    /// Reads take up to fifteen seconds, so they overtake each other.
    Slow,
    /// Every machine is missing from whole and proper replies.
    WrongProject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MachineStatus {
    Running,
    Stopped,
    Terminated,
    /// It is gone, and the cloud has no record of it.
    Vanished,
    /// Its record cannot be read.
    Odd,
}

pub(crate) struct FakeMachine {
    pub name: String,
    pub status: MachineStatus,
    /// One for each NIC, in attach order.
    pub addresses: Vec<IpAddr>,
    /// A stale cache leaves the first NIC out.
    pub hides_first_nic: bool,
}

#[derive(Default)]
pub(crate) struct FakeCloud {
    /// By a number, which is not used again when a name is.
    pub machines: BTreeMap<u8, FakeMachine>,
    pub fault: Option<CloudFault>,
}

pub(crate) fn provider_id(number: u8) -> String {
    format!("{SCHEME}{number}")
}

impl FakeCloud {
    pub fn answer(&self, query: &NodeQuery) -> Answer {
        match self.fault {
            Some(CloudFault::Errors | CloudFault::Hangs) => {
                return Answer::Unknown(Trouble::new(TroubleKind::Unreachable, "the cloud is down"));
            }
            Some(CloudFault::WrongProject) => return Answer::NotFound,
            Some(CloudFault::Slow) | None => {}
        }
        let found = match &query.provider_id {
            Some(id) => id[SCHEME.len()..].parse().ok().and_then(|number| self.machines.get_key_value(&number)),
            None => self.machines.iter().rfind(|(_, machine)| machine.name == query.name),
        };
        let Some((&number, machine)) = found else { return Answer::NotFound };
        match machine.status {
            MachineStatus::Running | MachineStatus::Stopped => machine.describe(number).into(),
            MachineStatus::Terminated => Answer::Gone,
            MachineStatus::Vanished => Answer::NotFound,
            MachineStatus::Odd => Answer::Unknown(Trouble::new(TroubleKind::MachineUnreadable, "its record is odd")),
        }
    }
}

impl FakeMachine {
    pub fn exists(&self) -> bool {
        !matches!(self.status, MachineStatus::Terminated | MachineStatus::Vanished)
    }

    fn describe(&self, number: u8) -> Machine {
        let nic = |(position, &ip): (usize, &IpAddr)| Nic {
            id: format!("port-{number}-{position}"),
            network: Some(Named::new("", ["workers", "storage", "backup"][position])),
            addresses: vec![Address::new(ip)],
            ..Nic::default()
        };
        Machine {
            provider_id: provider_id(number),
            name: self.name.clone(),
            stopped: self.status == MachineStatus::Stopped,
            nics: self.addresses.iter().enumerate().skip(self.hides_first_nic.into()).map(nic).collect(),
            ..Machine::default()
        }
    }
}

/// It has only what a step may ask of a provider. Reads are actions, which [`FakeCloud`] answers.
pub(crate) struct FakeProvider;

#[async_trait::async_trait]
impl Provider for FakeProvider {
    fn owns(&self, node: &NodeQuery) -> bool {
        node.provider_id.as_ref().is_none_or(|id| id.starts_with(SCHEME))
    }

    async fn lookup(&self, _: &[NodeQuery], _: Need) -> Vec<Answer> {
        panic!("a step called the cloud")
    }
}
