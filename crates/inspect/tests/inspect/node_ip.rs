//! The value that `node-ip` gives, and what it waits for.

use std::collections::BTreeMap;
use std::net::IpAddr;

use mooring_core::{AddressState, Family, Machine, NicKind};
use mooring_inspect::node_ip::{Choice, HostNetwork, Question, choose, flag_value};

use crate::fixtures::*;

const DUAL_STACK: &[&str] = &["eth0 10.0.0.9/24 fd00::9/64", "eth1 10.1.0.9/24"];

/// A host, and the flags that it is asked with.
#[derive(Default)]
struct Case {
    machine: Machine,
    default_route: Option<&'static str>,
    /// The interface that routes to `--toward`.
    route_toward: Option<&'static str>,
    toward: Option<&'static str>,
    policy: &'static str,
    dual_stack: bool,
    earlier: &'static str,
}

impl HostNetwork for Case {
    fn machine(&self, _: Family, _: &[IpAddr]) -> Machine {
        self.machine.clone()
    }

    fn default_interface(&self, _: Family) -> Option<&str> {
        self.default_route
    }

    fn interface_toward(&self) -> Option<&str> {
        self.route_toward
    }
}

fn host(nics: &[&str]) -> Case {
    Case { machine: machine(nics), default_route: Some("eth0"), ..Case::default() }
}

impl Case {
    fn choose(&self) -> Choice {
        let earlier: Vec<IpAddr> = self.earlier.split_terminator(',').map(|ip| ip.parse().unwrap()).collect();
        let question = Question {
            policy: &policy(self.policy),
            labels: &BTreeMap::new(),
            toward: self.toward.map(|ip| ip.parse().unwrap()),
            dual_stack: self.dual_stack,
            earlier: &earlier,
        };
        choose(&question, self)
    }

    fn with_tunnel(mut self) -> Self {
        self.machine.nics.extend(machine(&["wg0 10.8.0.2/24"]).nics);
        self.machine.nics.last_mut().unwrap().kind = NicKind::Guest;
        self
    }

    fn with_first_address_tentative(mut self) -> Self {
        self.machine.nics[0].addresses[0].state = AddressState::Tentative;
        self
    }
}

#[test]
fn the_value_follows_the_flags_the_policy_and_the_earlier_choice() {
    let cases = [
        (host(DUAL_STACK), "10.0.0.9"),
        (Case { dual_stack: true, ..host(DUAL_STACK) }, "10.0.0.9,fd00::9"),
        (Case { policy: "families: [ipv6, ipv4]", ..host(DUAL_STACK) }, "fd00::9,10.0.0.9"),
        (Case { policy: "families: []", ..host(DUAL_STACK) }, "10.0.0.9,fd00::9"),
        (Case { policy: "families: [ipv6]", ..host(DUAL_STACK) }, "fd00::9"),
        (Case { policy: "{families: [ipv4], exclude: [ipv6]}", ..host(DUAL_STACK) }, "10.0.0.9"),
        (Case { toward: Some("fd00::1"), route_toward: Some("eth0"), ..host(DUAL_STACK) }, "fd00::9"),
        (Case { earlier: "10.1.0.9", ..host(DUAL_STACK) }, "10.1.0.9"),
        (Case { earlier: "fd00::9,10.0.0.9", ..host(DUAL_STACK) }, "fd00::9,10.0.0.9"),
        (Case { policy: "prefer: nic=wg0", ..host(DUAL_STACK).with_tunnel() }, "10.8.0.2"),
        (Case { policy: "prefer: 10.8.0.0/24", ..host(DUAL_STACK).with_tunnel() }, "10.0.0.9"),
    ];
    for (row, (case, expected)) in cases.into_iter().enumerate() {
        assert_eq!(flag_value(&case.choose().result.unwrap()), expected, "row {row}");
    }
}

#[test]
fn a_host_with_nothing_that_will_do_says_why_and_waits_for_it() {
    let toward = |route_toward| Case { toward: Some("10.2.0.1"), route_toward, ..host(&["eth0 10.0.0.9/24", "eth1"]) };
    for (case, problem) in [
        (host(&["eth0"]), "No interface that counts has an address"),
        (Case { policy: "exclude: ipv4", ..host(&["eth0 10.0.0.9/24"]) }, "The policy leaves no address"),
        (Case { dual_stack: true, ..host(&["eth0 10.0.0.9/24"]) }, "Both families are asked for"),
        (toward(None), "There is no route to 10.2.0.1"),
        (toward(Some("eth1")), "eth1 routes to 10.2.0.1, but has no eligible address"),
        (Case { earlier: "10.1.0.9", ..host(&["eth0 10.0.0.9/24", "eth1"]) }, "The earlier choice 10.1.0.9 is missing"),
        (
            Case { earlier: "10.0.0.9", ..host(DUAL_STACK).with_first_address_tentative() },
            "The earlier choice 10.0.0.9 has not passed",
        ),
    ] {
        let choice = case.choose();
        let unmet = choice.result.unwrap_err();
        assert!(unmet.problem.starts_with(problem), "{unmet:?}");
        assert_eq!(choice.awaited, Some(unmet.problem));
    }
}

#[test]
fn a_value_that_would_do_waits_only_while_a_better_one_may_appear() {
    let late_eth0 = || host(&["eth0", "eth1 10.1.0.9/24"]);
    for (case, awaited) in [
        (host(DUAL_STACK), None),
        (Case { earlier: "10.1.0.9", ..late_eth0() }, None),
        (late_eth0(), Some("eth0 has the default route, but no IPv4 address")),
        (
            Case { default_route: None, ..late_eth0() },
            Some("There is no default route, and eth0 is down or has no IPv4 address"),
        ),
        (host(&["eth0 fd00::9/64"]), Some("fd00::9 leads only for lack of an IPv4 address")),
        (Case { policy: "families: ipv6", ..host(&["eth0 fd00::9/64"]) }, None),
        (Case { policy: "prefer: nic=eth2", ..host(DUAL_STACK) }, Some("No eligible address matches the preference")),
        (Case { earlier: "10.0.0.8", ..host(DUAL_STACK) }, Some("The earlier choice 10.0.0.8 is missing")),
        (host(DUAL_STACK).with_first_address_tentative(), Some("10.0.0.9 has not passed duplicate address detection")),
    ] {
        let choice = case.choose();
        assert!(choice.result.is_ok(), "{awaited:?}");
        assert_eq!(choice.awaited.as_deref(), awaited);
    }
}

#[test]
fn guesses_and_kept_choices_are_warned_about() {
    let mut unplugged = Case { earlier: "10.0.0.9", ..host(DUAL_STACK) };
    unplugged.machine.nics[0].disconnected = true;
    for (case, warning) in [
        (host(DUAL_STACK), ""),
        // The guess is about an address that is not in the value.
        (host(&["eth0 10.0.0.9/24 fd00::8/64 fd00::9/64"]), ""),
        (
            host(&["eth0 10.0.0.8/24 10.0.0.9/24"]),
            "Choosing 10.0.0.8 over 10.0.0.9 was a guess. \
             Fix: rule out the one that is not this host's own, as in --node-ips '!10.0.0.9'",
        ),
        (
            Case { default_route: None, ..host(DUAL_STACK) },
            "There is no default route, so choosing 10.0.0.9 was a guess. Fix: give --toward or --node-ips",
        ),
        (unplugged, "10.0.0.9 is kept although eth0 is down"),
        (
            Case { earlier: "10.1.0.9", ..host(DUAL_STACK) },
            "The earlier choice 10.1.0.9 is kept; --fresh would choose 10.0.0.9",
        ),
    ] {
        assert_eq!(case.choose().warnings.concat(), warning);
    }
}
