//! The output of `ip addr`, with or without `-d`, and of `ip route` after it. `json` and `text` each read one form of it
//! into a [`Listing`].

mod json;
mod listing;
mod text;

use std::collections::{HashMap, HashSet};

use listing::{Entry, FIX, Listing};
use mooring_core::Family;
use mooring_input::{Diagnostic, MIB, Source};

use crate::facts::{Host, Link, Route, everywhere};

const SIZE_LIMIT: usize = 32 * MIB;

pub(crate) fn parse(source: &Source, warnings: &mut Vec<Diagnostic>) -> Option<Result<Host, Diagnostic>> {
    let is_json = json::recognises(source.text());
    if !is_json && !text::recognises(source.text()) {
        return None;
    }
    if source.text().len() > SIZE_LIMIT {
        return Some(Err(source.error(format!("it is larger than the limit of {} MiB", SIZE_LIMIT / MIB), FIX)));
    }
    let mut listing = Listing { source, links: Vec::new(), default_routes: Vec::new(), warnings };
    let read = if is_json { json::read(&mut listing) } else { text::read(&mut listing) };
    Some(read.and_then(|()| host(&listing)))
}

fn host(listing: &Listing<'_>) -> Result<Host, Diagnostic> {
    let Listing { source, links: entries, default_routes, .. } = listing;
    if entries.is_empty() {
        return Err(source.error("it lists no interface that can be read", FIX));
    }
    let mut named: Vec<(&Entry, &str)> =
        entries.iter().filter_map(|entry| Some((entry, entry.ifname.as_deref()?))).collect();
    named.sort_by_key(|(entry, _)| entry.ifindex);
    let mut indexes: HashMap<&str, u32> = HashMap::new();
    for (index, (_, name)) in (0..).zip(&named) {
        if indexes.insert(name, index).is_some() {
            return Err(source.error(format!("it lists the interface {name:?} twice"), "give one host in each file"));
        }
    }
    let index_of = |name: &Option<String>| indexes.get(name.as_deref()?).copied();
    let controllers: HashSet<&str> = entries.iter().filter_map(|entry| entry.master.as_deref()).collect();

    let mut links = Vec::new();
    for (index, &(entry, name)) in (0..).zip(&named) {
        let parent = index_of(&entry.link);
        let paired = parent.is_some_and(|parent| named[parent as usize].0.link.as_deref() == Some(name));
        links.push(Link {
            index,
            name: name.to_owned(),
            alias: entry.ifalias.clone(),
            mac: entry.address.clone(),
            kind: entry.kind(name, controllers.contains(name), paired).map(str::to_owned),
            loopback: entry.has_flag("LOOPBACK"),
            running: entry.flags.is_none() || (entry.has_flag("UP") && entry.has_flag("LOWER_UP")),
            controller: index_of(&entry.master),
            parent,
            addresses: entry.addresses.clone(),
        });
    }

    let mut routes = Vec::new();
    for entry in default_routes {
        for hop in entry.nexthops.iter().chain([entry]) {
            let (gateway, source) = (hop.gateway.map(|ip| ip.0), entry.prefsrc.map(|ip| ip.0));
            let is_ipv6 = entry.pref.is_some() || gateway.or(source).is_some_and(|ip| ip.is_ipv6());
            let destination = everywhere(if is_ipv6 { Family::V6 } else { Family::V4 });
            routes.push(Route { destination, metric: entry.metric, link: index_of(&hop.dev), gateway, source });
        }
    }
    Ok(Host { name: "host".to_owned(), links, routes, toward: None })
}
