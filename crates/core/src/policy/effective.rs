//! The layers of policy, folded into what applies to one Node.

use std::net::IpAddr;

use super::layers::{Layer, Policy, Publish, Rules};
use crate::plan::LabelsOnceInitialised;
use crate::selector::Place;
use crate::{
    Address, AddressType, Dialect, Exclusion, Family, Labels, Machine, Node, Refusal, Rule, Selector, StockRules,
};

const ANNOTATION_SIZE_LIMIT: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Internal,
    External,
}

pub(crate) struct Effective {
    pub dialect: Dialect,
    pub prefer: RuleList,
    pub internal: RuleList,
    pub external: RuleList,
    /// The families for which `internal` and `external` are set aside, since they match nothing on this machine.
    pub fallback_families: Vec<Family>,
    exclusions: Vec<ExcludeRule>,
    /// Empty means both.
    families: Vec<Family>,
    families_are_ours: bool,
    pub publish: Publish,
    pub omit: Vec<AddressType>,
    pub learn_network: bool,
    trusted_pins: Rules,
}

struct ExcludeRule {
    rule: Rule,
    /// `None` if it applies to both roles.
    only_role: Option<Role>,
}

pub(crate) struct RuleList {
    pub rules: Vec<Rule>,
    /// It comes from our own policy, not from a stock config file.
    pub ours: bool,
}

impl RuleList {
    /// The list of the strongest layer that sets it, else the stock config's.
    fn new<'a>(mut strongest_first: impl Iterator<Item = &'a Rules>, stock: &[Rule]) -> Self {
        match strongest_first.find_map(|rules| rules.wanted.as_ref()) {
            Some(ours) => Self { rules: ours.clone(), ours: true },
            None => Self { rules: stock.to_vec(), ours: false },
        }
    }

    /// The position of the first rule that matches.
    pub fn position(&self, place: Place<'_>) -> Option<usize> {
        self.rules.iter().position(|rule| rule.selector.matches(place))
    }

    /// Whether some rule could match an address of this family.
    pub fn covers(&self, family: Family) -> bool {
        self.rules.iter().any(|rule| rule.selector.family().is_none_or(|own| own == family))
    }

    fn names_family(&self, family: Family) -> bool {
        self.ours && self.rules.iter().any(|rule| rule.selector.family() == Some(family))
    }
}

impl Effective {
    pub fn new(policy: &Policy, node: &Node<'_>, machine: &Machine) -> Result<Self, Refusal> {
        let annotation = annotation_layer(node.prefer.unwrap_or_default())?;
        let labels = LabelsOnceInitialised::new(node, machine);
        let layers = std::iter::once(&annotation).chain(policy.layers_for(&labels));
        Ok(Self::fold(policy, layers, &machine.stock_rules, stock_families(machine)))
    }

    /// What the policy alone says for these labels, with no annotation and no stock config.
    pub fn for_labels(policy: &Policy, labels: &dyn Labels) -> Self {
        Self::fold(policy, policy.layers_for(labels), &StockRules::default(), &[])
    }

    /// Takes each key from the first of `layers` that sets it, else from the stock config.
    fn fold<'a>(
        policy: &Policy,
        layers: impl Iterator<Item = &'a Layer> + Clone,
        stock: &StockRules,
        stock_families: &[Family],
    ) -> Self {
        let our_families = layers.clone().find_map(|layer| layer.families.as_deref());
        Self {
            dialect: stock.dialect,
            prefer: RuleList::new(layers.clone().map(|layer| &layer.prefer), &stock.prefer),
            internal: RuleList::new(layers.clone().map(|layer| &layer.internal), &stock.internal),
            external: RuleList::new(layers.clone().map(|layer| &layer.external), &stock.external),
            fallback_families: Vec::new(),
            exclusions: exclusions(layers.clone(), stock),
            families_are_ours: our_families.is_some(),
            families: our_families.unwrap_or(stock_families).to_vec(),
            publish: layers.clone().find_map(|layer| layer.publish).unwrap_or_default(),
            omit: layers.clone().find_map(|layer| layer.omit.clone()).unwrap_or_default(),
            learn_network: layers.clone().find_map(|layer| layer.learn_network).unwrap_or(false),
            trusted_pins: policy.trusted_pins.clone(),
        }
    }

    pub fn list(&self, role: Role) -> &RuleList {
        match role {
            Role::Internal => &self.internal,
            Role::External => &self.external,
        }
    }

    /// Whether a role's list ranks addresses, besides choosing them.
    pub fn is_ordered(&self, role: Role) -> bool {
        self.list(role).ours || self.dialect == Dialect::OnePerRole
    }

    /// What takes this address out of a role that it would otherwise have.
    pub fn exclusion(&self, place: Place<'_>, role: Role) -> Option<Exclusion> {
        let mut for_role = self.exclusions.iter().filter(|each| each.only_role.is_none_or(|only| only == role));
        let family = Family::of(place.address.ip);
        // Our own rule for a family outranks a stock list that lacks it, which is often a mere default.
        let named_by_our_rule = !self.families_are_ours && self.list(role).names_family(family);
        if let Some(matching) = for_role.find(|each| each.rule.selector.matches(place)) {
            Some(Exclusion::Rule(matching.rule.clone()))
        } else if role == Role::External && self.omit.contains(&AddressType::ExternalIP) {
            Some(Exclusion::Omitted)
        } else if !self.families.is_empty() && !self.families.contains(&family) && !named_by_our_rule {
            Some(Exclusion::Family { family, ours: self.families_are_ours })
        } else {
            None
        }
    }

    /// Whether an address that is not on the machine now could have this role if it were.
    pub fn could_want(&self, ip: IpAddr, role: Role) -> bool {
        let may_match = |rule: &Rule| rule.selector.family().is_none() || rule.selector.matches_ip(ip);
        let needs_no_rule = match role {
            Role::Internal => !self.filters_internal(Family::of(ip)),
            Role::External => self.mirrors_primary(Family::of(ip)),
        };
        self.exclusion(Place { nic: None, address: &Address::new(ip) }, role).is_none()
            && (needs_no_rule || self.list(role).rules.iter().any(may_match))
    }

    /// Whether only what `internal` matches may be an InternalIP of this family.
    pub fn filters_internal(&self, family: Family) -> bool {
        // The stock vSphere controller applies its rules family by family.
        let per_family = self.dialect == Dialect::OnePerRole && !self.internal.ours;
        let has_rules = !self.internal.rules.is_empty() && (!per_family || self.internal.covers(family));
        has_rules && !self.fallback_families.contains(&family)
    }

    /// Whether the primary of this family is its ExternalIP too.
    pub fn mirrors_primary(&self, family: Family) -> bool {
        let has_rules = self.internal.covers(family) || self.external.covers(family);
        self.dialect == Dialect::OnePerRole && (!has_rules || self.fallback_families.contains(&family))
    }

    pub fn wants_dual_stack(&self) -> bool {
        self.families_are_ours && Family::BOTH.iter().all(|family| self.families.contains(family))
    }

    /// The family that the operator put first. A bare `ipv6` in `prefer` can mean nothing else.
    pub fn first_family(&self) -> Option<Family> {
        let listed = self.families.first().copied();
        let preferred = self.prefer.rules.iter().find_map(|rule| match rule.selector {
            Selector::Family(family) => Some(family),
            _ => None,
        });
        if self.families_are_ours { listed.or(preferred) } else { preferred.or(listed) }
    }

    pub fn trusts_pin(&self, ip: IpAddr) -> bool {
        let matches = |rule: &Rule| rule.selector.matches_ip(ip);
        self.trusted_pins.wanted.iter().flatten().any(matches) && !self.trusted_pins.excluded.iter().any(matches)
    }

    pub fn all_rules(&self) -> impl Iterator<Item = &Rule> {
        let lists = [&self.prefer, &self.internal, &self.external].into_iter().flat_map(|list| &list.rules);
        lists.chain(self.exclusions.iter().map(|exclusion| &exclusion.rule))
    }
}

/// Exclusions add up: no layer lifts another's.
fn exclusions<'a>(layers: impl Iterator<Item = &'a Layer>, stock: &StockRules) -> Vec<ExcludeRule> {
    let mut all = Vec::new();
    let mut add = |rules: &[Rule], only_role| {
        all.extend(rules.iter().cloned().map(|rule| ExcludeRule { rule, only_role }));
    };
    for layer in layers {
        add(&layer.exclude, None);
        add(&layer.prefer.excluded, None);
        add(&layer.internal.excluded, Some(Role::Internal));
        add(&layer.external.excluded, Some(Role::External));
    }
    add(&stock.exclude, None);
    add(&stock.exclude_internal, Some(Role::Internal));
    add(&stock.exclude_external, Some(Role::External));
    all
}

/// The stock config's families, unless they are only a default and the machine has no address of them.
fn stock_families(machine: &Machine) -> &[Family] {
    let stock = &machine.stock_rules;
    let is_on_machine = |&family: &Family| machine.nics.iter().any(|nic| nic.shows(Some(family)));
    if stock.families_give_way && !stock.families.iter().any(is_on_machine) { &[] } else { &stock.families }
}

fn annotation_layer(value: &str) -> Result<Layer, Refusal> {
    if value.len() > ANNOTATION_SIZE_LIMIT {
        let problem = format!("it is longer than {ANNOTATION_SIZE_LIMIT} bytes");
        return Err(Refusal::BadAnnotation { problem, fix: "shorten it".to_owned() });
    }
    // People paste the policy file's list syntax.
    let value = value.trim();
    let list = value.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(value);
    let mut layer = Layer::default();
    let added = layer.prefer.add("node-ips annotation", list);
    added.map_err(|error| Refusal::BadAnnotation { problem: error.to_string(), fix: error.fix() })?;
    Ok(layer)
}
