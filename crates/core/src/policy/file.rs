//! Reads the policy file.

use mooring_input::yaml::{Fields, Node};
use mooring_input::{Diagnostic, Source, split_list};

use super::layers::{Layer, Policy, Publish, Rules};
use super::moves;
use crate::{AddressType, Family, LabelSelector, LabelSelectorError};

/// The largest policy file, in bytes.
pub const POLICY_SIZE_LIMIT: usize = mooring_input::MIB;

const LAYER_KEYS: [&str; 9] =
    ["prefer", "internal", "external", "exclude", "families", "publish", "omit", "learnNetwork", "moves"];

impl Policy {
    pub fn parse(source: &Source) -> Result<Self, Diagnostic> {
        let root = Node::parse(source)?;
        refuse_stray_when(&root)?;
        let fields = root.strict_fields(&[&LAYER_KEYS[..], &["trustNodeIPs", "pools"]].concat())?;
        Ok(Self {
            file: layer(fields)?,
            flags: Layer::default(),
            pools: fields.items("pools").iter().map(pool).collect::<Result<_, _>>()?,
            trusted_pins: trusted_pins(fields)?,
            guards: fields.get("moves").map(moves::guards).transpose()?.unwrap_or_default(),
        })
    }
}

fn pool(node: &Node) -> Result<(LabelSelector, Layer), Diagnostic> {
    if let Some(entry) = node.entries()?.iter().find(|entry| mooring_input::same_key(&entry.key, "trustNodeIPs")) {
        let problem = "trustNodeIPs cannot be set per pool, because kubelets choose their own labels";
        return Err(entry.error(problem, "move it to the top level"));
    }
    refuse_stray_when(node)?;
    let fields = node.strict_fields(&[&["nodeSelector"], &LAYER_KEYS[..]].concat())?;
    let pool = (node_selector(fields.require("nodeSelector")?)?, layer(fields)?);
    fields.get("moves").map(moves::refuse_guards_in_pool).transpose()?;
    Ok(pool)
}

/// The usual advice for an unknown key is to remove it, which here would drop a guard.
fn refuse_stray_when(layer: &Node) -> Result<(), Diagnostic> {
    match layer.entries()?.iter().find(|entry| mooring_input::same_key(&entry.key, "when")) {
        Some(entry) => Err(entry.error("when belongs under moves", "write it as moves: {when: cordoned}")),
        None => Ok(()),
    }
}

/// Takes kubectl's syntax, or labels as a pod's `nodeSelector` or `matchLabels` lists them.
fn node_selector(node: &Node) -> Result<LabelSelector, Diagnostic> {
    let mut terms = Vec::new();
    for item in node.items() {
        match item.entries() {
            Ok([only]) if &*only.key == "matchLabels" => terms.extend(as_terms(&only.value)?),
            _ => terms.extend(as_terms(item)?),
        }
    }
    LabelSelector::parse(&terms.join(",")).map_err(|error| node.error(error.to_string(), LabelSelectorError::FIX))
}

/// A scalar as it is, and a mapping as `key=value` terms: `network: workers` is a natural slip in YAML.
fn as_terms(node: &Node) -> Result<Vec<String>, Diagnostic> {
    let mapping = node.entries().ok().filter(|entries| entries.iter().all(|entry| !entry.value.is_null()));
    match mapping {
        Some(entries) => entries.iter().map(|entry| Ok(format!("{}={}", entry.key, entry.value.text()?))).collect(),
        None => Ok(vec![node.text()?.to_owned()]),
    }
}

fn layer(fields: Fields<'_>) -> Result<Layer, Diagnostic> {
    let exclude = rules(fields, "exclude")?;
    let omittable = |text: &str| AddressType::parse(text).filter(|kind| *kind != AddressType::InternalIP);
    Ok(Layer {
        prefer: rules(fields, "prefer")?,
        internal: rules(fields, "internal")?,
        external: rules(fields, "external")?,
        exclude: exclude.wanted.into_iter().flatten().chain(exclude.excluded).collect(),
        families: words(fields, "families", Family::parse, "ipv4, ipv6 or both")?,
        publish: fields.get("publish").map(publish).transpose()?,
        omit: words(fields, "omit", omittable, "ExternalIP, ExternalDNS, InternalDNS or Hostname")?,
        learn_network: fields.bool("learnNetwork")?,
        when: fields.get("moves").map(moves::when).transpose()?.flatten(),
    })
}

fn rules(fields: Fields<'_>, key: &'static str) -> Result<Rules, Diagnostic> {
    let mut rules = Rules::default();
    for item in fields.items(key) {
        add_item(&mut rules, key, item)?;
    }
    // An empty list is how a pool lifts a rule.
    if fields.get(key).is_some() && rules.excluded.is_empty() {
        rules.wanted.get_or_insert_default();
    }
    Ok(rules)
}

fn add_item(rules: &mut Rules, key: &'static str, item: &Node) -> Result<(), Diagnostic> {
    as_terms(item)?
        .iter()
        .try_for_each(|term| rules.add(key, term).map_err(|error| item.error(error.to_string(), error.fix())))
}

fn trusted_pins(fields: Fields<'_>) -> Result<Rules, Diagnostic> {
    let mut trusted = Rules::default();
    for item in fields.items("trustNodeIPs") {
        add_item(&mut trusted, "trustNodeIPs", item)?;
        if trusted.wanted.iter().flatten().chain(&trusted.excluded).any(|rule| rule.selector.family().is_none()) {
            return Err(
                item.error("a pin that the cloud cannot see has no NIC or network", "write an address or a CIDR")
            );
        }
    }
    Ok(trusted)
}

fn publish(node: &Node) -> Result<Publish, Diagnostic> {
    let text = node.text()?;
    Publish::parse(text).ok_or_else(|| {
        node.error(format!("{text:?} is not a publish mode"), format!("write one of: {}", Publish::NAMES.join(", ")))
    })
}

fn words<T>(
    fields: Fields<'_>,
    key: &str,
    parse: impl Fn(&str) -> Option<T>,
    choices: &str,
) -> Result<Option<Vec<T>>, Diagnostic> {
    let Some(list) = fields.get(key) else { return Ok(None) };
    let mut values = Vec::new();
    for item in list.items().iter().filter(|item| !item.is_null()) {
        for word in split_list(item.text()?) {
            let invalid = || item.error(format!("{word:?} is not valid in {key}"), format!("write {choices}"));
            values.push(parse(word).ok_or_else(invalid)?);
        }
    }
    Ok(Some(values))
}
