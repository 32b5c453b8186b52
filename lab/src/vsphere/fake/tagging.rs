//! The fake's tagging API.

use base64::Engine;
use serde_json::{Value, json};

use super::State;
use crate::fake::{Request, Response};

/// One tag on one object. Its id is its position.
pub(super) struct Tag {
    pub object: String,
    pub category: String,
    pub name: String,
}

pub(super) fn answer(state: &mut State, request: &Request) -> Response {
    match act(state, request) {
        Ok(value) => Response::json(200, &json!({"value": value})),
        Err((status, error)) => Response::json(status, &json!({"type": format!("com.vmware.vapi.std.errors.{error}")})),
    }
}

fn act(state: &mut State, request: &Request) -> Result<Value, (u16, &'static str)> {
    const UNAUTHENTICATED: (u16, &str) = (401, "unauthenticated");
    const UNAUTHORIZED: (u16, &str) = (403, "unauthorized");
    const NOT_FOUND: (u16, &str) = (404, "not_found");
    let path = request.path().strip_prefix("/rest/com/vmware/cis/").ok_or(NOT_FOUND)?;
    let session = request.header("vmware-api-session-id").unwrap_or_default();
    match (request.method.as_str(), path.split_once("/id:").unwrap_or((path, ""))) {
        ("POST", ("session", _)) => {
            let basic = request.header("authorization").and_then(|header| header.strip_prefix("Basic "));
            let pair = base64::engine::general_purpose::STANDARD.decode(basic.unwrap_or_default()).unwrap_or_default();
            let pair = String::from_utf8_lossy(&pair);
            pair.split_once(':').filter(|(user, password)| state.accepts(user, password)).ok_or(UNAUTHENTICATED)?;
            let session = state.new_id("tagging");
            state.tagging_sessions.insert(session.clone());
            Ok(session.into())
        }
        _ if !state.tagging_sessions.contains(session) => Err(UNAUTHENTICATED),
        ("DELETE", ("session", _)) => Ok(state.tagging_sessions.remove(session).into()),
        ("GET", ("tagging/tag", id)) => {
            let tag = id.strip_prefix("urn:tag:").and_then(|at| state.tags.get(at.parse::<usize>().ok()?));
            let tag = tag.ok_or(NOT_FOUND)?;
            if state.forbidden_names.contains(&tag.name) {
                return Err(UNAUTHORIZED);
            }
            Ok(json!({"id": id, "name": tag.name, "category_id": format!("urn:category:{}", tag.category)}))
        }
        ("GET", ("tagging/category", id)) => {
            let name = id.strip_prefix("urn:category:").ok_or(NOT_FOUND)?;
            if state.forbidden_names.contains(name) { Err(UNAUTHORIZED) } else { Ok(json!({"id": id, "name": name})) }
        }
        ("POST", ("tagging/tag-association", _))
            if request.param("~action").as_deref() == Some("list-attached-tags-on-objects") =>
        {
            let attached = |object: &Value| {
                let own = state.tags.iter().enumerate().filter(|(_, tag)| object["id"] == *tag.object);
                let ids: Vec<_> = own.map(|(at, _)| format!("urn:tag:{at}")).collect();
                (!ids.is_empty()).then(|| json!({"object_id": object, "tag_ids": ids}))
            };
            Ok(request.json()["object_ids"]
                .as_array()
                .ok_or((400, "invalid_argument"))?
                .iter()
                .filter_map(attached)
                .collect())
        }
        _ => Err(NOT_FOUND),
    }
}
