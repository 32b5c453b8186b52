//! What the provider keeps between lookups: its vCenters, and the VM of each Node.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use mooring_cloud::{Context, lock};
use mooring_input::Diagnostic;
use tokio::task::AbortHandle;

use super::identity::Identity;
use crate::config::Config;
use crate::reading::Reading;
use crate::uuid::Uuid;
use crate::vcenter::VCenter;

pub(crate) struct VSphere {
    pub(super) vcenters: Vec<Arc<VCenter>>,
    pub(super) allows_deletion: bool,
    /// By Node name.
    pub(super) bindings: Mutex<HashMap<Arc<str>, Binding>>,
    /// Started by the first lookup, so that a standby replica holds no session.
    pub(super) watchers: OnceLock<Vec<AbortHandle>>,
}

/// The VM that a Node was last found on.
#[derive(Clone)]
pub(super) struct Binding {
    pub(super) vcenter: usize,
    pub(super) id: Arc<str>,
    /// Kept here, since vCenter forgets it while the VM is inaccessible.
    pub(super) uuid: Uuid,
    /// What the Node said of its VM at the time.
    pub(super) identity: Identity,
    pub(super) searched_at: Instant,
}

impl VSphere {
    pub fn new(context: &Context, config: Config) -> Result<Self, Diagnostic> {
        let lockout = Arc::default();
        let vcenter = |own| VCenter::new(context, own, &config.categories, &lockout).map(Arc::new);
        Ok(Self {
            vcenters: config.vcenters.into_iter().map(vcenter).collect::<Result<_, _>>()?,
            allows_deletion: config.allows_deletion,
            bindings: Mutex::default(),
            watchers: OnceLock::new(),
        })
    }

    pub(super) fn bind(&self, node: &str, identity: Identity, vcenter: usize, reading: &Reading, uuid: Uuid) {
        let mut bindings = lock(&self.bindings);
        let new = Binding { vcenter, id: reading.id.clone(), uuid, identity, searched_at: Instant::now() };
        match bindings.get_mut(node) {
            Some(old) if (old.vcenter, &old.id) == (vcenter, &new.id) => *old = new,
            old => {
                if let Some(old) = old {
                    self.vcenters[old.vcenter].watch.remove(node, &old.id);
                }
                let node = Arc::from(node);
                self.vcenters[vcenter].watch.add(&node, reading);
                bindings.insert(node, new);
            }
        }
    }

    pub(super) fn stop_watching(&self) {
        self.watchers.get_or_init(Vec::new).iter().for_each(AbortHandle::abort);
        self.vcenters.iter().for_each(|vcenter| vcenter.watch.reset());
    }
}

impl Drop for VSphere {
    fn drop(&mut self) {
        self.stop_watching();
    }
}
