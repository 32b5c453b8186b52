//! Finds the Leases that a controller may lead on.

use std::fmt;

use mooring_inspect::snapshot::Reading;
use mooring_k8s::{Cluster, LeaseRecord};

use crate::live::lacking;

pub const STOCK_LEASE: &str = "kube-system/cloud-controller-manager";

/// The value of `--lease`.
#[derive(Clone)]
pub struct LeaseName {
    namespace: String,
    name: String,
}

impl LeaseName {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (namespace, name) = text.trim().split_once('/').unwrap_or(("kube-system", text.trim()));
        if [namespace, name].iter().any(|part| matches!(*part, "" | "." | "..")) {
            return Err("write NAME or NAMESPACE/NAME");
        }
        Ok(Self { namespace: namespace.to_owned(), name: name.to_owned() })
    }
}

impl fmt::Display for LeaseName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The named Lease. Otherwise each that Mooring has published on, and the stock controller's.
pub async fn read(cluster: &Cluster, named: Option<&LeaseName>) -> Reading<Vec<LeaseRecord>> {
    if let Some(named) = named {
        return Ok(vec![read_one(cluster, named).await?.ok_or("there is no such Lease")?]);
    }
    let stock_name = LeaseName::parse(STOCK_LEASE)?;
    match tokio::join!(cluster.published_leases(), read_one(cluster, &stock_name)) {
        (Ok(mut leases), stock) => {
            leases.extend(stock.ok().flatten().filter(|stock| leases.iter().all(|lease| lease.key != stock.key)));
            Ok(leases)
        }
        // The stock roles may get this one Lease, and list none.
        (Err(_), Ok(Some(stock))) => Ok(vec![stock]),
        (Err(error), _) => Err(lacking("list leases", &error)),
    }
}

async fn read_one(cluster: &Cluster, lease: &LeaseName) -> Reading<Option<LeaseRecord>> {
    cluster.lease(&lease.namespace, &lease.name).await.map_err(|error| lacking("get leases", &error))
}
