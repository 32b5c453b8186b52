//! A policy as it was written: the file, its pools and the flags, each a layer of its own.

use mooring_input::Diagnostic;

use super::moves::{Guards, When};
use crate::{AddressType, Family, LabelSelector, Labels, Rule, Selector, SelectorError};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub(super) file: Layer,
    pub(super) flags: Layer,
    pub(super) pools: Vec<(LabelSelector, Layer)>,
    pub(super) trusted_pins: Rules,
    pub(super) guards: Guards,
}

/// How many InternalIPs follow the primaries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Publish {
    /// `Primary` for a pinned Node and on vSphere, else `Interfaces`.
    #[default]
    Auto,
    Primary,
    Interfaces,
    All,
}

/// The keys of one layer. `None` lets a weaker layer show through.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Layer {
    pub prefer: Rules,
    pub internal: Rules,
    pub external: Rules,
    pub exclude: Vec<Rule>,
    pub families: Option<Vec<Family>>,
    pub publish: Option<Publish>,
    pub omit: Option<Vec<AddressType>>,
    pub learn_network: Option<bool>,
    pub when: Option<When>,
}

/// One list of selectors, with those that had a leading `!` set apart.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Rules {
    /// `None` if the list was absent or held only exclusions, and so overrides nothing.
    pub wanted: Option<Vec<Rule>>,
    pub excluded: Vec<Rule>,
}

impl Policy {
    /// Adds a comma list of selectors from a flag. They replace the file's `prefer`, and a `!` excludes.
    pub fn add_prefer_flag(&mut self, flag: &'static str, selectors: &str) -> Result<(), Diagnostic> {
        self.flags.prefer.add(flag, selectors).map_err(|error| Diagnostic::new(flag, error.to_string(), error.fix()))
    }

    pub fn set_publish_flag(&mut self, publish: Publish) {
        self.flags.publish = Some(publish);
    }

    /// The position of the first pool that these labels fit.
    pub fn pool_of(&self, labels: &dyn Labels) -> Option<usize> {
        self.pools.iter().position(|(selector, _)| selector.matches(labels))
    }

    /// The layers that apply to a Node with these labels, strongest first.
    pub(super) fn layers_for(&self, labels: &dyn Labels) -> impl Iterator<Item = &Layer> + Clone + use<'_> {
        let pool = self.pool_of(labels).map(|index| &self.pools[index].1);
        pool.into_iter().chain([&self.flags, &self.file])
    }

    /// When a Node with these labels makes a chosen move.
    pub fn when_for(&self, labels: &dyn Labels) -> When {
        self.layers_for(labels).find_map(|layer| layer.when).unwrap_or_default()
    }

    pub fn guards(&self) -> Guards {
        self.guards
    }

    pub(crate) fn without_pools(&self) -> Self {
        Self { flags: self.flags.clone(), ..self.without_pools_and_flags() }
    }

    pub(crate) fn without_pools_and_flags(&self) -> Self {
        Self { file: self.file.clone(), ..self.without_choices() }
    }

    /// It chooses nothing, but still accepts the same pins.
    pub(crate) fn without_choices(&self) -> Self {
        Self { trusted_pins: self.trusted_pins.clone(), ..Self::default() }
    }

    /// Whether any Node's choice may depend on other Nodes' pins.
    pub fn learns_networks(&self) -> bool {
        let pools = self.pools.iter().map(|(_, layer)| layer);
        pools.chain([&self.file]).any(|layer| layer.learn_network == Some(true))
    }
}

impl Publish {
    pub const NAMES: [&str; 4] = ["auto", "primary", "interfaces", "all"];

    pub fn parse(text: &str) -> Option<Self> {
        let index = Self::NAMES.iter().position(|name| name.eq_ignore_ascii_case(text.trim()))?;
        Some([Self::Auto, Self::Primary, Self::Interfaces, Self::All][index])
    }
}

impl Rules {
    pub fn add(&mut self, setting: &'static str, comma_list: &str) -> Result<(), SelectorError> {
        for item in mooring_input::split_list(comma_list) {
            match item.strip_prefix('!') {
                Some(excluded) => self.excluded.push(Rule::new(setting, Selector::parse(excluded)?)),
                None => self.wanted.get_or_insert_default().push(Rule::new(setting, Selector::parse(item)?)),
            }
        }
        Ok(())
    }
}
