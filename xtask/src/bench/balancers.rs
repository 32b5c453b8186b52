//! Load balancers on AWS: building them, following a Node with and without a rate limit, and idling.

mod handover;
mod site;

use std::time::Duration;

use anyhow::{Result, ensure};

use self::site::{Cost, Site, Who};
use super::report::table;
use super::results::{grouped, rounded};
use super::stage::Programs;
use super::usage;

const HEAD: [&str; 6] = ["Work", "Controller", "Time, s", "Calls", "Of them writes", "Of them throttled"];
const CALLS_A_SECOND: usize = 10;
const TARGET_MIB: f64 = 32.0;

struct Size {
    services_of_each_kind: usize,
    nodes: usize,
    idle_time: Duration,
}

const FULL: Size = Size { services_of_each_kind: 100, nodes: 200, idle_time: Duration::from_secs(130) };
const QUICK: Size = Size { services_of_each_kind: 3, nodes: 4, idle_time: Duration::from_secs(1) };

struct Measured {
    who: Who,
    costs: Vec<(String, Cost)>,
    peak_mib: f64,
}

/// Prints its tables, and fails if the peak is over the target. With a peer, the handover follows.
pub async fn measure(programs: &Programs, quick: bool) -> Result<()> {
    let size = if quick { QUICK } else { FULL };
    let mut all = vec![measure_one(programs, Who::Mooring, &size).await?];
    if programs.peer.is_some() {
        all.push(measure_one(programs, Who::Stock, &size).await?);
    }
    let row = |step: usize, Measured { who, costs, .. }: &Measured| {
        let (work, Cost { seconds, calls, writes, throttled }) = costs.get(step)?;
        let writes = writes.values().sum();
        Some([work.clone(), who.to_string(), rounded(*seconds), grouped(*calls), grouped(writes), grouped(*throttled)])
    };
    let rows = (0..all[0].costs.len()).flat_map(|step| all.iter().filter_map(move |measured| row(step, measured)));
    let Size { services_of_each_kind, nodes, .. } = size;
    println!("## {services_of_each_kind} load balancers of each kind, {nodes} Nodes\n\n{}", table(HEAD, rows));
    for Measured { who, peak_mib, .. } in &all {
        println!("Peak memory of {who}: {} MiB", rounded(*peak_mib));
    }
    if programs.peer.is_some() {
        println!();
        handover::run(programs).await?;
    }
    ensure!(quick || all[0].peak_mib <= TARGET_MIB, "the peak is over the target of {TARGET_MIB} MiB");
    Ok(())
}

async fn measure_one(programs: &Programs, who: Who, size: &Size) -> Result<Measured> {
    let mut site = Site::new(size.nodes, "").await?;
    for number in 0..size.services_of_each_kind {
        site.expose(&format!("classic-{number}"), &[], None).await;
        site.expose(&format!("network-{number}"), &[("type", "nlb")], None).await;
    }
    let mut costs = Vec::new();
    let mut record = |work: String, cost: Cost| {
        eprintln!("{who}: {work}: {cost:?}");
        costs.push((work, cost));
    };
    let began = site.begin();
    let controller = site.start(programs, who).await;
    record("Build them all".to_owned(), site.finish(began).await?);
    let (joining, leaving) = join_and_leave(&mut site).await?;
    record("A Node joins".to_owned(), joining);
    record("A Node leaves".to_owned(), leaving);
    let began = site.begin();
    tokio::time::sleep(size.idle_time).await;
    record("Idle".to_owned(), site.cost(began.elapsed()));
    // Under the limit the stock controller needs over ten minutes for one Node, and no target compares with that.
    if who == Who::Mooring {
        site.cloud.limit_rate(Some(CALLS_A_SECOND));
        let (joining, leaving) = join_and_leave(&mut site).await?;
        record(format!("A Node joins, at {CALLS_A_SECOND} calls a second"), joining);
        record(format!("A Node leaves, at {CALLS_A_SECOND} calls a second"), leaving);
    }
    Ok(Measured { who, costs, peak_mib: usage::peak_mib(controller.pid())? })
}

async fn join_and_leave(site: &mut Site) -> Result<(Cost, Cost)> {
    let began = site.begin();
    site.join().await;
    let joining = site.finish(began).await?;
    let began = site.begin();
    site.leave().await;
    Ok((joining, site.finish(began).await?))
}
