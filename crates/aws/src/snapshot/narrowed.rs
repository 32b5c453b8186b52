//! Tells an instance that `--query` has cut down. The CLI prints each of these keys even where its value is empty.

use serde::Deserialize;
use serde::de::IgnoredAny;

type Key = Option<IgnoredAny>;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct InstanceKeys {
    network_interfaces: Option<Vec<EniKeys>>,
    private_dns_name: Key,
    placement: Key,
    state: Key,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct EniKeys {
    attachment: Key,
    private_ip_addresses: Key,
    ipv6_addresses: Key,
    subnet_id: Key,
    description: Key,
}

/// The keys that a choice of address needs and this instance's JSON lacks.
pub(super) fn missing_keys(json: &str, needs_ipv6: bool) -> Vec<&'static str> {
    let Ok(instance) = serde_json::from_str::<InstanceKeys>(json) else { return Vec::new() };
    let enis = instance.network_interfaces.as_deref().unwrap_or_default();
    // A query cuts every ENI alike, while one ENI may lack a key for reasons of its own.
    let no_eni_has = |key: fn(&EniKeys) -> Key| !enis.is_empty() && enis.iter().all(|eni| key(eni).is_none());
    let has_choice = enis.len() > 1;
    let keys = [
        ("NetworkInterfaces", instance.network_interfaces.is_none()),
        ("NetworkInterfaces[].PrivateIpAddresses", no_eni_has(|eni| eni.private_ip_addresses)),
        ("NetworkInterfaces[].Ipv6Addresses", needs_ipv6 && no_eni_has(|eni| eni.ipv6_addresses)),
        ("NetworkInterfaces[].Attachment", has_choice && no_eni_has(|eni| eni.attachment)),
        ("NetworkInterfaces[].SubnetId", has_choice && no_eni_has(|eni| eni.subnet_id)),
        ("NetworkInterfaces[].Description", has_choice && no_eni_has(|eni| eni.description)),
        ("PrivateDnsName", instance.private_dns_name.is_none()),
        ("Placement", instance.placement.is_none()),
        ("State", instance.state.is_none()),
    ];
    keys.into_iter().filter_map(|(key, is_missing)| is_missing.then_some(key)).collect()
}
