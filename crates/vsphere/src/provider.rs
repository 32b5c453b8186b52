//! Which VM is a Node's, across all vCenters, and what may be concluded when there is none.

pub(crate) mod identity;
mod lookup;
mod state;

use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use mooring_cloud::{Answer, Need, NodeQuery, Provider, TakeAnswer, gather_answers, lock};

pub(crate) use self::state::VSphere;

/// Short, since the next leader waits for this process to end.
const LOGOUT_TIMEOUT: Duration = Duration::from_secs(2);

#[async_trait]
impl Provider for VSphere {
    fn owns(&self, node: &NodeQuery) -> bool {
        identity::is_ours(node)
    }

    async fn lookup(&self, nodes: &[NodeQuery], need: Need) -> Vec<Answer> {
        gather_answers(self, nodes, need).await
    }

    async fn lookup_each(&self, nodes: &[NodeQuery], need: Need, take: &TakeAnswer<'_>) {
        self.watchers.get_or_init(|| {
            let watched = self.vcenters.iter().filter(|vcenter| vcenter.watch.is_wanted());
            watched.map(|vcenter| tokio::spawn(vcenter.clone().keep_watching()).abort_handle()).collect()
        });
        self.answer(nodes, need, take).await;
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
