//! The parts of an EC2 instance that Mooring uses, read from the API's XML or the CLI's JSON.

use mooring_core::parse_ip;
use mooring_input::or_default;
use serde::Deserialize;

use crate::xml::{Parsed, Xml};

/// The cluster's id follows it in a tag's key.
pub const CLUSTER_TAG_PREFIX: &str = "kubernetes.io/cluster/";
/// The older tag, whose value is the cluster's id.
pub const LEGACY_CLUSTER_TAG: &str = "KubernetesCluster";

/// An absent text is empty.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Instance {
    pub instance_id: String,
    #[serde(deserialize_with = "or_default")]
    pub instance_type: String,
    pub state: State,
    pub placement: Placement,
    pub vpc_id: String,
    pub subnet_id: String,
    pub private_dns_name: String,
    pub public_dns_name: String,
    pub private_ip_address: String,
    pub public_ip_address: String,
    pub ipv6_address: String,
    pub network_interfaces: Vec<Eni>,
    /// The ids of the clusters that its tags name.
    #[serde(skip)]
    pub clusters: Vec<String>,
    /// One of those tags is `KubernetesCluster`.
    #[serde(skip)]
    pub has_legacy_tag: bool,
    /// Its source/destination check is off.
    #[serde(skip)]
    pub is_check_off: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct State {
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Placement {
    pub availability_zone: String,
    pub availability_zone_id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Eni {
    pub network_interface_id: String,
    #[serde(deserialize_with = "or_default")]
    pub description: String,
    pub interface_type: String,
    pub mac_address: String,
    pub status: String,
    pub vpc_id: String,
    pub subnet_id: String,
    pub attachment: Attachment,
    pub association: Association,
    pub private_ip_address: String,
    pub private_ip_addresses: Vec<PrivateIp>,
    pub ipv6_addresses: Vec<Ipv6>,
    pub ipv4_prefixes: Vec<Prefix>,
    pub ipv6_prefixes: Vec<Prefix>,
    /// The ids of its security groups.
    #[serde(skip)]
    pub groups: Vec<String>,
    /// Its source/destination check is off.
    #[serde(skip)]
    pub is_check_off: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Attachment {
    pub network_card_index: Option<u32>,
    pub device_index: Option<u32>,
    pub status: String,
    /// The name of an index that is there but is no number of a slot.
    #[serde(skip)]
    pub unreadable_index: Option<&'static str>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Association {
    pub public_ip: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct PrivateIp {
    pub private_ip_address: String,
    pub primary: bool,
    pub association: Association,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Ipv6 {
    pub ipv6_address: String,
    pub is_primary_ipv6: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub(crate) struct Prefix {
    #[serde(rename = "Ipv4Prefix", alias = "Ipv6Prefix", default)]
    pub range: String,
}

impl Instance {
    /// Why its addresses cannot be chosen yet.
    pub(crate) fn incompleteness(&self) -> Option<String> {
        let lacking = match &*self.state.name {
            "" => "state",
            _ if self.placement.availability_zone.is_empty() => "zone",
            _ if self.network_interfaces.is_empty() => "network interface",
            // The name would follow a moment later, and cost the Node a second serving certificate.
            "pending" if self.private_dns_name.is_empty() => "private DNS name yet",
            _ => return None,
        };
        Some(format!("EC2 shows no {lacking} for {}", self.instance_id))
    }

    pub(crate) fn is_terminated(&self) -> bool {
        self.state.name == "terminated"
    }

    /// A field that says which instance this is, or is published as it stands, and that cannot be read.
    pub(crate) fn unreadable_field(&self) -> Option<&'static str> {
        if self.instance_id.is_empty() {
            return Some("instanceId");
        }
        if !self.private_ip_address.is_empty() && parse_ip(&self.private_ip_address).is_none() {
            return Some("privateIpAddress");
        }
        let texts = [
            ("instanceId", &self.instance_id),
            ("instanceState", &self.state.name),
            ("availabilityZone", &self.placement.availability_zone),
            ("vpcId", &self.vpc_id),
            ("privateDnsName", &self.private_dns_name),
            ("dnsName", &self.public_dns_name),
        ];
        texts.into_iter().find(|(_, text)| text.contains(char::REPLACEMENT_CHARACTER)).map(|(field, _)| field)
    }

    /// Reads the instances of one item of a `reservationSet`. It fails only on broken XML, never on a value.
    pub(crate) fn read_reservation(xml: &mut Xml) -> Parsed<Vec<Self>> {
        let mut instances = None;
        xml.children(|xml, name| match name {
            "instancesSet" => xml.list(Self::read).map(|list| instances = Some(list)),
            _ => Ok(()),
        })?;
        // An instance without an id stands for the missing list. Passing over it would make a Node's look absent.
        Ok(instances.unwrap_or_else(|| vec![Self::default()]))
    }

    fn read(xml: &mut Xml) -> Parsed<Self> {
        xml.record(|instance: &mut Self, xml, name| {
            match name {
                "instanceId" => instance.instance_id = xml.text()?,
                "instanceType" => instance.instance_type = xml.text()?,
                "instanceState" => [instance.state.name] = xml.fields(["name"])?,
                "placement" => {
                    [instance.placement.availability_zone, instance.placement.availability_zone_id] =
                        xml.fields(["availabilityZone", "availabilityZoneId"])?;
                }
                "vpcId" => instance.vpc_id = xml.text()?,
                "subnetId" => instance.subnet_id = xml.text()?,
                "privateDnsName" => instance.private_dns_name = xml.text()?,
                "dnsName" => instance.public_dns_name = xml.text()?,
                "privateIpAddress" => instance.private_ip_address = xml.text()?,
                "ipAddress" => instance.public_ip_address = xml.text()?,
                "ipv6Address" => instance.ipv6_address = xml.text()?,
                "networkInterfaceSet" => instance.network_interfaces = xml.list(Eni::read)?,
                "sourceDestCheck" => instance.is_check_off = xml.text()?.eq_ignore_ascii_case("false"),
                "tagSet" => xml.children(|xml, _| instance.read_tag(xml))?,
                _ => {}
            }
            Ok(())
        })
    }

    fn read_tag(&mut self, xml: &mut Xml) -> Parsed {
        let [key, value] = xml.fields(["key", "value"])?;
        if key == LEGACY_CLUSTER_TAG {
            self.has_legacy_tag = true;
            self.clusters.push(value);
        } else if let Some(cluster) = key.strip_prefix(CLUSTER_TAG_PREFIX) {
            self.clusters.push(cluster.to_owned());
        }
        Ok(())
    }
}

impl Eni {
    fn read(xml: &mut Xml) -> Parsed<Self> {
        xml.record(|eni: &mut Self, xml, name| {
            let prefix = |xml: &mut Xml, name| xml.fields([name]).map(|[range]| Prefix { range });
            match name {
                "networkInterfaceId" => eni.network_interface_id = xml.text()?,
                "description" => eni.description = xml.text()?,
                "interfaceType" => eni.interface_type = xml.text()?,
                "macAddress" => eni.mac_address = xml.text()?,
                "status" => eni.status = xml.text()?,
                "vpcId" => eni.vpc_id = xml.text()?,
                "subnetId" => eni.subnet_id = xml.text()?,
                "attachment" => eni.attachment = Attachment::read(xml)?,
                "association" => [eni.association.public_ip] = xml.fields(["publicIp"])?,
                "privateIpAddress" => eni.private_ip_address = xml.text()?,
                "privateIpAddressesSet" => eni.private_ip_addresses = xml.list(PrivateIp::read)?,
                "ipv6AddressesSet" => eni.ipv6_addresses = xml.list(Ipv6::read)?,
                "sourceDestCheck" => eni.is_check_off = xml.text()?.eq_ignore_ascii_case("false"),
                "groupSet" => eni.groups = xml.list(|xml| xml.fields(["groupId"]).map(|[id]| id))?,
                "ipv4PrefixSet" => eni.ipv4_prefixes = xml.list(|xml| prefix(xml, "ipv4Prefix"))?,
                "ipv6PrefixSet" => eni.ipv6_prefixes = xml.list(|xml| prefix(xml, "ipv6Prefix"))?,
                _ => {}
            }
            Ok(())
        })
    }
}

impl Attachment {
    fn read(xml: &mut Xml) -> Parsed<Self> {
        let [card, device, status] = xml.fields(["networkCardIndex", "deviceIndex", "status"])?;
        let is_unreadable = |text: &str| !text.is_empty() && text.parse::<u32>().is_err();
        let indices = [("networkCardIndex", &card), ("deviceIndex", &device)];
        let unreadable_index = indices.into_iter().find(|(_, text)| is_unreadable(text)).map(|(field, _)| field);
        Ok(Self { network_card_index: card.parse().ok(), device_index: device.parse().ok(), status, unreadable_index })
    }
}

impl PrivateIp {
    fn read(xml: &mut Xml) -> Parsed<Self> {
        xml.record(|address: &mut Self, xml, name| {
            match name {
                "privateIpAddress" => address.private_ip_address = xml.text()?,
                "primary" => address.primary = xml.text()?.eq_ignore_ascii_case("true"),
                "association" => [address.association.public_ip] = xml.fields(["publicIp"])?,
                _ => {}
            }
            Ok(())
        })
    }
}

impl Ipv6 {
    fn read(xml: &mut Xml) -> Parsed<Self> {
        let [ipv6_address, primary] = xml.fields(["ipv6Address", "isPrimaryIpv6"])?;
        Ok(Self { ipv6_address, is_primary_ipv6: primary.eq_ignore_ascii_case("true") })
    }
}
