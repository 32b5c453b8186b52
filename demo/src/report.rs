//! What the demo prints about a case.

use anstream::println;
use anstyle::{AnsiColor, Style};
use mooring_lab::{Node, PIN_ANNOTATION};
use serde::Deserialize;

pub const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const LEADING: Style = AnsiColor::Green.on_default().bold();
const WAITING: Style = AnsiColor::Yellow.on_default();

/// The output of `mooring explain -o json`.
#[derive(Deserialize)]
pub struct Explanation {
    addresses: Vec<Address>,
    candidates: Vec<Candidate>,
}

#[derive(Deserialize)]
struct Address {
    r#type: String,
    address: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate {
    address: String,
    nic_name: Option<String>,
    network: Option<String>,
    verdict: String,
    reason: String,
}

impl Explanation {
    /// In the form of [`Node::ips`].
    pub fn ips(&self) -> Vec<String> {
        let ips = self.addresses.iter().filter(|entry| entry.r#type.ends_with("IP"));
        ips.map(|entry| format!("{} {}", entry.r#type, entry.address)).collect()
    }
}

pub fn heading(title: &str, story: &str) {
    println!("\n{BOLD}{title}{BOLD:#}\n{DIM}{story}{DIM:#}");
}

pub fn change(before: &Node, after: &Node, explanation: &Explanation) {
    let pin = before.annotation(PIN_ANNOTATION).map_or_else(|| "no pin".to_owned(), |pin| format!("pinned to {pin}"));
    println!();
    row("node", &format!("{}, {pin}", before.name()));
    row("before", &state(before, Style::new()));
    let untainted = if before.is_initialised() { "" } else { "; taint removed" };
    row("after", &(state(after, LEADING) + untainted));
    for (index, candidate) in explanation.candidates.iter().enumerate() {
        let Candidate { address, verdict, reason, .. } = candidate;
        let place =
            [&candidate.nic_name, &candidate.network].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
        let style = match verdict.as_str() {
            "primary" => LEADING,
            "unpublished" | "excluded" => DIM,
            _ => Style::new(),
        };
        let text = format!("{style}{address:<11}{style:#}  {place:<13}  {style}{verdict:<11}{style:#}  {reason}");
        row(if index == 0 { "why" } else { "" }, &text);
    }
}

pub fn held_move(policy: &str, plan: &str, node: &Node) {
    let conditions = node["status"]["conditions"].as_array().into_iter().flatten();
    let problem = conditions.filter(|condition| condition["type"] == "AddressProblem");
    let message: String = problem.filter_map(|condition| condition["message"].as_str()).collect();
    let moves = plan.split("\n\n").next().unwrap_or_default();
    println!();
    for (label, text) in [("policy", policy), ("plan", moves), ("held", &message.replace(". ", ".\n"))] {
        for (index, line) in text.lines().enumerate() {
            row(if index == 0 { label } else { "" }, line);
        }
    }
    row("keeps", &state(node, LEADING));
}

fn row(label: &str, text: &str) {
    println!("  {DIM}{label:<6}{DIM:#}  {text}");
}

fn state(node: &Node, first: Style) -> String {
    let ips = node.ips();
    let addresses = match ips.split_first() {
        None => "no address".to_owned(),
        Some((head, rest)) => {
            format!("{first}{head}{first:#}") + &rest.iter().flat_map(|ip| [", ", ip]).collect::<String>()
        }
    };
    if node.is_initialised() {
        addresses
    } else {
        format!("{addresses}; {WAITING}tainted, so it takes no pods{WAITING:#}")
    }
}
