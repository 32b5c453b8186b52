//! The policy file as people write it.

use mooring_core::Policy;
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
    ];
    for (line, expected) in cases {
        let message =
            Policy::parse(&Source::new("p.yaml", format!("learnNetwork: no\n{line}\n"))).unwrap_err().to_string();
        assert!(message.starts_with(&format!("p.yaml:2: {expected}")), "{message}");
    }
}
