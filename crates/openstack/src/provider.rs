use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use mooring_cloud::{Answer, Need, NodeQuery, Provider, Trouble, TroubleKind};

use crate::ProviderId;
use crate::api::Session;
use crate::describe::{Describer, Located};
use crate::locate::{Outcome, locate};
use crate::machine::Site;
use crate::nova::Nova;
use crate::server::Status;

/// For each lookup. OpenStack's services run few workers, and other tenants share them.
pub(crate) const CONCURRENT_CALLS: usize = 8;

pub(crate) struct OpenStack {
    session: Session,
    nova: Nova,
    site: Site,
}

impl OpenStack {
    pub fn new(session: Session, site: Site) -> Self {
        Self { nova: Nova::new(session.clone()), session, site }
    }
}

#[async_trait]
impl Provider for OpenStack {
    fn owns(&self, node: &NodeQuery) -> bool {
        let provider_id = node.provider_id.as_deref().filter(|id| !id.is_empty());
        provider_id.is_none_or(|id| ProviderId::is_of_region(id, self.site.region.as_deref()))
    }

    async fn lookup(&self, nodes: &[NodeQuery], need: Need) -> Vec<Answer> {
        let outcomes = locate(&self.nova, nodes, self.site.region.as_deref(), need).await;
        let mut located = Vec::new();
        let answer = |(index, outcome)| match outcome {
            Outcome::Failed(trouble) => Answer::Unknown(trouble),
            Outcome::Missing => Answer::NotFound,
            Outcome::Found(server) if server.status == Status::Deleted => Answer::Gone,
            Outcome::Found(mut server) if need == Need::Existence => {
                server.attachments.clear();
                self.site.machine_without_ports(*server).into()
            }
            Outcome::Found(server) => {
                let unreadable = server.unreadable();
                if unreadable.is_none() {
                    located.push(Located { index, server, wants_labels: nodes[index].wants_labels });
                }
                // A readable server's answer is replaced below.
                Answer::Unknown(Trouble::new(TroubleKind::MachineUnreadable, unreadable.unwrap_or_default()))
            }
        };
        let mut answers: Vec<Answer> = outcomes.into_iter().enumerate().map(answer).collect();
        Describer::new(&self.session, &self.nova, &self.site).describe(located, &mut answers).await;
        answers
    }
}

/// Ends a run of calls early once several in a row have failed, so that an outage costs one timeout, not thousands.
#[derive(Default)]
pub(crate) struct Breaker(Mutex<Option<(usize, Trouble)>>);

impl Breaker {
    pub async fn guard<T>(&self, call: impl Future<Output = Result<T, Trouble>>) -> Result<T, Trouble> {
        if let Some((CONCURRENT_CALLS.., trouble)) = &*self.failures() {
            return Err(trouble.clone());
        }
        let result = call.await;
        let mut failures = self.failures();
        let before = failures.as_ref().map_or(0, |(count, _)| *count);
        *failures = result.as_ref().err().map(|trouble| (before + 1, trouble.clone()));
        result
    }

    fn failures(&self) -> MutexGuard<'_, Option<(usize, Trouble)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
