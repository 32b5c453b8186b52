//! A VM as a test describes it.

use std::fmt::Write;

use super::escape;
use crate::NodeSpec;
use crate::fake::{FakeMachine, MachineState};

#[derive(Clone, Debug, PartialEq)]
pub struct Vm {
    /// Tells VMs apart that are alike in everything else.
    pub id: u64,
    /// In the inventory.
    pub name: String,
    pub uuid: String,
    pub host_name: String,
    pub powered_on: bool,
    /// Only the fake honours it.
    pub template: bool,
    /// `runtime.connectionState`. Only the fake honours it.
    pub connection: &'static str,
    /// From 0. Only the fake honours it.
    pub datacenter: u8,
    /// `guestinfo.metadata` before it is encoded.
    pub metadata: Option<String>,
    /// The network and addresses of each virtual NIC.
    pub nics: Vec<(String, Vec<String>)>,
    /// The addresses of each device that the guest made.
    pub guest_devices: Vec<Vec<String>>,
}

impl Vm {
    /// A running VM with no NICs, whose guest has the same name and whose UUID follows from it.
    pub fn new(name: &str) -> Self {
        Self::from(&FakeMachine::new(name))
    }

    /// Attaches a NIC. Each address is `IP[/PREFIX [ORIGIN [STATE]]]`, and with a prefix it is in `ipConfig` too.
    /// The guest does not report a NIC that has none.
    pub fn nic(mut self, network: &str, addresses: &[&str]) -> Self {
        self.nics.push((network.to_owned(), owned(addresses)));
        self
    }

    /// Replaces the addresses of the first NIC.
    pub fn reporting(&self, addresses: &[&str]) -> Self {
        let mut vm = self.clone();
        vm.nics[0].1 = owned(addresses);
        vm
    }

    pub fn guest_device(mut self, addresses: &[&str]) -> Self {
        self.guest_devices.push(owned(addresses));
        self
    }

    pub fn metadata(self, yaml: &str) -> Self {
        Self { metadata: Some(yaml.to_owned()), ..self }
    }

    /// The UUID in the other byte order, as a Linux guest reads it.
    pub fn swapped_uuid(&self) -> String {
        let reverse = |group: &str| (0..group.len()).step_by(2).rev().map(|at| &group[at..at + 2]).collect();
        let groups = self.uuid.split('-').enumerate().map(|(at, it)| if at < 3 { reverse(it) } else { it.to_owned() });
        groups.collect::<Vec<String>>().join("-")
    }

    pub fn provider_id(&self) -> String {
        format!("vsphere://{}", self.uuid)
    }

    /// The Node that a kubelet in the guest registers.
    pub fn node(&self) -> NodeSpec {
        NodeSpec::new(&self.name).system_uuid(&self.swapped_uuid())
    }

    pub fn mac(&self, nic: usize) -> String {
        format!("00:50:56:{:02x}:{:02x}:{nic:02x}", self.id as u8, (self.id >> 8) as u8)
    }

    /// The items of `guest.net`.
    pub(super) fn guest_nics(&self) -> Vec<String> {
        let reported = self.nics.iter().enumerate().filter(|(_, (_, addresses))| !addresses.is_empty());
        let nics = reported.map(|(at, (network, addresses))| {
            guest_nic(&format!("<network>{}</network>", escape(network)), addresses, &self.mac(at), 4000 + at as i32)
        });
        self.guest_devices
            .iter()
            .map(|addresses| guest_nic("", addresses, "02:42:ac:12:00:01", -1))
            .chain(nics)
            .collect()
    }
}

impl From<&FakeMachine> for Vm {
    fn from(machine: &FakeMachine) -> Self {
        let address = |ip: &std::net::IpAddr| format!("{ip}/{}", if ip.is_ipv4() { 24 } else { 64 });
        let nics = machine.nics.iter().map(|nic| (nic.network.clone(), nic.addresses.iter().map(address).collect()));
        Self {
            id: machine.id,
            name: machine.name.clone(),
            uuid: machine.uuid(),
            host_name: machine.name.clone(),
            powered_on: machine.state == MachineState::Running,
            template: false,
            connection: "connected",
            datacenter: 0,
            metadata: None,
            nics: nics.collect(),
            guest_devices: Vec::new(),
        }
    }
}

fn owned(addresses: &[&str]) -> Vec<String> {
    addresses.iter().map(|&address| address.to_owned()).collect()
}

fn guest_nic(network: &str, addresses: &[String], mac: &str, key: i32) -> String {
    let (mut list, mut details) = (String::new(), String::new());
    for address in addresses {
        let mut words = address.split(['/', ' ']);
        let ip = format!("<ipAddress>{}</ipAddress>", words.next().unwrap_or_default());
        list += &ip;
        let Some(prefix) = words.next() else { continue };
        let origin = words.next().map(|origin| format!("<origin>{origin}</origin>")).unwrap_or_default();
        let state = words.next().unwrap_or("preferred");
        write!(
            details,
            "<ipAddress>{ip}<prefixLength>{prefix}</prefixLength>{origin}<state>{state}</state></ipAddress>"
        )
        .unwrap();
    }
    format!(
        "<GuestNicInfo>{network}{list}<macAddress>{mac}</macAddress><connected>true</connected>\
         <deviceConfigId>{key}</deviceConfigId><ipConfig>{details}</ipConfig></GuestNicInfo>"
    )
}
