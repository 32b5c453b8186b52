//! A Linux host's own interfaces, as a Mooring machine.
//!
//! Netlink and the output of `ip -j addr` both fill in a [`Host`]. [`Host::machine`] is the one translation from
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

/// Reads the output of `ip -j addr`, or gives `None` if the text is something else. That of `ip -j route` may follow.
pub fn read_snapshot(source: &Source, _context: &Context) -> Option<Result<Vec<Machine>, Diagnostic>> {
    Some(snapshot::parse(source)?.map(|host| vec![host.machine(&View::default())]))
}

#[cfg(test)]
mod tests;
