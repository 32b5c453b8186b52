//! `explain --from` on files shaped like those that installers write and that people paste into reports.

use serde_json::Value;

use crate::{Output, mooring, with_input};

const CASES: &str = "crates/mooring/tests/cli/cases";

/// Runs `explain`, where `@` stands for the folder of the cases.
fn explain(flags: &str) -> Output {
    mooring(&format!("explain {}", flags.replace('@', &format!("{CASES}/"))))
}

fn internal_ips(flags: &str) -> Vec<String> {
    let stream = explain(&format!("{flags} -o json")).result(0);
    let reports = serde_json::Deserializer::from_str(&stream).into_iter::<Value>().map(Result::unwrap);
    let addresses = reports.flat_map(|report| report["addresses"].as_array().unwrap().clone());
    let internal = addresses.filter(|address| address["type"] == "InternalIP");
    internal.map(|address| address["address"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn output_as_people_save_it_gives_the_right_addresses() {
    let ipv6 = "2001:db8:21:0:250:56ff:fe0a:0";
    for (flags, expected) in [
        ("--from @server-show.yaml", &["10.21.0.17", "172.23.0.17"][..]),
        ("--from @describe-instances.yaml", &["10.21.0.18"]),
        ("--from @ip-addr.txt", &["10.21.0.19"]),
        ("--from @ovn-host.json", &[ipv6]),
        ("--from @ovn-vm.json --cloud-config @dual-stack.yaml", &[ipv6]),
        ("--from @declared-vm.json --cloud-config @declared.yaml", &["10.21.0.16"]),
    ] {
        let mut found = internal_ips(flags);
        found.retain(|ip| ip.contains(':') == expected[0].contains(':'));
        assert_eq!(found.get(..expected.len()).unwrap_or(&found), expected, "{flags}");
    }
}

#[test]
fn a_range_that_fits_no_ipv6_address_is_named_and_withdraws_none() {
    let new_node = "--from @dual-stack-vm.json --cloud-config @dual-stack-ranges.yaml";
    for flags in [new_node.to_owned(), format!("{new_node} --current 10.21.0.15,2001:db8:21::15")] {
        assert_eq!(internal_ips(&flags), ["10.21.0.15", "2001:db8:21::15"]);
        assert!(explain(&flags).result(0).contains("No IPv6 address matches internalNetworkSubnetCidr"));
    }
}

#[test]
fn what_installers_write_is_warned_of_and_no_rename_is_advised() {
    for (config, warning) in [
        ("unquoted-password.yaml", "unquoted-password.yaml:8: an unquoted !"),
        ("installer-keys-vsphere.conf", "installer-keys-vsphere.conf:6: datastore has no effect"),
    ] {
        let output = explain(&format!("--from @dual-stack-vm.json --cloud-config @{config}"));
        assert!(output.stderr.contains(warning) && !output.stderr.contains("did you mean"), "{}", output.stderr);
        assert!(output.result(0).contains("InternalIP  10.21.0.15"));
    }
}

#[test]
fn every_file_is_explained() {
    let both = explain("--from @ovn-vm.json --from @server-show.yaml").result(0);
    let [first, second] = ["--from @ovn-vm.json", "--from @server-show.yaml"].map(|flags| explain(flags).result(0));
    assert_eq!(both, format!("{first}\n{second}"));
    assert_eq!(explain("--from @ovn-vm.json --from @server-show.yaml --machine worker-4").result(0), second);
    explain("--from @ovn-vm.json --from none.json").assert_error("none.json: cannot read the file");
}

#[test]
fn a_server_of_a_cell_that_is_down_is_named_and_spoils_no_other() {
    let output = explain("--from @down-cell.json");
    assert_eq!(output.stderr.lines().count(), 1, "{}", output.stderr);
    let table = output.result(0);
    assert!(table.contains("worker-5") && table.contains("worker-7"), "{table}");
}

#[test]
fn a_node_is_recognised_and_the_right_command_named() {
    explain("--from @node.yaml").assert_error("this is a Kubernetes Node");
}

#[test]
fn a_slip_in_saved_yaml_is_named_with_its_line() {
    for reply in ["Reservations:\n- Instances:\n", "OS-EXT-STS:vm_state: active\naddresses:\n"] {
        with_input("explain --from -", format!("{reply}\tx: 1\n")).assert_error("standard input:3: not valid YAML");
    }
}

#[test]
fn aliases_in_a_saved_reply_cannot_multiply_it() {
    let instance = format!("Reservations:\n- &a {{Instances: [{{InstanceId: i-1, Note: {}}}]}}\n", "x".repeat(10_000));
    with_input("explain --from -", instance + &"- *a\n".repeat(10_000)).assert_error("Fix: ");
}

#[test]
fn an_inventory_has_the_controller_s_size_limit() {
    let inventory = format!("machines: [{{name: a, nics: [{{addresses: [10.0.0.5]}}]}}]\n#{}", " ".repeat(16 << 20));
    with_input("explain --from -", inventory).assert_error("limit of 16 MiB");
}

#[test]
fn a_file_that_is_not_unicode_is_named_with_its_encoding() {
    let inventory = "machines: [{name: a, nics: [{network: café, addresses: [10.0.0.5]}]}]\n";
    assert_eq!(with_input("explain --from -", inventory).stderr, "");
    let warning = with_input("explain --from -", [b"# caf\xe9\n", inventory.as_bytes()].concat()).stderr;
    assert!(warning.contains("standard input: ") && warning.contains("windows-1252"), "{warning}");
}

#[test]
fn no_output_passes_on_a_name_s_escapes_or_changes_of_direction() {
    let server = std::fs::read_to_string(crate::repository().join("examples/openstack/nova-server.json")).unwrap();
    let mut server: Value = serde_json::from_str(&server.replace("workers", r"a\u202e\u2028\u009bb")).unwrap();
    server["server"]["name"] = "a\u{1b}[2J\n\u{202e}b".into();
    for flags in ["", "-o json", "--machine other"] {
        let output = with_input(&format!("explain --from - {flags}"), server.to_string());
        let text = output.stdout + &output.stderr;
        assert!(text.contains("[2J") && !text.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\u{2028}']), "{text:?}");
    }
}
