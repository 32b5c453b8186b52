//! What a Node says about its VM.

use mooring_cloud::{NodeQuery, Trouble, TroubleKind};
use mooring_core::parse_ip;

use crate::uuid::Uuid;
use crate::vcenter::Key;
use crate::vm::PROVIDER_ID_PREFIX;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Identity {
    /// It settles the matter, so no other key is tried.
    ProviderId(Uuid),
    SystemUuid(Uuid),
    NameOnly,
}

/// The kinds of key, in the order in which they are tried.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum By {
    Uuid,
    Name,
    Ip,
}

fn provider_id(node: &NodeQuery) -> Option<&str> {
    node.provider_id.as_deref().map(str::trim).filter(|id| !id.is_empty())
}

fn without_prefix(id: &str) -> Option<&str> {
    let (prefix, rest) = id.split_at_checked(PROVIDER_ID_PREFIX.len())?;
    prefix.eq_ignore_ascii_case(PROVIDER_ID_PREFIX).then(|| rest.trim_start_matches('/'))
}

/// The stock controller also takes a bare UUID as a providerID.
pub(crate) fn is_ours(node: &NodeQuery) -> bool {
    provider_id(node).is_none_or(|id| without_prefix(id).is_some() || Uuid::parse(id).is_some())
}

impl Identity {
    pub fn of(node: &NodeQuery) -> Result<Self, Trouble> {
        let Some(id) = provider_id(node) else {
            return Ok(node.system_uuid.as_deref().and_then(Uuid::parse).map_or(Self::NameOnly, Self::SystemUuid));
        };
        Uuid::parse(without_prefix(id).unwrap_or(id)).map(Self::ProviderId).ok_or_else(|| {
            let message = format!("the providerID {id:?} is not {PROVIDER_ID_PREFIX} followed by a VM's BIOS UUID");
            Trouble::new(TroubleKind::BadProviderId, message)
        })
    }

    pub fn uuid(self) -> Option<Uuid> {
        match self {
            Self::ProviderId(uuid) | Self::SystemUuid(uuid) => Some(uuid),
            Self::NameOnly => None,
        }
    }

    pub fn key(self, by: By, node: &NodeQuery) -> Option<Key> {
        match (by, self) {
            (By::Uuid, _) => self.uuid().map(Key::uuid),
            (_, Self::ProviderId(_)) => None,
            (By::Name, _) => Some(Key::name(&node.name)),
            (By::Ip, _) => parse_ip(&node.name).map(Key::Ip),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUID: &str = "42100000-0000-0000-0000-0000000000AB";

    fn node(provider_id: &str) -> NodeQuery {
        NodeQuery { provider_id: Some(provider_id.to_owned()), ..NodeQuery::default() }
    }

    #[test]
    fn provider_ids_are_read_in_every_spelling() {
        for id in [format!("vsphere://{UUID}"), format!(" vSphere:///{UUID} "), UUID.to_owned()] {
            assert!(is_ours(&node(&id)));
            assert_eq!(Identity::of(&node(&id)), Ok(Identity::ProviderId(Uuid::parse(UUID).unwrap())));
        }
    }

    #[test]
    fn a_foreign_provider_id_is_not_ours_and_a_broken_one_is_never_searched() {
        for id in ["aws:///us-east-1a/i-1", &format!("openstack:///{UUID}"), "k3s://n1", "n1"] {
            assert!(!is_ours(&node(id)), "{id}");
        }
        assert!(is_ours(&node("vsphere://n1")) && is_ours(&node("")));
        assert_eq!(Identity::of(&node("vsphere://n1")).unwrap_err().kind, TroubleKind::BadProviderId);
    }
}
