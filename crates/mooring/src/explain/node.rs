//! `explain NODE`: one Node of a running cluster.

use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;
use std::path::Path;
use std::slice;

use anyhow::anyhow;
use mooring_cloud::{Answer, Need, ReadFiles};
use mooring_core::{Decision, Family, Labels, Machine, Node, Policy, Verdict, decide, parse_ip, parse_pin, primary_of};
use mooring_k8s::{Cluster, NodeRecord};

use super::{ExplainArgs, Explanation, exit_for, json, table};
use crate::cli::shared::Format;
use crate::live::{self, Absence, Live, Progress};
use crate::{Exit, output};

pub(super) async fn explain(args: &ExplainArgs, name: &str) -> anyhow::Result<Exit> {
    let policy = args.policy.load(&ReadFiles::default())?;
    let cluster = args.live.cluster().await?;
    let mut notes = Vec::new();
    let nodes = Progress::default().during("Listing Nodes", read_nodes(&cluster, name, &mut notes)).await?;
    let record = nodes.iter().find(|node| &*node.name == name).ok_or_else(|| no_such_node(name, &nodes))?;

    // In a cluster of several providers, the Node's own providerID still names one.
    let infer_from = |nodes| args.live.provider(nodes, args.policy.has_file());
    let provider = infer_from(slice::from_ref(record)).or_else(|_| infer_from(&nodes))?;
    let live = args.live.open(&cluster, provider, false)?;
    live.closing_after(Inquiry { args, live: &live, policy: &policy, nodes: &nodes, record }.answer(notes)).await
}

/// Every Node or, for a user who may not list them, the one.
async fn read_nodes(cluster: &Cluster, name: &str, notes: &mut Vec<String>) -> anyhow::Result<Vec<NodeRecord>> {
    match live::nodes(cluster).await {
        Err(error) if error.code() == Some(403) => {
            notes.push("You may not list Nodes, so the other Nodes' addresses and pins were not considered".to_owned());
            match cluster.node(name).await {
                Err(error) if error.code() == Some(404) => Ok(Vec::new()),
                reply => reply.map(|node| vec![node]),
            }
        }
        listed => listed,
    }
    .map_err(live::nodes_unreadable)
}

fn no_such_node(name: &str, nodes: &[NodeRecord]) -> anyhow::Error {
    let host = |name: &str| name.split('.').next().unwrap_or_default().to_lowercase();
    let is_meant = |node: &&NodeRecord| match parse_ip(name) {
        Some(ip) => node.facts().addresses.iter().any(|entry| entry.ip() == Some(ip)),
        None => host(&node.name) == host(name),
    };
    let names: Vec<&str> = nodes.iter().map(|node| &*node.name).collect();
    let meant = nodes.iter().find(is_meant).map(|node| &*node.name).or_else(|| mooring_input::nearest(name, &names));
    let fix = match meant {
        _ if Path::new(name).is_file() => "to read the file of that name, put --from before it".to_owned(),
        Some(meant) => format!("did you mean {meant:?}?"),
        None => "take a name from kubectl get nodes, and check the context".to_owned(),
    };
    anyhow!("the cluster has no Node {name:?}. Fix: {fix}")
}

struct Inquiry<'a> {
    args: &'a ExplainArgs,
    live: &'a Live,
    policy: &'a Policy,
    nodes: &'a [NodeRecord],
    record: &'a NodeRecord,
}

/// A Node's labels, with those of `--labels` laid over them.
struct WhatIfLabels<'a> {
    given: BTreeMap<String, String>,
    real: &'a dyn Labels,
}

impl Labels for WhatIfLabels<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        Labels::get(&self.given, key).or_else(|| self.real.get(key))
    }
}

impl Inquiry<'_> {
    async fn answer(&self, mut notes: Vec<String>) -> anyhow::Result<Exit> {
        let Self { args, live, policy, nodes, record } = *self;
        let real = record.facts();
        let labels = WhatIfLabels { given: args.labels.iter().cloned().collect(), real: real.labels };
        let pin = args.node_ip.as_deref().map_or(real.pin, |pin| Some(pin).filter(|pin| !pin.is_empty()));
        let node = Node { pin, labels: &labels, ..real };

        let (machine, endpoints) = tokio::join!(self.machine(&node), live.api_endpoints());
        let machine = match machine? {
            Ok(machine) => machine,
            Err(absence) => return self.print_absence(&node, &absence),
        };
        let endpoints = endpoints.unwrap_or_else(|error| {
            let why = live::lacking(live::ENDPOINT_RIGHT, &error);
            notes.push(format!("The cluster's API endpoint was not considered as a VIP, because {why}"));
            Vec::new()
        });
        let mut fleet = live::fleet(nodes, endpoints);
        fleet.observe(&node, &machine);
        let others = self.others_that_matter(&node, &machine, &decide(&node, &machine, policy, &fleet));
        let step = format!("Reading {}", output::count(others.len(), "other machine"));
        let answers = Progress::default().during(&step, live.machines(&others, Need::Addresses)).await?;
        for (other, answer) in others.iter().zip(&answers) {
            if let Answer::Found(machine) = answer {
                fleet.observe(&other.facts(), machine);
            }
        }

        let decision = decide(&node, &machine, policy, &fleet);
        let fresh = decide(&live::as_new(&node), &machine, policy, &fleet);
        notes.splice(..0, what_if_note(&real, &node).into_iter().chain(state_notes(&node, &decision, &fresh)));
        if !args.policy.is_given()
            && node.initialised
            && node.pin == real.pin
            && decision.addresses().is_some_and(|new| new != node.addresses)
        {
            notes
                .push("This is the default policy. If the controller has another, pass the same flags here".to_owned());
        }
        let explanation = Explanation { name: node.name, machine: &machine, present: Some(node.addresses), decision };
        match args.output {
            Format::Table => output::print(&(table::render(&explanation) + &table::notes(&notes)))?,
            Format::Json => output::print_json(&json::node_report(&explanation, &node, &fresh, &notes))?,
        }
        Ok(exit_for(slice::from_ref(&explanation)))
    }

    async fn machine(&self, node: &Node<'_>) -> anyhow::Result<Result<Box<Machine>, Absence>> {
        if !self.args.live.selects(node) {
            let problem = "Its labels do not match --node-selector".to_owned();
            return Ok(Err(Absence { code: "NodeNotManaged", problem, fix: "label the Node, or widen the selector" }));
        }
        if !self.live.owns(self.record) {
            return Ok(Err(Absence::foreign(node)));
        }
        let records = [self.record];
        let read = Progress::default().during("Reading the machine", self.live.machines(&records, Need::Addresses));
        match read.await?.pop() {
            Some(Answer::Found(machine)) => Ok(Ok(machine)),
            other => other
                .and_then(|answer| self.live.absence(self.record, &answer))
                .map(Err)
                .ok_or_else(|| anyhow!("the provider gave no answer for the Node")),
        }
    }

    /// The Nodes whose machines can change this one's answer. Mostly there are none.
    fn others_that_matter(&self, node: &Node<'_>, machine: &Machine, alone: &Decision) -> Vec<&NodeRecord> {
        let all_matter = depends_on_other_machines(node, machine, alone);
        let matters = |other: &&NodeRecord| {
            let facts = other.facts();
            (all_matter || (self.policy.learns_networks() && facts.pin.is_some()))
                && facts.name != node.name
                && self.args.live.selects(&facts)
                && self.live.owns(other)
        };
        self.nodes.iter().filter(matters).collect()
    }

    fn print_absence(&self, node: &Node<'_>, absence: &Absence) -> anyhow::Result<Exit> {
        match self.args.output {
            Format::Table => output::print(&table::absence(node, absence))?,
            Format::Json => output::print_json(&json::absence(node, absence))?,
        }
        Ok(Exit::Flagged)
    }
}

/// True where another machine may hold a pin that this one lacks, or may show one of two equal addresses to be a VIP.
fn depends_on_other_machines(node: &Node<'_>, machine: &Machine, alone: &Decision) -> bool {
    let pins = node.pin.and_then(|text| parse_pin(text).ok()).unwrap_or_default();
    let addresses = || machine.nics.iter().enumerate().flat_map(|(at, nic)| nic.addresses.iter().map(move |a| (at, a)));
    let is_listed = |pin: &IpAddr| machine.public_addresses.contains(pin) || addresses().any(|(_, a)| a.ip == *pin);
    let is_eligible = |ip| alone.candidates.iter().any(|each| each.ip == ip && each.verdict != Verdict::Excluded);
    let mut seen = HashSet::new();
    !pins.iter().all(is_listed)
        || addresses()
            .filter(|(_, address)| !address.borrowed && !pins.contains(&address.ip) && is_eligible(address.ip))
            .any(|(nic, address)| !seen.insert((nic, Family::of(address.ip), address.public, address.primary)))
}

fn what_if_note(real: &Node<'_>, supposed: &Node<'_>) -> Option<String> {
    let describe = |pin: Option<&str>| pin.map_or_else(|| "no --node-ip".to_owned(), |pin| format!("--node-ip={pin}"));
    (real.pin != supposed.pin)
        .then(|| format!("This supposes that kubelet has {}. It has {}", describe(supposed.pin), describe(real.pin)))
}

fn state_notes(node: &Node<'_>, decision: &Decision, fresh: &Decision) -> Vec<String> {
    if !node.initialised {
        return vec!["The Node still has the uninitialized taint, so it takes no ordinary pods".to_owned()];
    }
    let primary = |decision: &Decision, family| primary_of(decision.addresses()?, Some(family));
    let differs = |family| {
        let (kept, new) = (primary(decision, family)?, primary(fresh, family)?);
        let why = &fresh.candidates.iter().find(|each| each.ip == new && new != kept)?.reason;
        Some(format!("{kept} stays because it already leads. A new Node on this machine would get {new}: {why}"))
    };
    [Family::V4, Family::V6].into_iter().filter_map(differs).collect()
}
