//! The properties of a VM that are read, and their values, whether they come as SOAP or as JSON.

use std::borrow::Cow;
use std::str::FromStr;

use crate::vim::Element;

pub(crate) const UUID: &str = "summary.config.uuid";
pub(crate) const CONNECTION: &str = "runtime.connectionState";
pub(crate) const HOST_NAME: &str = "guest.hostName";
pub(crate) const EXTRA_CONFIG: &str = "config.extraConfig";
pub(super) const POWER: &str = "runtime.powerState";
pub(super) const GUEST_NICS: &str = "guest.net";
pub(super) const CPUS: &str = "summary.config.numCpu";
pub(super) const MEMORY: &str = "summary.config.memorySizeMB";
pub(super) const GUEST_ID: &str = "summary.config.guestId";
pub(super) const TEMPLATE: &str = "summary.config.template";
pub(super) const DEVICES: &str = "config.hardware.device";

/// A change to any other property that is read comes with a new `config.changeVersion`.
pub(crate) const WATCHED: [&str; 5] = [GUEST_NICS, HOST_NAME, POWER, CONNECTION, "config.changeVersion"];
pub(crate) const UNWATCHED: [&str; 7] = ["name", UUID, TEMPLATE, CPUS, MEMORY, GUEST_ID, DEVICES];
/// Asking by key leaves out the rest of `extraConfig`, which is large and holds the VM's bootstrap secrets.
pub(crate) const METADATA: [&str; 2] =
    ["config.extraConfig[\"guestinfo.metadata\"]", "config.extraConfig[\"guestinfo.metadata.encoding\"]"];

/// A value of the vSphere API.
pub(crate) trait Value<'a>: Copy {
    /// The values of a field: one, or several if it is a list.
    fn all(self, field: &'static str) -> impl Iterator<Item = Self>;

    /// The items of a value that is itself a list.
    fn items(self) -> impl Iterator<Item = Self>;

    fn text(self) -> Cow<'a, str>;

    fn get(self, field: &'static str) -> Option<Self> {
        self.all(field).next()
    }

    /// The text of a field, which is empty if it is unset.
    fn string(self, field: &'static str) -> Cow<'a, str> {
        self.get(field).map(Self::text).unwrap_or_default()
    }

    fn parsed<T: FromStr>(self, field: &'static str) -> Option<T> {
        self.string(field).trim().parse().ok()
    }
}

impl<'a> Value<'a> for Element<'a> {
    fn all(self, field: &'static str) -> impl Iterator<Item = Self> {
        Element::all(self, field)
    }

    fn items(self) -> impl Iterator<Item = Self> {
        self.children()
    }

    fn text(self) -> Cow<'a, str> {
        Element::text(self)
    }
}
