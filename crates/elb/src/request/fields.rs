//! Parameters that many calls share.

use std::collections::BTreeMap;

use mooring_aws::api::Form;

/// Adds `list.1.Key`, `list.1.Value` and so on.
pub(super) fn with_pairs(mut form: Form, list: &str, pairs: &BTreeMap<String, String>) -> Form {
    for (number, (key, value)) in (1..).zip(pairs) {
        form = form.with(&format!("{list}.{number}.Key"), key).with(&format!("{list}.{number}.Value"), value);
    }
    form
}

pub(super) fn with_optional(form: Form, name: &str, value: Option<impl ToString>) -> Form {
    match value {
        Some(value) => form.with(name, &value.to_string()),
        None => form,
    }
}
