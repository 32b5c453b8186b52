//! Short ways to write machines and read decisions.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use mooring_core::*;
use mooring_input::Source;

/// `10.0.0.5/24` and any of the words `primary public borrowed dhcp static slaac temporary deprecated tentative`.
pub fn address(text: &str) -> Address {
    let mut words = text.split_whitespace();
    let first = words.next().unwrap();
    let range = parse_range(first).unwrap();
    let mut address =
        Address { prefix_len: first.contains('/').then(|| range.prefix_len()), ..Address::new(range.addr()) };
    for word in words {
        match word {
            "primary" => address.primary = true,
            "public" => address.public = true,
            "borrowed" => address.borrowed = true,
            "dhcp" => address.origin = Origin::Dhcp,
            "static" => address.origin = Origin::Static,
            "slaac" => address.origin = Origin::Slaac,
            "temporary" => address.state = AddressState::Temporary,
            "deprecated" => address.state = AddressState::Deprecated,
            "tentative" => address.state = AddressState::Tentative,
            other => panic!("{other}"),
        }
    }
    address
}

pub fn nic(network: &str, addresses: &[&str]) -> Nic {
    Nic {
        id: format!("port-{network}"),
        network: Some(Named::new(format!("id-{network}"), network)),
        addresses: addresses.iter().map(|text| address(text)).collect(),
        ..Nic::default()
    }
}

pub fn policy(yaml: &str) -> Policy {
    Policy::parse(&Source::new("policy.yaml", yaml)).unwrap()
}

pub fn rules(setting: &'static str, selectors: &[&str]) -> Vec<Rule> {
    selectors.iter().map(|text| Rule::new(setting, Selector::parse(text).unwrap())).collect()
}

/// InternalIPs bare, and other types as `Type=address`.
pub fn short(addresses: &[NodeAddress]) -> String {
    let one = |entry: &NodeAddress| match entry.kind {
        AddressType::InternalIP => entry.address.clone(),
        kind => format!("{kind}={}", entry.address),
    };
    addresses.iter().map(one).collect::<Vec<_>>().join(" ")
}

/// One Node and its machine.
#[derive(Clone, Debug, Default)]
pub struct Case {
    pub name: String,
    pub machine: Machine,
    pub policy: Policy,
    pub pin: Option<String>,
    pub annotation: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub addresses: Vec<NodeAddress>,
    pub initialised: bool,
    pub age: Duration,
}

impl Case {
    pub fn new(nics: impl IntoIterator<Item = Nic>) -> Self {
        Self {
            name: "node".into(),
            machine: Machine { nics: nics.into_iter().collect(), ..Machine::default() },
            ..Self::default()
        }
    }

    /// A VM as the vSphere provider reports it: in the guest's order, under a stock config.
    pub fn vsphere(nics: impl IntoIterator<Item = Nic>, stock: StockRules) -> Self {
        let mut case = Self::new(nics).stock(StockRules { dialect: Dialect::OnePerRole, ..stock });
        case.machine.guest_agent = Some("VMware Tools");
        for nic in &mut case.machine.nics {
            nic.addresses.iter_mut().zip(0..).for_each(|(address, order)| address.order = Some(order));
        }
        case
    }

    pub fn stock(mut self, stock: StockRules) -> Self {
        self.machine.stock_rules = Arc::new(stock);
        self
    }

    pub fn policy(self, yaml: &str) -> Self {
        Self { policy: policy(yaml), ..self }
    }

    pub fn pin(self, pin: &str) -> Self {
        Self { pin: Some(pin.into()), ..self }
    }

    pub fn annotated(self, value: &str) -> Self {
        Self { annotation: Some(value.into()), ..self }
    }

    /// An initialised Node with these addresses, written as [`short`] writes them.
    pub fn settled(self, addresses: &str) -> Self {
        let one = |word: &str| match word.split_once('=') {
            Some((kind, address)) => NodeAddress::new(AddressType::parse(kind).unwrap(), address),
            None => NodeAddress::new(AddressType::InternalIP, word),
        };
        Self { addresses: addresses.split_whitespace().map(one).collect(), initialised: true, ..self }
    }

    pub fn node(&self) -> Node<'_> {
        Node {
            name: &self.name,
            initialised: self.initialised,
            age: self.age,
            provider_id: None,
            pin: self.pin.as_deref(),
            prefer: self.annotation.as_deref(),
            labels: &self.labels,
            addresses: &self.addresses,
        }
    }

    pub fn decide_in(&self, fleet: &mut Fleet) -> Decision {
        if self.initialised {
            fleet.set_published(&self.name, &self.addresses);
        }
        fleet.observe(&self.node(), &self.machine);
        decide(&self.node(), &self.machine, &self.policy, fleet)
    }

    pub fn decide(&self) -> Decision {
        self.decide_in(&mut Fleet::default())
    }

    pub fn stages(&self, earlier_pin: Option<&str>) -> Stages {
        decide_in_stages(&self.node(), earlier_pin, &self.machine, &self.policy, &Fleet::default())
    }

    pub fn undo(&self, primaries: &[IpAddr]) -> Result<Decision, UndoRefusal> {
        decide_undo(&self.node(), primaries, &self.machine, &self.policy, &Fleet::default())
    }

    /// The published list, or the code of the hold or refusal.
    pub fn result_in(&self, fleet: &mut Fleet) -> String {
        match self.decide_in(fleet).outcome {
            Outcome::Publish(addresses) => short(&addresses),
            Outcome::Hold(hold) => hold.code().into(),
            Outcome::Refuse(refusal) => refusal.code().into(),
        }
    }

    pub fn result(&self) -> String {
        self.result_in(&mut Fleet::default())
    }

    pub fn warnings(&self) -> Vec<&'static str> {
        self.decide().warnings.iter().map(Warning::code).collect()
    }
}
