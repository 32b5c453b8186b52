//! Reads the output of `govc vm.info -json`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use mooring_cloud::{Context, ListedState, Listing, NodeQuery, SavedFormat, Search};
use mooring_core::{Machine, NicKind};
use mooring_input::{Diagnostic, MIB, Source};
use serde_json::value::RawValue;
use serde_json_borrow::Value as Json;

use crate::config::address_rules;
use crate::provider::identity::{By, Identity, is_ours};
use crate::uuid::Uuid;
use crate::vcenter::Key;
use crate::vm::draft::{Draft, Shared};
use crate::vm::properties::{EXTRA_CONFIG, UNWATCHED, Value, WATCHED};
use crate::vm::{PROVIDER_ID_PREFIX, Vm};

/// VMs are parsed one at a time, so this bounds the memory that parsing takes. govc prints far less for one.
const VM_LIMIT: usize = 4 * MIB;
const WARNINGS_SHOWN: usize = 10;
const FIX: &str = "save the whole output of govc vm.info -json again";
const LEFT_OUT: &str = "the listing lacks it, unless it is one of the VMs that cannot be read";

pub(crate) fn format() -> SavedFormat {
    let mut format = SavedFormat::new("govc vm.info -json '*'", read_listing, search_for, keys_of);
    format.opening_key = Some("virtualMachines");
    format
}

fn search_for(node: &NodeQuery, _region: Option<&str>) -> Search {
    if !is_ours(node) {
        return Search::Foreign;
    }
    match Identity::of(node) {
        Ok(identity) => {
            let keys = [By::Uuid, By::Name, By::Ip].into_iter().filter_map(|by| identity.key(by, node));
            Search::Keys(keys.map(|key| format!("{key:?}")).collect())
        }
        Err(trouble) => Search::BadProviderId(trouble),
    }
}

fn keys_of(machine: &Machine) -> Vec<String> {
    let uuid = machine.provider_id.strip_prefix(PROVIDER_ID_PREFIX).and_then(Uuid::parse).map(Key::uuid);
    let names = machine.names.iter().map(|name| Key::name(&name.address));
    let addresses = machine.nics.iter().filter(|nic| nic.kind == NicKind::Machine).flat_map(|nic| &nic.addresses);
    let keys = uuid.into_iter().chain(names).chain(addresses.map(|address| Key::Ip(address.ip)));
    keys.map(|key| format!("{key:?}")).collect()
}

/// Older versions of govc start every key with a capital.
fn field<'a>(value: &'a Json<'a>, name: &str) -> Option<&'a Json<'a>> {
    value.as_object()?.iter().find_map(|(key, value)| key.eq_ignore_ascii_case(name).then_some(value))
}

impl<'a> Value<'a> for &'a Json<'a> {
    fn all(self, name: &'static str) -> impl Iterator<Item = Self> {
        field(self, name).into_iter().flat_map(Value::items)
    }

    fn items(self) -> impl Iterator<Item = Self> {
        match self {
            Json::Null => [].iter(),
            Json::Array(items) => items.iter(),
            single => std::slice::from_ref(single).iter(),
        }
    }

    fn text(self) -> Cow<'a, str> {
        // A reference, or a value with its type beside it.
        match field(self, "value").or_else(|| field(self, "_value")).unwrap_or(self) {
            Json::Str(text) => Cow::Borrowed(text),
            // Some tools write 4000 back as 4000.0.
            Json::Number(number) => number.as_f64().unwrap_or_default().to_string().into(),
            Json::Bool(flag) => flag.to_string().into(),
            _ => Cow::default(),
        }
    }
}

/// The VMs in the output of `govc vm.info -json`, or `None` if the text is something else.
pub(crate) fn read_listing(source: &Source, context: &Context) -> Option<Result<Listing, Diagnostic>> {
    let text = source.text().trim_start();
    if !text.starts_with('{') || !(text.contains("\"virtualMachines\"") || text.contains("\"VirtualMachines\"")) {
        return None;
    }
    let mut records = Vec::new();
    // A loop over several VMs leaves one document after another.
    for document in serde_json::Deserializer::from_str(source.text()).into_iter::<BTreeMap<String, &RawValue>>() {
        let document = match document {
            Ok(document) => document,
            Err(error) => {
                return Some(Err(source.error("the JSON is damaged or cut short", FIX).at_line(error.line())));
            }
        };
        let (_, list) = document.into_iter().find(|(key, _)| key.eq_ignore_ascii_case("virtualMachines"))?;
        match serde_json::from_str::<Option<Vec<&RawValue>>>(list.get()) {
            Ok(items) => records.extend(items.into_iter().flatten()),
            // Some tools write a list of one as its item.
            Err(_) => records.push(list),
        }
    }
    Some(listing(source, context, &records))
}

fn read_vm(record: &RawValue, shared: &mut Shared) -> Result<Vm, String> {
    if record.get().len() > VM_LIMIT {
        return Err(format!("it is larger than the limit of {} MiB", VM_LIMIT / MIB));
    }
    let json =
        serde_json::from_str(record.get()).map_err(|_| "it is nested too deep, or has an invalid text or number")?;
    let vm = draft(&json).finish(shared);
    if vm.is_blank() {
        return Err("it has no name, UUID or NIC".to_owned());
    }
    // vCenter gives no config for a VM that it cannot reach.
    let lacks = |key: &&str| vm.unreadable.is_none() && field(&json, key).is_none();
    match ["guest", "config"].into_iter().find(lacks) {
        Some(key) => Err(format!("it lacks the key {key}, which a filter may have cut")),
        None => Ok(vm),
    }
}

fn draft(vm: &Json<'_>) -> Draft {
    let mut draft = Draft::default();
    for path in WATCHED.into_iter().chain(UNWATCHED).chain([EXTRA_CONFIG]) {
        let at = |path: &str| path.split('.').try_fold(vm, field).filter(|value| !value.is_null());
        if let Some(value) = at(path).or_else(|| at(path.strip_prefix("summary.")?)) {
            draft.set(path, value);
        }
    }
    draft
}

fn listing(source: &Source, context: &Context, records: &[&RawValue]) -> Result<Listing, Diagnostic> {
    let rules = address_rules(context)?;
    let mut shared = Shared::default();
    let mut listing = Listing::default();
    let mut faults = Vec::new();
    let mut left_out = 0;
    for record in records {
        match read_vm(record, &mut shared) {
            Ok(vm) => {
                let mut machine = vm.machine(rules.clone());
                machine.notes.extend(note(&vm));
                listing.machines.push((machine, state(&vm)));
            }
            Err(why) => {
                left_out += 1;
                if left_out <= WARNINGS_SHOWN {
                    faults.push(
                        source.error(format!("a VM is left out, as {why}"), FIX).at_line(source.line_of(record.get())),
                    );
                }
            }
        }
    }
    if listing.machines.is_empty() {
        let none = || source.error("govc found no VM", "check the name or path given to govc vm.info -json");
        return Err(faults.into_iter().next().unwrap_or_else(none));
    }
    faults.iter().for_each(|fault| context.warn(fault));
    if left_out > WARNINGS_SHOWN {
        context.warn(&source.error(format!("{left_out} VMs are left out in all"), FIX));
    }
    listing.incomplete = (left_out > 0).then_some(LEFT_OUT);
    Ok(listing)
}

fn state(vm: &Vm) -> ListedState {
    match &vm.unreadable {
        _ if vm.template => ListedState::Ignored,
        Some(state) => ListedState::Unreadable(format!("the VM {:?} is {state}", vm.name)),
        None => ListedState::Usable,
    }
}

fn note(vm: &Vm) -> Option<String> {
    if vm.template {
        return Some("The VM is a template, so the controller would not take it for any Node.".to_owned());
    }
    vm.unreadable.as_ref().map(|state| format!("The VM is {state}, so the controller would leave its Node as it is."))
}
