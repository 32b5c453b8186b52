//! What identifies a Node's server.

use std::borrow::Cow;

use mooring_cloud::{NodeQuery, Trouble, TroubleKind};
use mooring_input::printable;
use uuid::{Uuid, Version};

use super::outcome::Outcome;
use crate::ProviderId;
use crate::packed_server::PackedServer;
use crate::provider_id::parse_uuid;
use crate::server::ServerRecord;

/// An error names this many of the servers that share a name.
const NAMED_MATCHES: usize = 5;

pub(crate) struct Target<'a> {
    pub node: &'a str,
    /// The providerID's server, or the system UUID in each byte order. In lower case.
    pub ids: Vec<Cow<'a, str>>,
    /// It has no providerID, so the name counts if no id fits.
    pub by_name: bool,
}

impl<'a> Target<'a> {
    pub fn new(node: &'a NodeQuery, region: Option<&str>) -> Result<Self, Trouble> {
        let Some(text) = node.provider_id.as_deref().filter(|id| !id.is_empty()) else {
            let uuid = node.system_uuid.as_deref().map(str::trim).and_then(parse_uuid);
            let ids = uuid.map(in_both_byte_orders).unwrap_or_default();
            return Ok(Self { node: &node.name, ids, by_name: true });
        };
        let id = ProviderId::parse(text).filter(|_| ProviderId::is_of_region(text, region)).ok_or_else(|| {
            let region = region.unwrap_or_default();
            let message =
                format!("the providerID {text:?} is not openstack:///SERVER-ID or openstack://{region}/SERVER-ID");
            Trouble::new(TroubleKind::BadProviderId, message)
        })?;
        Ok(Self { node: &node.name, ids: vec![lowercase(id.server)], by_name: false })
    }
}

pub(super) fn lowercase(text: &str) -> Cow<'_, str> {
    if text.bytes().any(|byte| byte.is_ascii_uppercase()) { text.to_ascii_lowercase().into() } else { text.into() }
}

/// A name up to its first dot.
pub(crate) fn short(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

/// Nova's ids are random UUIDs, which tells the right byte order in all but one case of sixteen.
pub(super) fn is_random_uuid(id: &str) -> bool {
    parse_uuid(id).is_some_and(|uuid| uuid.get_version() == Some(Version::Random))
}

/// SMBIOS before 2.6 left the byte order of the first three fields open.
fn in_both_byte_orders(uuid: Uuid) -> Vec<Cow<'static, str>> {
    [Uuid::from_bytes_le(uuid.into_bytes()), uuid].map(|uuid| uuid.to_string().into()).into()
}

/// The servers whose name fits one Node.
#[derive(Clone, Default)]
pub(super) struct Namesakes {
    exact: Vec<Namesake>,
    /// One of the two names is the other without its domain.
    near: Vec<Namesake>,
    /// Why a record has no name to compare.
    nameless: Option<Trouble>,
}

#[derive(Clone)]
struct Namesake {
    id: String,
    name: String,
    outcome: Outcome,
}

impl Namesakes {
    /// Letter case does not count: a Node's name is its server's in lower case.
    pub fn offer(&mut self, node: &str, record: &ServerRecord) {
        let Some(name) = record.name() else {
            self.nameless = record.read().err();
            return;
        };
        let list = match name {
            _ if record.is_deleted() => return,
            _ if name.eq_ignore_ascii_case(node) => &mut self.exact,
            _ if name.eq_ignore_ascii_case(short(node)) || short(name).eq_ignore_ascii_case(node) => &mut self.near,
            _ => return,
        };
        let id = record.id().unwrap_or_default();
        if list.iter().all(|namesake| namesake.id != id) {
            list.reserve_exact(1);
            list.push(Namesake { id: id.to_owned(), name: name.to_owned(), outcome: record.into() });
        }
    }

    /// Valid only after a whole listing.
    pub fn outcome(self, node: &str) -> Outcome {
        let is_near = self.exact.is_empty();
        let mut servers = if is_near { self.near } else { self.exact };
        if servers.len() > 1 {
            servers.sort_unstable_by(|a, b| a.id.cmp(&b.id));
            let named = servers.iter().take(NAMED_MATCHES).map(|server| format!("{} ({})", server.name, server.id));
            let message = format!(
                "{} servers fit the name {node}: {}. Rename all but one, or start kubelet with --provider-id",
                servers.len(),
                named.collect::<Vec<_>>().join(", "),
            );
            return Outcome::Failed(Trouble::new(TroubleKind::Ambiguous, message));
        }
        let Some(Namesake { mut outcome, .. }) = servers.pop() else {
            let Some(nameless) = self.nameless else { return Outcome::Missing };
            let message = format!("no server is named {node}, unless it is this one: {nameless}");
            return Outcome::Failed(Trouble::new(TroubleKind::MachineUnreadable, message));
        };
        if is_near && let Outcome::Found(packed) = &mut outcome {
            let mut server = packed.unpack();
            let note = format!("No server is named {}, so it was taken to be {}.", printable(node), server.title());
            server.notes.push(note);
            *packed = PackedServer::new(&server);
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_system_uuid_is_tried_in_both_byte_orders() {
        let node = NodeQuery { system_uuid: Some("5B4381CA-AC40-2643-A378-59677362232F".into()), ..Default::default() };
        let ids = Target::new(&node, None).unwrap().ids;
        assert_eq!(ids, ["ca81435b-40ac-4326-a378-59677362232f", "5b4381ca-ac40-2643-a378-59677362232f"]);
        assert!(is_random_uuid(&ids[0]) && !is_random_uuid(&ids[1]));
    }

    #[test]
    fn a_system_uuid_that_is_none_is_ignored() {
        for text in ["", "Not Settable", "../flavors", "é1435b-40ac-4326-a378-59677362232f"] {
            let node = NodeQuery { system_uuid: Some(text.into()), ..Default::default() };
            assert!(Target::new(&node, None).unwrap().ids.is_empty(), "{text}");
        }
    }
}
