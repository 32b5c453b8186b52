//! A policy with one line of its file changed, as `audit` recommends it.

use super::layers::Policy;
use crate::{LabelSelector, Rule, Selector};

impl Policy {
    /// Whether a flag overrides the file's `prefer`.
    pub fn prefers_by_flag(&self) -> bool {
        self.flags.prefer.wanted.is_some()
    }

    /// The `prefer` of Nodes whose pool sets none.
    pub fn preferred(&self) -> Vec<Selector> {
        let rules = self.flags.prefer.wanted.as_ref().or(self.file.prefer.wanted.as_ref());
        rules.into_iter().flatten().map(|rule| rule.selector.clone()).collect()
    }

    /// With this `prefer` in the file. A flag that would override it goes, and leaves its exclusions to the file.
    #[must_use]
    pub fn preferring(&self, selectors: impl IntoIterator<Item = Selector>) -> Self {
        let mut policy = self.clone();
        let rule = |selector| Rule::new("prefer", selector);
        if self.prefers_by_flag() {
            let flag = std::mem::take(&mut policy.flags.prefer);
            policy.file.prefer.excluded.extend(flag.excluded.into_iter().map(|excluded| rule(excluded.selector)));
        }
        policy.file.prefer.wanted = Some(selectors.into_iter().map(rule).collect());
        policy
    }

    /// The `prefer` of a pool's Nodes, be that its own or the one that it inherits.
    pub fn preferred_in(&self, pool: &LabelSelector) -> Vec<Selector> {
        let layer = self.pools.iter().find_map(|(selector, layer)| (selector == pool).then_some(layer));
        match layer.and_then(|layer| layer.prefer.wanted.as_ref()) {
            Some(rules) => rules.iter().map(|rule| rule.selector.clone()).collect(),
            None => self.preferred(),
        }
    }

    /// With this `prefer` in a pool.
    #[must_use]
    pub fn preferring_in(&self, pool: &LabelSelector, selectors: impl IntoIterator<Item = Selector>) -> Self {
        let mut policy = self.clone();
        if let Some((_, layer)) = policy.pools.iter_mut().find(|(selector, _)| selector == pool) {
            layer.prefer.wanted = Some(selectors.into_iter().map(|selector| Rule::new("prefer", selector)).collect());
        }
        policy
    }

    /// With these added to the file's `exclude`.
    #[must_use]
    pub fn excluding(&self, selectors: impl IntoIterator<Item = Selector>) -> Self {
        let mut policy = self.clone();
        policy.file.exclude.extend(selectors.into_iter().map(|selector| Rule::new("exclude", selector)));
        policy
    }
}
