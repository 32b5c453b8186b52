//! Reads annotations as the stock controller does, and says so where that one would silently pass one over.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use mooring_cloud::load_balancer::Notice;

use crate::config::{OTHER_KEYS, PLACEMENT_KEYS, RETIRED_KEYS};

const PREFIX: &str = "loadbalancer.openstack.org/";
pub(crate) const ID_ANNOTATION: &str = "loadbalancer.openstack.org/load-balancer-id";
pub(crate) const ADDRESS_ANNOTATION: &str = "loadbalancer.openstack.org/load-balancer-address";
pub(crate) const INTERNAL_ANNOTATION: &str = "service.beta.kubernetes.io/openstack-internal-load-balancer";
/// Its value is the Service's own UID, so that a copy of the Service does not inherit the consent.
pub(crate) const CONSENT_ANNOTATION: &str = "mooring.node.cluster.x-k8s.io/take-over-as";
const IGNORED: &str = "LoadBalancerAnnotationIgnored";

pub(crate) const OTHER_NAMES: [&str; 23] = [
    "class",
    "port-id",
    "keep-floatingip",
    "lb-method",
    "node-selector",
    "enable-health-monitor",
    "health-monitor-delay",
    "health-monitor-timeout",
    "health-monitor-max-retries",
    "health-monitor-max-retries-down",
    "connection-limit",
    "timeout-client-data",
    "timeout-member-connect",
    "timeout-member-data",
    "timeout-tcp-inspect",
    "proxy-protocol",
    "x-forwarded-for",
    "default-tls-container-ref",
    "flavor-id",
    "availability-zone",
    "hostname",
    "load-balancer-id",
    "load-balancer-address",
];

/// A name without a slash stands behind the stock prefix.
pub(super) struct Annotations<'a> {
    all: &'a BTreeMap<String, String>,
    pub warnings: Vec<Notice>,
}

impl<'a> Annotations<'a> {
    pub fn new(all: &'a BTreeMap<String, String>) -> Self {
        let known = [PLACEMENT_KEYS.as_slice(), &OTHER_NAMES].concat();
        let unknown = all.keys().filter_map(|key| key.strip_prefix(PREFIX)).filter(|name| !known.contains(name));
        let warning = |name| {
            let fix = rename(name, &known).map_or("remove it".to_owned(), |near| format!("did you mean {near}?"));
            Notice::new(IGNORED, format!("The annotation {PREFIX}{name} is not known, and has no effect"), fix)
        };
        Self { all, warnings: unknown.map(warning).collect() }
    }

    /// The value, even if it is empty, which for some names turns the config's key off.
    pub fn raw(&self, name: &str) -> Option<&'a str> {
        self.all.get(&full_name(name)).map(|value| value.trim())
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.raw(name).filter(|value| !value.is_empty()).map(str::to_owned)
    }

    /// No other spelling counts, since honouring one that the stock controller passed over would change a load
    /// balancer at the moment that it is taken over.
    pub fn flag(&mut self, name: &str) -> Option<bool> {
        self.parsed(name, "true or false, in lower case", |text| text.parse().ok())
    }

    pub fn number(&mut self, name: &str, range: RangeInclusive<i64>) -> Option<i64> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.parsed(name, &expected, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    /// Warns of each annotation whose name starts with one of `starts`. `why` ends the sentence.
    pub fn remark_as_idle(&mut self, starts: &[&str], why: &str) {
        let is_idle = |key: &str| starts.iter().any(|start| key.starts_with(&full_name(start)));
        let idle = self.all.iter().filter(|(key, value)| is_idle(key) && !value.is_empty());
        let warning = |(key, _)| Notice::new(IGNORED, format!("The annotation {key} has no effect {why}"), "remove it");
        self.warnings.extend(idle.map(warning));
    }

    pub fn parsed<T>(&mut self, name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let text = self.text(name)?;
        let value = parse(&text);
        if value.is_none() {
            let problem = format!("The annotation {} has the value {text:?}, which is not valid", full_name(name));
            self.warnings.push(Notice::new(IGNORED, problem, format!("write {expected}")));
        }
        value
    }
}

/// The name that was probably meant, unless the value would do harm under it.
fn rename<'a>(typed: &str, known: &[&'a str]) -> Option<&'a str> {
    let near = mooring_input::nearest(typed, known)?;
    let is_only_a_key = RETIRED_KEYS.contains(&typed) || OTHER_KEYS.contains(&typed);
    // These two tell which load balancer and floating IP are the Service's own.
    let is_written_by_us = [ID_ANNOTATION, ADDRESS_ANNOTATION].contains(&&*full_name(near));
    let is_harmful = is_only_a_key || (is_written_by_us && !mooring_input::same_key(typed, near));
    (!is_harmful).then_some(near)
}

fn full_name(name: &str) -> String {
    if name.contains('/') { name.to_owned() } else { format!("{PREFIX}{name}") }
}
