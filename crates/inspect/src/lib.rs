//! Internal to Mooring, with no stable interface: the rules of audit, explain and node-ip.
//!
//! Nothing here does I/O or reads a clock. The caller fills a [`Snapshot`] from a cluster or from saved files, with each
//! Node's age as of the time that it chooses, and prints the typed result.
//!
//! ```text
//! cluster and cloud ─┐             ┌─▶ audit   ─▶ findings, each with its fix
//!                    ├─▶ Snapshot ─┼─▶ overview ─▶ each Node's pool, zone and networks
//! saved files ───────┘             └─▶ explain ─▶ a decision, and notes on it
//! this host's interfaces ────────────▶ node_ip ─▶ the value for kubelet's --node-ip
//! ```

mod absence;
pub mod audit;
mod decisions;
pub mod explain;
pub mod node_ip;
pub mod overview;
pub mod snapshot;
pub mod words;

pub use absence::{Absence, MissingMachineFix};
pub use snapshot::Snapshot;
