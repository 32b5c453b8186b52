//! The results as the tables of `docs/reference/performance.md`.

use super::results::{Case, Measured, Results, Runner, grouped, quantile, rounded};

const COLD: [&str; 9] =
    ["Nodes", "Run", "Time, s", "× limit", "CPU, s", "Peak, MiB", "Cloud calls", "Node writes", "API server's CPU, s"];
const STEADY: [&str; 7] = [
    "Nodes",
    "Run",
    "Calls a refresh",
    "CPU a refresh, ms",
    "Node writes",
    "Peak, MiB",
    "Join, ms: median / 90% / worst",
];

pub fn markdown(results: &Results) -> String {
    let cold = results.iter().map(|(case, measured)| cold_row(case, measured, results));
    let steady = results.iter().filter_map(|(case, measured)| steady_row(case, measured));
    format!("## Cold start\n\n{}\n## Steady state\n\n{}", table(COLD, cold), table(STEADY, steady))
}

fn cold_row(case: &Case, measured: &Measured, results: &Results) -> [String; 9] {
    let seconds = |measured: &Measured| measured.median(|cold| cold.seconds);
    let limit = &results[&Case { nodes: case.nodes, others: 0, runner: Runner::Limit }];
    let mut time = rounded(seconds(measured));
    if measured.cold.len() > 1 {
        let [least, most] = [0.0, 1.0].map(|share| quantile(measured.cold.iter().map(|cold| cold.seconds), share));
        time += &format!(" ({}–{})", rounded(least), rounded(most));
    }
    let of_controller = |figure: String| if case.runner == Runner::Limit { String::new() } else { figure };
    [
        case.size(),
        case.runner.to_string(),
        time,
        of_controller(format!("{:.2}", seconds(measured) / seconds(limit))),
        of_controller(rounded(measured.median(|cold| cold.cpu_seconds))),
        of_controller(rounded(measured.median(|cold| cold.peak_mib))),
        of_controller(grouped(measured.median(|cold| cold.cloud_calls as f64).ceil() as usize)),
        grouped(measured.median(|cold| cold.node_writes as f64).ceil() as usize),
        rounded(measured.median(|cold| cold.api_server_cpu_seconds)),
    ]
}

fn steady_row(case: &Case, measured: &Measured) -> Option<[String; 7]> {
    let steady = measured.steady.as_ref()?;
    Some([
        case.size(),
        case.runner.to_string(),
        grouped(steady.calls_per_refresh.ceil() as usize),
        steady.cpu_ms_per_refresh.map(|ms| format!("{ms:.0}")).unwrap_or_default(),
        grouped(steady.node_writes),
        rounded(steady.peak_mib),
        [0.5, 0.9, 1.0].map(|share| format!("{:.0}", quantile(steady.join_ms.iter().copied(), share))).join(" / "),
    ])
}

/// The first two columns are text, and the rest figures.
pub fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rule = std::array::from_fn(|column| if column < 2 { "---" } else { "---:" }.to_owned());
    let lines = [head.map(str::to_owned), rule].into_iter().chain(rows);
    lines.map(|cells| format!("| {} |\n", cells.join(" | "))).collect()
}
