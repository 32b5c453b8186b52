//! The status on one screen. A `!` marks each row that needs a person.

use std::time::Duration;

use mooring_inspect::words::{FirstFew, count, short_age};
use mooring_k8s::leader::{LoadBalancerHealth, PolicySettings, RouteHealth};

use super::nodes::Problem;
use super::summary::{Cloud, Leader, Leadership, Nodes, Settings, Status};
use crate::output::{BAD, BOLD, GOOD, PLAIN, Table, paint};

// These keep it to one screen. The JSON has more.
const MOST_NETWORKS: usize = 6;
const MOST_PROBLEMS: usize = 6;
const MOST_SERVICES: usize = 3;
const MOST_NAMES: usize = 2;
/// In characters.
const LONGEST_POLICY: usize = 120;

struct Rows(Table);

impl Rows {
    fn add(&mut self, needs_a_person: bool, topic: &str, text: String) {
        let (style, flag) = if needs_a_person { (BAD, '!') } else { (BOLD, ' ') };
        self.0.push([(style, format!("{flag} {topic}")), (PLAIN, text)]);
    }
}

pub(super) fn render(status: &Status) -> String {
    let mut rows = Rows(Table::new(&[]));
    rows.add(status.leader.state != Leadership::Mooring, "Leader", leader(&status.leader, status.settings.as_ref()));
    if let Some(settings) = &status.settings {
        rows.add(false, "Settings", flags(settings));
        rows.add(false, "Policy", settings.policy.as_ref().map_or("too large to publish".to_owned(), policy));
    }
    if let Some(state) = &status.cloud {
        rows.add(!state.answers, "Cloud", cloud(state));
    }
    rows.add(false, "Nodes", networks(&status.nodes));
    let problems = &status.nodes.problems;
    for each in problems.iter().take(MOST_PROBLEMS) {
        rows.add(each.needs_a_person, &format!("{:?}", each.state), problem(each));
    }
    if let Some(rest) = problems.get(MOST_PROBLEMS..).filter(|rest| !rest.is_empty()) {
        let text = format!("{} more: see -o json", count(rest.len(), "reason"));
        rows.add(rest.iter().any(|each| each.needs_a_person), "Others", text);
    }
    if let Some(health) = &status.load_balancers {
        load_balancers(health, &mut rows);
    }
    if let Some(health) = &status.routes {
        routes(health, &mut rows);
    }
    for alarm in &status.alarms {
        rows.add(true, "Alarm", alarm.message.clone());
    }
    format!("{}\n{}\n", rows.0.render(""), ending(status))
}

fn age(seconds: u64) -> String {
    short_age(Duration::from_secs(seconds))
}

fn leader(leader: &Leader, settings: Option<&Settings>) -> String {
    let Some(lease) = &leader.lease else {
        return "none: no controller has led, unless one runs with --leader-elect=false".to_owned();
    };
    let (host, time) =
        (leader.host.as_deref().unwrap_or("an unknown host"), leader.seconds.map_or("a while".to_owned(), age));
    let version = settings.map_or("", |settings| &settings.version);
    match leader.state {
        Leadership::Mooring => format!("Mooring {version} on {host} for {time}, with the Lease {lease}"),
        Leadership::Other => {
            format!("not Mooring, or one that publishes nothing: {host} has held the Lease {lease} for {time}")
        }
        Leadership::Nobody => format!("none for {time}: check the pods that compete for the Lease {lease}"),
    }
}

fn flags(settings: &Settings) -> String {
    let mut text = format!(
        "{}, cluster name {}; runs {}",
        settings.provider,
        settings.cluster_name,
        settings.controllers.join(", ")
    );
    if !settings.node_selector.is_empty() {
        text += &format!("; only Nodes with {}", settings.node_selector);
    }
    text
}

fn policy(policy: &PolicySettings) -> String {
    let file = policy.file.iter().flat_map(|file| file.lines()).filter(|line| *line != "{}");
    let (pools, top_level): (Vec<&str>, Vec<&str>) =
        file.filter(|line| *line != "pools:").partition(|line| line.starts_with(' '));
    let pools = pools.iter().filter(|line| line.starts_with("  - ")).count();
    let mut parts: Vec<String> = policy.node_ips.iter().map(|list| format!("--node-ips={list}")).collect();
    parts.extend(policy.publish.iter().map(|mode| format!("--publish={mode}")));
    parts.extend(top_level.into_iter().map(str::to_owned));
    parts.extend((pools > 0).then(|| count(pools, "pool")));
    parts.extend(policy.cloud_config.iter().cloned());
    let text = parts.join("; ");
    match text.char_indices().nth(LONGEST_POLICY) {
        Some((end, _)) => format!("{}... (-o json has it all)", &text[..end]),
        None if text.is_empty() => "the default".to_owned(),
        None => text,
    }
}

fn cloud(cloud: &Cloud) -> String {
    let data = cloud.data_age_seconds.map(|seconds| format!("; its data is {} old", age(seconds))).unwrap_or_default();
    match &cloud.trouble {
        Some(trouble) => format!("fails{data}: {trouble}"),
        None if cloud.answers => format!("answers{data}"),
        None => format!("has not answered in full{data}"),
    }
}

fn networks(nodes: &Nodes) -> String {
    let shown = &nodes.networks[..nodes.networks.len().min(MOST_NETWORKS)];
    let mut parts: Vec<String> = shown.iter().map(|network| format!("{} on {}", network.nodes, network.name)).collect();
    let others = shown.iter().fold(nodes.total, |rest, network| rest.saturating_sub(network.nodes));
    if others > 0 {
        parts.push(format!("{others} elsewhere or unknown"));
    }
    if shown.is_empty() { nodes.total.to_string() } else { format!("{}: {}", nodes.total, parts.join(", ")) }
}

fn problem(problem: &Problem) -> String {
    format!(
        "{}, {}: {}",
        count(problem.nodes.len(), "Node"),
        problem.reason,
        FirstFew::at_most(MOST_NAMES, &problem.nodes)
    )
}

fn load_balancers(health: &LoadBalancerHealth, rows: &mut Rows) {
    let text = match (health.failing, health.changing) {
        _ if health.total == 0 => "none".to_owned(),
        (0, 0) => format!("{}, all settled", health.total),
        (failing, changing) => format!("{}: {failing} failing, {changing} changing", health.total),
    };
    rows.add(health.failing > 0, "Load balancers", text);
    for each in health.unsettled.iter().take(MOST_SERVICES) {
        rows.add(false, "", format!("{}: {}", each.service, each.failure.as_deref().unwrap_or("changing")));
    }
}

fn routes(health: &RouteHealth, rows: &mut Rows) {
    let routed =
        format!("{} routed in {}", count(health.routed, "Node"), FirstFew::at_most(MOST_NAMES, &health.tables));
    let text = match &health.trouble {
        Some(trouble) => format!("cannot be read: {trouble}"),
        None if health.failing > 0 => format!("{routed}; {} failing", health.failing),
        None => routed,
    };
    rows.add(health.needs_a_person(), "Routes", text);
    // A quota strikes many Nodes alike, so one stands for all.
    if let Some(first) = health.failures.first() {
        rows.add(false, "", format!("{}: {}", first.node, first.failure));
    }
}

fn ending(status: &Status) -> String {
    if !status.needs_a_person {
        return paint(GOOD, "Nothing needs a person.");
    }
    let troubled =
        status.nodes.problems.iter().find(|problem| problem.needs_a_person).and_then(|problem| problem.nodes.first());
    let hint = troubled.map(|node| format!(" For a Node's reason: kubectl describe node {node}")).unwrap_or_default();
    paint(BAD, "The rows with ! need a person.") + &paint(PLAIN, hint)
}
