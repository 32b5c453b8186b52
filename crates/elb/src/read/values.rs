//! Shapes that many replies share.

use std::collections::BTreeMap;
use std::str::FromStr;

use mooring_aws::api::{Parsed, Xml};

pub(super) fn number<T: FromStr + Default>(xml: &mut Xml) -> Parsed<T> {
    Ok(xml.text()?.parse().unwrap_or_default())
}

pub(super) fn non_empty(text: String) -> Option<String> {
    (!text.is_empty()).then_some(text)
}

/// A list of keys and values, such as tags. `names` are those of the two elements.
pub(super) fn pairs(xml: &mut Xml, names: [&str; 2]) -> Parsed<BTreeMap<String, String>> {
    Ok(xml.list(|xml| xml.fields(names))?.into_iter().map(|[key, value]| (key, value)).collect())
}

/// One field of each item of a list.
pub(super) fn each(xml: &mut Xml, field: &str) -> Parsed<Vec<String>> {
    xml.list(|xml| xml.fields([field]).map(|[value]| value))
}
