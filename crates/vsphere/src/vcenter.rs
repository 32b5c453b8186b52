//! One vCenter: its session, and reading VMs from it.

mod census;
mod key;
mod scope;
pub(crate) mod search;
mod watch;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use mooring_cloud::{Context, Http, HttpOptions, Trouble, lock};
use mooring_core::StockRules;
use mooring_input::{Diagnostic, MIB};

pub(crate) use self::key::Key;
pub(crate) use self::watch::Watch;
use crate::config::{Categories, VCenterConfig};
use crate::login::{LockoutGuard, Login};
use crate::reading::{Reading, Readings};
use crate::tags::{self, Tags};
use crate::vim::request::Spec;
use crate::vim::{self, Client, Element, Error, Ref, Session};
use crate::vm::Vm;
use crate::vm::draft::{Draft, Shared};
use crate::vm::properties::{EXTRA_CONFIG, METADATA, UNWATCHED, WATCHED};

const REPLY_LIMIT: usize = 64 * MIB;
/// A VM with its devices takes 10 to 15 kB of XML, so these two bound the replies in memory to about 6 MB.
const VMS_PER_CALL: usize = 200;
const CALLS_AT_ONCE: usize = 2;
/// The properties that lead from a VM up the inventory.
const PLACEMENT: [&str; 3] = ["runtime.host", "resourcePool", "parent"];

pub(crate) struct VCenter {
    /// Host and port.
    pub authority: Arc<str>,
    pub rules: Arc<StockRules>,
    pub tags: Option<Tags>,
    pub watch: Watch,
    login: Login<Client>,
    datacenters: scope::Datacenters,
    census: census::Latest,
    shared: Mutex<Shared>,
    /// The server does not take a key in a property path.
    needs_whole_extra_config: AtomicBool,
    /// The instance UUID of the first vCenter that answered at this address.
    instance: OnceLock<String>,
    replaced: AtomicBool,
}

impl VCenter {
    pub fn new(
        context: &Context,
        config: VCenterConfig,
        categories: &Categories,
        lockout: &Arc<LockoutGuard>,
    ) -> Result<Self, Diagnostic> {
        let options = HttpOptions { tls: config.tls, reply_limit: REPLY_LIMIT, ..HttpOptions::default() };
        let client =
            Client { http: Http::new(context, options)?, authority: config.authority.into(), tries: config.tries };
        let credentials = Arc::new(config.credentials);
        Ok(Self {
            authority: client.authority.clone(),
            rules: config.rules,
            tags: Tags::new(&client, &credentials, categories, lockout),
            watch: Watch::new(context.changed_nodes.clone()),
            login: Login::new(client, credentials, lockout.clone()),
            datacenters: scope::Datacenters::new(config.datacenters),
            census: census::Latest::default(),
            shared: Mutex::default(),
            needs_whole_extra_config: AtomicBool::new(false),
            instance: OnceLock::new(),
            replaced: AtomicBool::new(false),
        })
    }

    /// Keeps the watch up until the task is aborted.
    pub async fn keep_watching(self: Arc<Self>) {
        self.watch.run(&self.login).await;
    }

    pub async fn close(&self) {
        let tags = futures::future::OptionFuture::from(self.tags.as_ref().map(Tags::close));
        futures::join!(self.login.close(), tags);
    }

    /// Whether another vCenter has answered at this address, so that a reference that it lacks proves nothing.
    pub fn was_replaced(&self) -> bool {
        self.replaced.load(Ordering::Relaxed)
    }

    /// Runs `work`, and once more in a new session if the old one turns out to have expired.
    async fn in_session<T, F>(&self, work: impl Fn(Arc<Session>) -> F) -> Result<T, Trouble>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let session = self.session().await?;
        let result = work(session.clone()).await;
        if result.is_ok() || !session.has_expired() {
            return Ok(result?);
        }
        self.login.expired(&session);
        let session = self.session().await?;
        let result = work(session.clone()).await;
        if result.is_err() && session.has_expired() {
            self.login.expired(&session);
        }
        Ok(result?)
    }

    /// Also notes whether the session is with another vCenter than the first was.
    async fn session(&self) -> Result<Arc<Session>, Trouble> {
        let session = self.login.session().await?;
        let first_instance = self.instance.get_or_init(|| session.services.instance.clone());
        if *first_instance != session.services.instance {
            self.replaced.store(true, Ordering::Relaxed);
        }
        Ok(session)
    }

    /// Reads the VMs that the watch does not know to be unchanged, or that were last read more than `max_age` ago.
    pub async fn current(&self, ids: &[Arc<str>], max_age: Duration, labels: bool) -> Result<Readings, Trouble> {
        let mut readings = Readings::with_capacity(ids.len());
        let mut stale = Vec::new();
        for id in ids {
            match self.watch.fresh(id, max_age).filter(|_| !(labels && self.tags.is_some())) {
                Some(vm) => drop(readings.insert(id.clone(), Reading { id: id.clone(), vm, ancestors: Vec::new() })),
                None => stale.push(id.clone()),
            }
        }
        readings.extend(self.read(stale, labels).await?);
        Ok(readings)
    }

    async fn read(&self, mut ids: Vec<Arc<str>>, labels: bool) -> Result<Readings, Trouble> {
        ids.sort_unstable();
        ids.dedup();
        let ancestors = labels && self.tags.is_some();
        let batches = ids
            .chunks(VMS_PER_CALL)
            .map(|ids| self.in_session(move |session| async move { self.read_batch(&session, ids, ancestors).await }));
        let batches = stream::iter(batches.collect::<Vec<_>>()).buffer_unordered(CALLS_AT_ONCE);
        batches.try_concat().await
    }

    async fn read_batch(&self, session: &Session, ids: &[Arc<str>], ancestors: bool) -> Result<Readings, Error> {
        let mut vms: Vec<Ref> = ids.iter().map(|id| Ref::vm(id)).collect();
        let root = ancestors.then_some(&session.services.root_folder);
        let mut batch = Batch::default();
        while !vms.is_empty() {
            let by_key = !self.needs_whole_extra_config.load(Ordering::Relaxed);
            let metadata: &[&str] = if by_key { &METADATA } else { &[EXTRA_CONFIG] };
            let paths = [&WATCHED[..], &UNWATCHED, metadata, if ancestors { &PLACEMENT } else { &[] }].concat();
            let visit = |reference, object: Element<'_>| batch.add(reference, object, &self.shared);
            match session.retrieve(&Spec::vms(&vms, &paths, root), visit).await {
                Ok(()) => break,
                Err(error) if error.is("InvalidProperty") && by_key => {
                    self.needs_whole_extra_config.store(true, Ordering::Relaxed);
                }
                // Missing VMs should just be left out, but one that goes in the middle of a call can still fail it.
                Err(Error::Fault { kind, object: Some(id), .. })
                    if kind == "ManagedObjectNotFound" && vms.contains(&Ref::vm(&id)) =>
                {
                    vms.retain(|vm| vm.id != id);
                }
                Err(error) => return Err(error),
            }
            batch = Batch::default();
        }
        let mut readings = Readings::with_capacity(ids.len());
        for id in ids {
            let found = batch.vms.remove(&**id);
            self.watch.record(id, found.as_ref().map(|(vm, _)| vm));
            if let Some((vm, placement)) = found {
                let ancestors = tags::nearest_first(&placement, &batch.parents);
                readings.insert(id.clone(), Reading { id: id.clone(), vm, ancestors });
            }
        }
        Ok(readings)
    }
}

/// The objects of one retrieval.
#[derive(Default)]
struct Batch {
    /// Each with its [`PLACEMENT`], in that order.
    vms: HashMap<String, (Arc<Vm>, [Option<Ref>; 3])>,
    parents: tags::Parents,
}

impl Batch {
    fn add(&mut self, reference: Ref, object: Element<'_>, shared: &Mutex<Shared>) {
        if reference.kind != "VirtualMachine" {
            // An ancestor that the user may not see would make the call for tags fail as a whole.
            if vim::missing(object).next().is_none() {
                let parent = vim::properties(object).find(|(path, _)| path == "parent");
                self.parents.insert(Arc::new(reference), parent.and_then(|(_, parent)| Ref::read(parent)));
            }
            return;
        }
        let mut draft = Draft::default();
        let mut placement = [None, None, None];
        for (path, value) in vim::properties(object) {
            match PLACEMENT.iter().position(|&known| known == path) {
                Some(slot) => placement[slot] = Ref::read(value),
                None => draft.set(&path, value),
            }
        }
        for (path, fault) in vim::missing(object) {
            if fault == "ManagedObjectNotFound" && path == "name" {
                return;
            }
            draft.set_missing(&path, &fault);
        }
        if object.is_cut_short() {
            draft.set_unreadable("its XML passes the limit on elements or nesting");
        }
        self.vms.insert(reference.id, (Arc::new(draft.finish(&mut lock(shared))), placement));
    }
}
