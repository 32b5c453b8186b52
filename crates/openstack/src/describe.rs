//! Completes located servers with their ports, networks and instance types.

use std::collections::HashMap;

use futures::{StreamExt, stream};
use mooring_cloud::{Answer, Trouble};
use tokio::sync::Mutex;

use crate::api::Session;
use crate::machine::{Site, Wiring};
use crate::neutron::{self, IDS_PER_CALL, Networks, Port};
use crate::nova::Nova;
use crate::provider::{Breaker, CONCURRENT_CALLS};
use crate::server::{Flavor, Server};

/// A server, and the place of its Node in the lookup.
pub(crate) struct Located {
    pub index: usize,
    pub server: Box<Server>,
    pub wants_labels: bool,
}

type InstanceType = Result<Option<String>, Trouble>;

/// The state of one lookup. Nothing outlives it, so nothing is stale.
pub(crate) struct Describer<'a> {
    session: &'a Session,
    nova: &'a Nova,
    site: &'a Site,
    networks: Mutex<Networks>,
    instance_types: Mutex<HashMap<Flavor, InstanceType>>,
    breaker: Breaker,
}

impl<'a> Describer<'a> {
    pub fn new(session: &'a Session, nova: &'a Nova, site: &'a Site) -> Self {
        let (networks, instance_types, breaker) = Default::default();
        Self { session, nova, site, networks, instance_types, breaker }
    }

    /// Works in batches, so that the ports of only a few are in memory at once.
    pub async fn describe(&self, servers: Vec<Located>, answers: &mut [Answer]) {
        let mut servers = servers.into_iter();
        let batches = std::iter::from_fn(move || {
            Some(servers.by_ref().take(IDS_PER_CALL).collect::<Vec<_>>()).filter(|batch| !batch.is_empty())
        });
        let mut results = stream::iter(batches).map(|batch| self.batch(batch)).buffer_unordered(CONCURRENT_CALLS);
        while let Some(batch) = results.next().await {
            batch.into_iter().for_each(|(index, answer)| answers[index] = answer);
        }
    }

    async fn batch(&self, batch: Vec<Located>) -> Vec<(usize, Answer)> {
        let (wired, instance_types) =
            futures::join!(self.breaker.guard(self.wire(&batch)), self.instance_types(&batch));
        let (ports, subports) = match wired {
            Ok(wired) => wired,
            Err(trouble) => return batch.iter().map(|each| (each.index, Answer::Unknown(trouble.clone()))).collect(),
        };
        let mut by_server: HashMap<&str, Vec<&Port>> = HashMap::new();
        for port in &ports {
            by_server.entry(&port.device_id).or_default().push(port);
        }
        let networks = self.networks.lock().await;
        let subports_by_id = subports.iter().flatten().map(|port| (port.id.as_str(), port)).collect();
        let answer = |(Located { index, server, .. }, instance_type): (Located, InstanceType)| {
            let ports = by_server.get(server.id.as_str()).cloned().unwrap_or_default();
            if let Err(trouble) = &subports
                && ports.iter().any(|port| !port.trunk_details.sub_ports.is_empty())
            {
                return (index, Answer::Unknown(trouble.clone()));
            }
            let wiring = Wiring { ports, subports: &subports_by_id, networks: &networks };
            let mut machine = self.site.machine(*server, wiring);
            machine.labels_pending = instance_type.is_err();
            machine.instance_type = instance_type.unwrap_or_default();
            (index, machine.into())
        };
        batch.into_iter().zip(instance_types).map(answer).collect()
    }

    /// The ports, and their subports. A failure to read those concerns only the servers that have some.
    async fn wire(&self, batch: &[Located]) -> Result<(Vec<Port>, Result<Vec<Port>, Trouble>), Trouble> {
        let servers: Vec<&str> = batch.iter().map(|each| each.server.id.as_str()).collect();
        let ports = neutron::ports_of(self.session, &servers).await?;
        let children = ports.iter().flat_map(|port| &port.trunk_details.sub_ports);
        let children: Vec<&str> = children.map(|child| child.port_id.as_str()).collect();
        let subports = neutron::ports_by_id(self.session, &children).await;
        let all: Vec<&Port> = ports.iter().chain(subports.iter().flatten()).collect();
        self.networks.lock().await.learn(self.session, &all).await?;
        Ok((ports, subports))
    }

    async fn instance_types(&self, batch: &[Located]) -> Vec<InstanceType> {
        let mut known = self.instance_types.lock().await;
        let mut types = Vec::with_capacity(batch.len());
        for Located { server, wants_labels, .. } in batch {
            if *wants_labels && !known.contains_key(&server.flavor) {
                let instance_type = self.breaker.guard(self.nova.instance_type(&server.id, &server.flavor)).await;
                known.insert(server.flavor.clone(), instance_type);
            }
            types.push(if *wants_labels { known[&server.flavor].clone() } else { Ok(None) });
        }
        types
    }
}
