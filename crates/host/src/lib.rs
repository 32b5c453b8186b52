//! A Linux host's own interfaces, as a Mooring machine.
//!
//! Netlink and the output of `ip addr` both fill in a [`Host`]. [`Host::machine`] is the one translation from
//! there to a [`Machine`], and does no I/O.

mod classify;
mod facts;
mod netlink;
mod routes;
mod snapshot;
mod translate;

use mooring_cloud::Context;
use mooring_core::Machine;
use mooring_input::{Diagnostic, Source};

pub use facts::Host;
pub use netlink::NetlinkError;
pub use translate::View;

/// Reads the output of `ip addr`, with or without `-j`, or gives `None` if the text is something else. That of
/// `ip route` may follow.
pub fn read_snapshot(source: &Source, context: &Context) -> Option<Result<Vec<Machine>, Diagnostic>> {
    let mut warnings = Vec::new();
    let host = snapshot::parse(source, &mut warnings)?;
    warnings.iter().for_each(|warning| context.warn(warning));
    Some(host.map(|host| vec![host.machine(&View::default())]))
}

#[cfg(test)]
mod tests;
