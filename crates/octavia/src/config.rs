//! `[LoadBalancer]` and `[LoadBalancerClass "name"]` of `cloud.conf`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use mooring_input::Diagnostic;
use mooring_input::gcfg::{self, Entry, Section};

use crate::keys::{OTHER_ANNOTATIONS, OTHER_KEYS, PLACEMENT_KEYS, RETIRED_KEYS};
use crate::model::Timing;
use crate::subnet_filter::SubnetFilter;

const PROVIDERS: [&str; 5] = ["amphora", "amphorav2", "octavia", "ovn", "f5"];
pub(crate) const METHODS: [&str; 4] = ["ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"];
/// Octavia's limits.
pub(crate) const RETRIES: RangeInclusive<i64> = 1..=10;
pub(crate) const SECONDS: RangeInclusive<i64> = 0..=i32::MAX as i64;
const DEFAULT_MAX_SHARED: usize = 2;

#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub placement: Placement,
    pub classes: BTreeMap<String, Placement>,
    pub provider: String,
    pub method: Option<&'static str>,
    pub internal: bool,
    pub node_selector: String,
    /// `None` leaves it to the Service's traffic policy.
    pub monitors: Option<bool>,
    pub timing: Timing,
    pub manage_security_groups: bool,
    pub cascade_delete: bool,
    pub flavor: Option<String>,
    pub zone: Option<String>,
    /// Set if proxied Services are published under a host name.
    pub hostname_suffix: Option<String>,
    pub serial: bool,
    pub certificate: Option<String>,
    /// How many Services a load balancer may have, for a guest to join it.
    pub max_shared: usize,
}

/// Where a load balancer and its members go, as one layer of settings has it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Placement {
    pub subnet: Option<String>,
    pub network: Option<String>,
    pub member_subnet: Option<String>,
    pub floating_network: Option<String>,
    pub floating_subnets: Option<SubnetFilter>,
}

impl Placement {
    /// `text` gives the value of one of [`PLACEMENT_KEYS`]. An error is about `floating-subnet`.
    pub fn read(text: impl Fn(&str) -> Option<String>) -> Result<Self, &'static str> {
        // Neutron spells ids in lower case, and ours are compared with its.
        let id = |key| text(key).map(|id| id.to_ascii_lowercase());
        Ok(Self {
            subnet: id("subnet-id"),
            network: id("network-id"),
            member_subnet: id("member-subnet-id"),
            floating_network: id("floating-network-id"),
            floating_subnets: SubnetFilter::new(
                id("floating-subnet-id"),
                text("floating-subnet").as_deref(),
                text("floating-subnet-tags").as_deref(),
            )?,
        })
    }

    fn of_section(keys: Keys<'_>) -> Result<Self, Diagnostic> {
        // `read` cannot pass on the error of a key that has no value, so each is checked first.
        for key in PLACEMENT_KEYS {
            keys.text(key)?;
        }
        Self::read(|key| keys.text(key).ok().flatten()).map_err(|fix| {
            let problem = "the pattern of floating-subnet is not valid";
            let unplaced = || Diagnostic::new("--cloud-config", problem, fix);
            keys.get("floating-subnet").map_or_else(unplaced, |entry| entry.error(problem, fix))
        })
    }
}

/// A name in [`METHODS`], in any letter case.
pub(crate) fn method(text: &str) -> Option<&'static str> {
    METHODS.into_iter().find(|name| mooring_input::same_key(name, text))
}

impl Config {
    /// `None` under `enabled = false`, and then no other key is looked at.
    pub fn read(file: &gcfg::Config, warnings: &mut Vec<Diagnostic>) -> Result<Option<Self>, Diagnostic> {
        let keys = Keys(file.section("LoadBalancer"));
        if keys.flag("enabled")? == Some(false) {
            return Ok(None);
        }
        let known = [PLACEMENT_KEYS.as_slice(), &OTHER_KEYS].concat();
        warnings.extend(keys.0.iter().flat_map(|section| unused_keys(section, &known)));
        keys.check_ineffective_keys(warnings)?;
        if let Some(section) = file.section("LoadBalancerClass") {
            warnings.push(section.error("this class has no name", "write [LoadBalancerClass \"name\"]"));
        }
        for (name, section) in file.subsections("LoadBalancer") {
            warnings.push(section.error("this section is not read", format!("write [LoadBalancerClass {name:?}]")));
        }
        let mut classes = BTreeMap::new();
        for (name, section) in file.subsections("LoadBalancerClass") {
            warnings.extend(unused_keys(section, &PLACEMENT_KEYS));
            classes.insert(name.to_owned(), Placement::of_section(Keys(Some(section)))?);
        }
        let suffix = keys.text("ingress-hostname-suffix")?.unwrap_or_else(|| "nip.io".to_owned());
        Ok(Some(Self {
            placement: Placement::of_section(keys)?,
            classes,
            provider: keys.provider()?,
            method: keys.text("lb-method")?.as_deref().and_then(method),
            internal: keys.flag("internal-lb")?.unwrap_or(false),
            node_selector: keys.text("node-selector")?.unwrap_or_default(),
            monitors: keys.flag("create-monitor")?,
            timing: Timing {
                delay: keys.seconds("monitor-delay")?.unwrap_or(5),
                timeout: keys.seconds("monitor-timeout")?.unwrap_or(3),
                max_retries: keys.retries("monitor-max-retries")?.unwrap_or(1),
                max_retries_down: keys.retries("monitor-max-retries-down")?.unwrap_or(3),
            },
            manage_security_groups: keys.flag("manage-security-groups")?.unwrap_or(false),
            cascade_delete: keys.flag("cascade-delete")?.unwrap_or(true),
            flavor: keys.text("flavor-id")?,
            zone: keys.text("availability-zone")?,
            hostname_suffix: keys.flag("enable-ingress-hostname")?.unwrap_or(false).then_some(suffix),
            serial: keys.flag("provider-requires-serial-api-calls")?.unwrap_or(false),
            certificate: keys.text("default-tls-container-ref")?,
            max_shared: keys.max_shared().unwrap_or(DEFAULT_MAX_SHARED),
        }))
    }
}

/// A key that means something elsewhere is no slip, and under the nearest name its value would do harm.
fn unused_keys(section: &Section, known: &[&str]) -> Vec<Diagnostic> {
    let mut warnings = section.unknown_keys(known);
    for entry in section.entries() {
        let is_among = |names: &[&str]| names.iter().any(|name| mooring_input::same_key(name, &entry.key));
        let why = if is_among(known) {
            continue;
        } else if is_among(&RETIRED_KEYS) {
            "only older stock controllers read it"
        } else if is_among(&OTHER_KEYS) {
            "a class cannot set it"
        } else if is_among(&OTHER_ANNOTATIONS) {
            "it is read only as an annotation of a Service"
        } else {
            continue;
        };
        warnings.retain(|warning| warning.line() != Some(entry.line));
        warnings.push(entry.error(format!("{} has no effect, as {why}", entry.key), "remove the line"));
    }
    warnings
}

/// A section that may be absent.
#[derive(Clone, Copy)]
struct Keys<'a>(Option<&'a Section>);

impl<'a> Keys<'a> {
    fn get(self, key: &str) -> Option<&'a Entry> {
        self.0?.get(key)
    }

    /// Templates leave keys empty to mean "not set".
    fn filled(self, key: &str) -> Option<&'a Entry> {
        self.get(key).filter(|entry| !entry.text().is_ok_and(|text| text.trim().is_empty()))
    }

    fn text(self, key: &str) -> Result<Option<String>, Diagnostic> {
        self.filled(key).map(|entry| Ok(mooring_input::unquote(entry.text()?).to_owned())).transpose()
    }

    fn flag(self, key: &str) -> Result<Option<bool>, Diagnostic> {
        self.filled(key).map(Entry::bool).transpose()
    }

    fn seconds(self, key: &str) -> Result<Option<i64>, Diagnostic> {
        let seconds = |entry: &Entry| match entry.duration()?.as_secs().cast_signed() {
            seconds if SECONDS.contains(&seconds) => Ok(seconds),
            _ => Err(entry.error(format!("{key} is too long"), "write a few seconds, such as 5s")),
        };
        self.filled(key).map(seconds).transpose()
    }

    fn retries(self, key: &str) -> Result<Option<i64>, Diagnostic> {
        let Some(entry) = self.filled(key) else { return Ok(None) };
        match entry.integer()? {
            // Installers write zero for "not set".
            0 => Ok(None),
            count if RETRIES.contains(&count) => Ok(Some(count)),
            _ => Err(entry.error(format!("Octavia refuses this {key}"), "write a number from 1 to 10")),
        }
    }

    fn max_shared(self) -> Option<usize> {
        self.filled("max-shared-lb")?.integer().ok()?.try_into().ok()
    }

    fn provider(self) -> Result<String, Diagnostic> {
        let typed = self.text("lb-provider")?.unwrap_or_else(|| PROVIDERS[0].to_owned());
        Ok(PROVIDERS.into_iter().find(|name| name.eq_ignore_ascii_case(&typed)).map_or(typed, str::to_owned))
    }

    /// Keys that select nothing in Mooring, or whose value it does not know.
    fn check_ineffective_keys(self, warnings: &mut Vec<Diagnostic>) -> Result<(), Diagnostic> {
        if let Some(entry) = self.filled("lb-version")
            && !entry.text()?.eq_ignore_ascii_case("v2")
        {
            return Err(entry.error("only version 2 of the load balancer API exists", "write v2, or remove the line"));
        }
        let mut warn_if_set = |key, problem: &str, fix: &str| {
            if let Some(entry) = self.filled(key) {
                warnings.push(entry.error(problem, fix));
            }
        };
        if !PROVIDERS.contains(&self.provider()?.as_str()) {
            warn_if_set("lb-provider", "this provider is taken to do all that amphora does", "check its spelling");
        }
        if self.text("lb-method")?.as_deref().and_then(method).is_none() {
            warn_if_set("lb-method", "this method is not known", &format!("write one of {}", METHODS.join(", ")));
        }
        if self.flag("use-octavia")? == Some(false) {
            warn_if_set("use-octavia", "Octavia is always used", "remove the line");
        }
        if self.max_shared().is_none() {
            let problem = format!("this is no count of Services, so {DEFAULT_MAX_SHARED} is used");
            warn_if_set("max-shared-lb", &problem, "write a whole number");
        }
        Ok(())
    }
}
