//! Grey faults, which nobody notices and mends. So the fleet must converge while one lasts.

use std::time::Duration;

use anyhow::Result;

use super::Trial;
use super::replicas::CONVERGE_TIMEOUT;
use super::replicas::Lease;
use crate::fake::{Fault, Rule};
use crate::{ApiRelay, HungWebhook, NODES};

/// Longer than a brief Lease, so that a write must outlast the term in which it began.
const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(7);
/// Longer than a refresh, so that the controller has planned again before the write lands.
const WRITE_DELAY: Duration = Duration::from_millis(1500);
/// Shorter than the timeouts of an ordinary watch, which would end the silence without the controller noticing it.
const SILENCE_LIMIT: Duration = Duration::from_secs(75);

#[derive(Clone, Copy, Debug)]
pub(super) enum GreyFault {
    /// One machine's record cannot be read. Its Node is not Ready, so a false absence would delete it.
    OddRecord,
    SilentConnection,
    SlowWebhook,
    /// Writes to Nodes are answered with 504, and land afterwards.
    LateWrite,
}

impl GreyFault {
    pub const ALL: [Self; 4] = [Self::OddRecord, Self::SilentConnection, Self::SlowWebhook, Self::LateWrite];

    /// Changes the fleet under the fault and waits for convergence. Gives the number of times that the fault struck.
    pub async fn run(self, trial: &mut Trial, changes: usize, seed: u64) -> Result<usize> {
        trial.journal.note(format_args!("{self:?} begins"));
        let struck = match self {
            Self::OddRecord => odd_record(trial, changes).await?,
            Self::SilentConnection => silent_connection(trial, changes).await?,
            Self::SlowWebhook => slow_webhook(trial, changes).await?,
            Self::LateWrite => late_write(trial, changes, seed).await?,
        };
        trial.journal.note(format_args!("{self:?} ends, having struck {struck} times"));
        Ok(struck)
    }
}

async fn odd_record(trial: &mut Trial, changes: usize) -> Result<usize> {
    let machine = trial.first_machine();
    trial.cloud().spoil_record(&machine, true);
    stir_and_converge(trial, changes, CONVERGE_TIMEOUT).await?;
    trial.cloud().spoil_record(&machine, false);
    Ok(1)
}

async fn silent_connection(trial: &mut Trial, changes: usize) -> Result<usize> {
    let relay = ApiRelay::start(trial.scope()).await;
    // A leader that lost its Lease would restart, and get new connections that way.
    trial.replace_replicas(Lease::Long, trial.launch().via_relay(&relay)).await;
    // Once a new Node is initialised, the leader's watch is open.
    trial.fleet.join().await?;
    trial.converge(CONVERGE_TIMEOUT).await?;

    let silenced = relay.connections();
    relay.silence_open_connections();
    stir_and_converge(trial, changes, SILENCE_LIMIT).await?;
    trial.replace_replicas(Lease::Brief, trial.launch()).await;
    Ok(silenced)
}

/// Nodes only join, since the webhook would hold up the fleet's own updates too.
async fn slow_webhook(trial: &mut Trial, changes: usize) -> Result<usize> {
    let webhook = HungWebhook::install(trial.scope(), WEBHOOK_TIMEOUT, &trial.scope().selector()).await;
    for _ in 0..changes {
        trial.fleet.join().await?;
    }
    trial.converge(CONVERGE_TIMEOUT).await?;
    let reviews = webhook.reviews();
    webhook.remove().await;
    Ok(reviews)
}

async fn late_write(trial: &mut Trial, changes: usize, seed: u64) -> Result<usize> {
    let proxy = trial.scope().proxy().await;
    let late = |method: &str| Rule::new(Fault::LandsLate(WRITE_DELAY)).on(method, NODES);
    let rules = [late("PATCH").times(1), late("PATCH").probability(0.4, seed), late("DELETE").probability(0.4, seed)];
    let rules = rules.map(|rule| proxy.inject(rule));
    trial.replace_replicas(Lease::Brief, trial.launch().via(&proxy)).await;
    stir_and_converge(trial, changes, CONVERGE_TIMEOUT).await?;
    trial.replace_replicas(Lease::Brief, trial.launch()).await;
    Ok(rules.iter().map(|rule| rule.hits()).sum())
}

async fn stir_and_converge(trial: &mut Trial, changes: usize, timeout: Duration) -> Result<()> {
    trial.fleet.stir(changes).await?;
    trial.fleet.calm().await?;
    // A new Node needs the watch, the cloud and a write, whatever else was drawn.
    trial.fleet.join().await?;
    trial.converge(timeout).await.map(drop)
}
