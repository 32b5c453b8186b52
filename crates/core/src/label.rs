//! Kubernetes label syntax and label selectors.

use std::fmt;

use crate::Labels;

const LONGEST_VALUE: usize = 63;

/// A label selector as `kubectl -l` takes one. The default matches every Node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LabelSelector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Requirement {
    key: String,
    /// `None` asks only that the key exists.
    values: Option<Vec<String>>,
    negated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a label selector")]
pub struct LabelSelectorError(String);

impl LabelSelectorError {
    pub const FIX: &str = "write key=value, key!=value, key in (a,b), key notin (a,b), key or !key, joined by commas";
}

impl LabelSelector {
    pub fn parse(text: &str) -> Result<Self, LabelSelectorError> {
        let mut in_parentheses = false;
        let terms = text.split(|c| {
            in_parentheses = c == '(' || (in_parentheses && c != ')');
            c == ',' && !in_parentheses
        });
        let parse =
            |term: &str| Requirement::parse(term).ok_or_else(|| LabelSelectorError(term.chars().take(80).collect()));
        terms.map(str::trim).filter(|term| !term.is_empty()).map(parse).collect::<Result<_, _>>().map(Self)
    }

    pub fn matches(&self, labels: &dyn Labels) -> bool {
        self.0.iter().all(|requirement| {
            let wanted = |value| requirement.values.as_ref().is_none_or(|values| values.iter().any(|v| v == value));
            labels.get(&requirement.key).is_some_and(wanted) != requirement.negated
        })
    }

    /// Each requirement, in one spelling of kubectl's syntax.
    pub(crate) fn terms(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|Requirement { key, values, negated }| match (values, negated) {
            (None, false) => key.clone(),
            (None, true) => format!("!{key}"),
            (Some(values), false) => format!("{key} in ({})", values.join(",")),
            (Some(values), true) => format!("{key} notin ({})", values.join(",")),
        })
    }
}

/// In kubectl's syntax, as people would type it.
impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plainest = |(requirement, term): (&Requirement, String)| match requirement.values.as_deref() {
            Some([only]) => format!("{}{}={only}", requirement.key, if requirement.negated { "!" } else { "" }),
            _ => term,
        };
        f.write_str(&self.0.iter().zip(self.terms()).map(plainest).collect::<Vec<_>>().join(","))
    }
}

impl Requirement {
    fn parse(term: &str) -> Option<Self> {
        let (key, values, negated) = if let Some((head, set)) = term.split_once('(') {
            let (key, operator) = head.trim().rsplit_once(char::is_whitespace)?;
            let negated = ["in", "notin"].iter().position(|word| word.eq_ignore_ascii_case(operator))? == 1;
            (key, Some(set.strip_suffix(')')?), negated)
        } else if let Some((key, value)) = term.split_once("!=") {
            (key, Some(value), true)
        } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
            (key, Some(value), false)
        } else {
            (term.strip_prefix('!').unwrap_or(term), None, term.starts_with('!'))
        };
        let key = key.trim().to_owned();
        let values: Option<Vec<String>> = values.map(|list| list.split(',').map(|v| v.trim().to_owned()).collect());
        let valid = is_label_key(&key) && values.iter().flatten().all(|value| label_value(value) == *value);
        valid.then_some(Self { key, values, negated })
    }
}

/// The nearest valid label value: each run of other characters becomes one `-`, and the ends are trimmed.
pub fn label_value(text: &str) -> String {
    let is_edge = |c| matches!(c, '-' | '_' | '.');
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !is_edge(c)).filter(|word| !word.is_empty());
    let joined = words.collect::<Vec<_>>().join("-");
    let trimmed = joined.trim_start_matches(is_edge);
    trimmed[..trimmed.len().min(LONGEST_VALUE)].trim_end_matches(is_edge).to_owned()
}

pub fn is_label_key(key: &str) -> bool {
    let is_name = |name: &str| !name.is_empty() && label_value(name) == name;
    let is_dns_label = |part: &str| is_name(part) && !part.contains(|c: char| c == '_' || c.is_ascii_uppercase());
    match key.split_once('/') {
        Some((domain, name)) => domain.len() <= 253 && domain.split('.').all(is_dns_label) && is_name(name),
        None => is_name(key),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn selectors_match_as_kubectl_does() {
        let labels = BTreeMap::from([("role".to_owned(), "edge".to_owned()), ("a.io/b".to_owned(), String::new())]);
        let matches = |text| LabelSelector::parse(text).unwrap().matches(&labels);
        for text in
            ["", "role=edge", "role == edge, a.io/b", "role in (core, edge),!gpu", "gpu!=x", "gpu notin (x)", "a.io/b="]
        {
            assert!(matches(text), "{text}");
        }
        for text in ["role=core", "role=edge,gpu", "!role", "role notin (edge)", "gpu in (x)"] {
            assert!(!matches(text), "{text}");
        }
        for text in ["role: edge", "=x", "role in (a", "role is (a)", "role=a b", "cpu>2"] {
            assert!(LabelSelector::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn cloud_names_become_valid_values() {
        assert_eq!(label_value(" Zone A / rack 1 (é)"), "Zone-A-rack-1");
        assert_eq!(label_value(&format!("{} b", "a".repeat(62))), "a".repeat(62));
        assert_eq!(label_value("m1.small"), "m1.small");
    }
}
