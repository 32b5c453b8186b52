//! Reads the output of `govc vm.info -json`.

use std::borrow::Cow;

use mooring_cloud::Context;
use mooring_core::Machine;
use mooring_input::{Diagnostic, Source};
use serde_json::Value as Json;

use crate::config::address_rules;
use crate::vm::draft::{EXTRA_CONFIG, UNWATCHED, WATCHED};
use crate::vm::{Draft, Shared, Value};

/// Older versions of govc start every key with a capital.
fn field<'a>(value: &'a Json, name: &str) -> Option<&'a Json> {
    value.as_object()?.iter().find_map(|(key, value)| key.eq_ignore_ascii_case(name).then_some(value))
}

impl<'a> Value<'a> for &'a Json {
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
            Json::String(text) => text.into(),
            // Some tools write 4000 back as 4000.0.
            Json::Number(number) => number.as_f64().unwrap_or_default().to_string().into(),
            Json::Bool(flag) => flag.to_string().into(),
            _ => Cow::default(),
        }
    }
}

/// The VMs in the output of `govc vm.info -json`, or `None` if the text is something else.
pub fn read_snapshot(source: &Source, context: &Context) -> Option<Result<Vec<Machine>, Diagnostic>> {
    let text = source.text().trim_start();
    if !text.starts_with('{') || !(text.contains("\"virtualMachines\"") || text.contains("\"VirtualMachines\"")) {
        return None;
    }
    let mut vms = Vec::new();
    // A loop over several VMs leaves one document after another.
    for document in serde_json::Deserializer::from_str(source.text()).into_iter::<Json>() {
        match document {
            Ok(document) => vms.extend(field(&document, "virtualMachines")?.items().map(draft)),
            Err(error) => {
                let fix = "save the whole output of govc vm.info -json again";
                return Some(Err(source.error("the JSON is damaged or cut short", fix).at_line(error.line())));
            }
        }
    }
    Some(machines(source, context, vms))
}

fn draft(vm: &Json) -> Draft {
    let mut draft = Draft::default();
    for path in WATCHED.into_iter().chain(UNWATCHED).chain([EXTRA_CONFIG]) {
        let at = |path: &str| path.split('.').try_fold(vm, field).filter(|value| !value.is_null());
        if let Some(value) = at(path).or_else(|| at(path.strip_prefix("summary.")?)) {
            draft.set(path, value);
        }
    }
    draft
}

fn machines(source: &Source, context: &Context, drafts: Vec<Draft>) -> Result<Vec<Machine>, Diagnostic> {
    if drafts.is_empty() {
        return Err(source.error("govc found no VM", "check the name or path given to govc vm.info -json"));
    }
    let rules = address_rules(context)?;
    let mut shared = Shared::default();
    let machine = |draft: Draft| {
        let vm = draft.finish(&mut shared);
        let mut machine = vm.machine(rules.clone());
        let note = |state| format!("The VM is {state}, so the controller would leave its Node as it is.");
        machine.notes.extend(vm.unreadable.map(note));
        machine
    };
    Ok(drafts.into_iter().map(machine).collect())
}
