//! The layers of policy, folded into what applies to one Node.

use std::net::IpAddr;

use super::{Layer, Policy, Publish, Rules};
use crate::plan::LabelsOnceInitialised;
use crate::selector::Place;
use crate::{Address, AddressType, Dialect, Exclusion, Family, Machine, Node, Refusal, Rule, Selector};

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
    /// Each exclusion, with the role that it is limited to.
    exclusions: Vec<(Rule, Option<Role>)>,
    /// Empty means both.
    families: Vec<Family>,
    families_are_ours: bool,
    pub publish: Publish,
    pub omit: Vec<AddressType>,
    pub learn_network: bool,
    trusted_pins: Rules,
}

pub(crate) struct RuleList {
    pub rules: Vec<Rule>,
    /// It comes from our own policy, not from a stock config file.
    pub ours: bool,
}

impl RuleList {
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
        let stock = &*machine.stock_rules;
        let annotation = annotation_layer(node.prefer.unwrap_or_default())?;
        let labels = LabelsOnceInitialised::new(node, machine);
        let pool = policy.pool_of(&labels).map(|index| &policy.pools[index].1);
        let strongest_first =
            || [Some(&annotation), pool, Some(&policy.flags), Some(&policy.file)].into_iter().flatten();
        let list = |key: fn(&Layer) -> &Rules, stock: &[Rule]| {
            let ours = strongest_first().find_map(|layer| key(layer).wanted.as_deref());
            RuleList { rules: ours.unwrap_or(stock).to_vec(), ours: ours.is_some() }
        };

        let mut exclusions = Vec::new();
        let mut exclude = |rules: &[Rule], role| exclusions.extend(rules.iter().map(|rule| (rule.clone(), role)));
        for layer in strongest_first() {
            exclude(&layer.exclude, None);
            exclude(&layer.prefer.excluded, None);
            exclude(&layer.internal.excluded, Some(Role::Internal));
            exclude(&layer.external.excluded, Some(Role::External));
        }
        exclude(&stock.exclude, None);
        exclude(&stock.exclude_internal, Some(Role::Internal));
        exclude(&stock.exclude_external, Some(Role::External));

        let our_families = strongest_first().find_map(|layer| layer.families.clone());
        let gives_way = stock.families_give_way
            && !stock.families.iter().any(|&family| machine.nics.iter().any(|nic| nic.shows(Some(family))));
        Ok(Self {
            dialect: stock.dialect,
            prefer: list(|layer| &layer.prefer, &stock.prefer),
            internal: list(|layer| &layer.internal, &stock.internal),
            external: list(|layer| &layer.external, &stock.external),
            fallback_families: Vec::new(),
            exclusions,
            families_are_ours: our_families.is_some(),
            families: our_families.unwrap_or_else(|| if gives_way { Vec::new() } else { stock.families.clone() }),
            publish: strongest_first().find_map(|layer| layer.publish).unwrap_or_default(),
            omit: strongest_first().find_map(|layer| layer.omit.clone()).unwrap_or_default(),
            learn_network: strongest_first().find_map(|layer| layer.learn_network).unwrap_or(false),
            trusted_pins: policy.trusted_pins.clone(),
        })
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
        let applies =
            |(rule, only): &&(Rule, Option<Role>)| only.is_none_or(|only| only == role) && rule.selector.matches(place);
        let family = Family::of(place.address.ip);
        // Our own rule for a family outranks a stock list that lacks it, which is often a mere default.
        let revived = !self.families_are_ours && self.list(role).names_family(family);
        if let Some((rule, _)) = self.exclusions.iter().find(applies) {
            Some(Exclusion::Rule(rule.clone()))
        } else if role == Role::External && self.omit.contains(&AddressType::ExternalIP) {
            Some(Exclusion::Omitted)
        } else if !self.families.is_empty() && !self.families.contains(&family) && !revived {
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
        lists.chain(self.exclusions.iter().map(|(rule, _)| rule))
    }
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
