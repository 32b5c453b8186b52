//! `explain --from`: machines from files, with no Nodes.

use anyhow::ensure;
use mooring_cloud::ReadFiles;
use mooring_input::Diagnostic;
use mooring_inspect::Snapshot;
use mooring_inspect::explain::{Explanation, NoSuchMachine, explain_machines};

use super::args::ExplainArgs;
use super::{json, table};
use crate::cli::shared::Format;
use crate::saved::{self, MachineFile};
use crate::{Exit, output};

pub(super) fn explain(args: &ExplainArgs, files: Vec<MachineFile>) -> anyhow::Result<Exit> {
    ensure!(!files.is_empty(), "--from: the files list no machine. Fix: give {}", saved::listing_commands());
    let policy = args.sources.policy.load(&ReadFiles::default())?;
    let file_names: Vec<String> = files.iter().map(|file| file.name.clone()).collect();
    let mut machines = Vec::new();
    for file in files {
        let (listed, gaps) = file.into_machines()?;
        gaps.check_policy(&policy, listed.iter())?;
        machines.extend(listed);
    }
    let snapshot = Snapshot::of_machines(&machines);
    let explanations = explain_machines(&snapshot, args.machine.as_deref(), &args.current, &args.what_if(), &policy)
        .map_err(|error| no_such_machine(&error, &file_names))?;
    match args.output {
        Format::Table => output::print(&output::sections(explanations.iter().map(table::render)))?,
        Format::Json => explanations.iter().try_for_each(|each| output::print_json(&json::report(each)))?,
    }
    Ok(Exit::flagged_if(explanations.iter().any(Explanation::leaves_node_alone)))
}

fn no_such_machine(NoSuchMachine { wanted, examples }: &NoSuchMachine, file_names: &[String]) -> Diagnostic {
    let fix = format!("name one such as: {}", examples.join(", "));
    Diagnostic::new(file_names.join(", "), format!("it has no machine {wanted:?}"), fix)
}
