//! Reads a Service's annotations, and warns of each one that has no effect.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use mooring_cloud::load_balancer::Notice;

/// The reason of a Warning about an annotation that has no effect.
pub const IGNORED: &str = "LoadBalancerAnnotationIgnored";

/// The methods take a name without the cloud's prefix, or a whole name, which has a slash.
pub struct Annotations<'a> {
    all: &'a BTreeMap<String, String>,
    prefix: &'static str,
    pub warnings: Vec<Notice>,
}

impl<'a> Annotations<'a> {
    pub fn new(all: &'a BTreeMap<String, String>, prefix: &'static str) -> Self {
        Self { all, prefix, warnings: Vec::new() }
    }

    /// The value, even if it is empty. For some names an empty value overrides the cloud config.
    pub fn raw(&self, name: &str) -> Option<&'a str> {
        self.all.get(&self.full_name(name)).map(|value| value.trim())
    }

    /// The value, unless it is empty.
    pub fn text(&self, name: &str) -> Option<String> {
        self.raw(name).filter(|value| !value.is_empty()).map(str::to_owned)
    }

    /// Exactly `true` or `false`. To honour a spelling that the stock controller ignored would change a load balancer
    /// at the moment that it is taken over.
    pub fn flag(&mut self, name: &str) -> Option<bool> {
        self.parsed(name, "true or false, in lower case", |text| text.parse().ok())
    }

    pub fn number(&mut self, name: &str, range: RangeInclusive<i64>) -> Option<i64> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.parsed(name, &expected, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    /// A value that `parse` refuses gets a warning, which tells the operator to write `expected`.
    pub fn parsed<T>(&mut self, name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let text = self.text(name)?;
        let value = parse(&text);
        if value.is_none() {
            let problem = format!("The annotation {} has the value {text:?}, which is not valid", self.full_name(name));
            self.warnings.push(Notice::new(IGNORED, problem, format!("write {expected}")));
        }
        value
    }

    /// Warns of each annotation that has the prefix and none of the `known` names. `suggest` gives the name that was
    /// probably meant.
    pub fn warn_of_unknown<'n>(&mut self, known: &[&str], suggest: impl Fn(&str) -> Option<&'n str>) {
        for key in self.all.keys() {
            let Some(name) = key.strip_prefix(self.prefix) else { continue };
            if known.contains(&name) {
                continue;
            }
            let fix = match suggest(name) {
                Some(suggestion) => format!("did you mean {suggestion}?"),
                None => "remove it".to_owned(),
            };
            let problem = format!("The annotation {key} is not known, and has no effect");
            self.warnings.push(Notice::new(IGNORED, problem, fix));
        }
    }

    /// Warns of each annotation whose name begins with `start`. `when` ends the sentence "It has no effect".
    pub fn warn_of_unused(&mut self, start: &str, when: &str) {
        let start = self.full_name(start);
        for (key, value) in self.all {
            if key.starts_with(&start) && !value.is_empty() {
                let problem = format!("The annotation {key} has no effect {when}");
                self.warnings.push(Notice::new(IGNORED, problem, "remove it"));
            }
        }
    }

    pub fn full_name(&self, name: &str) -> String {
        if name.contains('/') { name.to_owned() } else { format!("{}{name}", self.prefix) }
    }
}
