//! A Linux host's own interfaces, as a Mooring machine.

use mooring_cloud::Context;
use mooring_core::Machine;
use mooring_input::{Diagnostic, Source};

/// Reads the output of `ip -j addr`, or gives `None` if the text is something else.
pub fn read_snapshot(_source: &Source, _context: &Context) -> Option<Result<Vec<Machine>, Diagnostic>> {
    None
}
