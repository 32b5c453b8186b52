//! The output of `ip -j`: one list after another, read record by record.

use mooring_input::{Diagnostic, Record};
use serde_json::value::RawValue;

use super::listing::{Entry, FIX, Listing};

pub(super) fn recognises(text: &str) -> bool {
    text.trim_start().starts_with('[') && text.contains("\"addr_info\"")
}

pub(super) fn read(listing: &mut Listing<'_>) -> Result<(), Diagnostic> {
    let source = listing.source;
    for document in serde_json::Deserializer::from_str(source.text()).into_iter::<Vec<&RawValue>>() {
        let records = document.map_err(|error| {
            source.error(format!("it is not as `ip -j` prints it: {error}"), FIX).at_line(error.line())
        })?;
        for record in records {
            read_record(listing, record.get())?;
        }
    }
    Ok(())
}

fn read_record(listing: &mut Listing<'_>, json: &str) -> Result<(), Diagnostic> {
    let mut entry = match Record::<Entry>::parse(json).into_result() {
        Ok(entry) => entry,
        Err(unreadable) => {
            let what =
                unreadable.text("ifname").map_or("a record".to_owned(), |name| format!("the interface {name:?}"));
            listing.skip(json, &format!("{what} is left out, as {unreadable}"));
            return Ok(());
        }
    };
    let name = entry.ifname.as_deref().unwrap_or_default();
    for info in std::mem::take(&mut entry.addr_info) {
        match info.into_result() {
            // A filter such as `ip -4` leaves empty ones.
            Ok(info) if info.local.is_none() => {}
            Ok(info) => match info.link_address() {
                Some(address) => entry.addresses.push(address),
                None => listing.skip(
                    json,
                    &format!("an address of {name:?} is left out, as its prefixlen is missing or too long"),
                ),
            },
            Err(unreadable) => listing.skip(json, &format!("an address of {name:?} is left out, as {unreadable}")),
        }
    }
    if entry.ifname.is_none() && !entry.addresses.is_empty() {
        listing.skip(json, "an interface is left out, as it has no ifname");
    }
    listing.add(entry)
}
