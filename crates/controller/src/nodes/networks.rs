//! Counts the Nodes by the network of their primary, which `mooring status` cannot learn without the cloud.

use std::collections::BTreeSet;
use std::sync::Arc;

/// The Nodes on one network share its name, so a name's count of references is the count of its Nodes.
#[derive(Default)]
pub(super) struct NetworkTally(BTreeSet<Arc<String>>);

/// A Node counts for as long as it keeps this.
pub(super) struct OnNetwork {
    _name: Arc<String>,
}

impl NetworkTally {
    pub fn join(&mut self, network: String) -> OnNetwork {
        if let Some(name) = self.0.get(&network) {
            return OnNetwork { _name: name.clone() };
        }
        self.0.retain(|name| nodes_on(name) > 0);
        let name = Arc::new(network);
        self.0.insert(name.clone());
        OnNetwork { _name: name }
    }

    pub fn counts(&self) -> impl Iterator<Item = (&str, usize)> {
        self.0.iter().map(|name| (name.as_str(), nodes_on(name))).filter(|&(_, nodes)| nodes > 0)
    }
}

/// One reference is the tally's own.
fn nodes_on(name: &Arc<String>) -> usize {
    Arc::strong_count(name) - 1
}
