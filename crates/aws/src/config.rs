//! The stock controller's `--cloud-config` file.

use std::sync::Arc;

use mooring_cloud::Context;
use mooring_core::{Family, StockRules};
use mooring_input::gcfg::{self, Entry, Section};
use mooring_input::{Diagnostic, MIB, Source, nearest, same_key, unquote};
use regex_lite::Regex;

use crate::credentials::Role;
use crate::endpoint::{self, CLASSIC_SERVICE, ELB_HOST, NETWORK_SERVICE, Override};
use crate::identity::is_id;
use crate::region;
use crate::scope::Scope;

const GLOBAL_KEYS: [&str; 17] = [
    "Zone",
    "Region",
    "VPC",
    "RoleARN",
    "SourceARN",
    "KubernetesClusterID",
    "KubernetesClusterTag",
    "NodeIPFamilies",
    "SupportedTopologyInstanceTypePattern",
    "RouteTableID",
    // These serve load balancers, whose crate reads them.
    "SubnetID",
    "DisableSecurityGroupIngress",
    "ElbSecurityGroup",
    "NLBSecurityGroupMode",
    "ClusterServiceLoadBalancerHealthProbeMode",
    "ClusterServiceSharedLoadBalancerHealthProbePort",
    "ClusterServiceSharedLoadBalancerHealthProbePath",
];
const OVERRIDE_KEYS: [&str; 6] = ["Service", "Region", "URL", "SigningRegion", "SigningName", "SigningMethod"];
/// Older stock controllers knew these, and installers still write them.
const RETIRED_KEYS: [&str; 1] = ["DisableStrictZoneCheck"];
const SERVICES: [&str; 3] = ["ec2", "sts", "ec2imds"];
const LOAD_BALANCER_SERVICES: [&str; 3] = [CLASSIC_SERVICE, NETWORK_SERVICE, ELB_HOST];
/// Only the stock controller calls it.
const STOCK_SERVICE: &str = "KMS";
/// Services of their own, though their names look like slips for ours.
const LOOKALIKE_SERVICES: [&str; 7] =
    ["ec2messages", "ec2-instance-connect", "ec2metadata", "ecr", "ecs", "ses", "sqs"];
const REMOVE: &str = "remove it, unless another program reads it";
const TOPOLOGY_TYPES: &str = r"^(hpc|trn|p)[0-9]+[a-z]*(-[a-z0-9]+)?(\.[0-9a-z]*)$";

pub(crate) struct Config {
    pub region: Option<String>,
    pub scope: Scope,
    pub role: Option<Role>,
    pub rules: Arc<StockRules>,
    /// The instance types that are expected to have a topology.
    pub topology_types: Regex,
    pub overrides: Vec<Override>,
    /// The first fault in an override of a load balancer API. It must not stop the Nodes.
    pub load_balancer_fault: Option<Diagnostic>,
    pub has_legacy_cluster_key: bool,
    pub file: gcfg::Config,
}

impl Config {
    pub(crate) fn read(context: &Context) -> Result<Self, Diagnostic> {
        let source = context.read_config(MIB)?.unwrap_or_else(|| Source::new("--cloud-config", ""));
        Self::parse(&source, &mut |warning| context.warn(&warning))
    }

    fn parse(source: &Source, warn: &mut dyn FnMut(Diagnostic)) -> Result<Self, Diagnostic> {
        let file = gcfg::Config::parse(source)?;
        file.unknown_sections(&["Global", "ServiceOverride"]).into_iter().for_each(&mut *warn);
        let mut overrides: Vec<Override> = Vec::new();
        let mut load_balancer_fault = None;
        for section in file.all_sections() {
            if same_key(&section.name, "Global") {
                if section.subsection.is_some() {
                    return Err(section.error("[Global] takes no label", "write [Global]"));
                }
                section.unknown_keys(&[&GLOBAL_KEYS[..], &RETIRED_KEYS].concat()).into_iter().for_each(&mut *warn);
                for entry in RETIRED_KEYS.iter().filter_map(|key| section.get(key)) {
                    warn(entry.error(format!("{} has no effect", entry.key), REMOVE));
                }
            } else if same_key(&section.name, "ServiceOverride") {
                match parse_override(section, &overrides, warn) {
                    Ok(parsed) => overrides.extend(parsed),
                    Err(fault) if is_for_load_balancers(section) => {
                        load_balancer_fault = load_balancer_fault.or(Some(fault))
                    }
                    Err(fault) => return Err(fault),
                }
            }
        }
        let global = file.section("Global");
        let get = |key| global.map_or(Ok(None), |global| value(global, key));
        let topology_types = match get("SupportedTopologyInstanceTypePattern")? {
            Some((entry, pattern)) => Regex::new(pattern).map_err(|error| {
                entry.error(format!("the pattern is not valid: {error}"), "write a regular expression in double quotes")
            })?,
            None => Regex::new(TOPOLOGY_TYPES).expect("the built-in pattern is valid"),
        };
        Ok(Self {
            region: region_from(get("Zone")?, get("Region")?, warn)?,
            scope: Scope {
                cluster: cluster_from(get("KubernetesClusterID")?, get("KubernetesClusterTag")?)?,
                vpc: vpc_from(get("VPC")?, warn),
            },
            role: role_from(get("RoleARN")?, get("SourceARN")?)?,
            rules: Arc::new(rules_from(&global.map(|global| global.list("NodeIPFamilies")).unwrap_or_default())?),
            topology_types,
            overrides,
            load_balancer_fault,
            has_legacy_cluster_key: get("KubernetesClusterTag")?.is_some(),
            file,
        })
    }

    /// It is read apart from the rest, since a fault in it matters only where routes are asked for.
    pub(crate) fn route_table(&self) -> Result<Option<String>, Diagnostic> {
        let Some(global) = self.file.section("Global") else { return Ok(None) };
        let Some((entry, id)) = value(global, "RouteTableID")? else { return Ok(None) };
        let id = id.to_ascii_lowercase();
        if !is_id(&id, "rtb-") {
            return Err(entry.error("the value of RouteTableID is not valid", "write one id, such as rtb-0a1b2c3d"));
        }
        Ok(Some(id))
    }
}

fn is_for_load_balancers(section: &Section) -> bool {
    let service = value(section, "Service").ok().flatten();
    service.is_some_and(|(_, service)| LOAD_BALANCER_SERVICES.iter().any(|known| same_key(known, service)))
}

/// `None` for a service that Mooring does not call, whose override must not stop it.
fn parse_override(
    section: &Section,
    earlier: &[Override],
    warn: &mut dyn FnMut(Diagnostic),
) -> Result<Option<Override>, Diagnostic> {
    section.unknown_keys(&[&OVERRIDE_KEYS[..], &GLOBAL_KEYS].concat()).into_iter().for_each(&mut *warn);
    // A line that is appended to the file lands in its last section.
    for entry in GLOBAL_KEYS.iter().filter(|key| !OVERRIDE_KEYS.contains(key)).filter_map(|key| section.get(key)) {
        warn(entry.error(format!("{} has no effect in [ServiceOverride]", entry.key), "move it to [Global]"));
    }
    let required = |key| {
        value(section, key)?
            .ok_or_else(|| section.error(format!("[ServiceOverride] has no {key}"), format!("add {key} = VALUE")))
    };
    let (entry, service) = required("Service")?;
    if !SERVICES.iter().chain(&LOAD_BALANCER_SERVICES).any(|known| same_key(known, service)) {
        if !same_key(STOCK_SERVICE, service) {
            warn(unknown_service(entry, service));
        }
        return Ok(None);
    }
    let region = required("Region")?.1.to_owned();
    if earlier.iter().any(|other| same_key(&other.service, service) && other.region.eq_ignore_ascii_case(&region)) {
        return Err(section.error(format!("a second override of {service} in {region}"), "remove one of them"));
    }
    let (entry, url) = required("URL")?;
    let url = endpoint::parse_url(url).ok_or_else(|| entry.error("the URL is not valid", endpoint::URL_FIX))?;
    let optional = |key| Ok::<_, Diagnostic>(value(section, key)?.map(|(_, text)| text.to_owned()));
    let (signing_region, signing_name) = (optional("SigningRegion")?, optional("SigningName")?);
    Ok(Some(Override { service: service.to_owned(), region, url, signing_region, signing_name }))
}

fn unknown_service(entry: &Entry, service: &str) -> Diagnostic {
    let is_real = LOOKALIKE_SERVICES.iter().any(|other| same_key(other, service));
    let fix = match nearest(service, &SERVICES) {
        Some(ours) if !is_real => format!("did you mean \"{ours}\"?"),
        _ => REMOVE.to_owned(),
    };
    entry.error(format!("Mooring calls no service named {service:?}, so this override has no effect"), fix)
}

/// A key's line and text, unless it is absent or empty.
type Value<'a> = Option<(&'a Entry, &'a str)>;

fn value<'a>(section: &'a Section, key: &str) -> Result<Value<'a>, Diagnostic> {
    let Some(entry) = section.get(key) else { return Ok(None) };
    let text = unquote(entry.text()?);
    Ok((!text.is_empty()).then_some((entry, text)))
}

fn region_from(zone: Value, region: Value, warn: &mut dyn FnMut(Diagnostic)) -> Result<Option<String>, Diagnostic> {
    let Some((entry, zone)) = zone else {
        let parse = |(entry, text): (&Entry, _)| region::parse(text).map_err(|fix| entry.error("not a region", fix));
        return region.map(parse).transpose();
    };
    let of_zone = region::of_zone(zone)
        .ok_or_else(|| entry.error("no region can be read from Zone", "write a zone such as us-east-1a"))?;
    if let Some((entry, _)) = region.filter(|(_, text)| !text.eq_ignore_ascii_case(of_zone)) {
        warn(entry.error(format!("Region is ignored, because Zone lies in {of_zone}"), "remove one of them"));
    }
    Ok(Some(of_zone.to_ascii_lowercase()))
}

fn cluster_from(id: Value, legacy: Value) -> Result<Option<String>, Diagnostic> {
    match (id, legacy) {
        (Some((_, id)), Some((entry, legacy))) if id != legacy => {
            Err(entry.error("KubernetesClusterTag differs from KubernetesClusterID", "keep only KubernetesClusterID"))
        }
        _ => Ok(id.or(legacy).map(|(_, id)| id.to_owned())),
    }
}

fn vpc_from(vpc: Value, warn: &mut dyn FnMut(Diagnostic)) -> Option<String> {
    let (entry, id) = vpc.map(|(entry, id)| (entry, id.to_ascii_lowercase()))?;
    if !id.starts_with("vpc-") {
        warn(entry.error("VPC is not an id, so it is ignored", "write the id, such as vpc-0a1b2c3d4e5f60718"));
        return None;
    }
    Some(id)
}

fn role_from(role: Value, source: Value) -> Result<Option<Role>, Diagnostic> {
    let Some((entry, arn)) = role else { return Ok(None) };
    let account = account_of(arn)
        .ok_or_else(|| entry.error("RoleARN is not an ARN", "write it as arn:aws:iam::111122223333:role/NAME"))?;
    let mut headers = vec![("x-amz-source-account", account.to_owned())];
    if let Some((entry, arn)) = source {
        account_of(arn).ok_or_else(|| entry.error("SourceARN is not an ARN", "write the whole ARN, from arn: on"))?;
        headers.push(("x-amz-source-arn", arn.to_owned()));
    }
    Ok(Some(Role { arn: arn.to_owned(), headers, ..Role::default() }))
}

fn account_of(arn: &str) -> Option<&str> {
    let parts: Vec<&str> = arn.splitn(6, ':').collect();
    let ["arn", _, _, _, account, _] = parts[..] else { return None };
    arn.bytes().all(|b| b.is_ascii_graphic()).then_some(account)
}

fn rules_from(entries: &[&Entry]) -> Result<StockRules, Diagnostic> {
    let mut families = Vec::new();
    for entry in entries {
        // Templates leave lists behind in many shapes: `ipv4,ipv6`, `[ipv4 ipv6]`, `['ipv4', 'ipv6']`.
        let words = entry.text()?.split(|c: char| c.is_whitespace() || ",[]'\"".contains(c));
        for word in words.filter(|word| !word.is_empty()) {
            let family = Family::parse(word)
                .ok_or_else(|| entry.error(format!("{word:.40?} is not an IP family"), "write ipv4 or ipv6"))?;
            if !families.contains(&family) {
                families.push(family);
            }
        }
    }
    let families_give_way = families.is_empty();
    let families = if families_give_way { vec![Family::V4] } else { families };
    Ok(StockRules { families, families_give_way, ..StockRules::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> (Result<Config, Diagnostic>, Vec<String>) {
        let mut warnings = Vec::new();
        let config = Config::parse(&Source::new("cloud.conf", text), &mut |warning| warnings.push(warning.to_string()));
        (config, warnings)
    }

    #[test]
    fn families_are_honoured_in_every_spelling() {
        for value in ["ipv6\nNodeIPFamilies=ipv4", "ipv6,ipv4", "IPv6, IPv4, ipv6", "[ipv6 ipv4]", "[\"ipv6\",'ipv4']"]
        {
            let rules = parse(&format!("\u{feff}[global]\r\nnodeipfamilies = {value}\r\n")).0.unwrap().rules;
            assert_eq!((&rules.families[..], rules.families_give_way), (&[Family::V6, Family::V4][..], false));
        }
        let rules = parse("").0.unwrap().rules;
        assert_eq!((&rules.families[..], rules.families_give_way), (&[Family::V4][..], true));
    }

    #[test]
    fn zone_beats_region_with_a_warning() {
        let (config, warnings) = parse("[Global]\nZone = us-west-2-lax-1a\nRegion = eu-west-1\n");
        assert_eq!(config.unwrap().region.as_deref(), Some("us-west-2"));
        assert!(warnings[0].starts_with("cloud.conf:3: Region is ignored"), "{warnings:?}");
    }

    #[test]
    fn load_balancer_keys_pass_and_slips_warn() {
        let (config, warnings) =
            parse("[Global]\nElbSecurityGroup=sg-1\nDisableSecurityGroupIngress\nNodeIPFamily=ipv6");
        assert!(config.is_ok());
        assert!(matches!(&warnings[..], [only] if only.contains("did you mean \"NodeIPFamilies\"")), "{warnings:?}");
    }

    #[test]
    fn a_key_that_can_have_no_effect_says_how_to_mend_it() {
        let ec2 = "[ServiceOverride \"1\"]\nService=ec2\nRegion=us-east-1\nURL=https://ec2.example";
        let (config, warnings) = parse(&format!("[Global]\nVPC = production\n{ec2}\nNodeIPFamilies = ipv6"));
        assert_eq!(config.unwrap().scope.vpc, None);
        let [misplaced, vpc] = &warnings[..] else { panic!("{warnings:?}") };
        assert!(misplaced.starts_with("cloud.conf:7: ") && misplaced.ends_with("move it to [Global]"), "{misplaced}");
        assert!(vpc.starts_with("cloud.conf:2: VPC is not an id"), "{vpc}");
    }

    #[test]
    fn a_bad_override_of_a_load_balancer_api_never_stops_the_start() {
        let balancers = "Service = Elastic Load Balancing v2\nRegion = us-east-1";
        for sections in [
            format!("[ServiceOverride \"1\"]\n{balancers}\nURL = elb.example\nSigningRegion = us-east-1"),
            format!("[ServiceOverride \"1\"]\n{balancers}"),
            format!(
                "[ServiceOverride \"1\"]\n{balancers}\nURL=https://a\n[ServiceOverride \"2\"]\n{balancers}\nURL=https://b"
            ),
        ] {
            assert!(parse(&sections).0.is_ok_and(|config| config.load_balancer_fault.is_some()), "{sections}");
        }
    }

    #[test]
    fn only_a_slip_is_told_to_take_another_name() {
        let service =
            |name| format!("[ServiceOverride \"1\"]\nService={name}\nRegion=us-east-1\nURL=https://a.example");
        for (text, rename) in [
            ("[Global]\nDisableStrictZoneCheck = true".to_owned(), None),
            ("[Global]\ndisable-strict-zone-check = false".to_owned(), None),
            (service("s3"), None),
            (service("route53"), None),
            (service("ec2messages"), None),
            (service("ecc2"), Some("did you mean \"ec2\"")),
        ] {
            let (config, warnings) = parse(&text);
            let ([warning], true) = (&warnings[..], config.is_ok()) else { panic!("{text}: {warnings:?}") };
            assert!(warning.contains("has no effect"), "{warning}");
            assert!(warning.contains(rename.unwrap_or("Fix: remove it")), "{warning}");
        }
    }

    #[test]
    fn bad_values_give_their_line_and_a_fix() {
        let ec2 = "Service=ec2\nRegion=us-east-1\nURL=https://ec2.example\n";
        for (text, line) in [
            ("[Global]\nNodeIPFamilies = dual", 2),
            ("[Global]\nZone = moon", 2),
            ("[Global]\nRegion = us-east-1a", 2),
            ("[Global]\nRoleARN = admin", 2),
            ("[Global]\nKubernetesClusterID = a\nKubernetesClusterTag = b", 3),
            ("[Global]\nSupportedTopologyInstanceTypePattern = (", 2),
            ("[ServiceOverride \"1\"]\nService=ec2\nRegion=us-east-1", 1),
            ("[ServiceOverride \"1\"]\nService=ec2\nRegion=us-east-1\nURL=https://me:hunter2@ec2.example", 4),
            (&format!("[ServiceOverride \"1\"]\n{ec2}[ServiceOverride \"2\"]\n{ec2}"), 5),
        ] {
            let error = parse(text).0.err().unwrap_or_else(|| panic!("accepted: {text}"));
            assert_eq!(error.line(), Some(line), "{error}");
            assert!(!error.to_string().contains("hunter2"));
        }
    }
}
