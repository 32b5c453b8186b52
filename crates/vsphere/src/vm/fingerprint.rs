use std::hash::Hash;

use mooring_cloud::digest;

use super::interface::guest_nics;
use super::properties::{GUEST_NICS, Value, WATCHED};

/// A digest of each [`WATCHED`] property, as far as it matters. Zero stands for unset or empty.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Fingerprint([u64; WATCHED.len()]);

impl Fingerprint {
    pub fn set<'a>(&mut self, path: &str, value: Option<impl Value<'a>>) {
        match path {
            GUEST_NICS => self.record(path, &value.map(guest_nics).unwrap_or_default()),
            _ => self.record(path, value.map(Value::text).unwrap_or_default().as_bytes()),
        }
    }

    pub(super) fn record(&mut self, path: &str, content: &[impl Hash]) {
        if let Some(slot) = WATCHED.iter().position(|&watched| watched == path) {
            self.0[slot] = if content.is_empty() { 0 } else { digest(content) };
        }
    }
}
