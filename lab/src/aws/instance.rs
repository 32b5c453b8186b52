//! Instances of the fake EC2, and their XML. Element names are those of EC2's API model, version 2016-11-15.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::net::IpAddr;

use super::{ACCOUNT, CLUSTER, NODE_GROUP, REGION, VPC, escape};
use crate::fake::{FakeMachine, MachineState};

/// What a real reply carries and no controller reads. It makes replies as large as real ones.
const UNREAD: &str = "<imageId>ami-0abcdef1234567890</imageId><reason/><keyName>nodes</keyName>\
    <amiLaunchIndex>0</amiLaunchIndex><productCodes/><launchTime>2026-01-05T09:30:00.000Z</launchTime>\
    <monitoring><state>disabled</state></monitoring>\
    <architecture>x86_64</architecture><rootDeviceType>ebs</rootDeviceType><rootDeviceName>/dev/xvda</rootDeviceName>\
    <blockDeviceMapping><item><deviceName>/dev/xvda</deviceName><ebs><volumeId>vol-0123456789abcdef0</volumeId>\
    <status>attached</status><attachTime>2026-01-05T09:30:01.000Z</attachTime>\
    <deleteOnTermination>true</deleteOnTermination></ebs></item></blockDeviceMapping>\
    <virtualizationType>hvm</virtualizationType><clientToken>5f0c1e7a-93b4-4d21-8a6e-2c7d9b1f4e30</clientToken>\
    <hypervisor>xen</hypervisor><iamInstanceProfile><arn>arn:aws:iam::111122223333:instance-profile/nodes</arn>\
    <id>AIPAEXAMPLE0123456789</id></iamInstanceProfile><ebsOptimized>true</ebsOptimized><enaSupport>true</enaSupport>\
    <cpuOptions><coreCount>1</coreCount><threadsPerCore>2</threadsPerCore></cpuOptions>\
    <capacityReservationSpecification><capacityReservationPreference>open</capacityReservationPreference>\
    </capacityReservationSpecification><hibernationOptions><configured>false</configured></hibernationOptions>\
    <enclaveOptions><enabled>false</enabled></enclaveOptions><metadataOptions><state>applied</state>\
    <httpTokens>required</httpTokens><httpPutResponseHopLimit>1</httpPutResponseHopLimit>\
    <httpEndpoint>enabled</httpEndpoint></metadataOptions><platformDetails>Linux/UNIX</platformDetails>\
    <usageOperation>RunInstances</usageOperation><maintenanceOptions><autoRecovery>default</autoRecovery>\
    </maintenanceOptions>";

#[derive(Clone, Debug)]
pub struct Instance {
    pub id: String,
    /// As EC2 spells it: `pending`, `running`, `stopping`, `stopped`, `shutting-down` or `terminated`.
    pub state: &'static str,
    pub instance_type: String,
    pub zone: String,
    /// Whether `placement` has the zone's id, which older endpoints leave out.
    pub shows_zone_id: bool,
    pub private_dns_name: String,
    pub public_dns_name: String,
    /// Written as `kubernetes.io/cluster/ID`.
    pub cluster: Option<String>,
    /// Listed in this order.
    pub enis: Vec<Eni>,
    /// Its topology, from the top layer down.
    pub network_nodes: Vec<String>,
    /// An AWS service manages it, so only a call with `IncludeManagedResources` shows it.
    pub managed: bool,
}

#[derive(Clone, Debug)]
pub struct Eni {
    pub card: u32,
    pub device: u32,
    pub description: String,
    pub interface_type: &'static str,
    pub vpc: String,
    pub subnet: String,
    /// The ids of its security groups.
    pub groups: Vec<String>,
    /// The first of each family is its primary, and is listed last.
    pub addresses: Vec<IpAddr>,
    /// Public addresses, each after the private one that it maps to.
    pub public: Vec<(IpAddr, IpAddr)>,
}

macro_rules! elements {
    ($xml:expr, $($name:literal = $value:expr),+ $(,)?) => {{
        $(let _ = write!($xml, concat!("<", $name, ">{}</", $name, ">"), $value);)+
    }};
}

impl Eni {
    pub fn new(device: u32, addresses: &[&str]) -> Self {
        Self {
            card: 0,
            device,
            description: String::new(),
            interface_type: "interface",
            vpc: VPC.to_owned(),
            subnet: format!("subnet-0000000{device}"),
            groups: vec![NODE_GROUP.to_owned()],
            addresses: addresses.iter().map(|address| address.parse().expect("an IP address")).collect(),
            public: Vec::new(),
        }
    }

    pub fn card(self, card: u32) -> Self {
        Self { card, ..self }
    }

    pub fn description(self, description: &str) -> Self {
        Self { description: description.to_owned(), ..self }
    }

    pub fn vpc(self, vpc: &str) -> Self {
        Self { vpc: vpc.to_owned(), ..self }
    }

    pub fn subnet(self, subnet: &str) -> Self {
        Self { subnet: subnet.to_owned(), ..self }
    }

    pub fn groups(self, ids: &[&str]) -> Self {
        Self { groups: ids.iter().map(|&id| id.to_owned()).collect(), ..self }
    }

    pub fn public(mut self, private: &str, public: &str) -> Self {
        self.public.push((private.parse().expect("an IP address"), public.parse().expect("an IP address")));
        self
    }

    pub fn id(&self, instance_id: &str) -> String {
        format!("eni-{:x}{:x}{}", self.card, self.device, tail_of(instance_id))
    }

    pub(super) fn has_id(&self, id: &str, instance_id: &str) -> bool {
        id.ends_with(tail_of(instance_id)) && id == self.id(instance_id)
    }

    fn primary(&self, ipv6: bool) -> Option<IpAddr> {
        self.addresses.iter().copied().find(|ip| ip.is_ipv6() == ipv6)
    }

    fn public_of(&self, private: IpAddr) -> Option<IpAddr> {
        self.public.iter().find_map(|&(from, public)| (from == private).then_some(public))
    }

    fn write_groups(&self, xml: &mut String) {
        xml.push_str("<groupSet>");
        for id in &self.groups {
            elements!(xml, "item" = format_args!("<groupId>{id}</groupId><groupName>nodes</groupName>"));
        }
        xml.push_str("</groupSet>");
    }

    fn write_private(&self, xml: &mut String, ip: IpAddr) {
        elements!(xml, "privateIpAddress" = ip, "privateDnsName" = name_of(ip));
        if let Some(public) = self.public_of(ip) {
            let association = format_args!("<publicIp>{public}</publicIp><ipOwnerId>{ACCOUNT}</ipOwnerId>");
            elements!(xml, "association" = association);
        }
    }

    fn write(
        &self,
        xml: &mut String,
        instance_id: &str,
        unchecked: &BTreeSet<String>,
        shuffler: &mut Option<fastrand::Rng>,
    ) {
        let (card, device) = (self.card, self.device);
        let id = self.id(instance_id);
        xml.push_str("<item>");
        elements!(
            xml,
            "networkInterfaceId" = id,
            "subnetId" = escape(&self.subnet),
            "vpcId" = escape(&self.vpc),
            "description" = escape(&self.description),
            "ownerId" = ACCOUNT,
            "status" = "in-use",
            "macAddress" = format_args!("0a:00:00:00:{card:02x}:{device:02x}"),
            "sourceDestCheck" = !unchecked.contains(&id),
            "interfaceType" = self.interface_type,
        );
        self.write_groups(xml);
        xml.push_str("<attachment>");
        elements!(
            xml,
            "attachmentId" = id.replace("eni-", "eni-attach-"),
            "deviceIndex" = device,
            "networkCardIndex" = card,
            "status" = "attached",
            "attachTime" = "2026-01-05T09:30:00.000Z",
            "deleteOnTermination" = true,
        );
        xml.push_str("</attachment>");
        self.primary(false).into_iter().for_each(|ip| self.write_private(xml, ip));
        let addresses = shuffled(self.addresses.iter().rev().copied(), shuffler);
        xml.push_str("<privateIpAddressesSet>");
        for &ip in addresses.iter().filter(|ip| ip.is_ipv4()) {
            xml.push_str("<item>");
            self.write_private(xml, ip);
            elements!(xml, "primary" = self.primary(false) == Some(ip));
            xml.push_str("</item>");
        }
        xml.push_str("</privateIpAddressesSet><ipv6AddressesSet>");
        for &ip in addresses.iter().filter(|ip| ip.is_ipv6()) {
            xml.push_str("<item>");
            elements!(xml, "ipv6Address" = ip, "isPrimaryIpv6" = self.primary(true) == Some(ip));
            xml.push_str("</item>");
        }
        xml.push_str("</ipv6AddressesSet></item>");
    }
}

impl Instance {
    /// A running instance of the lab's cluster, named as EC2 would name it.
    pub fn new(number: u64, enis: impl IntoIterator<Item = Eni>) -> Self {
        let mut instance = Self {
            id: id_of(number),
            state: "running",
            instance_type: "m5.large".to_owned(),
            zone: format!("{REGION}a"),
            shows_zone_id: false,
            private_dns_name: String::new(),
            public_dns_name: String::new(),
            cluster: Some(CLUSTER.to_owned()),
            enis: enis.into_iter().collect(),
            network_nodes: Vec::new(),
            managed: false,
        };
        instance.private_dns_name =
            instance.private_ip().map_or_else(|| format!("{}.ec2.internal", instance.id), name_of);
        instance
    }

    pub fn provider_id(&self) -> String {
        format!("aws:///{}/{}", self.zone, self.id)
    }

    /// The id of its zone: `use1-az1` for `us-east-1a`.
    pub fn zone_id(&self) -> String {
        zone_id_of(&self.zone)
    }

    pub(super) fn first_eni(&self) -> Option<&Eni> {
        self.enis.iter().min_by_key(|eni| (eni.card, eni.device))
    }

    pub(super) fn private_ip(&self) -> Option<IpAddr> {
        self.first_eni()?.primary(false)
    }

    /// `unchecked` has the ids of the ENIs whose source/destination check is off.
    pub(super) fn write(&self, xml: &mut String, unchecked: &BTreeSet<String>, shuffler: &mut Option<fastrand::Rng>) {
        let states = [("pending", 0), ("shutting-down", 32), ("terminated", 48), ("stopping", 64), ("stopped", 80)];
        let code = states.iter().find(|(name, _)| *name == self.state).map_or(16, |&(_, code)| code);
        let is_live = self.state != "terminated";
        xml.push_str("<item>");
        elements!(
            xml,
            "instanceId" = self.id,
            "instanceState" = format_args!("<code>{code}</code><name>{}</name>", self.state),
            "privateDnsName" = escape(if is_live { &self.private_dns_name } else { "" }),
            "dnsName" = escape(&self.public_dns_name),
            "instanceType" = self.instance_type,
        );
        self.first_eni().into_iter().for_each(|eni| eni.write_groups(xml));
        xml.extend([UNREAD, "<placement>"]);
        elements!(xml, "availabilityZone" = self.zone, "tenancy" = "default");
        if self.shows_zone_id {
            elements!(xml, "availabilityZoneId" = self.zone_id());
        }
        xml.push_str("</placement>");
        if let Some(eni) = self.first_eni().filter(|_| is_live) {
            elements!(xml, "subnetId" = escape(&eni.subnet), "vpcId" = escape(&eni.vpc));
            elements!(xml, "sourceDestCheck" = !unchecked.contains(&eni.id(&self.id)));
            let public = eni.primary(false).and_then(|ip| eni.public_of(ip));
            eni.primary(false).into_iter().for_each(|ip| elements!(xml, "privateIpAddress" = ip));
            eni.primary(true).into_iter().for_each(|ip| elements!(xml, "ipv6Address" = ip));
            public.into_iter().for_each(|ip| elements!(xml, "ipAddress" = ip));
        }
        xml.push_str("<tagSet><item><key>Name</key><value>nodes</value></item>");
        if let Some(cluster) = &self.cluster {
            elements!(xml, "item" = format_args!("<key>kubernetes.io/cluster/{cluster}</key><value>owned</value>"));
        }
        xml.push_str("</tagSet><networkInterfaceSet>");
        for eni in shuffled(self.enis.iter().filter(|_| is_live), shuffler) {
            eni.write(xml, &self.id, unchecked, shuffler);
        }
        xml.push_str("</networkInterfaceSet></item>");
    }
}

impl From<&FakeMachine> for Instance {
    /// Each network is a VPC of that name, so that `network=NAME` means the same as on other clouds.
    fn from(machine: &FakeMachine) -> Self {
        let enis = (0..).zip(&machine.nics).map(|(device, nic)| Eni {
            subnet: format!("subnet-{}", nic.network),
            addresses: nic.addresses.clone(),
            ..Eni::new(device, &[]).vpc(&nic.network)
        });
        let state = match machine.state {
            MachineState::Running => "running",
            MachineState::Stopped => "stopped",
            MachineState::Terminated => "terminated",
        };
        Self { state, private_dns_name: machine.name.clone(), ..Self::new(machine.id, enis) }
    }
}

pub(super) fn id_of(number: u64) -> String {
    format!("i-{number:017x}")
}

fn tail_of(instance_id: &str) -> &str {
    &instance_id[instance_id.len().saturating_sub(15).max(2)..]
}

pub(super) fn zone_id_of(zone: &str) -> String {
    format!("use1-az{}", zone.bytes().last().unwrap_or_default() % 32)
}

fn name_of(ip: IpAddr) -> String {
    format!("ip-{}.ec2.internal", ip.to_string().replace('.', "-"))
}

pub(super) fn shuffled<T>(items: impl Iterator<Item = T>, shuffler: &mut Option<fastrand::Rng>) -> Vec<T> {
    let mut items: Vec<T> = items.collect();
    shuffler.iter_mut().for_each(|shuffler| shuffler.shuffle(&mut items));
    items
}
