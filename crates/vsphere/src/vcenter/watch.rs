//! Has vCenter push changes to the VMs of Nodes, and to no others.
//!
//! The VMs are the members of one list view, which one property collector watches. Updates are not merged into what
//! was read. They only keep a fingerprint of each VM, and a reading is current while its own fingerprint is the same.
//! So no order in which updates and readings arrive can leave a stale one in use.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use mooring_cloud::{Backoff, PageBudget, RepeatFilter, Trouble, lock};
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::sleep;

use crate::login::Login;
use crate::reading::Reading;
use crate::vim::request::{Call, Spec};
use crate::vim::{Client, Element, Error, Ref, Session, bad_reply};
use crate::vm::Vm;
use crate::vm::fingerprint::Fingerprint;
use crate::vm::properties::WATCHED;

/// Under the minute after which proxies tend to cut an idle connection. Each call also keeps the session alive.
const LONGEST_WAIT: Duration = Duration::from_secs(50);
const UPDATES_PER_CALL: usize = 500;
/// Lets changes gather, so that a busy cluster costs a few calls a second at most.
const PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Watch {
    /// `None` for a command that reads once and needs no watch.
    changed_nodes: Option<UnboundedSender<String>>,
    state: Mutex<State>,
    members_changed: Notify,
}

#[derive(Default)]
struct State {
    vms: HashMap<Arc<str>, Watched>,
    /// Members of the view that no Node needs any more.
    unwanted: Vec<Ref>,
}

struct Watched {
    nodes: Vec<Arc<str>>,
    /// `None` once it was found to be gone.
    vm: Option<Arc<Vm>>,
    read_at: Instant,
    /// What the collector last said. `None` while it is not known to be watching this VM.
    reported: Option<Fingerprint>,
    in_view: bool,
}

impl Watch {
    pub(super) fn new(changed_nodes: Option<UnboundedSender<String>>) -> Self {
        Self { changed_nodes, state: Mutex::default(), members_changed: Notify::new() }
    }

    pub fn is_wanted(&self) -> bool {
        self.changed_nodes.is_some()
    }

    pub fn add(&self, node: &Arc<str>, reading: &Reading) {
        let mut state = lock(&self.state);
        let watched = state.vms.entry(reading.id.clone()).or_insert_with(|| Watched {
            nodes: Vec::with_capacity(1),
            vm: Some(reading.vm.clone()),
            read_at: Instant::now(),
            reported: None,
            in_view: false,
        });
        watched.nodes.push(node.clone());
        self.members_changed.notify_one();
    }

    pub fn remove(&self, node: &str, id: &str) {
        let mut state = lock(&self.state);
        let Some(watched) = state.vms.get_mut(id) else { return };
        watched.nodes.retain(|other| &**other != node);
        if watched.nodes.is_empty() && state.vms.remove(id).is_some_and(|watched| watched.in_view) {
            state.unwanted.push(Ref::vm(id));
            self.members_changed.notify_one();
        }
    }

    /// The last reading of a VM, if the collector is live and has reported nothing else.
    pub(super) fn fresh(&self, id: &str, max_age: Duration) -> Option<Arc<Vm>> {
        let state = lock(&self.state);
        let watched = state.vms.get(id).filter(|watched| watched.read_at.elapsed() < max_age)?;
        watched.vm.clone().filter(|vm| watched.reported == Some(vm.fingerprint) && vm.is_whole())
    }

    pub(super) fn record(&self, id: &str, vm: Option<&Arc<Vm>>) {
        if let Some(watched) = lock(&self.state).vms.get_mut(id) {
            (watched.vm, watched.read_at) = (vm.cloned(), Instant::now());
        }
    }

    fn apply(&self, update: Element<'_>) {
        let mut state = lock(&self.state);
        let Some(watched) = update.child("obj").and_then(|vm| state.vms.get_mut(&*vm.text())) else { return };
        let before = watched.reported.or(watched.vm.as_ref().map(|vm| vm.fingerprint));
        watched.reported = match &*update.child("kind").map(Element::text).unwrap_or_default() {
            _ if update.is_cut_short() => None,
            "enter" => Some(Fingerprint::default()),
            "modify" => watched.reported,
            // Leaving proves nothing, as a lost permission looks the same. The next read tells.
            _ => None,
        };
        if let Some(fingerprint) = &mut watched.reported {
            let changes = update.all("changeSet").filter_map(|it| Some((it.child("name")?, it.child("val"))));
            let faults = update.all("missingSet").filter_map(|it| Some((it.child("path")?, None)));
            changes.chain(faults).for_each(|(path, value)| fingerprint.set(&path.text(), value));
        }
        if watched.reported.is_none() || watched.reported != before {
            self.announce(watched);
        }
    }

    fn announce(&self, watched: &Watched) {
        if let Some(changed_nodes) = &self.changed_nodes {
            // Sending fails only once the controller has stopped.
            watched.nodes.iter().for_each(|node| drop(changed_nodes.send(node.to_string())));
        }
    }

    /// The collector is lost, and no reading counts as fresh until a new one has reported it.
    pub fn reset(&self) {
        let mut state = lock(&self.state);
        state.unwanted.clear();
        for watched in state.vms.values_mut() {
            (watched.reported, watched.in_view) = (None, false);
        }
    }

    async fn keep_members(&self, session: &Session, view: &Ref) -> Result<Infallible, Error> {
        loop {
            let (add, remove) = {
                let mut state = lock(&self.state);
                let new = state.vms.iter_mut().filter(|(_, watched)| !watched.in_view).map(|(id, watched)| {
                    watched.in_view = true;
                    Ref::vm(id)
                });
                (new.collect::<Vec<_>>(), std::mem::take(&mut state.unwanted))
            };
            // Removals go first and alone, so that a VM that is in both lists enters the view anew.
            if !remove.is_empty() {
                session.references(Call::modify_list_view(view, &[], &remove)).await?;
            }
            if !add.is_empty() {
                let gone = session.references(Call::modify_list_view(view, &add, &[])).await?;
                let state = lock(&self.state);
                gone.iter().filter_map(|vm| state.vms.get(vm.id.as_str())).for_each(|watched| self.announce(watched));
            }
            self.members_changed.notified().await;
            sleep(PAUSE).await;
        }
    }

    async fn poll(&self, session: &Session, collector: &Ref, mut on_reply: impl FnMut()) -> Result<Infallible, Error> {
        let mut version = String::new();
        // For one set of updates, which comes in parts if it is large.
        let mut budget: Option<PageBudget> = None;
        loop {
            let call = Call::wait_for_updates(collector, &version, LONGEST_WAIT, UPDATES_PER_CALL);
            let (method, started) = (call.method, Instant::now());
            let summary = |response: Element<'_>| {
                let updates = response.child("returnval")?;
                let truncated = updates.child("truncated").is_some_and(|flag| flag.text() == "true");
                Some((updates.child("version").map(|version| version.text().into_owned()), truncated))
            };
            let mut updates = 0;
            let apply = |update: Element<'_>| {
                updates += 1;
                self.apply(update);
            };
            let summary = session.call(call, apply, summary).await?;
            on_reply();
            match summary {
                Some((None, _)) => return Err(bad_reply(method, "it has no version").into()),
                Some((Some(next), true)) => {
                    version = next;
                    budget.get_or_insert_with(|| PageBudget::new(method)).count_page(updates)?;
                }
                Some((Some(next), false)) => {
                    version = next;
                    budget = None;
                    sleep(PAUSE).await;
                }
                None => {
                    budget = None;
                    // A server may end the wait early, and must not make this loop spin.
                    sleep(Duration::from_secs(1).saturating_sub(started.elapsed())).await;
                }
            }
        }
    }

    /// Keeps the watch up until the task is aborted.
    pub(super) async fn run(&self, login: &Login<Client>) {
        let vcenter = &*login.api().authority;
        let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(5));
        let mut logged = RepeatFilter::default();
        // A collector and a view that a failed watch left in the session.
        let mut leftovers: Vec<Call> = Vec::new();
        loop {
            let trouble = match login.session().await {
                Err(trouble) => Some(trouble),
                Ok(session) => {
                    let started = Instant::now();
                    let on_reply = || {
                        if !logged.is_empty() {
                            logged.clear();
                            tracing::info!(vcenter, "watching VMs again");
                        }
                    };
                    let error = tokio::select! {
                        Err(error) = self.watch_in(&session, &mut leftovers, on_reply) => Some(error),
                        () = session.until_expired() => None,
                    };
                    self.reset();
                    if started.elapsed() > Duration::from_secs(10) {
                        backoff.reset();
                    }
                    if session.has_expired() {
                        login.expired(&session);
                        leftovers.clear();
                    }
                    error.filter(|_| !session.has_expired()).map(Trouble::from)
                }
            };
            if let Some(trouble) = trouble
                && logged.is_change(trouble.to_string())
            {
                tracing::warn!(vcenter, "cannot watch VMs, and will keep trying: {trouble}");
            }
            sleep(backoff.next_delay()).await;
        }
    }

    async fn watch_in(
        &self,
        session: &Session,
        leftovers: &mut Vec<Call>,
        on_reply: impl FnMut(),
    ) -> Result<Infallible, Error> {
        while let Some(destroy) = leftovers.last() {
            // A fault means that it is gone already.
            if let Err(error @ Error::Other(_)) = session.references(destroy.clone()).await {
                return Err(error);
            }
            leftovers.pop();
        }
        let view = session.create(Call::new("CreateListView", &session.services.view_manager)).await?;
        leftovers.push(Call::new("DestroyView", &view));
        let collector =
            session.create(Call::new("CreatePropertyCollector", &session.services.property_collector)).await?;
        leftovers.push(Call::new("DestroyPropertyCollector", &collector));
        session.create(Call::create_filter(&collector, &Spec::view(&view, "VirtualMachine", &WATCHED))).await?;
        tokio::select! {
            failure = self.keep_members(session, &view) => failure,
            failure = self.poll(session, &collector, on_reply) => failure,
        }
    }
}
