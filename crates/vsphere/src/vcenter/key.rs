use std::net::IpAddr;

use crate::uuid::Uuid;
use crate::vm::Vm;

/// What a VM is searched by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    Uuid(Uuid),
    /// The guest's host name.
    Name(String),
    Ip(IpAddr),
}

impl Key {
    /// Matches either byte order.
    pub fn uuid(uuid: Uuid) -> Self {
        Self::Uuid(uuid.unordered())
    }

    /// Matches any letter case.
    pub fn name(name: &str) -> Self {
        Self::Name(name.trim().to_ascii_lowercase())
    }

    pub(super) fn fits(&self, vm: &Vm) -> bool {
        match self {
            Self::Uuid(uuid) => vm.uuid.map(Uuid::unordered) == Some(*uuid),
            Self::Name(name) => vm.host_name.eq_ignore_ascii_case(name),
            Self::Ip(ip) => vm.has_address(*ip),
        }
    }
}
