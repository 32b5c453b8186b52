//! Which VM is a Node's, across all vCenters, and what may be concluded when there is none.

mod identity;
mod lookup;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::future::join_all;
use mooring_cloud::{Answer, Context, Need, NodeQuery, Provider};
use mooring_input::Diagnostic;
use tokio::task::AbortHandle;

use self::identity::Identity;
use crate::config::Config;
use crate::lock;
use crate::uuid::Uuid;
use crate::vcenter::{Reading, VCenter};

/// Short, since the next leader waits for this process to end.
const LOGOUT_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct VSphere {
    vcenters: Vec<Arc<VCenter>>,
    allows_deletion: bool,
    /// By Node name.
    bindings: Mutex<HashMap<Arc<str>, Binding>>,
    /// Started by the first lookup, so that a standby replica holds no session.
    watchers: OnceLock<Vec<AbortHandle>>,
}

/// The VM that a Node was last found on.
#[derive(Clone)]
struct Binding {
    vcenter: usize,
    id: Arc<str>,
    /// Kept here, since vCenter forgets it while the VM is inaccessible.
    uuid: Uuid,
    /// What the Node said of its VM at the time.
    identity: Identity,
    searched_at: Instant,
}

impl VSphere {
    pub fn new(context: &Context, config: Config) -> Result<Self, Diagnostic> {
        let rejections = Arc::default();
        let vcenter = |own| VCenter::new(context, own, &config.categories, &rejections).map(Arc::new);
        Ok(Self {
            vcenters: config.vcenters.into_iter().map(vcenter).collect::<Result<_, _>>()?,
            allows_deletion: config.allows_deletion,
            bindings: Mutex::default(),
            watchers: OnceLock::new(),
        })
    }

    fn bind(&self, node: &str, identity: Identity, vcenter: usize, reading: &Reading, uuid: Uuid) {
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

    fn stop_watching(&self) {
        self.watchers.get_or_init(Vec::new).iter().for_each(AbortHandle::abort);
        self.vcenters.iter().for_each(|vcenter| vcenter.watch.reset());
    }
}

#[async_trait]
impl Provider for VSphere {
    fn owns(&self, node: &NodeQuery) -> bool {
        identity::is_ours(node)
    }

    async fn lookup(&self, nodes: &[NodeQuery], need: Need) -> Vec<Answer> {
        self.watchers.get_or_init(|| {
            let watched = self.vcenters.iter().filter(|vcenter| vcenter.watch.is_wanted());
            watched.map(|vcenter| tokio::spawn(vcenter.clone().keep_watching()).abort_handle()).collect()
        });
        self.answer(nodes, need).await
    }

    fn allows_deletion(&self) -> bool {
        self.allows_deletion
    }

    fn forget(&self, node: &str) {
        let mut bindings = lock(&self.bindings);
        if let Some(binding) = bindings.remove(node) {
            self.vcenters[binding.vcenter].watch.remove(node, &binding.id);
        }
    }

    async fn close(&self) {
        self.stop_watching();
        let logouts = join_all(self.vcenters.iter().map(|vcenter| vcenter.close()));
        if tokio::time::timeout(LOGOUT_TIMEOUT, logouts).await.is_err() {
            tracing::warn!("vCenter did not answer the logout in time, so the session stays until it expires");
        }
    }
}

impl Drop for VSphere {
    fn drop(&mut self) {
        self.stop_watching();
    }
}
