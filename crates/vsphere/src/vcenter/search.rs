//! Finds VMs in one vCenter: a few through its search index, many through a census.

use std::sync::Arc;
use std::time::Instant;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use mooring_cloud::{Trouble, TroubleKind};

use super::VCenter;
use super::census::Census;
use super::key::Key;
use super::scope::Scope;
use crate::reading::{Reading, Readings};
use crate::vim::request::Call;
use crate::vim::{Error, Session};
use crate::vm::Vm;

/// Up to this many keys go to the search index, side by side. Each costs two calls for every datacenter.
const FEW: usize = 8;
/// Passing over this many VMs takes about as long as one more search, so a large inventory raises that limit.
const VMS_PER_SEARCH: usize = 500;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    /// Finds every VM that is accessible now.
    Quick,
    /// For what a quick search missed: looks among the VMs that the search index leaves out.
    Thorough,
}

pub(crate) struct Findings {
    /// The VMs that fit each key.
    pub matches: Vec<Vec<Reading>>,
    /// Why a key with no match may have a VM here all the same.
    pub doubt: Option<Trouble>,
}

impl VCenter {
    /// All keys are of one kind.
    pub async fn find(&self, keys: &[Key], effort: Effort, labels: bool) -> Result<Findings, Trouble> {
        let asked = Instant::now();
        let scope = self.in_session(|session| async move { self.datacenters.scope(&session).await }).await?;
        let mut search = Search { vcenter: self, scope: &scope, keys, labels, matches: vec![Vec::new(); keys.len()] };
        let mut doubt = scope.missing.first().map(|name| {
            let message = format!("vCenter {} has no datacenter {name:?} that this user can see", self.authority);
            Trouble::new(TroubleKind::Denied, message)
        });
        let few = FEW.max(self.census.last_size() / VMS_PER_SEARCH / scope.places.len().max(1));
        if effort == Effort::Thorough {
            let census = search.by_census(None).await?;
            doubt = doubt.or(search.among_unidentified(&census).await?);
        } else if keys.len() <= few || matches!(keys[0], Key::Ip(_)) {
            search.by_index().await?;
        } else if search.by_census(None).await?.started < asked {
            // What an older census lacks may have been made since.
            if search.open().count() <= few {
                search.by_index().await?;
            } else {
                search.by_census(Some(asked)).await?;
            }
        }
        Ok(Findings { matches: search.matches, doubt })
    }
}

struct Search<'a> {
    vcenter: &'a VCenter,
    scope: &'a Scope,
    keys: &'a [Key],
    labels: bool,
    matches: Vec<Vec<Reading>>,
}

impl Search<'_> {
    /// The positions of the keys that have no match yet.
    fn open(&self) -> impl Iterator<Item = usize> {
        (0..self.keys.len()).filter(|&at| self.matches[at].is_empty())
    }

    async fn by_index(&mut self) -> Result<(), Trouble> {
        let (vcenter, scope) = (self.vcenter, self.scope);
        let searches = self.open().map(|at| {
            let key = &self.keys[at];
            vcenter.in_session(move |session| async move {
                let ids = ask_index(&session, scope, key).await;
                Ok((at, ids.inspect_err(|error| vcenter.datacenters.forget_if_stale(error))?))
            })
        });
        let candidates = stream::iter(searches.collect::<Vec<_>>()).buffer_unordered(FEW).try_collect().await?;
        // The index has just said that they fit, which counts where the VM itself cannot be read.
        self.check(candidates, |vm| vm.unreadable.is_some()).await
    }

    async fn by_census(&mut self, since: Option<Instant>) -> Result<Arc<Census>, Trouble> {
        let (vcenter, scope) = (self.vcenter, self.scope);
        let census = vcenter.in_session(|session| async move {
            let census = vcenter.census.get(&session, scope, since).await;
            census.inspect_err(|error| vcenter.datacenters.forget_if_stale(error))
        });
        let census = census.await?;
        let candidates = self.open().map(|at| (at, census.candidates(&self.keys[at]))).collect();
        self.check(candidates, |vm| vm.unreadable.is_some() && vm.uuid.is_none()).await?;
        Ok(census)
    }

    /// Leaves out templates.
    async fn read(&self, ids: Vec<Arc<str>>) -> Result<Readings, Trouble> {
        let mut readings = self.vcenter.read(ids, self.labels).await?;
        readings.retain(|_, reading| !reading.vm.template);
        Ok(readings)
    }

    /// Reads the candidates, and keeps those that fit their key or are `taken_on_trust`.
    async fn check(
        &mut self,
        candidates: Vec<(usize, Vec<Arc<str>>)>,
        taken_on_trust: fn(&Vm) -> bool,
    ) -> Result<(), Trouble> {
        let ids = candidates.iter().flat_map(|(_, ids)| ids).cloned().collect();
        let readings = self.read(ids).await?;
        for (at, mut ids) in candidates {
            ids.sort_unstable();
            ids.dedup();
            let read = ids.iter().filter_map(|id| readings.get(id));
            self.matches[at].reserve_exact(ids.len());
            self.matches[at].extend(read.filter(|it| self.keys[at].fits(&it.vm) || taken_on_trust(&it.vm)).cloned());
        }
        Ok(())
    }

    /// Reads the VMs that had no UUID to show, and describes those that still have none.
    async fn among_unidentified(&mut self, census: &Census) -> Result<Option<Trouble>, Trouble> {
        let open: Vec<usize> = self.open().collect();
        if open.is_empty() {
            return Ok(None);
        }
        let readings = self.read(census.unidentified.clone()).await?;
        for at in open {
            self.matches[at].extend(readings.values().filter(|it| self.keys[at].fits(&it.vm)).cloned());
        }
        let unidentified = readings.values().filter(|it| it.vm.uuid.is_none());
        let describe = |it: &Reading| Some(format!("{:?} ({}, {})", it.vm.name, it.id, it.vm.unreadable.as_ref()?));
        let mut names: Vec<String> = unidentified.filter_map(describe).collect();
        names.sort();
        let more = if names.len() > 3 { " and others" } else { "" };
        names.truncate(3);
        Ok((!names.is_empty()).then(|| {
            let message = format!(
                "no readable VM fits this Node, but vCenter {} cannot tell the UUID of {}{more}, which may be it. \
                 Restore what is unreadable or remove it from the inventory, or delete the Node by hand",
                self.vcenter.authority,
                names.join(", ")
            );
            Trouble::new(TroubleKind::MachineUnreadable, message)
        }))
    }
}

async fn ask_index(session: &Session, scope: &Scope, key: &Key) -> Result<Vec<Arc<str>>, Error> {
    let index = &session.services.search_index;
    let calls = scope.places.iter().map(Option::as_ref).flat_map(|place| match key {
        Key::Uuid(uuid) => {
            vec![Call::find_by_uuid(index, place, uuid), Call::find_by_uuid(index, place, uuid.swapped())]
        }
        Key::Name(name) => vec![Call::find_by_name(index, place, name)],
        Key::Ip(ip) => vec![Call::find_by_ip(index, place, ip)],
    });
    let calls: Vec<_> = calls.map(|call| session.references(call)).collect();
    Ok(try_join_all(calls).await?.into_iter().flatten().map(|vm| vm.id.into()).collect())
}
