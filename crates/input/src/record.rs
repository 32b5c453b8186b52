//! JSON listings, read record by record, so that one odd record harms only itself.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::printable;

/// One item of a listing. A `Vec<Record<T>>` fails to deserialize only if the list itself is malformed.
#[derive(Debug)]
pub struct Record<T>(Result<T, UnreadableRecord>);

/// A record that is there but cannot be read. What it stands for is unknown, never absent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnreadableRecord {
    problem: String,
    texts: BTreeMap<String, String>,
}

impl<T: DeserializeOwned> Record<T> {
    /// Reads one record from its JSON text.
    pub fn parse(json: &str) -> Self {
        // Tracking the path costs as much as the reading, so it is done only for a record that fails.
        if let Ok(record) = serde_json::from_str(json) {
            return Self(Ok(record));
        }
        let parsed = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json));
        Self(parsed.map_err(|error| UnreadableRecord { problem: problem(&error), texts: texts(json) }))
    }
}

impl<T> Record<T> {
    pub fn into_result(self) -> Result<T, UnreadableRecord> {
        self.0
    }

    pub fn as_result(&self) -> Result<&T, &UnreadableRecord> {
        self.0.as_ref()
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Record<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::parse(Box::<RawValue>::deserialize(deserializer)?.get()))
    }
}

impl UnreadableRecord {
    /// A short text at the record's top level, such as `id`, `name` or `device_id`, that says whose record it is.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.texts.get(key).map(String::as_str)
    }
}

/// Names the field at fault, as in `its field addresses.storage[0].addr cannot be read`. It quotes no value.
impl fmt::Display for UnreadableRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.problem)
    }
}

fn problem(error: &serde_path_to_error::Error<serde_json::Error>) -> String {
    let mut path: Vec<String> = error.path().iter().next().map(|_| error.path().to_string()).into_iter().collect();
    // serde reports a missing field at its parent, and names it only in the message.
    let message = error.inner().to_string();
    let missing = message.strip_prefix("missing field `").and_then(|rest| rest.split('`').next());
    path.extend(missing.map(str::to_owned));
    let field = path.join(".");
    match missing {
        Some(_) => format!("its field {} is missing", printable(&field)),
        None if field.is_empty() => "it is not a record of the expected kind".to_owned(),
        None => format!("its field {} cannot be read", printable(&field)),
    }
}

fn texts(json: &str) -> BTreeMap<String, String> {
    /// Above any name or id, so that user data and the like are not kept.
    const LONGEST_TEXT: usize = 2048;
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
    let short = fields.into_iter().filter(|(_, value)| value.get().len() <= LONGEST_TEXT);
    short.filter_map(|(key, value)| Some((key, serde_json::from_str(value.get()).ok()?))).collect()
}

/// For `#[serde(default, deserialize_with = "or_default")]` on a field that no decision rests on: a null, or a value of
/// another type, reads as the default and does not fail the record.
pub fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(serde_json::from_str(Box::<RawValue>::deserialize(deserializer)?.get()).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Deserialize)]
    struct Port {
        id: String,
        fixed_ips: Vec<FixedIp>,
        #[serde(default, deserialize_with = "or_default")]
        name: String,
    }

    #[derive(Debug, Deserialize)]
    struct FixedIp {
        ip: std::net::IpAddr,
    }

    #[test]
    fn an_odd_record_names_its_field_and_leaves_the_others_readable() {
        for (odd, problem) in [
            (r#"{"id":"b","fixed_ips":null}"#, "its field fixed_ips cannot be read"),
            (r#"{"id":"b","fixed_ips":[{"ip":"hunter2"}]}"#, "its field fixed_ips[0].ip cannot be read"),
            (r#"{"id":"b","fixed_ips":[{}]}"#, "its field fixed_ips[0].ip is missing"),
            (r#"{"id":"b"}"#, "its field fixed_ips is missing"),
            ("null", "it is not a record of the expected kind"),
        ] {
            let listing = format!(r#"[{odd}, {{"id":"a","name":7,"fixed_ips":[{{"ip":"10.0.0.1"}}]}}]"#);
            let records: Vec<Record<Port>> = serde_json::from_str(&listing).unwrap();
            let unreadable = records[0].as_result().unwrap_err();
            assert_eq!(unreadable.to_string(), problem);
            assert_eq!(unreadable.text("id"), (odd != "null").then_some("b"));
            let port = records[1].as_result().unwrap();
            assert_eq!((&*port.id, &*port.name, port.fixed_ips[0].ip), ("a", "", [10, 0, 0, 1].into()));
        }
    }
}
