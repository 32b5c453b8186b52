//! Starts a task for each action that takes time, and collects the results.

use std::collections::BTreeMap;
use std::sync::Arc;

use mooring_cloud::Connection;
use mooring_k8s::Cluster;
use mooring_k8s::events::Events;
use tokio::task::{AbortHandle, JoinSet};

use super::executor::{Executor, not_configured};
use super::{lookup, probe, writer};
use crate::action::{Account, Action, ReadId, Reply, Request};
use crate::engine::Input;
use crate::metrics::ControllerMetrics;

/// Dropping it ends all its tasks.
pub(super) struct Dispatcher {
    clients: BTreeMap<Account, Client>,
    executor: Arc<Executor>,
    tasks: JoinSet<Input>,
    reads: BTreeMap<ReadId, AbortHandle>,
    _event_posters: JoinSet<()>,
}

/// The API server as one account sees it.
struct Client {
    cluster: Cluster,
    events: Events,
}

impl Dispatcher {
    /// Without `uses_accounts`, every call is made as the process's own account.
    pub fn new(
        cluster: &Cluster,
        accounts: impl Iterator<Item = Account>,
        uses_accounts: bool,
        metrics: Arc<ControllerMetrics>,
    ) -> Self {
        let mut clients = BTreeMap::new();
        let mut event_posters = JoinSet::new();
        for account in accounts {
            clients.entry(account).or_insert_with(|| {
                let cluster = if uses_accounts { cluster.as_account(account) } else { cluster.clone() };
                let (events, sink) = Events::new(cluster.clone());
                event_posters.spawn(sink.run());
                Client { cluster, events }
            });
        }
        Self {
            clients,
            executor: Arc::new(Executor::new(cluster.clone(), metrics)),
            tasks: JoinSet::new(),
            reads: BTreeMap::new(),
            _event_posters: event_posters,
        }
    }

    pub fn start(&mut self, action: Action, cloud: &Connection) {
        match action {
            Action::RecordEvent { account, subject, severity, reason, message } => {
                self.clients[account].events.record(subject, severity, reason, message);
            }
            Action::EndWarnings { account, subject, ended } => {
                let events = &self.clients[account].events;
                events.end_warnings(subject.component, &subject.uid, |reason| ended.contains(reason));
            }
            Action::Request { account, id, request } => {
                let cluster = self.clients[account].cluster.clone();
                let reply = answer(request, cluster, cloud.clone(), self.executor.clone());
                self.tasks.spawn(async move { Input::Reply(id, reply.await) });
            }
            Action::ReadMachines { id, queries, need, in_background } => {
                let answers = lookup::read(cloud.provider.clone(), queries, need, in_background);
                self.reads.insert(id, self.tasks.spawn(async move { Input::MachinesRead(id, answers.await) }));
            }
            Action::AbortRead(id) => {
                if let Some(read) = self.reads.remove(&id) {
                    read.abort();
                }
            }
            Action::ForgetMachine(node) => cloud.provider.forget(&node),
        }
    }

    /// The result of the next task to end. `None` if none runs.
    pub async fn finished(&mut self) -> Option<Input> {
        loop {
            match self.tasks.join_next().await? {
                Ok(input) => {
                    if let Input::MachinesRead(id, _) = &input {
                        self.reads.remove(id);
                    }
                    return Some(input);
                }
                Err(error) if error.is_cancelled() => {}
                // This ends the process, which is better than a controller that waits for a reply for ever.
                Err(error) => std::panic::resume_unwind(error.into_panic()),
            }
        }
    }
}

async fn answer(request: Request, cluster: Cluster, cloud: Connection, executor: Arc<Executor>) -> Reply {
    match request {
        Request::Patch(patches) => Reply::Patched(writer::patch(&cluster, patches).await),
        Request::DeleteNode(node) => Reply::Deleted(writer::delete_node(&cluster, &node).await),
        Request::GetNode(name) => Reply::Node(cluster.node(&name).await.map(Arc::new)),
        Request::Probe(request) => Reply::Probed(probe::find_bad_trade(request).await),
        Request::PlanLoadBalancer { service, goal, backends } => Reply::Planned(match cloud.load_balancers {
            Some(load_balancers) => load_balancers.plan(&service, goal, &backends).await,
            None => Err(not_configured()),
        }),
        Request::ChangeCloud(mut plan) => {
            let step = executor.advance(&mut *plan).await;
            Reply::CloudChanged { plan, step }
        }
        Request::ReadRoutes(provider_ids) => Reply::RoutesRead(match cloud.routes {
            Some(routes) => routes.read(&provider_ids).await,
            None => Err(not_configured()),
        }),
        Request::TraceHops(hops) => Reply::HopsTraced(match cloud.routes {
            Some(routes) => routes.hosts_behind(&hops).await,
            None => Err(not_configured()),
        }),
        Request::WriteCloud(write) => Reply::CloudWritten(executor.write(&write, &cloud).await),
    }
}
