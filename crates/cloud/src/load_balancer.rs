//! The contract of a cloud's load balancers.
//!
//! The service controller asks for a [`Plan`], which only reads. It then carries the plan out one change at a time
//! and asks again, until a plan has no changes. `explain`, `audit` and dry runs stop at the plan's [`Report`].

mod backend;
mod plan;
mod report;
mod service;

use std::sync::Arc;

use async_trait::async_trait;
use mooring_input::Diagnostic;

use crate::provider::{Trouble, TroubleKind};
pub use backend::{Backend, Wiring};
pub use plan::{Goal, Plan, Step, Upcoming};
pub use report::{Member, Notice, Orphan, Report};
pub use service::{Ingress, Port, Protocol, Service};

#[async_trait]
pub trait LoadBalancers: Send + Sync {
    /// Reads the Service's load balancer and works out what to change. It writes nothing.
    async fn plan(&self, service: &Service, goal: Goal, backends: &[Backend]) -> Result<Box<dyn Plan>, Trouble>;

    /// A plan for a person to read. Only this one need list the [members](Report::members).
    async fn preview(&self, service: &Service, goal: Goal, backends: &[Backend]) -> Result<Box<dyn Plan>, Trouble> {
        self.plan(service, goal, backends).await
    }

    /// The controller that the Service's annotations hand it to, if they do. It is then treated as one with a class.
    fn other_controller(&self, _service: &Service) -> Option<&'static str> {
        None
    }

    /// The load balancers that are named for this cluster, and for none of these Services. It writes nothing.
    async fn orphans(&self, cluster: &str, services: &[Service]) -> Result<Vec<Orphan>, Trouble>;
}

/// Stands in for load balancers whose settings are at fault. It calls no cloud, and gives every Service the fault.
pub fn misconfigured(fault: &Diagnostic) -> Arc<dyn LoadBalancers> {
    let message = format!("the cloud config has a fault, so nothing is changed: {fault}");
    Arc::new(Misconfigured(Trouble::new(TroubleKind::Denied, message)))
}

struct Misconfigured(Trouble);

#[async_trait]
impl LoadBalancers for Misconfigured {
    async fn plan(&self, _: &Service, _: Goal, _: &[Backend]) -> Result<Box<dyn Plan>, Trouble> {
        Err(self.0.clone())
    }

    async fn orphans(&self, _: &str, _: &[Service]) -> Result<Vec<Orphan>, Trouble> {
        Err(self.0.clone())
    }
}
