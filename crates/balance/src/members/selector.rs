//! Which Nodes a Service wants as members.

use mooring_core::Labels;

/// Labels that a member's Node must all have, written as `key=value,key`.
#[derive(Clone, Debug, Default)]
pub struct NodeSelector(Vec<Term>);

#[derive(Clone, Debug)]
struct Term {
    key: String,
    /// With `None`, any value will do.
    value: Option<String>,
}

impl NodeSelector {
    pub fn parse(text: &str) -> Self {
        Self(mooring_input::split_list(text).map(Term::parse).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn matches(&self, labels: &dyn Labels) -> bool {
        self.0.iter().all(|term| term.matches(labels))
    }
}

impl Term {
    fn parse(text: &str) -> Self {
        let (key, value) = text.split_once('=').unwrap_or((text, ""));
        let value = value.trim();
        Self { key: key.trim().to_owned(), value: (!value.is_empty()).then(|| value.to_owned()) }
    }

    fn matches(&self, labels: &dyn Labels) -> bool {
        let Some(actual) = labels.get(&self.key) else { return false };
        self.value.as_deref().is_none_or(|wanted| wanted == actual)
    }
}
