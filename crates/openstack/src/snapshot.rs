//! Reads saved replies of Nova, and the JSON of `openstack server show` and `openstack server list`.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use indexmap::IndexMap;
use mooring_cloud::Context;
use mooring_core::{Machine, Named, parse_ip};
use mooring_input::{Diagnostic, Source};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::config::{ConfigFile, Networking};
use crate::machine::Site;
use crate::server::{Attachment, Flavor, Metadata, Server, Status, attachments};

const SAVE_AGAIN: &str = "save the whole output of `openstack server show -f json NAME`, or of Nova's GET /servers/ID";
/// Further servers that cannot be read are only counted.
const MOST_WARNINGS: usize = 20;
const SORTED_NOTE: &str = "This output may list networks by name and not in attach order, so the controller may \
     choose another NIC. Nova's own reply to GET /servers/ID has the attach order, unless a tool sorts its keys.";
const FLOATING_NOTE: &str = "This output does not mark floating IPs. A public address that follows a private one on \
     the same network is taken to be one.";

/// The machines in a saved reply, or `None` if it is not OpenStack's.
pub fn read_snapshot(source: &Source, context: &Context) -> Option<Result<Vec<Machine>, Diagnostic>> {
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
    Some(machines(source, &records, context))
}

fn machines(source: &Source, records: &[&RawValue], context: &Context) -> Result<Vec<Machine>, Diagnostic> {
    let site = match ConfigFile::read(context)? {
        Some(file) => Site::new(context, file.region()?, context.report_warnings(|to| file.networking(to))?),
        None => Site::new(context, None, Networking::default()),
    };
    if records.is_empty() {
        return Err(source.error("it lists no server", "check the project and the filters of the request").at_line(1));
    }
    let mut machines = Vec::with_capacity(records.len());
    let mut networks = HashMap::new();
    let mut warnings = Vec::new();
    for &raw in records {
        match Fields::of(raw).map(|fields| fields.server()) {
            Some(Ok(server)) => machines.push(machine(server, &site, &mut networks)),
            _ if warnings.len() == MOST_WARNINGS => {}
            Some(Err((at, problem))) => warnings.push(left_out(source, raw, at, &problem)),
            None => warnings.push(fault(source, raw, "this is not a server", SAVE_AGAIN)),
        }
    }
    if machines.is_empty() {
        return Err(warnings.swap_remove(0));
    }
    let unnamed = records.len() - machines.len() - warnings.len();
    if unnamed > 0 {
        warnings.push(source.error(format!("{unnamed} more servers cannot be read, and are left out"), SAVE_AGAIN));
    }
    warnings.iter().for_each(|warning| context.warn(warning));
    Ok(machines)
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
    let offset = at.get().as_ptr().addr().saturating_sub(source.text().as_ptr().addr());
    let line = source.text().bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
    source.error(problem, fix).at_line(line)
}

fn server_records(root: &RawValue) -> Option<Vec<&RawValue>> {
    let is_server = |raw: &RawValue| {
        Fields::of(raw).is_some_and(|fields| [ID, ADDRESSES, STATUS].iter().all(|keys| fields.raw(keys).is_some()))
    };
    let Some(fields) = Fields::of(root) else {
        return parse::<Vec<&RawValue>>(root)
            .filter(|list| list.iter().take(MOST_WARNINGS).any(|item| is_server(item)));
    };
    match (fields.raw(&["server"]), fields.raw(&["servers"])) {
        (Some(server), _) => Fields::of(server).map(|_| vec![server]),
        (_, Some(servers)) => parse(servers),
        _ => is_server(root).then(|| vec![root]),
    }
}

fn parse<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Option<T> {
    serde_json::from_str(raw.get()).ok()
}

const ID: &[&str] = &["id", "ID"];
const STATUS: &[&str] = &["status", "Status"];
const ADDRESSES: &[&str] = &["addresses", "Networks"];

/// A server's fields, whose names and shapes differ between the API and versions of the command line.
struct Fields<'a> {
    whole: &'a RawValue,
    by_key: IndexMap<String, &'a RawValue>,
}

impl<'a> Fields<'a> {
    fn of(whole: &'a RawValue) -> Option<Self> {
        Some(Self { whole, by_key: parse(whole)? })
    }

    fn raw(&self, keys: &[&str]) -> Option<&'a RawValue> {
        keys.iter().find_map(|&key| self.by_key.get(key).copied())
    }

    fn get<T: Deserialize<'a>>(&self, keys: &[&str]) -> Option<T> {
        keys.iter().find_map(|&key| parse(self.by_key.get(key)?))
    }

    fn text(&self, keys: &[&str]) -> Option<String> {
        self.get::<String>(keys).filter(|text| !text.is_empty())
    }

    fn server(&self) -> Result<Server, (&'a RawValue, String)> {
        let cause = if self.is_of_down_cell() { "as when its cell is down" } else { "as in a listing without /detail" };
        let missing = |key| (self.whole, format!("this server has no {key}, {cause}"));
        let addresses = self.raw(ADDRESSES).ok_or_else(|| missing("addresses"))?;
        let mut notes = Vec::new();
        let attachments = read_addresses(addresses, &mut notes).map_err(|problem| (addresses, problem))?;
        // Some clients sort the networks. A tool such as `jq -S` does too, and shows it by sorting all other keys.
        let may_be_sorted = self.by_key.keys().is_sorted() || !addresses.get().contains("\"addr\"");
        let networks = || attachments.iter().map(|attachment| &attachment.network);
        if may_be_sorted && networks().is_sorted() && networks().min() != networks().max() {
            notes.insert(0, SORTED_NOTE.to_owned());
        }
        let access = [["accessIPv4", "access_ipv4"], ["accessIPv6", "access_ipv6"]];
        Ok(Server {
            id: self.text(ID).ok_or_else(|| missing("id"))?,
            name: self.text(&["name", "Name"]).unwrap_or_default(),
            status: self.get(STATUS).unwrap_or_default(),
            attachments,
            access: access.iter().filter_map(|keys| parse_ip(&self.text(keys)?)).collect(),
            zone: self.text(&["OS-EXT-AZ:availability_zone", "availability_zone", "Availability Zone"]),
            hostname: self.hostname(),
            flavor: self.flavor(),
            notes,
        })
    }

    fn is_of_down_cell(&self) -> bool {
        self.text(STATUS).is_some_and(|status| status == "UNKNOWN")
    }

    /// Old clients print the metadata as `a='1', hostname='n1'`.
    fn hostname(&self) -> Option<String> {
        let keys = &["metadata", "properties", "Properties"];
        let in_text = |text: String| {
            let value = text.split(", ").find_map(|item| item.strip_prefix("hostname='"))?;
            Some(value.trim_end_matches('\'').to_owned())
        };
        self.get::<Metadata>(keys).map_or_else(|| in_text(self.text(keys)?), |metadata| metadata.hostname)
    }

    /// Some clients print the flavor as `m1.small (1)`.
    fn flavor(&self) -> Flavor {
        let keys = &["flavor", "Flavor"];
        let name = |text: String| text.rsplit_once(" (").map_or(&*text, |(name, _)| name).to_owned();
        self.get(keys).unwrap_or_else(|| Flavor { id: None, original_name: self.text(keys).map(name) })
    }
}

fn read_addresses(raw: &RawValue, notes: &mut Vec<String>) -> Result<Vec<Attachment>, String> {
    let unknown_shape = || "the addresses are in no form that Nova or its client prints".to_owned();
    if let Some(records) = parse::<IndexMap<Box<str>, Vec<BareAddress>>>(raw) {
        // The API's reader passes over a bad address, which in a saved file is more likely a slip of the hand.
        records.values().flatten().try_for_each(|record| address(&record.addr).map(drop))?;
        return parse(raw).map(attachments).ok_or_else(unknown_shape);
    }
    let networks: IndexMap<String, Vec<String>> = match parse::<Option<String>>(raw) {
        Some(text) => from_text(&text.unwrap_or_default()).ok_or_else(unknown_shape)?,
        None => parse(raw).ok_or_else(unknown_shape)?,
    };
    let mut all = Vec::new();
    for (network, texts) in &networks {
        let mut attachment = Attachment::new(network, "");
        for text in texts {
            let ip = address(text)?;
            let follows_private = attachment.fixed.iter().any(|&fixed| is_private_v4(fixed));
            attachment.add(ip, ip.is_ipv4() && follows_private && !is_private_v4(ip));
        }
        all.push(attachment);
    }
    if networks.values().any(|texts| texts.iter().filter(|text| !text.contains(':')).count() > 1) {
        notes.push(FLOATING_NOTE.to_owned());
    }
    Ok(all)
}

#[derive(Deserialize)]
struct BareAddress {
    addr: String,
}

fn address(text: &str) -> Result<IpAddr, String> {
    parse_ip(text).ok_or_else(|| format!("{:?} is not an IP address", text.chars().take(60).collect::<String>()))
}

/// Old clients print `backup=10.2.0.5; private=10.1.0.5, 203.0.113.5`.
fn from_text(text: &str) -> Option<IndexMap<String, Vec<String>>> {
    let network = |part: &str| {
        let (name, addresses) = part.rsplit_once('=')?;
        Some((name.trim().to_owned(), mooring_input::split_list(addresses).map(str::to_owned).collect()))
    };
    text.split(';').filter(|part| !part.trim().is_empty()).map(network).collect()
}

fn is_private_v4(ip: IpAddr) -> bool {
    matches!(ip, IpAddr::V4(ip) if ip.is_private() || matches!(ip.octets(), [100, 64..128, ..]))
}
