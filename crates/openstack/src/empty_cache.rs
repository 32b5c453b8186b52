//! When Neutron's ports stand in for the addresses of a server that has none in Nova.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use mooring_cloud::{NodeQuery, Trouble, TroubleKind, lock};
use tokio::time::Instant;

/// Nova refills its cache within seconds of an event from Neutron, or else not at all.
const WAIT: Duration = Duration::from_secs(60);

/// For each Node whose server has no addresses in Nova, the time from which its ports are used.
#[derive(Default)]
pub(crate) struct EmptyCaches(Mutex<HashMap<String, Instant>>);

impl EmptyCaches {
    /// Whether the `ports` that have addresses may be used now, and if so with what Warning. `server` names the server.
    pub fn allow_ports(&self, node: &NodeQuery, server: &str, ports: usize) -> Result<Option<String>, Trouble> {
        let wait = |why: String| Err(Trouble::new(TroubleKind::MachineUnreadable, why));
        if ports == 0 {
            return wait(format!("neither Nova nor Neutron lists an address for server {server}"));
        }
        let now = Instant::now();
        let mut times = lock(&self.0);
        let usable_from = times.entry(node.name.clone()).or_insert(now + WAIT);
        // One port needs no order. Only a new Node wants labels, and it has no floating IP to lose.
        if ports == 1 && node.wants_labels {
            *usable_from = now;
        }
        if now < *usable_from {
            return wait(format!(
                "Nova lists no addresses for server {server}, so its attach order and floating IPs are unknown. \
                 If that lasts for {WAIT:?}, the controller goes by Neutron's ports"
            ));
        }
        Ok((ports > 1).then(|| {
            format!(
                "Nova lists no addresses for server {server}, so its attach order is unknown and its ports rank by id. \
                 Fix: pin or prefer an address, or ask the cloud's operator to refresh the server's network info cache."
            )
        }))
    }

    pub fn forget(&self, node: &str) {
        lock(&self.0).remove(node);
    }
}
