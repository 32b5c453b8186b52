//! The policy file as people write it.

use std::collections::BTreeMap;

use mooring_core::{Policy, When};
use mooring_input::Source;

use crate::fixtures::policy;

#[test]
fn near_spellings_mean_the_same() {
    let clean = policy(
        "prefer: [network=a, 10.0.0.0/8]\nfamilies: [ipv4, ipv6]\nlearnNetwork: true\npools: [{nodeSelector: 'a=b,c=d'}]",
    );
    let typed = "\u{feff}Prefer:\r\n  - network: a\r\n  - ' 10.1.2.3/8 '\r\nFAMILIES: IPv4,IPv6\r\nlearn-network: yes\r\n\
                 pools:\r\n  node_selector:\r\n    matchLabels: {a: b, c: d}\r\n";
    assert_eq!(policy(typed), clean);
    assert_eq!(policy("# nothing yet\n"), Policy::default());
}

#[test]
fn mistakes_are_reported_with_line_and_fix() {
    let cases = [
        ("exlude: [10.0.0.1]", "unknown key \"exlude\". Fix: did you mean \"exclude\"?"),
        ("prefer: [workers]", "\"workers\" is not a selector. Fix: write an address"),
        ("prefer: [!10.0.0.1]", "an unquoted ! starts a YAML tag. Fix: put the value in quotes"),
        ("families: [ipv5]", "\"ipv5\" is not valid in families"),
        ("publish: everything", "\"everything\" is not a publish mode"),
        ("omit: InternalIP", "\"InternalIP\" is not valid in omit"),
        ("trustNodeIPs: network=a", "a pin that the cloud cannot see has no NIC or network"),
        ("pools: [{prefer: nic=1}]", "nodeSelector is missing"),
        ("pools: [{nodeSelector: a b}]", "\"a b\" is not a label selector"),
        ("pools: [{nodeSelector: a, trustNodeIPs: 10.0.0.0/8}]", "trustNodeIPs cannot be set per pool"),
        ("moves: {when: slowly}", "\"slowly\" is not a value of moves.when. Fix: write one of: paced, immediately"),
        ("moves: cordoned", "moves must be a mapping. Fix: write it as moves: {when: paced}"),
        ("moves: {buget: 3}", "unknown key \"buget\". Fix: did you mean \"budget\"?"),
        ("moves: {budget: 0}", "\"0\" is not a value of moves.budget. Fix: write a count of at least 1"),
        ("moves: {budget: 0.05}", "\"0.05\" is not a value of moves.budget"),
        ("moves: {budget: 101%}", "\"101%\" is not a value of moves.budget"),
        ("moves: {budget: NaN%}", "\"NaN%\" is not a value of moves.budget"),
        ("moves: {interval: 60}", "\"60\" is not a value of moves.interval. Fix: write a duration from 1s to 24h"),
        ("moves: {interval: 0s}", "\"0s\" is not a value of moves.interval"),
        ("when: cordoned", "when belongs under moves"),
        ("pools: [{nodeSelector: a, when: cordoned}]", "when belongs under moves"),
        ("pools: [{nodeSelector: a, moves: {budget: 1}}]", "moves.budget cannot be set per pool"),
    ];
    for (line, expected) in cases {
        let message =
            Policy::parse(&Source::new("p.yaml", format!("learnNetwork: no\n{line}\n"))).unwrap_err().to_string();
        assert!(message.starts_with(&format!("p.yaml:2: {expected}")), "{message}");
    }
}

#[test]
fn a_budget_is_a_count_or_a_share_that_is_never_less_than_three() {
    for (moves, nodes, budget) in [
        ("{}", 200, 10),
        ("{}", 219, 10),
        ("{}", 20, 3),
        ("{budget: 1}", 200, 1),
        ("{Budget: ' 0.5 % '}", 5000, 25),
        ("{budget: 100%}", 7, 7),
    ] {
        assert_eq!(policy(&format!("moves: {moves}")).guards().budget(nodes), budget, "{moves} of {nodes}");
    }
}

#[test]
fn a_pool_may_set_when() {
    let policy =
        policy("moves: {when: Approved}\npools: [{nodeSelector: a, moves: {when: cordoned}}, {nodeSelector: b}]");
    let when = |label: &str| policy.when_for(&BTreeMap::from([(label.to_owned(), String::new())]));
    assert_eq!(["a", "b", "c"].map(when), [When::Cordoned, When::Approved, When::Approved]);
}

#[test]
fn the_fingerprint_follows_every_setting_and_nothing_else() {
    let settings = [
        "{}",
        "prefer: [nic=1]",
        "prefer: ['!nic=1']",
        "prefer: []",
        "internal: [nic=1]",
        "external: [nic=1]",
        "exclude: [nic=1]",
        "families: ipv4",
        "publish: all",
        "omit: Hostname",
        "learnNetwork: true",
        "trustNodeIPs: 10.0.0.0/8",
        "pools: [{nodeSelector: a=b, prefer: nic=1}]",
        "pools: [{nodeSelector: a!=b, prefer: nic=1}]",
        "moves: {when: cordoned}",
        "moves: {budget: 5}",
        "moves: {interval: 2m}",
        "moves: {probe: false}",
    ];
    let distinct: BTreeMap<_, _> = settings.iter().map(|text| (policy(text).fingerprint(), text)).collect();
    assert_eq!(distinct.len(), settings.len());
    // Nodes store it, so a later release must give this same value.
    assert_eq!(policy("# A comment\nPrefer: nic=1\nmoves: {interval: 60s}").fingerprint(), "0d921fb04087");
}

#[test]
fn a_policy_written_out_reads_back_the_same_without_its_comments() {
    let full = r#"
        # token: hunter2
        prefer: [network=a, "network=b: \"c\" #d", "2001:db8::/64", "!subnet=x", nic=1]
        internal: [10.0.0.0/8, nic=eth*]
        external: []
        exclude: [10.0.0.9]
        families: [ipv6, ipv4]
        publish: all
        omit: [Hostname, ExternalDNS]
        learnNetwork: true
        trustNodeIPs: [10.0.0.0/8]
        moves: {when: cordoned, budget: 25%, interval: 90s, probe: false}
        pools:
          - {nodeSelector: "a in (b,c),!d,e!=f", prefer: [subnet=s], moves: {when: approved}}
          - {nodeSelector: g}
    "#;
    for text in [full, "", "moves: {budget: 3}"] {
        let written = policy(text).file_text();
        assert_eq!(policy(&written), policy(text), "{written}");
        assert!(!written.contains("hunter2"));
    }
}
