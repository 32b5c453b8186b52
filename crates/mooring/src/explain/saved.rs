//! `explain --from`: machines from files, with no cluster and no credentials.

mod formats;

use anyhow::bail;
use mooring_input::{Diagnostic, MIB};
use mooring_inspect::Snapshot;
use mooring_inspect::explain::{Explanation, NoSuchMachine, explain_machines};

use super::args::ExplainArgs;
use super::{json, table};
use crate::cli::shared::{Format, read_file_or_stdin};
use crate::{Exit, output, providers};

const SIZE_LIMIT: usize = 256 * MIB;

pub(super) fn explain(args: &ExplainArgs) -> anyhow::Result<Exit> {
    let context = providers::context(args.live.cloud_config());
    let policy = args.policy.load(&context.files)?;
    let mut machines = Vec::new();
    let mut file_names = Vec::new();
    for path in &args.from {
        let source = read_file_or_stdin(path, SIZE_LIMIT)?;
        let listed = formats::machines(&source, &context)?;
        if listed.is_empty() {
            bail!(source.error("it lists no machine", "check the filter of the command that made it"));
        }
        machines.extend(listed);
        file_names.push(source.name().to_owned());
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
