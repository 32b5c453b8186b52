//! From an EC2 instance to a [`Machine`].

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use mooring_core::{
    Address, AddressType, Machine, Named, Nic, NicKind, NodeAddress, StockRules, parse_ip, parse_range,
};

use crate::instance::{Eni, Instance};
use crate::labels::ZONE_ID_LABEL;
use crate::region;

/// How the descriptions begin that the VPC CNI (pod, trunk and branch ENIs) and Cilium give their ENIs.
const CNI_DESCRIPTIONS: [&str; 2] = ["aws-k8s-", "cilium-cni"];

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("{instance} has the address {text:.60?}, which is not an IP address")]
    Address { instance: String, text: String },
    #[error("the field {field} of the instance {instance:.80?} cannot be read")]
    Field { instance: String, field: &'static str },
}

impl Unreadable {
    pub(crate) fn field(instance: &Instance, field: &'static str) -> Self {
        Self::Field { instance: instance.instance_id.clone(), field }
    }
}

/// Translates many instances, which then share one copy of each VPC and subnet.
pub(crate) struct Translator<'a> {
    rules: &'a Arc<StockRules>,
    region: Option<&'a str>,
    shared: HashMap<String, Arc<Named>>,
}

impl<'a> Translator<'a> {
    /// With no `region`, each instance's zone gives it.
    pub(crate) fn new(rules: &'a Arc<StockRules>, region: Option<&'a str>) -> Self {
        Self { rules, region, shared: HashMap::new() }
    }

    /// Enough to say that the machine exists, and whether it runs.
    pub(crate) fn outline(&self, instance: &Instance) -> Machine {
        Machine {
            provider_id: format!("aws:///{}/{}", instance.placement.availability_zone, instance.instance_id),
            name: instance.instance_id.clone(),
            stopped: instance.state.name == "stopped",
            stock_rules: self.rules.clone(),
            ..Machine::default()
        }
    }

    pub(crate) fn machine(&mut self, instance: &Instance) -> Result<Machine, Unreadable> {
        let mut enis: Vec<&Eni> = instance.network_interfaces.iter().filter(|eni| carries_ip(eni)).collect();
        if let Some(field) = enis.iter().find_map(|eni| eni.attachment.unreadable_index) {
            return Err(Unreadable::field(instance, field));
        }
        enis.sort_by_key(|eni| (slot(eni), &eni.network_interface_id));
        let mut nics = Vec::with_capacity(enis.len());
        for eni in enis {
            nics.push(self.nic(instance, eni)?);
        }
        // EC2 can show the public address on the instance before it shows it on the ENI.
        let public = optional_ip(instance, &instance.public_ip_address)?;
        let is_unlisted = |ip: &IpAddr| nics.iter().flat_map(|nic| &nic.addresses).all(|address| address.ip != *ip);
        if let (Some(ip), Some(first)) = (public.filter(is_unlisted), nics.first_mut()) {
            let subnet = self.named(&instance.subnet_id);
            first.addresses.push(Address { public: true, primary: true, subnet, ..Address::new(ip) });
        }
        let names = [
            (AddressType::InternalDNS, &instance.private_dns_name),
            (AddressType::Hostname, &instance.private_dns_name),
            (AddressType::ExternalDNS, &instance.public_dns_name),
        ];
        let names = names.into_iter().filter(|(_, name)| !name.is_empty());
        let zone = &instance.placement.availability_zone;
        let zone_id = present(&instance.placement.availability_zone_id);
        Ok(Machine {
            nics,
            names: names.map(|(kind, name)| NodeAddress::new(kind, name)).collect(),
            instance_type: present(&instance.instance_type),
            zone: present(zone),
            region: self.region.or_else(|| region::of_zone(zone)).map(str::to_owned),
            extra_labels: zone_id.map(|id| (ZONE_ID_LABEL.to_owned(), id)).into_iter().collect(),
            ..self.outline(instance)
        })
    }

    fn nic(&mut self, instance: &Instance, eni: &Eni) -> Result<Nic, Unreadable> {
        let subnet = self.named(&eni.subnet_id);
        let mut addresses: Vec<Address> = Vec::with_capacity(eni.private_ip_addresses.len() + eni.ipv6_addresses.len());
        let mut add = |text: &str, primary, public, borrowed| {
            let new = optional_ip(instance, text)?.filter(|&ip| addresses.iter().all(|address| address.ip != ip));
            let address = |ip| Address { primary, public, borrowed, subnet: subnet.clone(), ..Address::new(ip) };
            addresses.extend(new.map(address));
            Ok(())
        };
        add(&eni.private_ip_address, true, false, false)?;
        for private in &eni.private_ip_addresses {
            let primary = private.primary || private.private_ip_address == eni.private_ip_address;
            add(&private.private_ip_address, primary, false, !primary)?;
            add(&private.association.public_ip, primary, true, false)?;
        }
        add(&eni.association.public_ip, true, true, false)?;
        // The IPv6 flag is optional. Without it no address is secondary, so a Node keeps the one that it has.
        let has_flag = eni.ipv6_addresses.iter().any(|ipv6| ipv6.is_primary_ipv6);
        for ipv6 in &eni.ipv6_addresses {
            let primary = if has_flag { ipv6.is_primary_ipv6 } else { ipv6.ipv6_address == instance.ipv6_address };
            add(&ipv6.ipv6_address, primary, false, has_flag && !primary)?;
        }
        addresses.shrink_to_fit();
        let prefixes = eni.ipv4_prefixes.iter().chain(&eni.ipv6_prefixes);
        Ok(Nic {
            id: eni.network_interface_id.clone(),
            name: eni.description.clone(),
            mac: eni.mac_address.clone(),
            kind: if is_for_pods(eni) { NicKind::Cni } else { NicKind::Machine },
            network: self.named(&eni.vpc_id),
            addresses,
            pinnable: prefixes.filter_map(|prefix| parse_range(&prefix.range)).collect(),
            ..Nic::default()
        })
    }

    fn named(&mut self, id: &str) -> Option<Arc<Named>> {
        if !id.is_empty() && !self.shared.contains_key(id) {
            self.shared.insert(id.to_owned(), Named::new(id, ""));
        }
        self.shared.get(id).cloned()
    }
}

/// Network card, then device index. An ENI that shows no attachment comes last.
pub(crate) fn slot(eni: &Eni) -> (u32, u32) {
    let attachment = &eni.attachment;
    attachment.device_index.map_or((u32::MAX, u32::MAX), |device| (attachment.network_card_index.unwrap_or(0), device))
}

/// `attaching` counts: a new instance's first ENI can show it well after boot.
pub(crate) fn carries_ip(eni: &Eni) -> bool {
    matches!(&*eni.status, "in-use" | "")
        && !matches!(&*eni.attachment.status, "detaching" | "detached")
        && eni.interface_type != "efa-only"
}

fn is_for_pods(eni: &Eni) -> bool {
    let begins = |prefix: &&str| eni.description.get(..prefix.len()).is_some_and(|s| s.eq_ignore_ascii_case(prefix));
    slot(eni) != (0, 0) && (matches!(&*eni.interface_type, "trunk" | "branch") || CNI_DESCRIPTIONS.iter().any(begins))
}

fn optional_ip(instance: &Instance, text: &str) -> Result<Option<IpAddr>, Unreadable> {
    let bad = || Unreadable::Address { instance: instance.instance_id.clone(), text: text.to_owned() };
    (!text.is_empty()).then(|| parse_ip(text).ok_or_else(bad)).transpose()
}

fn present(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn translate(instance: Value) -> Result<Machine, Unreadable> {
        Translator::new(&Arc::default(), None).machine(&serde_json::from_value(instance).unwrap())
    }

    fn eni(id: &str, card: u32, device: u32, more: Value) -> Value {
        let mut eni =
            json!({"NetworkInterfaceId": id, "Attachment": {"NetworkCardIndex": card, "DeviceIndex": device}});
        eni.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        eni
    }

    fn flags(nic: &Nic) -> Vec<String> {
        let describe = |a: &Address| {
            let flags = [(a.primary, " primary"), (a.public, " public"), (a.borrowed, " borrowed")];
            flags.iter().filter(|(set, _)| *set).fold(a.ip.to_string(), |text, (_, flag)| text + flag)
        };
        nic.addresses.iter().map(describe).collect()
    }

    #[test]
    fn enis_are_ordered_by_card_then_device_and_leaving_ones_are_dropped() {
        let enis = [
            json!({"NetworkInterfaceId": "loose"}),
            eni("card1", 1, 0, json!({})),
            eni("second", 0, 1, json!({})),
            eni("free", 0, 2, json!({"Status": "available"})),
            eni("fabric", 2, 0, json!({"InterfaceType": "efa-only"})),
            json!({"NetworkInterfaceId": "leaving", "Attachment": {"DeviceIndex": 3, "Status": "detaching"}}),
            json!({"NetworkInterfaceId": "first", "Attachment": {"DeviceIndex": 0, "Status": "attaching"}}),
        ];
        let machine = translate(json!({"NetworkInterfaces": enis})).unwrap();
        assert_eq!(machine.nics.iter().map(|nic| &*nic.id).collect::<Vec<_>>(), ["first", "second", "card1", "loose"]);
    }

    #[test]
    fn flags_mark_the_primaries_wherever_they_are_listed() {
        let addresses = json!({
            "PrivateIpAddresses": [
                {"PrivateIpAddress": "10.0.0.9", "Association": {"PublicIp": "192.0.2.9"}},
                {"PrivateIpAddress": "10.0.0.5", "Primary": true, "Association": {"PublicIp": "192.0.2.5"}},
            ],
            "Ipv6Addresses": [{"Ipv6Address": "2001:db8::1"}, {"Ipv6Address": "2001:DB8::2", "IsPrimaryIpv6": true}],
            "Ipv4Prefixes": [{"Ipv4Prefix": "10.0.0.16/28"}],
        });
        let instance = json!({"PublicIpAddress": "192.0.2.5", "NetworkInterfaces": [eni("a", 0, 0, addresses)]});
        let nic = &translate(instance).unwrap().nics[0];
        let expected = [
            "10.0.0.9 borrowed",
            "192.0.2.9 public",
            "10.0.0.5 primary",
            "192.0.2.5 primary public",
            "2001:db8::1 borrowed",
            "2001:db8::2 primary",
        ];
        assert_eq!(flags(nic), expected);
        assert_eq!(nic.pinnable, [parse_range("10.0.0.16/28").unwrap()]);
    }

    #[test]
    fn without_the_ipv6_flag_no_address_is_borrowed() {
        let addresses = json!({"Ipv6Addresses": [{"Ipv6Address": "2001:db8::1"}, {"Ipv6Address": "2001:db8::2"}]});
        let instance = json!({"Ipv6Address": "2001:db8::2", "NetworkInterfaces": [eni("a", 0, 0, addresses)]});
        assert_eq!(flags(&translate(instance).unwrap().nics[0]), ["2001:db8::1", "2001:db8::2 primary"]);
    }

    #[test]
    fn enis_that_a_cni_attached_are_marked_but_never_the_first() {
        for (device, marks, kind) in [
            (1, json!({"Description": "aws-K8S-i-0123"}), NicKind::Cni),
            (1, json!({"Description": "Cilium-CNI (i-0123)"}), NicKind::Cni),
            (1, json!({"Description": "aws-k8s-branch-eni"}), NicKind::Cni),
            (1, json!({"InterfaceType": "trunk"}), NicKind::Cni),
            (1, json!({"Description": "données aws-k8s-"}), NicKind::Machine),
            (0, json!({"Description": "aws-K8S-i-0123"}), NicKind::Machine),
        ] {
            let machine = translate(json!({"NetworkInterfaces": [eni("a", 0, device, marks.clone())]})).unwrap();
            assert_eq!(machine.nics[0].kind, kind, "{marks}");
        }
    }

    #[test]
    fn an_address_that_does_not_parse_is_an_error_not_a_gap() {
        let enis = [eni("a", 0, 0, json!({"PrivateIpAddress": "10.0.0"}))];
        let error = translate(json!({"InstanceId": "i-1", "NetworkInterfaces": enis})).unwrap_err();
        assert_eq!(error.to_string(), "i-1 has the address \"10.0.0\", which is not an IP address");
    }
}
