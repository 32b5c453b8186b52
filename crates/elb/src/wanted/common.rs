//! Reads a whole Service, and what both kinds of load balancer take from it.

use std::net::Ipv4Addr;

use ipnet::IpNet;
use mooring_aws::api::is_id;
use mooring_balance::members::NodeSelector;
use mooring_balance::sources::SourceRanges;
use mooring_cloud::load_balancer::{Notice, Service};
use mooring_core::{Family, parse_range};
use mooring_input::{nearest, parse_bool, split_list};

use super::listeners::NEEDS_NETWORK_FIX;
use super::reader::Reader;
use super::shapes::{ClassicWanted, NetworkWanted, Shape, TargetType, Wanted};
use super::{attributes, checks, listeners};
use crate::config::Config;
use crate::keys::{self, CLASSIC_ONLY, NETWORK_ONLY, OTHER_CONTROLLERS, TARGETS};
use crate::model::{Kind, Tags};

/// AWS allows 50, and up to three are ours.
const MOST_TAGS: usize = 47;

pub(crate) fn is_for_other_controller(service: &Service) -> bool {
    matches!(Reader::new(service).text("type"), Some("external" | "nlb-ip"))
}

/// The groups that stand in for a classic load balancer's own, and the extra ones. It never fails, since a deletion
/// must not.
pub(crate) fn supplied_groups<'a>(service: &'a Service, config: &'a Config) -> (Vec<&'a str>, Vec<&'a str>) {
    let reader = Reader::new(service);
    let list = |name| split_list(reader.text(name).unwrap_or_default()).collect::<Vec<_>>();
    let mut groups = list("security-groups");
    if groups.is_empty() {
        groups.extend(config.classic_group.as_deref());
    }
    (groups, list("extra-security-groups"))
}

pub(crate) fn read(service: &Service, config: &Config) -> Result<Wanted, Notice> {
    check_spec(service)?;
    let mut reader = Reader::new(service);
    let kind = kind(service, &mut reader);
    let (shape, attributes) = match kind {
        Kind::Classic => (Shape::Classic(classic(service, config, &mut reader)?), attributes::classic(&reader)?),
        Kind::Network => (Shape::Network(network(service, config, &mut reader)?), attributes::network(&reader)?),
    };
    let labels = reader.map("target-node-labels")?;
    let selector: Vec<String> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let is_policy_name = |text: &str| text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    let policy = |text: &str| is_policy_name(text).then(|| text.to_owned());
    warn_of_unused(kind, config, &mut reader);
    Ok(Wanted {
        shape,
        attributes,
        is_internal: is_internal(&mut reader),
        subnets: reader.list("subnets", "subnets' ids or names", |_| true)?,
        tags: tags(&reader)?,
        selector: NodeSelector::parse(&selector.join(",")),
        groups: groups(kind, config, &reader)?,
        source_ranges: source_ranges(service, &mut reader.annotations.warnings)?,
        tls_policy: reader.parsed(
            "ssl-negotiation-policy",
            "one name, such as ELBSecurityPolicy-TLS-1-2-2017-01",
            policy,
        )?,
        warnings: reader.annotations.warnings,
        doubts: reader.doubts,
    })
}

fn check_spec(service: &Service) -> Result<(), Notice> {
    if service.client_affinity {
        return Err(Notice::failure("AWS's load balancers have no ClientIP affinity", "set sessionAffinity to None"));
    }
    if service.requested_ip.is_some() {
        let fix = "remove it. A network load balancer takes the annotation eip-allocations or private-ipv4-addresses";
        return Err(Notice::failure("AWS's load balancers cannot take loadBalancerIP", fix));
    }
    if service.ports.iter().all(|port| port.node_port.is_none()) {
        return Err(Notice::failure(
            "No port of the Service has a node port",
            "set allocateLoadBalancerNodePorts to true",
        ));
    }
    Ok(())
}

fn kind(service: &Service, reader: &mut Reader<'_>) -> Kind {
    // Untrimmed, since the stock controller has built a classic one for any other spelling.
    let value = service.annotations.get(&reader.annotations.full_name("type")).map_or("", String::as_str);
    if value == "nlb" {
        return Kind::Network;
    }
    if !matches!(&*value.trim().to_ascii_lowercase(), "" | "classic" | "clb" | "elb") {
        reader.doubt("type", "gives a classic load balancer", "write exactly nlb for a network one, or remove it");
    }
    Kind::Classic
}

fn is_internal(reader: &mut Reader<'_>) -> bool {
    let Some(text) = reader.text("internal").filter(|&text| text != "false") else { return false };
    if parse_bool(text) == Some(false) {
        reader.doubt("internal", "gives an internal load balancer", "write true, or false in lower case");
    }
    true
}

fn classic(service: &Service, config: &Config, reader: &mut Reader<'_>) -> Result<ClassicWanted, Notice> {
    if reader.text("target-group-attributes").is_some() {
        return Err(reader.refusal(
            "target-group-attributes",
            "a classic load balancer cannot take",
            NEEDS_NETWORK_FIX,
        ));
    }
    if target_type(reader)? == TargetType::PrimaryAddresses {
        return Err(reader.refusal(TARGETS, "a classic load balancer cannot take", NEEDS_NETWORK_FIX));
    }
    let listeners = listeners::classic(service, reader)?;
    Ok(ClassicWanted {
        check: checks::classic(service, config, reader)?,
        listeners,
        extra_groups: reader.list("extra-security-groups", "security groups' ids", |id| is_id(id, "sg-"))?,
        uses_proxy_protocol: reader
            .parsed("proxy-protocol", "*, or remove it", |text| (text == "*").then_some(()))?
            .is_some(),
    })
}

fn network(service: &Service, config: &Config, reader: &mut Reader<'_>) -> Result<NetworkWanted, Notice> {
    if reader.text("extra-security-groups").is_some() {
        let fix = "remove it, or list every group in the annotation security-groups";
        return Err(reader.refusal("extra-security-groups", "a network load balancer cannot take", fix));
    }
    let target_type = target_type(reader)?;
    let check = checks::network(service, config, reader)?;
    let ports = listeners::network(service, target_type, &check, reader)?;
    let is_address = |text: &str| text.parse::<Ipv4Addr>().is_ok();
    Ok(NetworkWanted {
        group_attributes: attributes::of_target_groups(&ports, target_type, reader)?,
        ports,
        check: check.rest,
        target_type,
        allocations: reader.list("eip-allocations", "Elastic IPs' allocation ids", |id| is_id(id, "eipalloc-"))?,
        private_addresses: reader.list("private-ipv4-addresses", "IPv4 addresses", is_address)?,
    })
}

fn target_type(reader: &Reader<'_>) -> Result<TargetType, Notice> {
    Ok(match reader.one_of(TARGETS, &["instances", "primary-addresses"])? {
        Some("primary-addresses") => TargetType::PrimaryAddresses,
        _ => TargetType::Instances,
    })
}

fn groups(kind: Kind, config: &Config, reader: &Reader<'_>) -> Result<Vec<String>, Notice> {
    if kind == Kind::Network && !config.manages_network_groups {
        return Ok(Vec::new());
    }
    let mut groups = reader.list("security-groups", "security groups' ids", |id| is_id(id, "sg-"))?;
    if kind == Kind::Classic && groups.is_empty() {
        groups.extend(config.classic_group.clone());
    }
    Ok(groups)
}

fn tags(reader: &Reader<'_>) -> Result<Tags, Notice> {
    let name = "additional-resource-tags";
    let tags = reader.map(name)?;
    let is_allowed = |(key, value): (&String, &String)| {
        key.chars().count() <= 128 && value.chars().count() <= 256 && !key.starts_with("aws:")
    };
    if tags.len() > MOST_TAGS || !tags.iter().all(is_allowed) {
        let fix = format!(
            "write at most {MOST_TAGS} tags, with keys of up to 128 characters that do not begin with aws: and values of up to 256"
        );
        return Err(reader.refusal(name, "AWS does not allow", &fix));
    }
    Ok(tags)
}

fn source_ranges(service: &Service, warnings: &mut Vec<Notice>) -> Result<Vec<IpNet>, Notice> {
    let ranges = SourceRanges::of(service)?.for_family(Family::V4)?;
    let is_ipv6 = |text: &String| parse_range(text).is_some_and(|range| range.addr().is_ipv6());
    if service.source_ranges.iter().any(is_ipv6) {
        let problem = "The load balancer is IPv4, so its IPv6 source ranges have no effect";
        warnings.push(Notice::new(Notice::UNSUPPORTED, problem, "remove them"));
    }
    if service.family == Family::V6 && !service.dual_stack {
        let problem = "The load balancer is IPv4, and the Service is IPv6 only";
        warnings.push(Notice::new(
            Notice::UNSUPPORTED,
            problem,
            "add IPv4 to ipFamilies, or use the AWS Load Balancer Controller",
        ));
    }
    Ok(ranges)
}

fn warn_of_unused(kind: Kind, config: &Config, reader: &mut Reader<'_>) {
    let annotations = &mut reader.annotations;
    let ours = keys::ours();
    annotations.warn_of_unknown(&[ours.as_slice(), &OTHER_CONTROLLERS].concat(), |typed| nearest(typed, &ours));
    for name in OTHER_CONTROLLERS {
        annotations.warn_of_unused(name, "unless the Service is the AWS Load Balancer Controller's");
    }
    let of_other_kind = if kind == Kind::Classic { NETWORK_ONLY.as_slice() } else { &CLASSIC_ONLY };
    for name in of_other_kind {
        annotations.warn_of_unused(name, &format!("on a {kind}"));
    }
    if kind == Kind::Network && !config.manages_network_groups {
        annotations
            .warn_of_unused("security-groups", "on a network load balancer unless NLBSecurityGroupMode is Managed");
    }
}
