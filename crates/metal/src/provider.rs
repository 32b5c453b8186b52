use std::sync::Arc;

use async_trait::async_trait;
use mooring_cloud::{Answer, Connection, Context, Need, NodeQuery, Provider};
use mooring_core::Machine;
use mooring_input::{Diagnostic, Source};

use crate::inventory::{INVENTORY_SIZE_LIMIT, Inventory, SCHEME};

pub(crate) struct Metal {
    inventory: Option<Inventory>,
}

/// The provider for an inventory that was given to `--from`.
pub fn connect_to_inventory(source: &Source) -> Result<Connection, Diagnostic> {
    source.check_size(INVENTORY_SIZE_LIMIT)?;
    Ok(Connection::new(Arc::new(Metal { inventory: Some(Inventory::parse(source)?) })))
}

impl Metal {
    /// Reads the inventory. Without one, every Node is a machine of which nothing is known but its pin.
    pub fn new(context: &Context) -> Result<Self, Diagnostic> {
        let inventory = context.read_config(INVENTORY_SIZE_LIMIT)?.as_ref().map(Inventory::parse).transpose()?;
        Ok(Self { inventory })
    }
}

#[async_trait]
impl Provider for Metal {
    fn owns(&self, node: &NodeQuery) -> bool {
        let Some(provider_id) = node.provider_id.as_deref() else { return true };
        // Metal3, Tinkerbell and the like set providerIDs of their own, so being listed is enough.
        provider_id.starts_with(SCHEME)
            || self.inventory.as_ref().is_some_and(|inventory| inventory.find(node) != Answer::NotFound)
    }

    async fn lookup(&self, nodes: &[NodeQuery], _need: Need) -> Vec<Answer> {
        let answer = |node: &NodeQuery| match &self.inventory {
            Some(inventory) => inventory.find(node),
            None => {
                Machine { provider_id: format!("{SCHEME}{}", node.name), name: node.name.clone(), ..Machine::default() }
                    .into()
            }
        };
        nodes.iter().map(answer).collect()
    }

    /// A file that lacks a machine proves nothing about it.
    fn allows_deletion(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_system_s_node_is_ours_only_while_it_is_listed_and_none_is_ever_deleted() {
        let inventory = Inventory::parse(&Source::new("inventory.yaml", "machines: [{name: listed}]")).ok();
        let metal = Metal { inventory };
        let owns = |name: &str, provider_id: Option<&str>| {
            metal.owns(&NodeQuery { name: name.into(), provider_id: provider_id.map(Into::into), ..Default::default() })
        };
        assert!(owns("new", None) && owns("retired", Some("metal://retired")) && owns("listed", Some("metal3://x")));
        assert!(!owns("other", Some("metal3://x")) && !metal.allows_deletion());
    }
}
