//! One change to the cloud, as data.

use std::sync::Arc;

use crate::model::{
    Attributes, Classic, ClassicCheck, ClassicListener, GroupCheck, Inventory, Kind, Listener, ListenerSettings,
    Network, Placement, Rule, Tags, Target, TargetGroup,
};

#[derive(Clone, Debug)]
pub(crate) struct Change {
    /// In words that follow "would" or "cannot".
    pub summary: String,
    pub write: Write,
}

#[derive(Clone, Debug)]
pub(crate) enum Write {
    Group(GroupWrite),
    /// It is made to the Service's own load balancer.
    Classic(ClassicWrite),
    Network(NetworkWrite),
}

/// To a security group.
#[derive(Clone, Debug)]
pub(crate) enum GroupWrite {
    Create {
        name: String,
        description: String,
        vpc: String,
        tags: Tags,
    },
    AddTags {
        id: String,
        tags: Tags,
    },
    Delete {
        id: String,
    },
    /// Each rule comes with its description. Other Services may need a shared rule too.
    Authorize {
        id: String,
        rules: Vec<(Rule, String)>,
        is_shared: bool,
    },
    Revoke {
        id: String,
        rules: Vec<Rule>,
        is_shared: bool,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum ClassicWrite {
    Create {
        balancer: Box<Classic>,
        tags: Tags,
    },
    Delete,
    CreateListener(ClassicListener),
    DeleteListener(u16),
    /// The API cannot edit one, so this takes two calls.
    ReplaceListener {
        old: ClassicListener,
        new: ClassicListener,
    },
    SetCheck(ClassicCheck),
    SetAttributes(Attributes),
    SetGroups(Vec<String>),
    AttachSubnet(String),
    DetachSubnet(String),
    CreatePolicy(String),
    SetListenerPolicy {
        port: u16,
        policy: String,
    },
    SetBackendPolicies {
        node_port: u16,
        policies: Vec<String>,
    },
    Register(Vec<Arc<str>>),
    Deregister(Vec<Arc<str>>),
    AddTags(Tags),
}

/// `arn` is that of the load balancer, or of the target group if the write is to one.
#[derive(Clone, Debug)]
pub(crate) enum NetworkWrite {
    Create { balancer: Box<Network>, tags: Tags },
    Delete { arn: String },
    SetAttributes { arn: String, attributes: Attributes },
    SetGroups { arn: String, groups: Vec<String> },
    SetSubnets { arn: String, placements: Vec<Placement> },
    CreateListener { arn: String, settings: ListenerSettings, tags: Tags },
    ModifyListener { arn: String, listener: Listener },
    DeleteListener { arn: String, listener: Listener },
    CreateTargetGroup { group: Box<TargetGroup>, vpc: String, tags: Tags },
    DeleteTargetGroup { arn: String },
    SetCheck { arn: String, check: GroupCheck },
    SetGroupAttributes { arn: String, attributes: Attributes },
    Register { arn: String, targets: Vec<Target> },
    Deregister { arn: String, targets: Vec<Target> },
    AddTags { arn: String, tags: Tags },
}

/// What AWS says of something that it has made.
#[derive(Clone, Debug, Default)]
pub(crate) struct Made {
    /// An id or an ARN.
    pub id: String,
    pub dns_name: String,
}

const SECURITY_GROUP: &str = "the security group ";
const TARGET_GROUP: &str = "the target group ";

impl Write {
    pub fn changes_members(&self) -> bool {
        matches!(
            self,
            Self::Classic(ClassicWrite::Register(_) | ClassicWrite::Deregister(_))
                | Self::Network(NetworkWrite::Register { .. } | NetworkWrite::Deregister { .. })
        )
    }

    /// The name of what it makes, unless that goes with its load balancer. Such a name is kept on the Service while
    /// the result is unknown, so it never changes.
    pub fn creation(&self) -> Option<String> {
        match self {
            Self::Group(GroupWrite::Create { name, .. }) => Some(format!("{SECURITY_GROUP}{name}")),
            Self::Classic(ClassicWrite::Create { .. }) => Some(format!("the {}", Kind::Classic)),
            Self::Network(NetworkWrite::Create { .. }) => Some(format!("the {}", Kind::Network)),
            Self::Network(NetworkWrite::CreateTargetGroup { group, .. }) => {
                Some(format!("{TARGET_GROUP}{}", group.name))
            }
            _ => None,
        }
    }

    /// The same write in two halves, if it lists several things. AWS refuses a whole list for one item.
    pub fn halves(&self) -> Option<[Self; 2]> {
        fn split<T: Clone>(items: &[T], write: impl Fn(Vec<T>) -> Write) -> Option<[Write; 2]> {
            let (first, second) = items.split_at(items.len() / 2);
            (!first.is_empty()).then(|| [write(first.to_vec()), write(second.to_vec())])
        }
        match self {
            Self::Group(GroupWrite::Authorize { id, rules, is_shared }) => {
                split(rules, |rules| GroupWrite::Authorize { id: id.clone(), rules, is_shared: *is_shared }.into())
            }
            Self::Group(GroupWrite::Revoke { id, rules, is_shared }) => {
                split(rules, |rules| GroupWrite::Revoke { id: id.clone(), rules, is_shared: *is_shared }.into())
            }
            Self::Classic(ClassicWrite::Register(ids)) => split(ids, |ids| ClassicWrite::Register(ids).into()),
            Self::Classic(ClassicWrite::Deregister(ids)) => split(ids, |ids| ClassicWrite::Deregister(ids).into()),
            Self::Network(NetworkWrite::Register { arn, targets }) => {
                split(targets, |targets| NetworkWrite::Register { arn: arn.clone(), targets }.into())
            }
            Self::Network(NetworkWrite::Deregister { arn, targets }) => {
                split(targets, |targets| NetworkWrite::Deregister { arn: arn.clone(), targets }.into())
            }
            _ => None,
        }
    }
}

/// Whether the cloud has what a [`Write::creation`] for this load balancer named.
pub(crate) fn exists(creation: &str, balancer: &str, inventory: &Inventory) -> bool {
    if let Some(name) = creation.strip_prefix(SECURITY_GROUP) {
        inventory.group_named(name).is_some()
    } else if let Some(name) = creation.strip_prefix(TARGET_GROUP) {
        inventory.target_groups.contains_key(name)
    } else if creation == format!("the {}", Kind::Classic) {
        inventory.classic.contains_key(balancer)
    } else {
        inventory.network.contains_key(balancer)
    }
}

impl From<GroupWrite> for Write {
    fn from(write: GroupWrite) -> Self {
        Self::Group(write)
    }
}

impl From<ClassicWrite> for Write {
    fn from(write: ClassicWrite) -> Self {
        Self::Classic(write)
    }
}

impl From<NetworkWrite> for Write {
    fn from(write: NetworkWrite) -> Self {
        Self::Network(write)
    }
}
