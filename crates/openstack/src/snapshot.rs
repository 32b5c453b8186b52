//! Reads saved replies of Nova, and the JSON of `openstack server show` and `openstack server list`.

mod fields;
mod keys;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use mooring_cloud::{Context, ListedState, Listing, SavedFormat};
use mooring_core::{Machine, Named};
use mooring_input::{Diagnostic, Source};
use serde::Deserialize;
use serde_json::value::RawValue;

use self::fields::{Fields, ID, SORTED_NOTE, parse};
use crate::config::{ConfigFile, Networking};
use crate::machine::Site;
use crate::server::{Server, Status};

const SAVE_AGAIN: &str = "save the whole output of `openstack server list --long -f json` or \
    `openstack server show -f json NAME`, or of Nova's GET /servers/detail";
/// Further servers that cannot be read are only counted.
const MOST_WARNINGS: usize = 20;
const ONE_PAGE: &str = "the listing is one page of several, and lacks it";
const LEFT_OUT: &str = "the listing lacks it, unless it is one of the servers that cannot be read";

/// How to read the output of Nova and of the `openstack` client.
pub fn saved_format() -> SavedFormat {
    let command = "openstack server list --long -f json";
    let mut format = SavedFormat::new(command, read_listing, keys::search_for, keys::keys_of);
    format.yaml_key = Some("OS-EXT-STS");
    format.is_recognised_by_structure = true;
    format
}

/// The machines in a saved reply, or `None` if it is not OpenStack's.
pub(crate) fn read_listing(source: &Source, context: &Context) -> Option<Result<Listing, Diagnostic>> {
    // A loop over several servers leaves one document after another.
    let documents: Vec<&RawValue> = match serde_json::Deserializer::from_str(source.text()).into_iter().collect() {
        Ok(documents) => documents,
        Err(error) => {
            let is_ours = source.text().contains("\"OS-EXT-");
            return is_ours
                .then(|| Err(source.error("the JSON is broken or cut short", SAVE_AGAIN).at_line(error.line())));
        }
    };
    let (first, rest) = documents.split_first()?;
    let mut records = server_records(first)?;
    for &document in rest {
        match server_records(document) {
            Some(more) => records.extend(more),
            None if Fields::of(document).is_some() => records.push(document),
            None => return Some(Err(fault(source, document, "this is not a server", SAVE_AGAIN))),
        }
    }
    let mut listing = listing(source, &records, context);
    if let Ok(listing) = &mut listing
        && documents.last().copied().is_some_and(has_next_page)
    {
        listing.incomplete = Some(ONE_PAGE);
    }
    Some(listing)
}

fn has_next_page(document: &RawValue) -> bool {
    #[derive(Deserialize)]
    struct Link {
        rel: String,
    }
    let links = Fields::of(document).and_then(|fields| parse::<Vec<Link>>(fields.raw(&["servers_links"])?));
    links.is_some_and(|links| links.iter().any(|link| link.rel == "next"))
}

fn listing(source: &Source, records: &[&RawValue], context: &Context) -> Result<Listing, Diagnostic> {
    let site = match ConfigFile::read(context)? {
        Some(file) => Site::new(context, file.region()?, context.report_warnings(|to| file.networking(to))?),
        None => Site::new(context, None, Networking::default()),
    };
    if records.is_empty() {
        return Err(source.error("it lists no server", "check the project and the filters of the request").at_line(1));
    }
    let mut listing = Listing::default();
    listing.gaps.ports = true;
    let mut order = OrderEvidence::default();
    let mut networks = HashMap::new();
    let mut warnings = Vec::new();
    for &raw in records {
        match Fields::of(raw).map(|fields| (fields.server(), fields)) {
            Some((Ok(server), fields)) => {
                listing.gaps.address_kinds |= fields.has_bare_addresses();
                if fields.may_be_sorted() {
                    order.note(listing.machines.len(), &server);
                }
                let state = state(&server);
                listing.machines.push((machine(server, &site, &mut networks), state));
            }
            _ if warnings.len() == MOST_WARNINGS => {}
            Some((Err((at, problem)), _)) => warnings.push(left_out(source, raw, at, &problem)),
            None => warnings.push(fault(source, raw, "this is not a server", SAVE_AGAIN)),
        }
    }
    if listing.machines.is_empty() {
        return Err(warnings.swap_remove(0));
    }
    let unnamed = records.len() - listing.machines.len() - warnings.len();
    if unnamed > 0 {
        warnings.push(source.error(format!("{unnamed} more servers cannot be read, and are left out"), SAVE_AGAIN));
    }
    warnings.iter().for_each(|warning| context.warn(warning));
    listing.incomplete = (!warnings.is_empty()).then_some(LEFT_OUT);
    order.mark(&mut listing);
    Ok(listing)
}

/// What the servers of a file show of whether the tool that wrote it sorts networks by name.
#[derive(Default)]
struct OrderEvidence {
    /// The positions of the machines with several networks, which are in the order of their names.
    sorted: Vec<usize>,
    has_unsorted: bool,
}

impl OrderEvidence {
    fn note(&mut self, position: usize, server: &Server) {
        let networks = || server.attachments.iter().map(|attachment| &attachment.network);
        if !networks().is_sorted() {
            self.has_unsorted = true;
        } else if networks().min() != networks().max() {
            self.sorted.push(position);
        }
    }

    fn mark(self, listing: &mut Listing) {
        if self.has_unsorted {
            return;
        }
        listing.gaps.nic_order = !self.sorted.is_empty();
        for position in self.sorted {
            listing.machines[position].0.notes.insert(0, SORTED_NOTE.to_owned());
        }
    }
}

fn state(server: &Server) -> ListedState {
    let unreadable = |why| ListedState::Unreadable(format!("server {} {why}", server.title()));
    match server.status {
        Status::Deleted => ListedState::Terminated,
        Status::Build => unreadable("is still being built"),
        _ if server.lists_no_address() => unreadable("has no addresses in Nova, and the listing lacks Neutron's"),
        _ => ListedState::Usable,
    }
}

/// Machines share the `networks` of one name, as a large file has many machines on a few.
fn machine(mut server: Server, site: &Site, networks: &mut HashMap<String, Arc<Named>>) -> Machine {
    if server.status == Status::Build {
        server.notes.push(format!("The controller would wait: server {} is still being built.", server.title()));
    } else if server.lists_no_address() {
        let title = server.title();
        server.notes.push(format!("Nova lists no addresses for server {title}, so the controller would ask Neutron."));
    }
    let instance_type = server.flavor.original_name.take();
    let mut machine = Machine { instance_type, ..site.machine_without_ports(server) };
    for network in machine.nics.iter_mut().filter_map(|nic| nic.network.as_mut()) {
        *network = networks.entry(network.name.clone()).or_insert_with(|| network.clone()).clone();
    }
    machine
}

fn left_out(source: &Source, record: &RawValue, at: &RawValue, problem: &str) -> Diagnostic {
    let fields = Fields::of(record);
    let is_of_down_cell = fields.as_ref().is_some_and(Fields::is_of_down_cell);
    let fix = if is_of_down_cell { "save it again once the cell is back" } else { SAVE_AGAIN };
    match fields.and_then(|fields| fields.text(ID)) {
        Some(id) => fault(source, at, &format!("{problem}, so server {id:.64} is left out"), fix),
        None => fault(source, at, problem, fix),
    }
}

/// `at` is a slice of the source's text, which gives its line.
fn fault(source: &Source, at: &RawValue, problem: &str, fix: &str) -> Diagnostic {
    source.error(problem, fix).at_line(source.line_of(at.get()))
}

fn server_records(root: &RawValue) -> Option<Vec<&RawValue>> {
    let is_server = |raw: &RawValue| Fields::of(raw).is_some_and(|fields| fields.is_server());
    let Some(fields) = Fields::of(root) else {
        return parse::<Vec<&RawValue>>(root)
            .filter(|list| list.iter().take(MOST_WARNINGS).any(|item| is_server(item)));
    };
    match (fields.raw(&["server"]), fields.raw(&["servers"])) {
        (Some(server), _) => Fields::of(server).map(|_| vec![server]),
        (_, Some(servers)) => parse(servers),
        _ => fields.is_server().then(|| vec![root]),
    }
}
