//! Lets the fuzz targets reach the readers that are private to this crate.

use mooring_cloud::Context;
use mooring_input::{Diagnostic, Source};

use crate::plan::document;
use crate::run::Arguments;
use crate::running::deployed::Deployed;
use crate::running::leases::LeaseName;
use crate::saved::{self, Content};

/// Reads it as a file of `--from`, and a workload in it as a deployed controller.
pub fn read_saved(source: &Source) -> Result<(), Diagnostic> {
    if let Content::Objects(objects) = saved::read_content(source, &Context::default())? {
        objects.workloads.iter().map(Deployed::of).for_each(drop);
    }
    Ok(())
}

/// Gives the number of its moves.
pub fn read_plan(source: &Source) -> Result<usize, Diagnostic> {
    document::parse_moves(source).map(|moves| moves.len())
}

/// Gives the reasons why Mooring would not start with this command.
pub fn read_command(words: &[String]) -> Vec<String> {
    words.iter().map(|word| LeaseName::parse(word)).for_each(drop);
    Arguments::read(words).map(|arguments| arguments.refusals).unwrap_or_default()
}
