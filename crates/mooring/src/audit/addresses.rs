//! Findings about Nodes' addresses. Each comes from asking the core twice: about the Node as it is, and as if new.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::time::Duration;

use mooring_core::{
    Address, Candidate, Decision, Family, Fleet, Machine, Move, MoveCause, Nic, Node, Origin, Outcome, Policy, Reason,
    Test, Warning, decide, primary_of,
};
use mooring_k8s::NodeRecord;

use super::finding;
use super::finding::Finding;
use super::finding::Severity::{self, Error};
use super::mend::Mender;
use super::report::Entry;
use crate::live::{self, Absence};
use crate::output;

/// A Node that is younger may simply not have had its turn.
const STUCK_AFTER: Duration = Duration::from_secs(60);

/// One Node whose machine was found.
pub(super) struct Case<'a> {
    pub node: Node<'a>,
    pub machine: &'a Machine,
    /// What Mooring would do now.
    pub planned: Decision,
    /// What it would give a new Node on this machine.
    pub fresh: Decision,
    /// The same with Services' addresses suspected of being VIPs, if the machine has any.
    wary: Option<Decision>,
}

impl<'a> Case<'a> {
    pub fn new(
        node: Node<'a>,
        machine: &'a Machine,
        policy: &Policy,
        fleet: &mut Fleet,
        api_endpoints: &[IpAddr],
        services: &HashMap<IpAddr, String>,
    ) -> Self {
        let planned = decide(&node, machine, policy, fleet);
        let fresh = decide(&live::as_new(&node), machine, policy, fleet);
        if let (false, Some(addresses)) = (node.initialised, planned.addresses()) {
            // As in the controller, the first of two new Nodes with one trusted pin gets it.
            fleet.set_published(node.name, addresses);
        }
        // A leased address is the machine's own, whoever else lists it.
        let addresses = machine.nics.iter().flat_map(|nic| &nic.addresses);
        let of_services = addresses.filter(|each| each.origin != Origin::Dhcp && services.contains_key(&each.ip));
        let mut suspects: Vec<IpAddr> = of_services.map(|each| each.ip).collect();
        let wary = (!suspects.is_empty()).then(|| {
            suspects.extend(api_endpoints);
            fleet.set_api_endpoints(suspects);
            let wary = decide(&live::as_new(&node), machine, policy, fleet);
            fleet.set_api_endpoints(api_endpoints.to_vec());
            wary
        });
        Self { node, machine, planned, fresh, wary }
    }

    /// Where the machine has this address.
    pub fn place(&self, ip: IpAddr) -> Option<(usize, &'a Nic, &'a Address)> {
        let position = candidate(&self.fresh, ip)?.nic?;
        let nic = self.machine.nics.get(position)?;
        Some((position, nic, nic.addresses.iter().find(|address| address.ip == ip)?))
    }

    pub fn findings(&self, services: &HashMap<IpAddr, String>, mender: &mut Mender<'_>) -> Vec<Entry> {
        if !self.node.initialised {
            let guesses = self.planned.warnings.iter().filter_map(|warning| guess(warning, None));
            return [self.uninitialised()].into_iter().chain(guesses).map(Entry::from).collect();
        }
        let mut findings: Vec<Finding> = Vec::new();
        if primary_of(self.node.addresses, None).is_none() {
            let message = "It has no IP address, so the API server cannot reach its kubelet";
            let fix = "let Mooring take over; mooring explain NODE shows what it would publish";
            findings.push(finding(Error, "NoAddress", message, fix));
        }
        match &self.planned.outcome {
            Outcome::Refuse(refusal) => {
                findings.push(finding(Severity::Warning, refusal.code(), refusal.problem(), refusal.fix()));
            }
            // A machine that is switched off has no addresses to report.
            Outcome::Hold(_) if self.machine.stopped => {}
            Outcome::Hold(hold) => findings.push(from_sentence(Severity::Warning, hold.code(), hold)),
            Outcome::Publish(_) => findings.extend(self.moves()),
        }
        let kept = |family| {
            primary_of(self.node.addresses, Some(family)).filter(|&ip| primary(&self.planned, family) == Some(ip))
        };
        let doubts = FAMILIES.into_iter().filter_map(kept).filter_map(|ip| self.doubt(ip, services, mender));
        findings.into_iter().map(Entry::from).chain(doubts).collect()
    }

    fn uninitialised(&self) -> Finding {
        let by_age = if self.node.age < STUCK_AFTER { Severity::Warning } else { Error };
        let why = match &self.planned.outcome {
            Outcome::Refuse(refusal) => finding(Error, refusal.code(), refusal.problem(), refusal.fix()),
            Outcome::Hold(hold) => from_sentence(by_age, hold.code(), hold),
            Outcome::Publish(addresses) => {
                let ip = primary_of(addresses, None).map(|ip| ip.to_string()).unwrap_or_default();
                let message = format!("No controller has acted on it; Mooring would give it {ip}");
                finding(
                    by_age,
                    "",
                    message,
                    "check that a cloud controller manager runs and read its log, or let Mooring take over",
                )
            }
        };
        stuck(&self.node, why)
    }

    fn moves(&self) -> impl Iterator<Item = Finding> {
        self.planned.moves.iter().map(|moved| {
            let (severity, fix) = match moved.cause {
                MoveCause::LeftMachine => (Error, "let Mooring take over, then restart the Node's host-network pods"),
                _ => (
                    Severity::Warning,
                    "if that is meant, drain the Node before takeover; if not, change the policy or kubelet's --node-ip",
                ),
            };
            finding(severity, "PrimaryWouldMove", describe_move(moved), fix)
        })
    }

    /// What speaks against a primary that Mooring would keep.
    fn doubt(&self, kept: IpAddr, services: &HashMap<IpAddr, String>, mender: &mut Mender<'_>) -> Option<Entry> {
        let best_informed = self.wary.as_ref().unwrap_or(&self.fresh);
        let better = primary(best_informed, Family::of(kept))?;
        if better == kept {
            return best_informed.warnings.iter().find_map(|warning| guess(warning, Some(kept))).map(Entry::from);
        }
        let reason = &candidate(best_informed, kept)?.reason;
        let (code, message, mend) = match reason {
            Reason::Lost { test: Test::NotVip(suspicion), .. } => {
                let (code, what) = match services.get(&kept) {
                    Some(service) => ("PrimaryIsServiceAddress", format!("is an address of the Service {service}")),
                    None => ("PrimaryLooksLikeVIP", format!("looks like a VIP ({suspicion})")),
                };
                (
                    code,
                    format!("The primary {kept} {what}, and the machine also has {better}"),
                    mender.drop(kept, better),
                )
            }
            // That the Node works with its present address is better evidence than a guess against it.
            Reason::Lost { to, test } if *to == better && is_guess(test) => return None,
            _ => (
                "PrimaryDiffersFromFresh",
                self.describe_difference(kept, candidate(best_informed, better)?),
                mender.realign(self, kept, better),
            ),
        };
        Some(Entry { finding: finding(Severity::Warning, code, message, mend.fix), policy: mend.line })
    }

    /// The networks' names say most at a glance. Where they do not tell the two apart, the reason must.
    fn describe_difference(&self, kept: IpAddr, Candidate { ip: better, reason, .. }: &Candidate) -> String {
        let network = |ip| Some(self.place(ip)?.1.network.as_ref()?.label()).filter(|label| !label.is_empty());
        match (network(kept), network(*better)) {
            (Some(old), Some(new)) if old != new => {
                format!("It leads with {kept} ({old}), but a new Node would get {better} ({new})")
            }
            _ => format!("It leads with {kept}, but a new Node would get {better}: {reason}"),
        }
    }
}

fn describe_move(Move { from, to, cause, .. }: &Move) -> String {
    let action = to.map_or_else(|| "withdraw it".to_owned(), |to| format!("replace it with {to}"));
    match cause {
        MoveCause::LeftMachine => format!("Its primary {from} has left the machine, so Mooring would {action}"),
        MoveCause::Chosen { ip, reason } if ip == from => {
            format!("It leads with {from}, but {reason}, so Mooring would {action}")
        }
        MoveCause::Chosen { reason, .. } => format!("It leads with {from}, but Mooring would {action}: {reason}"),
        _ => format!("It leads with {from}, but Mooring would {action}: the pin or the policy puts that family first"),
    }
}

pub(super) const FAMILIES: [Family; 2] = [Family::V4, Family::V6];

pub(super) fn primary(decision: &Decision, family: Family) -> Option<IpAddr> {
    primary_of(decision.addresses()?, Some(family))
}

fn candidate(decision: &Decision, ip: IpAddr) -> Option<&Candidate> {
    decision.candidates.iter().find(|candidate| candidate.ip == ip)
}

fn is_guess(test: &Test) -> bool {
    matches!(test, Test::Origin { loser: Origin::Static | Origin::Unknown, .. } | Test::ListedFirst | Test::Lowest)
}

/// The finding for a guess: for any, or only for the one that chose this address.
fn guess(warning: &Warning, only: Option<IpAddr>) -> Option<Finding> {
    matches!(warning, Warning::Guess { chosen, .. } if only.is_none_or(|ip| ip == *chosen))
        .then(|| from_sentence(Severity::Warning, warning.code(), warning))
}

/// Takes the core's words for an Event, which end in the fix if there is one.
fn from_sentence(severity: Severity, code: &'static str, sentence: &dyn ToString) -> Finding {
    let text = sentence.to_string();
    let (message, fix) =
        text.split_once(". Fix: ").or_else(|| text.rsplit_once(". ")).unwrap_or((&text, "see mooring explain NODE"));
    finding(severity, code, message, fix)
}

fn stuck(node: &Node<'_>, why: Finding) -> Finding {
    Finding { code: "Uninitialised", message: format!("Uninitialised for {}. {}", age(node.age), why.message), ..why }
}

/// In its largest unit, as kubectl shows an age.
fn age(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub(super) fn absent(node: &Node<'_>, Absence { code, problem, fix }: Absence) -> Finding {
    let why = finding(Error, code, problem, fix);
    if node.initialised { why } else { stuck(node, why) }
}

pub(super) fn no_provider_id() -> Finding {
    let message = "It has no providerID, so it may stay when its machine is gone";
    let fix =
        "run kubelet with --cloud-provider=external, delete the Node and restart kubelet, so that it registers anew";
    finding(Severity::Warning, "NoProviderID", message, fix)
}

/// A finding for each Node that shares an address with another.
pub(super) fn duplicates(nodes: &[NodeRecord]) -> Vec<(&str, Finding)> {
    let mut holders: BTreeMap<IpAddr, Vec<Node<'_>>> = BTreeMap::new();
    for node in nodes.iter().map(NodeRecord::facts) {
        for ip in node.addresses.iter().filter_map(|entry| entry.ip()) {
            let holders = holders.entry(ip).or_default();
            if holders.last().is_none_or(|last| last.name != node.name) {
                holders.push(node);
            }
        }
    }
    let mut findings = Vec::new();
    for (&ip, holders) in holders.iter().filter(|(_, holders)| holders.len() > 1) {
        for node in holders {
            let leads = primary_of(node.addresses, Some(Family::of(ip))) == Some(ip);
            let (severity, role) = if leads { (Error, "primary") } else { (Severity::Warning, "address") };
            let others = output::some_of(holders.iter().map(|other| other.name).filter(|name| *name != node.name));
            let fix = "delete a Node that is left over from an old machine; add a VIP to the policy's exclude";
            let message = format!("Its {role} {ip} is also on {others}");
            findings.push((node.name, finding(severity, "DuplicateAddress", message, fix)));
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_that_merely_waits_is_an_error_only_after_a_minute() {
        let nic = Nic { addresses: vec![Address::new([10, 1, 0, 5].into())], ..Nic::default() };
        let machine = Machine { nics: vec![nic], ..Machine::default() };
        for (seconds, severity, shown) in [(59, Severity::Warning, "59s"), (60, Error, "60s"), (7200, Error, "2h")] {
            let node = Node { age: Duration::from_secs(seconds), ..Node::default() };
            let case = Case::new(node, &machine, &Policy::default(), &mut Fleet::default(), &[], &HashMap::new());
            let found = case.uninitialised();
            assert_eq!(found.severity, severity);
            assert!(found.message.starts_with(&format!("Uninitialised for {shown}. ")), "{}", found.message);
        }
    }
}
