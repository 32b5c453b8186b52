//! The datacenters that the config limits a vCenter to.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use mooring_cloud::lock;

use crate::vim::request::Call;
use crate::vim::{self, Element, Error, Ref, Session};

/// How soon a datacenter that was not found is looked for again.
const RETRY: Duration = Duration::from_secs(30);

pub(super) struct Datacenters {
    names: Vec<String>,
    resolved: Mutex<Option<(Arc<Scope>, Instant)>>,
}

pub(super) struct Scope {
    /// Where to look. `None` stands for the whole inventory.
    pub places: Vec<Option<Ref>>,
    /// Configured datacenters that do not exist, or that the user cannot see.
    pub missing: Vec<String>,
}

impl Datacenters {
    pub fn new(names: Vec<String>) -> Self {
        Self { names, resolved: Mutex::default() }
    }

    pub async fn scope(&self, session: &Session) -> Result<Arc<Scope>, Error> {
        let known = lock(&self.resolved).clone();
        if let Some((scope, _)) = known.filter(|(scope, at)| scope.missing.is_empty() || at.elapsed() < RETRY) {
            return Ok(scope);
        }
        let found = try_join_all(self.names.iter().map(|name| find(session, name))).await?;
        let missing = self.names.iter().zip(&found).filter(|(_, found)| found.is_empty());
        let missing = missing.map(|(name, _)| name.clone()).collect();
        let places = if self.names.is_empty() { vec![None] } else { found.into_iter().flatten().map(Some).collect() };
        let scope = Arc::new(Scope { places, missing });
        *lock(&self.resolved) = Some((scope.clone(), Instant::now()));
        Ok(scope)
    }

    /// A datacenter that was made anew has another reference.
    pub fn forget_if_stale(&self, error: &Error) {
        if error.is("ManagedObjectNotFound") {
            *lock(&self.resolved) = None;
        }
    }
}

/// `name` is an inventory path, the name of a datacenter in any folder, or `Datacenter:ID`.
async fn find(session: &Session, name: &str) -> Result<Vec<Ref>, Error> {
    let id = name.strip_prefix("Datacenter:");
    let mut found = Vec::new();
    if id.is_none() {
        let path = name.trim_start_matches("./").trim_matches('/');
        found = session.references(Call::find_by_path(&session.services.search_index, path)).await?;
        found.retain(|object| object.kind == "Datacenter");
    }
    if found.is_empty() {
        let visit = |datacenter: Ref, object: Element<'_>| {
            if id == Some(&datacenter.id) || vim::properties(object).any(|(_, value)| value.text() == name) {
                found.push(datacenter);
            }
        };
        session.walk(&session.services.root_folder, "Datacenter", &["name"], visit).await?;
    }
    Ok(found)
}
