//! The results as the tables of `docs/reference/performance.md`.

use super::results::{Case, Cold, Measured, Results, Runner, grouped, quantile, rounded};

const COLD: [&str; 9] =
    ["Nodes", "Run", "Time, s", "× limit", "CPU, s", "Peak, MiB", "Cloud calls", "Node writes", "API server's CPU, s"];
const STEADY: [&str; 8] = [
    "Nodes",
    "Run",
    "Calls a refresh",
    "CPU a refresh, ms",
    "That of 0.1.0, ms",
    "Node writes",
    "Peak, MiB",
    "Join, ms: median / 90% / worst",
];
const GROWTH: [&str; 5] = ["Nodes", "Run", "× time", "× the limit's time", "× peak memory"];

pub fn markdown(results: &Results) -> String {
    let cold = results.iter().map(|(case, measured)| cold_row(case, measured, results));
    let steady = results.iter().filter_map(|(case, measured)| steady_row(case, measured));
    let mut text = format!("## Cold start\n\n{}\n## Steady state\n\n{}", table(COLD, cold), table(STEADY, steady));
    let growth: Vec<_> = results.keys().filter_map(|case| growth_row(case, results)).collect();
    if !growth.is_empty() {
        text += &format!("\n## Ten times the Nodes\n\n{}", table(GROWTH, growth.into_iter()));
    }
    text
}

/// `None` unless the same was run with ten times the Nodes.
fn growth_row(case: &Case, results: &Results) -> Option<[String; 5]> {
    let factor = |runner, figure: fn(&Cold) -> f64| {
        let median = |nodes| Some(results.get(&Case { nodes, runner, ..*case })?.median(figure));
        Some(format!("{:.1}", median(10 * case.nodes)? / median(case.nodes)?))
    };
    (case.runner != Runner::Limit).then_some([
        format!("{} to {}", grouped(case.nodes), grouped(10 * case.nodes)),
        case.runner.to_string(),
        factor(case.runner, |cold| cold.seconds)?,
        factor(Runner::Limit, |cold| cold.seconds)?,
        factor(case.runner, |cold| cold.peak_mib)?,
    ])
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

fn steady_row(case: &Case, measured: &Measured) -> Option<[String; 8]> {
    let steady = measured.steady.as_ref()?;
    let whole = |ms: Option<f64>| ms.map(|ms| format!("{ms:.0}")).unwrap_or_default();
    Some([
        case.size(),
        case.runner.to_string(),
        grouped(steady.calls_per_refresh.ceil() as usize),
        whole(steady.cpu_ms_per_refresh),
        whole(steady.first_release_cpu_ms),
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

#[cfg(test)]
mod tests {
    use super::super::results::Cloud;
    use super::*;

    #[test]
    fn growth_is_stated_beside_the_limit_s_own_for_sizes_that_are_tenfold_apart() {
        let aws = Runner::Mooring(Cloud::Aws);
        let runs = [(50, Runner::Limit, 2.0), (50, aws, 2.0), (100, Runner::Limit, 3.0), (100, aws, 3.0)];
        let runs = runs.into_iter().chain([(500, Runner::Limit, 18.0), (500, aws, 23.0)]);
        let measured = |(nodes, runner, seconds)| {
            let cold = vec![Cold { seconds, peak_mib: 20.0, ..Cold::default() }];
            (Case { nodes, others: 0, runner }, Measured { cold, steady: None })
        };
        let text = markdown(&runs.map(measured).collect());
        assert!(text.ends_with("---: |\n| 50 to 500 | Mooring, AWS | 11.5 | 9.0 | 1.0 |\n"), "{text}");
    }
}
