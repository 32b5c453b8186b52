//! The certificate of listeners that terminate TLS.
//!
//! To turn TLS on, the old listener must go before the new one can be made, and only that create tells whether Octavia takes the
//! certificate. So a spare listener, which is switched off, tries it first.

use super::blueprint::Blueprint;
use super::planner::Planner;
use crate::change::Write;
use crate::model::{Listener, ListenerSettings, LoadBalancer};

impl Planner<'_> {
    /// Whether Octavia has taken this goal's certificate, if it has one.
    pub(super) fn is_certificate_proven(&self, goal: &Listener) -> bool {
        let wanted = &goal.settings.default_tls_container_ref;
        let has_it = |listener: &Listener| listener.settings.default_tls_container_ref == *wanted;
        wanted.is_none() || self.observed.listeners.iter().any(has_it)
    }

    /// Whether this is the spare listener, and an old one is yet to go.
    pub(super) fn is_still_proof(&self, spare: &Listener, blueprint: &Blueprint) -> bool {
        let certificate = &spare.settings.default_tls_container_ref;
        let awaits_it = |goal: &Listener| {
            let is_old =
                |old: &Listener| old.socket() == goal.socket() && old.protocol != goal.protocol && self.may_change(old);
            goal.settings.default_tls_container_ref == *certificate && self.observed.listeners.iter().any(is_old)
        };
        certificate.is_some() && blueprint.listeners.iter().any(awaits_it)
    }

    /// It is a write of its own, so that a certificate that Octavia refuses holds up no other edit.
    pub(super) fn renew_certificate(&mut self, listener: &Listener, goal: &Listener) {
        let wanted = goal.settings.default_tls_container_ref.clone();
        if wanted.is_some() && wanted != listener.settings.default_tls_container_ref {
            let settings = ListenerSettings { default_tls_container_ref: wanted, ..ListenerSettings::default() };
            let summary = format!("change the certificate for {}", goal.socket());
            self.push(Write::UpdateListener { id: listener.id.clone(), settings }, summary);
        }
    }

    pub(super) fn try_certificate(&mut self, balancer: &LoadBalancer, goal: &Listener, blueprint: &Blueprint) {
        let taken = || self.observed.listeners.iter().chain(&blueprint.listeners);
        let is_free = |port: &u16| taken().all(|listener| listener.protocol_port != *port);
        let Some(protocol_port) = (1..=u16::MAX).rev().find(is_free) else { return };
        let ListenerSettings { default_tls_container_ref, tags, .. } = goal.settings.clone();
        let listener = Box::new(Listener {
            name: self.wanted.names.child("listener", protocol_port.into()),
            protocol: goal.protocol.clone(),
            protocol_port,
            admin_state_up: Some(false),
            settings: ListenerSettings { default_tls_container_ref, tags, ..ListenerSettings::default() },
            ..Listener::default()
        });
        let write = Write::CreateListener { balancer: balancer.id.clone(), listener };
        self.push(write, "try the certificate on a spare listener");
    }
}
