//! Completes located servers with their ports, networks and instance types.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use mooring_cloud::{Answer, Breaker, NodeQuery, TakeAnswer, Trouble};
use mooring_core::Machine;
use tokio::sync::Mutex;

use crate::empty_cache::EmptyCaches;
use crate::machine::{Site, Wiring};
use crate::neutron::networks::Networks;
use crate::neutron::{IDS_PER_CALL, Listed, Neutron, Port, ServerPorts};
use crate::nova::Nova;
use crate::one_by_one::FAILURES_IN_A_ROW;
use crate::packed_server::PackedServer;
use crate::server::{Flavor, Server};

/// Each takes a connection, whose buffers grow to the size of its replies.
const CONCURRENT_BATCHES: usize = 4;

/// A server, and the place of its Node in the lookup.
struct Located {
    index: usize,
    server: Server,
}

type InstanceType = Result<Option<String>, Trouble>;

/// What Neutron says about a batch of servers.
struct Wired {
    /// For each server, in order.
    ports: Vec<ServerPorts>,
    /// A failure concerns only the servers that have some.
    subports: Result<Listed<Port>, Trouble>,
}

/// The state of one lookup. Nothing outlives it, so nothing is stale.
pub(crate) struct Describer<'a> {
    nova: &'a Nova,
    neutron: &'a Neutron,
    site: &'a Site,
    empty_caches: &'a EmptyCaches,
    nodes: &'a [NodeQuery],
    networks: Mutex<Networks>,
    instance_types: Mutex<HashMap<Flavor, InstanceType>>,
    neutron_breaker: Breaker,
    flavor_breaker: Breaker,
}

impl<'a> Describer<'a> {
    pub fn new(
        nova: &'a Nova,
        neutron: &'a Neutron,
        site: &'a Site,
        empty_caches: &'a EmptyCaches,
        nodes: &'a [NodeQuery],
    ) -> Self {
        Self {
            nova,
            neutron,
            site,
            empty_caches,
            nodes,
            networks: Mutex::default(),
            instance_types: Mutex::default(),
            neutron_breaker: Breaker::new(FAILURES_IN_A_ROW),
            flavor_breaker: Breaker::new(FAILURES_IN_A_ROW),
        }
    }

    /// Works in batches, so that only a few servers and their ports are in memory at their full size.
    pub async fn describe(&self, servers: Vec<(usize, PackedServer)>, take: &TakeAnswer<'_>) {
        let mut servers = servers.into_iter().map(unpack);
        let batches = std::iter::from_fn(move || {
            Some(servers.by_ref().take(IDS_PER_CALL).collect::<Vec<_>>()).filter(|batch| !batch.is_empty())
        });
        let mut results = stream::iter(batches).map(|batch| self.batch(batch)).buffer_unordered(CONCURRENT_BATCHES);
        while let Some(batch) = results.next().await {
            batch.into_iter().for_each(|(index, answer)| take(index, answer));
        }
    }

    async fn batch(&self, batch: Vec<Located>) -> Vec<(usize, Answer)> {
        let (wired, instance_types) =
            futures::join!(self.neutron_breaker.guard(self.wire(&batch)), self.instance_types(&batch));
        let wired = match wired {
            Ok(wired) => wired,
            Err(trouble) => return batch.iter().map(|each| (each.index, Answer::Unknown(trouble.clone()))).collect(),
        };
        let networks = self.networks.lock().await;
        let subports = wired.subports.iter().flat_map(|listed| &listed.readable);
        let subports: HashMap<&str, &Port> = subports.map(|port| (port.id.as_str(), port)).collect();

        let mut answers = Vec::with_capacity(batch.len());
        for (place, (Located { index, server }, instance_type)) in batch.into_iter().zip(instance_types).enumerate() {
            let machine = match wired.wiring(place, &subports, &networks) {
                Ok(wiring) => self.machine(&self.nodes[index], server, wiring, instance_type),
                Err(trouble) if trouble.kind.is_cloud_wide() => Err(trouble),
                Err(trouble) => Err(trouble.in_context(&format!("server {}", server.title()))),
            };
            answers.push((index, machine.map_or_else(Answer::Unknown, Answer::from)));
        }
        answers
    }

    fn machine(
        &self,
        node: &NodeQuery,
        mut server: Server,
        wiring: Wiring<'_>,
        instance_type: InstanceType,
    ) -> Result<Machine, Trouble> {
        if server.lists_no_address() {
            let note = self.empty_caches.allow_ports(node, &server.title(), wiring.addressed_ports())?;
            server.notes.extend(note);
        } else {
            self.empty_caches.forget(&node.name);
        }
        Ok(Machine {
            labels_pending: instance_type.is_err(),
            instance_type: instance_type.unwrap_or_default(),
            ..self.site.machine(server, wiring)
        })
    }

    async fn wire(&self, batch: &[Located]) -> Result<Wired, Trouble> {
        let neutron = self.neutron;
        let servers: Vec<&str> = batch.iter().map(|each| each.server.id.as_str()).collect();
        let ports = neutron.ports_of(&servers).await?;
        let known: Vec<&Port> = ports.iter().flatten().flatten().map(Arc::as_ref).collect();
        let children = known.iter().flat_map(|port| &port.trunk_details.sub_ports);
        let children: Vec<&str> = children.map(|child| child.port_id.as_str()).collect();
        let subports = neutron.ports_by_id(&children).await;
        let known_subports = subports.as_ref().map(|listed| listed.readable.as_slice()).unwrap_or_default();
        self.networks.lock().await.learn(neutron, &known, known_subports).await?;
        Ok(Wired { ports, subports })
    }

    async fn instance_types(&self, batch: &[Located]) -> Vec<InstanceType> {
        let mut known = self.instance_types.lock().await;
        let mut types = Vec::with_capacity(batch.len());
        for Located { server, index } in batch {
            let wants_labels = self.nodes[*index].wants_labels;
            if wants_labels && !known.contains_key(&server.flavor) {
                let read = self.nova.instance_type(&server.id, &server.flavor);
                known.insert(server.flavor.clone(), self.flavor_breaker.guard(read).await);
            }
            types.push(if wants_labels { known[&server.flavor].clone() } else { Ok(None) });
        }
        types
    }
}

fn unpack((index, server): (usize, PackedServer)) -> Located {
    Located { index, server: server.unpack() }
}

impl Wired {
    /// The wiring of the server at this place in the batch, unless any part of it is unknown.
    fn wiring<'a>(
        &'a self,
        place: usize,
        subports: &'a HashMap<&'a str, &'a Port>,
        networks: &'a Networks,
    ) -> Result<Wiring<'a>, Trouble> {
        let ports = self.ports[place].as_ref().map_err(Trouble::clone)?;
        if let Some(trouble) = ports.iter().find_map(|port| networks.trouble_with(port)) {
            return Err(trouble.clone());
        }
        for child in ports.iter().flat_map(|port| &port.trunk_details.sub_ports) {
            let listed = self.subports.as_ref().map_err(Trouble::clone)?;
            let trouble = match subports.get(child.port_id.as_str()) {
                Some(port) => networks.trouble_with(port).cloned(),
                None => listed.trouble_with("subport", &child.port_id),
            };
            if let Some(trouble) = trouble {
                return Err(trouble);
            }
        }
        Ok(Wiring { ports: ports.iter().map(Arc::as_ref).collect(), subports, networks })
    }
}
