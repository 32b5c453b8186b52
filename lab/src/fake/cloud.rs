//! A cloud as the tests see it that are the same for every provider.

use std::net::IpAddr;

use super::FakeServer;
use crate::{Launch, NodeSpec};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MachineState {
    #[default]
    Running,
    Stopped,
    /// Deleted, and the cloud says so. A machine that is [removed](FakeCloud::remove) leaves no such trace.
    Terminated,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FakeNic {
    pub network: String,
    /// The first is the primary, where the cloud has such a thing.
    pub addresses: Vec<IpAddr>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FakeMachine {
    /// Each cloud derives its own kind of id from this.
    pub id: u64,
    pub name: String,
    /// In attach order.
    pub nics: Vec<FakeNic>,
    pub state: MachineState,
}

impl FakeMachine {
    /// A running machine with no NICs and an id that follows from its name.
    pub fn new(name: &str) -> Self {
        let id =
            u64::from_str_radix(&crate::tools::sha256(name.as_bytes())[..12], 16).expect("a digest is hexadecimal");
        Self { id, name: name.to_owned(), nics: Vec::new(), state: MachineState::Running }
    }

    /// Attaches a NIC.
    pub fn nic(mut self, network: &str, addresses: &[&str]) -> Self {
        let addresses = addresses.iter().map(|address| address.parse().expect("an IP address")).collect();
        self.nics.push(FakeNic { network: network.to_owned(), addresses });
        self
    }

    pub fn state(mut self, state: MachineState) -> Self {
        self.state = state;
        self
    }

    /// The id in the form of a UUID.
    pub fn uuid(&self) -> String {
        format!("4210c0de-5eed-4ab1-{:04x}-{:012x}", 0x8000 ^ (self.id >> 48), self.id & 0xffff_ffff_ffff)
    }
}

/// What each provider's fake offers. Faults of the transport are injected into its [`server`](Self::server).
pub trait FakeCloud: Send + Sync {
    /// The value of `--cloud-provider`.
    fn provider(&self) -> &'static str;

    /// The arguments, files and variables that point the controller at this cloud.
    fn launch(&self) -> Launch;

    fn server(&self) -> &FakeServer;

    /// Adds a machine, or replaces the one with its id.
    fn put(&self, machine: &FakeMachine);

    /// Makes a machine vanish, with no proof that it was deleted.
    fn remove(&self, machine: &FakeMachine);

    fn provider_id(&self, machine: &FakeMachine) -> String;

    /// What a kubelet on the machine reports as `systemUUID`.
    fn system_uuid(&self, machine: &FakeMachine) -> String {
        machine.uuid()
    }

    /// The name under which a kubelet on the machine registers.
    fn node_name(&self, machine: &FakeMachine) -> String {
        machine.name.clone()
    }

    /// The Node that a kubelet on the machine registers.
    fn node(&self, machine: &FakeMachine) -> NodeSpec {
        NodeSpec::new(&self.node_name(machine)).system_uuid(&self.system_uuid(machine))
    }

    /// Refuses every `n`th call in the cloud's own words for "slow down". `None` ends it.
    fn throttle_every(&self, n: Option<u32>);

    /// Lists machines, NICs and addresses in changing order, wherever the real API promises none. `None` ends it.
    fn reorder_lists(&self, seed: Option<u64>);

    /// While on, lists come in small pages and every page but the first fails.
    fn fail_later_pages(&self, on: bool);

    /// Expires every token or session issued so far. Logging in again works.
    fn expire_credentials(&self);

    /// While on, the credentials are valid but see none of the machines, as those of another project do.
    fn wrong_project(&self, on: bool);

    /// While on, the machine's record has a value that cannot be read, in a field that controllers use.
    fn spoil_record(&self, machine: &FakeMachine, on: bool);
}
