//! Why a Node has no machine to decide on, and what to do about it.

use crate::snapshot::{Lookup, NodeEntry, Provider};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Absence {
    NotSelected,
    Foreign { provider_id: String },
    Unreadable { error: String },
    Gone(MissingMachineFix),
    NotFound(MissingMachineFix),
}

/// Deleting a Node is advised only where nothing suggests that its machine still runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingMachineFix {
    /// The Node is Ready, so the machine exists and was looked for in the wrong place.
    CheckConfig,
    /// The machines come from a file, which may be old or filtered.
    CheckListing,
    /// The provider never deletes Nodes.
    RelistOrDelete,
    CheckRegion,
    /// The Node has no providerID.
    DeleteByHand,
    AwaitDeletion,
}

impl Absence {
    /// `None` for a machine that was found, or was not asked for.
    pub fn of(entry: &NodeEntry<'_>, provider: &Provider) -> Option<Self> {
        Some(match &entry.machine {
            Lookup::Found(_) | Lookup::NotRead => return None,
            Lookup::NotSelected => Self::NotSelected,
            Lookup::Foreign => Self::foreign(entry),
            Lookup::Failed(error) => Self::Unreadable { error: error.clone() },
            Lookup::Gone | Lookup::GoneOnSecondLook => Self::Gone(fix_for_gone(provider)),
            Lookup::NotFound => Self::NotFound(fix_for_not_found(entry, provider)),
        })
    }

    pub(crate) fn foreign(entry: &NodeEntry<'_>) -> Self {
        Self::Foreign { provider_id: entry.node.provider_id.unwrap_or_default().to_owned() }
    }

    pub fn code(&self) -> &'static str {
        match self {
            Self::NotSelected | Self::Foreign { .. } => "NodeNotManaged",
            Self::Unreadable { .. } => "MachineUnknown",
            Self::Gone(_) => "MachineGone",
            Self::NotFound(_) => "MachineNotFound",
        }
    }

    pub fn problem(&self) -> String {
        match self {
            Self::NotSelected => "Its labels do not match --node-selector".to_owned(),
            Self::Foreign { provider_id } => format!("Its providerID {provider_id} is another provider's or region's"),
            Self::Unreadable { error } => format!("Its machine cannot be read: {error}"),
            Self::Gone(_) => "Its machine was terminated".to_owned(),
            Self::NotFound(_) => "The provider has no machine for it".to_owned(),
        }
    }

    pub fn fix(&self) -> &'static str {
        match self {
            Self::NotSelected => "label the Node, or widen the selector",
            Self::Foreign { .. } => {
                "check --cloud-provider, the region in the cloud config, and kubelet's --provider-id"
            }
            Self::Unreadable { .. } => "check the machine and the providerID",
            Self::Gone(fix) | Self::NotFound(fix) => fix.text(),
        }
    }
}

impl MissingMachineFix {
    fn text(self) -> &'static str {
        match self {
            Self::CheckConfig => {
                "the Node is Ready, so check its name and providerID, and the project, region or inventory in the cloud config"
            }
            Self::CheckListing => "check that the listing is recent and whole, and of the Node's project and region",
            Self::RelistOrDelete => {
                "this provider never deletes a Node, so list the machine again or run kubectl delete node"
            }
            Self::CheckRegion => {
                "this config may not cover the region in its label, so look for the machine there before you delete the Node"
            }
            Self::DeleteByHand => "a Node with no providerID is never deleted for you, so run kubectl delete node",
            Self::AwaitDeletion => {
                "the lifecycle controller deletes such a Node once it is not Ready; if none runs, run kubectl delete node"
            }
        }
    }
}

fn fix_for_gone(provider: &Provider) -> MissingMachineFix {
    if provider.deletes_nodes { MissingMachineFix::AwaitDeletion } else { MissingMachineFix::RelistOrDelete }
}

fn fix_for_not_found(entry: &NodeEntry<'_>, provider: &Provider) -> MissingMachineFix {
    // A provider that knows no region of its own cannot rule out any label.
    let may_be_of_another_region = entry.region.is_some() && entry.region != provider.region.as_deref();
    if provider.saved.is_some() {
        MissingMachineFix::CheckListing
    } else if entry.ready {
        MissingMachineFix::CheckConfig
    } else if !provider.deletes_nodes {
        MissingMachineFix::RelistOrDelete
    } else if may_be_of_another_region {
        MissingMachineFix::CheckRegion
    } else if entry.node.provider_id.is_none() {
        MissingMachineFix::DeleteByHand
    } else {
        MissingMachineFix::AwaitDeletion
    }
}
