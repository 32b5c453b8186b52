//! As much of an API server as the controllers use: versions, merge patches, preconditions and finalizers.

use std::collections::BTreeMap;

use mooring_k8s::ApiError;
use serde_json::{Value, json};

use crate::action::Patch;

pub(crate) const NODES: &str = "/api/v1/nodes/";
pub(crate) const SERVICES: &str = "/api/v1/namespaces/default/services/";

/// What happens to a controller's write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WriteFault {
    Forbidden,
    /// It lands, and the caller hears of a timeout.
    ReplyLost,
    /// The caller hears of a timeout, and it lands afterwards if its version is still the object's.
    LandsLate,
    /// A webhook holds it for seven seconds.
    Slow,
}

#[derive(Default)]
pub(crate) struct FakeApi {
    /// By path.
    pub objects: BTreeMap<String, Value>,
    version: u64,
    /// What the watches have yet to be sent.
    pub watch_events: Vec<WatchEvent>,
}

pub(crate) struct WatchEvent {
    pub is_node: bool,
    pub is_deletion: bool,
    pub object: Value,
}

/// One of a controller's patches, with the version that it names.
pub(crate) struct SentPatch {
    body: Value,
    is_strategic: bool,
}

impl SentPatch {
    pub fn new(patch: Patch, version: &str) -> Self {
        Self { is_strategic: patch.is_strategic(), body: patch.into_body(version) }
    }
}

pub(crate) fn status(code: u16) -> ApiError {
    ApiError::Status { code, message: "simulated".to_owned() }
}

impl FakeApi {
    pub fn list(&self, collection: &'static str) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(move |(path, _)| path.starts_with(collection)).map(|(_, object)| object)
    }

    pub fn create(&mut self, path: &str, mut object: Value) {
        object["metadata"]["uid"] = format!("{:08x}-5eed-4ab1-8000-000000000000", self.version).into();
        self.store(path, object);
    }

    /// Gives the object's version after the patch.
    pub fn patch(&mut self, path: &str, patch: &Value) -> Result<String, ApiError> {
        let old = self.objects.get(path).ok_or(status(404))?;
        let old_version = version_of(old).to_owned();
        if patch["metadata"]["resourceVersion"].as_str().is_some_and(|named| named != old_version) {
            return Err(status(409));
        }
        let mut new = old.clone();
        merge(&mut new, patch);
        if new == *old {
            Ok(old_version)
        } else if new["metadata"]["deletionTimestamp"].is_string() && !has_finalizers(&new) {
            self.remove(path);
            Ok(old_version)
        } else {
            Ok(self.store(path, new))
        }
    }

    /// A strategic merge patch: each of its conditions replaces, joins or deletes the one of that type.
    pub fn patch_strategically(&mut self, path: &str, patch: &Value) -> Result<String, ApiError> {
        let old = self.objects.get(path).ok_or(status(404))?;
        let mut conditions = old["status"]["conditions"].as_array().cloned().unwrap_or_default();
        for change in patch["status"]["conditions"].as_array().into_iter().flatten() {
            match conditions.iter().position(|condition| condition["type"] == change["type"]) {
                Some(position) if change["$patch"] == "delete" => drop(conditions.remove(position)),
                Some(position) => merge(&mut conditions[position], change),
                None => conditions.push(change.clone()),
            }
        }
        let mut patch = patch.clone();
        patch["status"]["conditions"] = conditions.into();
        self.patch(path, &patch)
    }

    pub fn send(&mut self, path: &str, patch: &SentPatch) -> Result<String, ApiError> {
        if patch.is_strategic { self.patch_strategically(path, &patch.body) } else { self.patch(path, &patch.body) }
    }

    pub fn delete(&mut self, path: &str, named_version: Option<&str>) -> Result<(), ApiError> {
        let object = self.objects.get(path).ok_or(status(404))?;
        if named_version.is_some_and(|named| named != version_of(object)) {
            return Err(status(409));
        }
        if has_finalizers(object) {
            return self.patch(path, &json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})).map(drop);
        }
        self.remove(path);
        Ok(())
    }

    fn store(&mut self, path: &str, mut object: Value) -> String {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.objects.insert(path.to_owned(), object.clone());
        self.watch_events.push(WatchEvent { is_node: path.starts_with(NODES), is_deletion: false, object });
        self.version.to_string()
    }

    fn remove(&mut self, path: &str) {
        let object = self.objects.remove(path).expect("the caller has looked it up");
        self.watch_events.push(WatchEvent { is_node: path.starts_with(NODES), is_deletion: true, object });
    }
}

fn version_of(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().unwrap()
}

pub(crate) fn has_finalizers(object: &Value) -> bool {
    object["metadata"]["finalizers"].as_array().is_some_and(|names| !names.is_empty())
}

fn merge(target: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else {
        *target = patch.clone();
        return;
    };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, value) in fields {
        if value.is_null() {
            target.as_object_mut().unwrap().remove(key);
        } else {
            merge(&mut target[key], value);
        }
    }
}
