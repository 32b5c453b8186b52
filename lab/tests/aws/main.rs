//! The built binary on AWS: against moto wherever moto can show the behaviour, and otherwise against the fake EC2.
//!
//! needs: kubernetes, moto

mod explain;
mod fake;
mod from_files;
mod moto;
mod sso;

use mooring_lab::fake::FakeServer;
use mooring_lab::wait;

const QUICK_REFRESH: &str = "--node-status-update-frequency=1s";

/// Waits until the controller has read the cloud several times more, so that it has acted on what it saw.
async fn more_reads(server: &FakeServer) {
    let enough = server.calls() + 3;
    wait::until("more reads of the cloud", async || server.calls() >= enough).await;
}
