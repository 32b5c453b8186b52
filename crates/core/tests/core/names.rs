//! Host names, and the names of networks.

use mooring_core::*;

use crate::fixtures::*;

fn named(kind: AddressType, name: &str) -> Case {
    let mut case = Case::new([nic("a", &["10.0.0.5/24"])]);
    case.machine.names = vec![NodeAddress::new(kind, name)];
    case
}

#[test]
fn a_name_that_is_no_dns_name_is_left_out_with_a_warning() {
    for kind in [AddressType::Hostname, AddressType::InternalDNS, AddressType::ExternalDNS] {
        for name in ["My Web Server (prod) ", "a\x1b[2Jb", "a\nb", "a\u{202e}b", "a..b", ".", &"a.".repeat(200)] {
            let case = named(kind, name);
            assert_eq!((case.result(), case.warnings()), ("10.0.0.5".into(), vec!["ProviderWarning"]), "{name:?}");
            assert!(case.decide().warnings[0].to_string().chars().all(|c| c == ' ' || c.is_ascii_graphic()));
        }
        for name in ["Worker-1", "db_2.example.com", "n1.example.com.", "10.0.0.5", "fd00::5"] {
            let case = named(kind, name);
            assert_eq!((case.result(), case.warnings()), (format!("10.0.0.5 {kind}={name}"), vec![]));
        }
    }
}

#[test]
fn kubelet_s_hostname_stands_in_for_an_invalid_one_which_is_withdrawn() {
    let case = named(AddressType::Hostname, "web(prod)");
    assert_eq!(case.clone().settled("10.0.0.5 Hostname=web").result(), "10.0.0.5 Hostname=web");
    assert_eq!(case.clone().settled("10.0.0.5 Hostname=web(prod)").result(), "10.0.0.5");
    assert_eq!(case.policy("omit: Hostname").warnings(), [""; 0]);
}

#[test]
fn a_port_group_matches_with_or_without_vcenter_s_escapes() {
    for (reported, wanted, matches) in [
        ("10.0.0.0%2f24", "10.0.0.0/24", true),
        ("10.0.0.0%2f24", "10.0.0.0%2F24", true),
        ("10.0.0.0/24", "10.0.0.0%2f24", true),
        ("a%5cb 100%25", "a\\b 100%", true),
        ("a%252fb", "a%2fb", true),
        ("a%252fb", "a/b", false),
    ] {
        let case = Case::new([nic("first", &["10.1.0.5"]), nic(reported, &["10.0.0.5"])]);
        let result = case.annotated(&format!("network={wanted}")).result();
        assert_eq!(result.starts_with("10.0.0.5"), matches, "{reported} {wanted}");
    }
}
