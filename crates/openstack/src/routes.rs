//! Routes to pods, on one Neutron router, and the allowed address pairs that let their packets through.

mod read;
mod write;

use async_trait::async_trait;
use mooring_cloud::routes::{Host, NextHop, Routes, Survey, Write};
use mooring_cloud::{Refusal, Trouble};
use tokio::sync::OnceCell;

use crate::api::Session;

/// Neutron refuses a body of over 112 kB by default, and an IPv6 route takes up to 120 bytes.
const ROUTES_PER_CALL: usize = 500;

pub(crate) struct Router {
    session: Session,
    id: String,
    /// Whether Neutron has the extension `extraroute-atomic`.
    is_atomic: OnceCell<bool>,
}

impl Router {
    pub fn new(session: Session, id: String) -> Self {
        Self { session, id, is_atomic: OnceCell::new() }
    }
}

#[async_trait]
impl Routes for Router {
    async fn read(&self, provider_ids: &[String]) -> Result<Survey, Trouble> {
        let (table, hosts) = futures::try_join!(self.table(), self.servers(provider_ids))?;
        Ok(Survey { tables: vec![table], hosts })
    }

    async fn hosts_behind(&self, hops: &[NextHop]) -> Result<Vec<Host>, Trouble> {
        self.holders_of(hops).await
    }

    fn routes_per_write(&self) -> usize {
        ROUTES_PER_CALL
    }

    async fn write(&self, writes: &[Write]) -> Result<(), Refusal> {
        self.apply(writes).await
    }
}
