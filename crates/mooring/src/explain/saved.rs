//! `explain --from`: machines from a file, with no cluster and no credentials.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::bail;
use mooring_cloud::Context;
use mooring_core::{Fleet, Machine, Node, decide, parse_pin};
use mooring_input::{Diagnostic, MIB, Source};

use super::{ExplainArgs, Explanation};
use crate::{Exit, providers};

const SIZE_LIMIT: usize = 256 * MIB;
const FORMATS: &str = "give an inventory, or the output of `openstack server show -f json`, \
    `aws ec2 describe-instances`, `govc vm.info -json` or `ip -j addr`";
const OTHER_FILES: &str = "A cloud config goes after --cloud-config, and a policy after --policy";
const ONLY_OUTPUT: &str = "save the command's whole output, and nothing else";

pub(super) fn explain(args: &ExplainArgs, path: &Path) -> anyhow::Result<Exit> {
    let context = providers::context(args.live.cloud_config());
    let policy = args.policy.load(&context.files)?;
    let source = read(path)?;
    let machines = machines(&source, &context)?;
    let chosen = choose(&machines, args, &source)?;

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

/// Recognises the file by its content.
fn machines(source: &Source, context: &Context) -> Result<Vec<Machine>, Diagnostic> {
    let text = source.text().trim_start();
    if text.is_empty() {
        return Err(source.error("the file is empty", FORMATS));
    }
    // A cloud's reply may hold the word anywhere, but an inventory in JSON has it as one of its first keys.
    let is_json = opens_json(text);
    let is_inventory = has_machines_key(if is_json { &text[..text.floor_char_boundary(200)] } else { text });
    if !is_json
        && !is_inventory
        && let Some(lines_before) = source.text().lines().position(opens_json)
    {
        let problem = format!("there is other text before the JSON, which starts on line {}", lines_before + 1);
        return Err(source.error(problem, ONLY_OUTPUT).at_line(1));
    }
    let readers = [
        mooring_openstack::read_snapshot,
        mooring_aws::read_snapshot,
        mooring_vsphere::read_snapshot,
        mooring_host::read_snapshot,
    ];
    if let Some(machines) = readers.iter().find_map(|read| read(source, context)) {
        return machines;
    }
    if is_inventory {
        return mooring_metal::read_inventory(source);
    }
    Err(match serde_json::from_str::<serde::de::IgnoredAny>(source.text()) {
        Err(error) if is_json => source.error("it is not valid JSON", ONLY_OUTPUT).at_line(error.line()),
        _ => source.error("the format is not recognised", format!("{FORMATS}. {OTHER_FILES}")),
    })
}

fn has_machines_key(text: &str) -> bool {
    let mut keys = text.split_inclusive(':').filter_map(|part| part.strip_suffix(':'));
    keys.any(|key| {
        let last_word = key.trim_end_matches(['"', '\'', ' ']).rsplit(|c: char| !c.is_alphanumeric()).next();
        last_word.is_some_and(|word| word.eq_ignore_ascii_case("machines"))
    })
}

/// An INI file starts with a bracket too, as in `[Global]`.
fn opens_json(text: &str) -> bool {
    text.starts_with('{') || text.strip_prefix('[').is_some_and(|rest| !rest.starts_with(char::is_alphabetic))
}

/// The machines to show: the named one, else those that have the pin or the present address, else all.
fn choose<'a>(machines: &'a [Machine], args: &ExplainArgs, source: &Source) -> anyhow::Result<Vec<&'a Machine>> {
    if machines.is_empty() {
        bail!(source.error("it lists no machine", "check the filter of the command that made it"));
    }
    if let Some(wanted) = &args.machine {
        let is_wanted = |machine: &&Machine| {
            let id = machine.provider_id.rsplit('/').next().unwrap_or_default();
            [&machine.name, &machine.provider_id, id].iter().any(|name| name.eq_ignore_ascii_case(wanted))
        };
        let named: Vec<&Machine> = machines.iter().filter(is_wanted).collect();
        if named.is_empty() {
            let names: Vec<&str> = machines.iter().take(20).map(|machine| machine.name.as_str()).collect();
            bail!(
                source
                    .error(format!("it has no machine {wanted:?}"), format!("name one such as: {}", names.join(", ")))
            );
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
