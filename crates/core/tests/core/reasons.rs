//! The words of the reasons. Each rule that can decide has a row, and the winner's reason is about the winner.

use mooring_core::*;

use crate::fixtures::*;

fn one_nic(addresses: &[&str]) -> Case {
    Case::new([nic("a", addresses)])
}

fn two_nics() -> Case {
    Case::new([nic("a", &["10.0.0.5/24"]), nic("b", &["10.1.0.5/24"])])
}

/// The code and words of the first candidate's reason, which the `Synced` Event quotes, then the words of the second's.
#[track_caller]
fn assert_reasons(decision: &Decision, code: &str, winner: &str, loser: &str) {
    let [first, second, ..] = &decision.candidates[..] else { panic!("{decision:?}") };
    assert_eq!((first.verdict, first.reason.code()), (Verdict::Primary, code));
    assert_eq!(format!("{}: {}", first.ip, first.reason), winner);
    assert_eq!(second.reason.to_string(), loser);
}

#[test]
fn node_ip() {
    let winner = "10.1.0.5: it is kubelet's --node-ip";
    assert_reasons(&two_nics().pin("10.1.0.5").decide(), "pin", winner, "10.1.0.5 is kubelet's --node-ip");
}

#[test]
fn node_ip_that_the_cloud_does_not_list() {
    let mut case = two_nics().pin("10.9.0.5").policy("trustNodeIPs: 10.9.0.0/24");
    let loser = "10.9.0.5 is kubelet's --node-ip";
    assert_reasons(&case.decide(), "pin", "10.9.0.5: it is kubelet's --node-ip, and lies in trustNodeIPs", loser);
    case.machine.nics[0].pinnable.push("10.9.0.0/24".parse().unwrap());
    let winner = "10.9.0.5: it is kubelet's --node-ip, and an allowed address pair of the NIC";
    assert_reasons(&case.decide(), "pin", winner, loser);
}

#[test]
fn node_ip_of_one_family() {
    assert_reasons(
        &one_nic(&["10.0.0.5", "fd00::5"]).pin("fd00::5").decide(),
        "pin",
        "fd00::5: it is kubelet's --node-ip",
        "kubelet's --node-ip has no address of this IP family",
    );
}

#[test]
fn only_candidate() {
    let bridge = Nic { kind: NicKind::Guest, ..nic("docker", &["172.17.0.1/16"]) };
    assert_reasons(
        &Case::new([nic("a", &["10.0.0.5"]), bridge]).decide(),
        "only-candidate",
        "10.0.0.5: it is the only eligible address of its IP family",
        "it is on a virtual device, such as a container bridge or a tunnel",
    );
}

#[test]
fn order_of_prefer_or_internal() {
    for key in ["prefer", "internal"] {
        assert_reasons(
            &two_nics().policy(&format!("{key}: [network=b, network=a]")).decide(),
            "policy-order",
            &format!("10.1.0.5: it matches {key}: network=b, and 10.0.0.5 does not"),
            &format!("10.1.0.5 matches {key}: network=b, and this one does not"),
        );
    }
}

#[test]
fn present_primary() {
    assert_reasons(
        &two_nics().settled("10.1.0.5 10.0.0.5").decide(),
        "settled",
        "10.1.0.5: it is already listed first on the Node",
        "10.1.0.5 is already listed first on the Node",
    );
}

#[test]
fn learnt_network() {
    let mut fleet = Fleet::default();
    for (ip, nodes) in [("10.1.0.6", "1 Node"), ("10.1.0.7", "2 Nodes")] {
        Case { name: ip.into(), ..Case::new([nic("b", &[ip])]).pin(ip) }.decide_in(&mut fleet);
        assert_reasons(
            &two_nics().policy("learnNetwork: true").decide_in(&mut fleet),
            "learnt-network",
            &format!("10.1.0.5: it shares a network with the --node-ip of {nodes}"),
            &format!("10.1.0.5 shares a network with the --node-ip of {nodes}"),
        );
    }
}

#[test]
fn nic_that_a_cni_attached() {
    let mut case = two_nics();
    case.machine.nics[0].kind = NicKind::Cni;
    assert_reasons(
        &case.decide(),
        "cni-nic",
        "10.1.0.5: it is the machine's own address, while 10.0.0.5 is on a NIC that a CNI attached",
        "it is on a NIC that a CNI attached",
    );
}

#[test]
fn nic_order() {
    assert_reasons(
        &two_nics().decide(),
        "nic-order",
        "10.0.0.5: it is on an earlier NIC than 10.1.0.5",
        "10.0.0.5 is on an earlier NIC than this one",
    );
}

#[test]
fn address_of_no_nic() {
    let mut case = one_nic(&["10.0.0.5"]).policy("internal: 10.0.0.0/8");
    case.machine.public_addresses.push("10.9.0.5".parse().unwrap());
    assert_reasons(
        &case.decide(),
        "nic-order",
        "10.9.0.5: it belongs to the whole machine, while 10.0.0.5 belongs to one NIC",
        "10.9.0.5 belongs to the whole machine, while this one belongs to one NIC",
    );
}

#[test]
fn private_before_public() {
    assert_reasons(
        &one_nic(&["10.0.0.1 public", "10.0.0.5"]).policy("{internal: 10.0.0.0/8, omit: ExternalIP}").decide(),
        "private",
        "10.0.0.5: it is the NIC's own address, while 10.0.0.1 is a public address mapped to it",
        "10.0.0.5 is the NIC's own address, while this one is a public address mapped to it",
    );
}

#[test]
fn primary_of_the_nic() {
    assert_reasons(
        &one_nic(&["10.0.0.1", "10.0.0.5 primary"]).decide(),
        "cloud-primary",
        "10.0.0.5: it is the NIC's primary address",
        "10.0.0.5 is the NIC's primary address",
    );
}

#[test]
fn declared_alone_or_first() {
    for declared in [&["10.0.0.5"][..], &["10.0.0.5", "10.0.0.1"]] {
        let mut case = one_nic(&["10.0.0.1", "10.0.0.5"]);
        case.machine.nics[0].declared = declared.iter().map(|ip| ip.parse().unwrap()).collect();
        assert_reasons(
            &case.decide(),
            "declared",
            "10.0.0.5: it is declared as a static address, ahead of 10.0.0.1",
            "10.0.0.5 is declared as a static address, ahead of this one",
        );
    }
}

#[test]
fn each_sign_of_a_vip() {
    let mut api_endpoint = Fleet::default();
    api_endpoint.set_api_endpoints(vec!["10.0.0.1".parse().unwrap()]);
    let mut shared = Fleet::default();
    Case { name: "other".into(), ..one_nic(&["10.0.0.1/24"]) }.decide_in(&mut shared);
    for (vip, mut fleet, sign) in [
        ("10.0.0.1/32", Fleet::default(), "a /32 or /128 beside an address with a subnet"),
        ("10.0.0.1/24", api_endpoint, "the cluster's API endpoint"),
        ("10.0.0.1/24", shared, "another machine has it too"),
    ] {
        assert_reasons(
            &one_nic(&[vip, "10.0.0.5/24"]).decide_in(&mut fleet),
            "suspected-vip",
            &format!("10.0.0.5: it looks like the machine's own address, while 10.0.0.1 looks like a VIP ({sign})"),
            &format!("it looks like a VIP ({sign})"),
        );
    }
}

#[test]
fn listed_alone_or_first() {
    for present in ["10.9.9.9 10.0.0.5", "10.9.9.9 10.0.0.5 10.0.0.1"] {
        assert_reasons(
            &one_nic(&["10.0.0.1", "10.0.0.5"]).settled(present).decide(),
            "already-listed",
            "10.0.0.5: it is already listed on the Node, ahead of 10.0.0.1",
            "10.0.0.5 is already listed on the Node, ahead of this one",
        );
    }
}

#[test]
fn origin() {
    for (origin, merit) in [
        ("dhcp", "comes from DHCP, and LOSER does not"),
        ("static", "is a static address, while LOSER comes from SLAAC"),
        ("", "may have been assigned on purpose, while LOSER comes from SLAAC"),
    ] {
        assert_reasons(
            &one_nic(&["fd00::1 slaac", &format!("fd00::5 {origin}")]).decide(),
            "origin",
            &format!("fd00::5: it {}", merit.replace("LOSER", "fd00::1")),
            &format!("fd00::5 {}", merit.replace("LOSER", "this one")),
        );
    }
}

#[test]
fn order_within_the_nic() {
    assert_reasons(
        &Case::vsphere([nic("a", &["10.0.0.5", "10.0.0.1"])], StockRules::default()).decide(),
        "listed-first",
        "10.0.0.5: it is listed before 10.0.0.1 on the NIC",
        "10.0.0.5 is listed before this one on the NIC",
    );
}

#[test]
fn lowest() {
    assert_reasons(
        &one_nic(&["10.0.0.5", "10.0.0.1"]).decide(),
        "lowest",
        "10.0.0.1: it is lower than 10.0.0.5, and nothing else tells them apart",
        "10.0.0.1 is lower than this one, and nothing else tells them apart",
    );
}

#[test]
fn repeated_as_the_external_ip() {
    let reason = Reason::Lost { to: "10.0.0.5".parse().unwrap(), test: Test::Mirror };
    assert_eq!(reason.to_string(), "10.0.0.5 is the first InternalIP, which vSphere repeats as the ExternalIP");
}

#[test]
fn a_guess_names_the_winner_and_keeps_its_fix_apart() {
    let decision = one_nic(&["10.0.0.5 dhcp", "10.0.0.1 static"]).decide();
    let guess = &decision.warnings[0];
    let problem = "Choosing 10.0.0.5 over 10.0.0.1 was a guess: 10.0.0.5 comes from DHCP, and 10.0.0.1 does not";
    assert_eq!(guess.problem(), problem);
    assert_eq!(guess.to_string(), format!("{problem}. Fix: {}", guess.fix().unwrap()));
}

#[test]
fn a_wait_that_ends_by_itself_has_no_fix() {
    let hold = Hold::AwaitingNic { nic: "NIC 0 (St. Paul)".into() };
    assert_eq!(hold.to_string(), "Waiting up to a minute for an address on NIC 0 (St. Paul)");
    assert_eq!(hold.fix(), None);
}
