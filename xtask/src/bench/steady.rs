//! The initialised cluster: what a refresh costs, and how long one more Node waits while it is busy.

use std::convert::Infallible;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use http::Method;
use jiff::Timestamp;
use mooring_lab::{Api, Controller, Launch, NODES};
use serde_json::json;

use super::audit::{POLL, STALL_TIMEOUT};
use super::results::{Runner, Steady};
use super::stage::Stage;
use super::usage::{cpu_seconds, peak_mib};

/// Thirty times as often as Mooring's default, so that many of the joins meet a refresh.
const REFRESH: Duration = Duration::from_secs(2);
const REFRESHED: &str = "Refreshed every Node";
/// A kubelet reports its status every five minutes, so this is three times the rate of 5,000.
const HEARTBEAT_GAP: Duration = Duration::from_millis(20);

pub async fn measure(stage: &mut Stage, launch: Launch, first_release: Option<&Path>, quick: bool) -> Result<Steady> {
    let (period, refreshes, joins) = if quick { (REFRESH / 4, 1, 2) } else { (REFRESH, 6, 40) };
    let is_mooring = matches!(stage.case.runner, Runner::Mooring(_));
    let launch = launch.arg(format!("--node-status-update-frequency={}ms", period.as_millis()));
    let launch = launch.args(is_mooring.then_some("-v=3"));
    let mut first_release_cpu_ms = None;
    if let Some(program) = first_release.filter(|_| is_mooring) {
        let mut controller = stage.cluster.scope().start(launch.clone().program(program)).await;
        (_, first_release_cpu_ms) = own_refreshes(stage, &mut controller, refreshes).await?;
    }
    let writes_before = stage.audit.node_writes()?;
    stage.cloud.server().clear_log();
    let mut controller = stage.cluster.scope().start(launch).await;
    let (calls_per_refresh, cpu_ms_per_refresh) = match is_mooring {
        true => own_refreshes(stage, &mut controller, refreshes).await?,
        false => (first_pass(stage, &mut controller, period / 2).await?, None),
    };
    let node_writes = stage.audit.node_writes()? - writes_before;

    let names = stage.machines.iter().map(|machine| stage.cloud.node_name(machine)).collect();
    let join_ms = tokio::select! {
        Err(error) = heartbeats(stage.api().clone(), names) => return Err(error),
        times = join(stage, &mut controller, joins) => times?,
    };
    let peak_mib = peak_mib(controller.pid())?;
    controller.kill();
    stage.verify().await?;
    Ok(Steady { calls_per_refresh, cpu_ms_per_refresh, first_release_cpu_ms, node_writes, peak_mib, join_ms })
}

/// Calls and CPU for each refresh, leaving out the first four: they log in, fill caches and load vSphere's watch.
async fn own_refreshes(stage: &Stage, controller: &mut Controller, count: usize) -> Result<(f64, Option<f64>)> {
    let mut marks = [(0.0, 0.0); 2];
    for (mark, refreshes) in marks.iter_mut().zip([4, 4 + count]) {
        wait(controller, "a refresh", |controller| controller.count_log(REFRESHED) >= refreshes).await?;
        *mark = (stage.cloud.server().calls() as f64, cpu_seconds(controller.pid())?);
    }
    let [(calls_before, cpu_before), (calls, cpu)] = marks;
    Ok(((calls - calls_before) / count as f64, Some((cpu - cpu_before) * 1000.0 / count as f64)))
}

/// The calls of the pass over all Nodes that a stock controller makes as it starts, which ends in `quiet`.
async fn first_pass(stage: &Stage, controller: &mut Controller, quiet: Duration) -> Result<f64> {
    let mut latest = (0, Instant::now());
    let is_over = |_: &Controller| {
        let calls = stage.cloud.server().calls();
        if calls > latest.0 {
            latest = (calls, Instant::now());
        }
        calls > 2 && latest.1.elapsed() > quiet
    };
    wait(controller, "the end of the first pass", is_over).await?;
    Ok(latest.0 as f64)
}

async fn wait(controller: &mut Controller, what: &str, mut is_done: impl FnMut(&Controller) -> bool) -> Result<()> {
    let started = Instant::now();
    while !is_done(controller) {
        let is_alive = controller.is_running() && started.elapsed() < STALL_TIMEOUT;
        ensure!(is_alive, "waited in vain for {what}\n{}", controller.tail());
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

/// Milliseconds from just before each Node is registered until it has its addresses and no taint.
async fn join(stage: &mut Stage, controller: &mut Controller, count: usize) -> Result<Vec<f64>> {
    let mut times = Vec::new();
    for _ in 0..count {
        let machine = stage.add_machine();
        let registered = Timestamp::now();
        stage.register(&machine).await?;
        let initialised = stage.audit.initialised(stage.machines.len(), controller).await?;
        times.push(initialised.duration_since(registered).as_secs_f64() * 1000.0);
    }
    Ok(times)
}

async fn heartbeats(api: Api, names: Vec<String>) -> Result<Infallible> {
    let mut ticks = tokio::time::interval(HEARTBEAT_GAP);
    let mut beat = 0;
    loop {
        ticks.tick().await;
        let ready =
            json!({"type": "Ready", "status": "True", "reason": "KubeletReady", "message": format!("beat {beat}")});
        let path = format!("{NODES}/{}/status", names[beat % names.len()]);
        api.try_call(Method::PATCH, &path, Some(&json!({"status": {"conditions": [ready]}}))).await?;
        beat += 1;
    }
}
