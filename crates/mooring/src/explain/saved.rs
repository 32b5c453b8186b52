//! `explain --from`: machines from files, with no cluster and no credentials.

mod formats;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::bail;
use mooring_core::{Fleet, Machine, Node, decide, parse_pin};
use mooring_input::{Diagnostic, MIB, Source};

use super::{ExplainArgs, Explanation};
use crate::{Exit, providers};

const SIZE_LIMIT: usize = 256 * MIB;

pub(super) fn explain(args: &ExplainArgs) -> anyhow::Result<Exit> {
    let context = providers::context(args.live.cloud_config());
    let policy = args.policy.load(&context.files)?;
    let mut machines = Vec::new();
    let mut file_names = Vec::new();
    for path in &args.from {
        let source = read(path)?;
        let listed = formats::machines(&source, &context)?;
        if listed.is_empty() {
            bail!(source.error("it lists no machine", "check the filter of the command that made it"));
        }
        machines.extend(listed);
        file_names.push(source.name().to_owned());
    }
    let chosen = choose(&machines, args, &file_names.join(", "))?;

    let labels: BTreeMap<String, String> = args.labels.iter().cloned().collect();
    let node = Node {
        initialised: !args.current.is_empty(),
        // A saved report will never fill in, so there is nothing to wait for.
        age: Duration::MAX,
        pin: args.node_ip.as_deref().filter(|pin| !pin.is_empty()),
        labels: &labels,
        addresses: &args.current,
        ..Node::default()
    };
    // Names repeat in a cloud, so the providerID is what keeps machines apart.
    let mut fleet = Fleet::default();
    machines.iter().for_each(|machine| fleet.observe(&Node { name: &machine.provider_id, ..Node::default() }, machine));
    let explanations: Vec<Explanation<'_>> = chosen
        .into_iter()
        .map(|machine| Explanation {
            name: &machine.name,
            machine,
            present: node.initialised.then_some(node.addresses),
            decision: decide(&Node { name: &machine.provider_id, ..node }, machine, &policy, &fleet),
        })
        .collect();
    super::print(&explanations, args.output)
}

fn read(path: &Path) -> Result<Source, Diagnostic> {
    match path == Path::new("-") {
        true => Source::from_reader("standard input", std::io::stdin(), SIZE_LIMIT),
        false => Source::read(path, SIZE_LIMIT),
    }
}

/// The machines to show: the named one, else those that have the pin or the present address, else all.
fn choose<'a>(machines: &'a [Machine], args: &ExplainArgs, files: &str) -> anyhow::Result<Vec<&'a Machine>> {
    if let Some(wanted) = &args.machine {
        let is_wanted = |machine: &&Machine| {
            let id = machine.provider_id.rsplit('/').next().unwrap_or_default();
            [&machine.name, &machine.provider_id, id].iter().any(|name| name.eq_ignore_ascii_case(wanted))
        };
        let named: Vec<&Machine> = machines.iter().filter(is_wanted).collect();
        if named.is_empty() {
            let names: Vec<&str> = machines.iter().take(20).map(|machine| machine.name.as_str()).collect();
            let fix = format!("name one such as: {}", names.join(", "));
            bail!(Diagnostic::new(files, format!("it has no machine {wanted:?}"), fix));
        }
        return Ok(named);
    }
    let pins = args.node_ip.as_deref().and_then(|text| parse_pin(text).ok()).unwrap_or_default();
    let hints: Vec<_> = pins.into_iter().chain(args.current.iter().filter_map(|entry| entry.ip())).collect();
    let has_hint = |machine: &&Machine| {
        let on_nics = machine.nics.iter().flat_map(|nic| &nic.addresses).map(|address| &address.ip);
        on_nics.chain(&machine.public_addresses).any(|ip| hints.contains(ip))
    };
    let hinted: Vec<&Machine> = machines.iter().filter(has_hint).collect();
    Ok(if hinted.is_empty() { machines.iter().collect() } else { hinted })
}
