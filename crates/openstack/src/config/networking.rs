//! Translates `[Networking]` into address rules.

use std::sync::Arc;

use mooring_core::{Family, Named, Rule, Selector, StockRules, parse_range};
use mooring_input::{Diagnostic, gcfg, split_list, unquote};

const INTERNAL: &str = "internal-network-name";
const PUBLIC: &str = "public-network-name";
const SORT_ORDER: &str = "address-sort-order";
const NO_IPV6: &str = "ipv6-support-disabled";
pub(super) const KEYS: [&str; 4] = [INTERNAL, PUBLIC, SORT_ORDER, NO_IPV6];

#[derive(Default)]
pub(crate) struct Networking {
    internal: Vec<NetworkName>,
    public: Vec<NetworkName>,
    /// The rules for a machine on none of the networks with an odd name, which is nearly every machine.
    usual: Arc<StockRules>,
}

struct NetworkName {
    written: String,
    /// What it stands for if it looks like a list or is empty, on a machine that has no network of that very name.
    meant: Option<Vec<String>>,
}

impl Networking {
    pub fn read(section: &gcfg::Section, warnings: &mut Vec<Diagnostic>) -> Result<Self, Diagnostic> {
        let mut names = |key| -> Result<Vec<_>, Diagnostic> {
            section.list(key).into_iter().map(|entry| NetworkName::read(key, entry, warnings)).collect()
        };
        let (internal, public) = (names(INTERNAL)?, names(PUBLIC)?);
        let no_ipv6 = section.get(NO_IPV6).map_or(Ok(false), gcfg::Entry::bool)?;
        let usual = StockRules {
            prefer: section.get(SORT_ORDER).map_or(Ok(Vec::new()), |entry| sort_order(entry, warnings))?,
            internal: rules(INTERNAL, &internal, &[]),
            external: rules(PUBLIC, &public, &[]),
            exclude: no_ipv6.then(|| Rule::new(NO_IPV6, Selector::Family(Family::V6))).into_iter().collect(),
            ..StockRules::default()
        };
        Ok(Self { internal, public, usual: Arc::new(usual) })
    }

    /// Whether a key names exactly this network.
    pub fn mentions(&self, network: &str) -> bool {
        let fits = |name: &NetworkName| name.written == network || name.meant.iter().flatten().any(|n| n == network);
        self.internal.iter().chain(&self.public).any(fits)
    }

    /// The rules for a machine on these networks.
    pub fn rules_for<'a>(&self, networks: impl Iterator<Item = &'a Named>) -> Arc<StockRules> {
        let odd = || self.internal.iter().chain(&self.public).filter(|name| name.meant.is_some());
        let oddly_named: Vec<&Named> =
            networks.filter(|network| odd().any(|odd| odd.written == network.name)).collect();
        if oddly_named.is_empty() {
            return self.usual.clone();
        }
        Arc::new(StockRules {
            internal: rules(INTERNAL, &self.internal, &oddly_named),
            external: rules(PUBLIC, &self.public, &oddly_named),
            ..(*self.usual).clone()
        })
    }
}

impl NetworkName {
    fn read(key: &str, entry: &gcfg::Entry, warnings: &mut Vec<Diagnostic>) -> Result<Self, Diagnostic> {
        let written = entry.text()?;
        // Helm renders a YAML list as Go prints one: [a b].
        let bracketed = written.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).map(str::trim);
        let meant: Vec<&str> = match bracketed {
            Some(inner) if inner.contains(' ') && !inner.contains(',') => {
                inner.split_whitespace().map(unquote).chain([inner]).collect()
            }
            _ => split_list(bracketed.unwrap_or(written)).collect(),
        };
        if meant == [written] {
            return Ok(Self { written: written.to_owned(), meant: None });
        }
        warnings.push(match meant.as_slice() {
            [] => entry.error(format!("{key} is empty, so it is ignored"), "remove the line"),
            _ => entry.error(format!("{key} is read as the names {meant:?}"), "write one line for each name"),
        });
        Ok(Self { written: written.to_owned(), meant: Some(meant.into_iter().map(str::to_owned).collect()) })
    }
}

fn rules(setting: &'static str, names: &[NetworkName], oddly_named: &[&Named]) -> Vec<Rule> {
    let mut wanted: Vec<&str> = Vec::new();
    for name in names {
        let mut literal = oddly_named.iter().filter(|network| network.name == name.written).peekable();
        match &name.meant {
            None => wanted.push(&name.written),
            Some(_) if literal.peek().is_some() => wanted.extend(literal.map(|network| network.label())),
            Some(meant) => wanted.extend(meant.iter().map(String::as_str)),
        }
    }
    wanted.into_iter().map(|name| Rule::new(setting, Selector::NetworkExact(name.to_owned()))).collect()
}

/// The stock controller skips what is not a CIDR. Honouring more could move a Node at takeover, so that only warns.
fn sort_order(entry: &gcfg::Entry, warnings: &mut Vec<Diagnostic>) -> Result<Vec<Rule>, Diagnostic> {
    let mut prefer = Vec::new();
    for item in entry.text()?.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty()) {
        match parse_range(item).filter(|_| item.contains('/')) {
            Some(range) => prefer.push(Rule::new(SORT_ORDER, Selector::Range(range.trunc()))),
            None => warnings.push(entry.error(
                format!("{item:?} in {SORT_ORDER} is not a CIDR, so it is skipped"),
                "write CIDRs between commas, as in 10.0.0.0/24, 10.1.0.5/32",
            )),
        }
    }
    Ok(prefer)
}
