//! One pass over every VM of a vCenter. It finds many Nodes' VMs in a few calls, and it sees the VMs that vCenter's
//! search index leaves out because they are inaccessible.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use mooring_cloud::digest;

use tokio::sync::Mutex;

use super::key::Key;
use super::scope::Scope;
use crate::uuid::Uuid;
use crate::vim::{self, Element, Error, Ref, Session};
use crate::vm::properties::{CONNECTION, HOST_NAME, UUID};

/// A census is dropped after this long, so that nothing is kept for VMs that are no Nodes.
const LIFETIME: Duration = Duration::from_secs(60);

/// It holds digests, about 25 bytes a VM, so what it offers must be read and checked.
pub(super) struct Census {
    pub started: Instant,
    /// The digest of a key and where its VM's id starts in `ids`, sorted.
    entries: Vec<(u32, u32)>,
    /// Each is followed by a line break.
    ids: String,
    /// VMs that vCenter can neither read nor tell the UUID of. Any Node's VM may be among them.
    pub unidentified: Vec<Arc<str>>,
}

#[derive(Default)]
pub(super) struct Latest {
    slot: Arc<Mutex<Option<Arc<Census>>>>,
    /// How many VMs the last one counted.
    size: AtomicUsize,
}

impl Latest {
    pub fn last_size(&self) -> usize {
        self.size.load(Ordering::Relaxed)
    }

    /// A census that is recent, and started after `since` if that is given. Callers that wait together share one.
    pub async fn get(&self, session: &Session, scope: &Scope, since: Option<Instant>) -> Result<Arc<Census>, Error> {
        let mut latest = self.slot.lock().await;
        if let Some(census) = latest.take().filter(|census| since.is_none_or(|since| census.started >= since)) {
            return Ok(latest.insert(census).clone());
        }
        let census = latest.insert(Arc::new(Census::take(session, scope).await?)).clone();
        self.size.store(census.ids.lines().count(), Ordering::Relaxed);
        let (slot, started) = (Arc::downgrade(&self.slot), census.started);
        tokio::spawn(async move {
            tokio::time::sleep(LIFETIME).await;
            slot.upgrade()?.lock().await.take_if(|census| census.started == started)
        });
        Ok(census)
    }
}

impl Census {
    async fn take(session: &Session, scope: &Scope) -> Result<Self, Error> {
        let mut census =
            Self { started: Instant::now(), entries: Vec::new(), ids: String::new(), unidentified: Vec::new() };
        for place in &scope.places {
            let container = place.as_ref().unwrap_or(&session.services.root_folder);
            let visit = |vm, object: Element<'_>| census.add(&vm, object);
            session.walk(container, "VirtualMachine", &[UUID, HOST_NAME, CONNECTION], visit).await?;
        }
        census.entries.sort_unstable();
        Ok(census)
    }

    fn add(&mut self, vm: &Ref, object: Element<'_>) {
        let mut identified_or_readable = false;
        let mut uuid_is_unreadable = object.is_cut_short() || vim::missing(object).any(|(path, _)| path == UUID);
        for (path, value) in vim::properties(object) {
            let text = value.text();
            let key = match &*path {
                UUID => Uuid::parse(&text).map(Key::uuid),
                HOST_NAME if !text.is_empty() => Some(Key::name(&text)),
                _ => None,
            };
            identified_or_readable |= matches!(key, Some(Key::Uuid(_))) || (path == CONNECTION && text == "connected");
            uuid_is_unreadable |= path == UUID && !text.is_empty() && key.is_none();
            self.entries.extend(key.map(|key| (digest(key) as u32, self.ids.len() as u32)));
        }
        self.ids.extend([&vm.id, "\n"]);
        if !identified_or_readable || uuid_is_unreadable {
            self.unidentified.push(vm.id.as_str().into());
        }
    }

    /// The ids of the VMs that may have this UUID or name.
    pub fn candidates(&self, key: &Key) -> Vec<Arc<str>> {
        let wanted = digest(key) as u32;
        let from = self.entries.partition_point(|&(digest, _)| digest < wanted);
        let entries = self.entries[from..].iter().take_while(|&&(digest, _)| digest == wanted);
        entries.filter_map(|&(_, start)| self.ids.get(start as usize..)?.lines().next()).map(Arc::from).collect()
    }
}
