//! Reads saved replies of Nova, and the JSON of `openstack server show` and `openstack server list`.

#[cfg(test)]
mod tests;

use std::net::IpAddr;

use indexmap::IndexMap;
use mooring_cloud::Context;
use mooring_core::{Machine, parse_ip};
use mooring_input::{Diagnostic, Source};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::config::{ConfigFile, Networking};
use crate::machine::Site;
use crate::server::{Attachment, Flavor, Metadata, Server, attachments};

const SAVE_AGAIN: &str = "save the whole output of `openstack server show -f json NAME`, or of Nova's GET /servers/ID";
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
    records.extend(rest.iter().flat_map(|&document| server_records(document).unwrap_or_else(|| vec![document])));
    Some(machines(source, &records, context))
}

fn machines(source: &Source, records: &[&RawValue], context: &Context) -> Result<Vec<Machine>, Diagnostic> {
    let site = match ConfigFile::read(context)? {
        Some(file) => Site::new(context, file.region()?, crate::warning_to(context, |to| file.networking(to))?),
        None => Site::new(context, None, Networking::default()),
    };
    if records.is_empty() {
        return Err(source.error("it lists no server", "check the project and the filters of the request").at_line(1));
    }
    let machine = |&raw: &&RawValue| {
        let fields = Fields::of(raw).ok_or_else(|| fault(source, raw, "this is not a server"))?;
        let mut server = fields.server().map_err(|(at, problem)| fault(source, at, &problem))?;
        server.notes.extend(server.unreadable().map(|why| format!("The controller would wait: {why}.")));
        let instance_type = server.flavor.original_name.take();
        Ok(Machine { instance_type, ..site.machine_without_ports(server) })
    };
    records.iter().map(machine).collect()
}

/// `at` is a slice of the source's text, which gives its line.
fn fault(source: &Source, at: &RawValue, problem: &str) -> Diagnostic {
    let offset = at.get().as_ptr().addr().saturating_sub(source.text().as_ptr().addr());
    let line = source.text().bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
    source.error(problem, SAVE_AGAIN).at_line(line)
}

fn server_records(root: &RawValue) -> Option<Vec<&RawValue>> {
    let is_server = |raw: &RawValue| {
        Fields::of(raw).is_some_and(|fields| [ID, ADDRESSES, STATUS].iter().all(|keys| fields.raw(keys).is_some()))
    };
    let Some(fields) = Fields::of(root) else {
        return parse::<Vec<&RawValue>>(root).filter(|list| list.first().is_some_and(|first| is_server(first)));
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
        let missing = |key| (self.whole, format!("this server has no {key}, as in a listing without /detail"));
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
