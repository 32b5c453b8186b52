use async_trait::async_trait;
use mooring_cloud::{Answer, Need, NodeQuery, Provider, TakeAnswer, Trouble, TroubleKind, gather_answers};
use mooring_core::label_value;

use crate::ProviderId;
use crate::api::Session;
use crate::describe::Describer;
use crate::empty_cache::EmptyCaches;
use crate::locate::{History, Outcome, locate};
use crate::machine::Site;
use crate::neutron::Neutron;
use crate::nova::Nova;
use crate::server::{Server, Status};

pub(crate) struct OpenStack {
    session: Session,
    history: History,
    nova: Nova,
    neutron: Neutron,
    site: Site,
    empty_caches: EmptyCaches,
}

impl OpenStack {
    pub fn new(session: Session, site: Site) -> Self {
        Self {
            nova: Nova::new(session.clone()),
            neutron: Neutron::new(session.clone()),
            session,
            site,
            history: History::default(),
            empty_caches: EmptyCaches::default(),
        }
    }
}

#[async_trait]
impl Provider for OpenStack {
    fn owns(&self, node: &NodeQuery) -> bool {
        let provider_id = node.provider_id.as_deref().filter(|id| !id.is_empty());
        provider_id.is_none_or(|id| ProviderId::is_of_region(id, self.site.region.as_deref()))
    }

    async fn lookup(&self, nodes: &[NodeQuery], need: Need) -> Vec<Answer> {
        gather_answers(self, nodes, need).await
    }

    async fn lookup_each(&self, nodes: &[NodeQuery], need: Need, take: &TakeAnswer<'_>) {
        let outcomes = locate(&self.nova, &self.history, nodes, self.site.region.as_deref(), need).await;
        let mut located = Vec::new();
        for (index, outcome) in outcomes.into_iter().enumerate() {
            let answer = match outcome {
                Outcome::Failed(trouble) => Answer::Unknown(trouble),
                Outcome::Missing => Answer::NotFound,
                Outcome::Found(server) if server.status == Status::Deleted => Answer::Gone,
                Outcome::Found(server) if need == Need::Existence => {
                    let server = Server { attachments: Vec::new(), ..server.unpack() };
                    self.site.machine_without_ports(server).into()
                }
                Outcome::Found(server) if server.status == Status::Build => {
                    let message = format!("server {} is still being built", server.unpack().title());
                    Answer::Unknown(Trouble::new(TroubleKind::MachineUnreadable, message))
                }
                Outcome::Found(server) => {
                    located.push((index, server));
                    continue;
                }
            };
            take(index, answer);
        }
        let describer = Describer::new(&self.nova, &self.neutron, &self.site, &self.empty_caches, nodes);
        describer.describe(located, take).await;
    }

    fn region(&self) -> Option<String> {
        self.session.region_in_use().map(|region| label_value(&region))
    }

    fn forget(&self, node: &str) {
        self.empty_caches.forget(node);
    }
}
