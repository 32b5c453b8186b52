//! `explain --from`. After a change that is meant, renew the snapshots with `INSTA_UPDATE=always cargo test`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use insta::assert_snapshot;
use serde_json::Value;

use crate::{command, mooring, repository, with_input};

const CASES: &str = "explain --from examples/multi-nic-inventory.yaml";
/// The samples that describe machines.
const SAMPLES: [&str; 7] = [
    "multi-nic-inventory.yaml",
    "aws/describe-instances.json",
    "host/bonded.json",
    "openstack/nova-server.json",
    "openstack/server-show.json",
    "openstack/server-show-old.json",
    "vsphere/govc-vm-info.json",
];

fn sample(name: &str) -> String {
    fs::read_to_string(repository().join("examples").join(name)).unwrap()
}

fn files_under(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// The first address of each machine that the command shows.
fn leaders(line: &str) -> Vec<String> {
    let text = mooring(&format!("{line} -o json")).result(0);
    let reports = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
    reports.map(|report| report.unwrap()["addresses"][0]["address"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn each_sample_gives_its_table() {
    for name in SAMPLES {
        let table = mooring(&format!("explain --from examples/{name}")).result(0);
        assert_snapshot!(name.replace(['/', '.'], "-"), table, name);
    }
}

#[test]
fn any_other_example_is_explained_or_told_apart_from_a_sample() {
    let examples = repository().join("examples");
    for path in files_under(&examples) {
        let name = path.strip_prefix(&examples).unwrap().to_str().unwrap();
        let output = mooring(&format!("explain --from examples/{name}"));
        match output.code {
            0 => assert!(output.stdout.contains("InternalIP"), "{name}"),
            _ => output.assert_error(&format!("examples/{name}: the format is not recognised")),
        }
    }
}

#[test]
fn the_example_configs_and_policies_apply_to_their_samples() {
    for (sample, flags, expected) in [
        ("aws/describe-instances.json", "--cloud-config=examples/aws/cloud.conf", &["10.0.1.97", "10.0.15.49"][..]),
        (
            "aws/describe-instances.json",
            "--policy=examples/aws/ipv6-inside.yaml --machine=i-0b49d8f2a6c1e3057",
            &["2001:db8:15::49"],
        ),
        ("host/bonded.json", "--policy=examples/host/policy.yaml", &["10.33.0.30"]),
        ("openstack/nova-server.json", "--cloud-config=examples/openstack/cloud.conf", &["10.1.0.34"]),
        ("vsphere/govc-vm-info.json", "--cloud-config=examples/vsphere/vsphere.conf", &["10.50.1.4"]),
        ("vsphere/govc-vm-info.json", "--cloud-config=examples/vsphere/vsphere.yaml", &["10.50.1.4"]),
    ] {
        assert_eq!(leaders(&format!("explain --from examples/{sample} {flags}")), expected, "{flags}");
    }
}

#[test]
fn a_sample_reads_alike_however_it_was_saved() {
    for name in SAMPLES {
        let (text, line) = (sample(name), "explain --from -");
        let clean = with_input(line, &text).result(0);
        let windows = format!("\u{feff}\n{text}").replace('\n', "\r\n");
        let powershell: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(with_input(line, &windows).result(0), clean, "{name}");
        assert_eq!(with_input(line, powershell).result(0), clean, "{name}");
    }
}

#[test]
fn a_format_that_is_not_json_reaches_its_reader() {
    let xml = "<DescribeInstancesResponse><reservationSet><item><instancesSet><item>\
        <instanceId>i-0a97c3e1b5d2f4068</instanceId><instanceState><name>running</name></instanceState>\
        <placement><availabilityZone>us-east-1a</availabilityZone></placement>\
        <networkInterfaceSet><item><attachment><deviceIndex>0</deviceIndex></attachment><privateIpAddressesSet>\
        <item><privateIpAddress>10.0.1.97</privateIpAddress></item></privateIpAddressesSet></item></networkInterfaceSet>\
        </item></instancesSet></item></reservationSet></DescribeInstancesResponse>";
    let inventory = "# Rack 4\n{machines: [{name: a, nics: [{addresses: [10.0.1.97]}]}]}";
    for input in [xml, inventory] {
        assert!(with_input("explain --from -", input).result(0).contains("10.0.1.97"), "{input}");
    }
}

#[test]
fn what_if_flags_pick_the_machine_and_change_the_choice() {
    assert_eq!(leaders(&format!("{CASES} --node-ip 10.0.16.7")), ["10.0.16.7"]);
    assert_eq!(leaders(&format!("{CASES} --machine SECOND-NIC --node-ip=")), ["10.0.15.49"]);
    assert_eq!(leaders(&format!("{CASES} --current 10.128.0.34")), ["10.128.0.34"]);
    assert_eq!(leaders(&format!("{CASES} --machine storage-first --node-ips network=backup")), ["172.21.0.5"]);
}

#[test]
fn a_move_shows_present_against_planned() {
    let line = format!("{CASES} --current 172.20.0.5,ExternalIP=203.0.113.5 --node-ip 10.1.0.5");
    assert_snapshot!("move", mooring(&line).result(0));
    assert_snapshot!("move-json", mooring(&format!("{line} -o json")).result(0));
}

#[test]
fn a_refusal_comes_first_and_exits_with_1() {
    let line = format!("{CASES} --machine second-nic --node-ip 10.9.9.9");
    assert_snapshot!("refusal", mooring(&line).result(1));
    let report: Value = serde_json::from_str(&mooring(&format!("{line} -o json")).result(1)).unwrap();
    assert_eq!((&report["addresses"], &report["refusal"]["code"]), (&Value::Array(vec![]), &"NodeIPRefused".into()));
}

#[test]
fn bad_input_is_an_error_with_its_place_and_a_fix() {
    let pasted = format!("$ openstack server show -f json worker-1\n{}", sample("openstack/server-show.json"));
    let warned = format!("warning: insecure\n{}", sample("vsphere/govc-vm-info.json"));
    for (input, part) in [
        (warned.as_str(), "standard input:1: there is other text before the JSON"),
        (" \n", "standard input: the file is empty. Fix: "),
        ("NAME STATUS\nworker-1 Ready\n", "this is a table of kubectl's. Fix: "),
        ("[Global]\nauth-url = x\n", "A cloud config goes after --cloud-config"),
        ("{\"kind\": \"Node\"}", "the format is not recognised. Fix: "),
        ("{\n\"a\": 1,\n}", "standard input:3: it is not valid JSON. Fix: "),
        (&pasted, "standard input:1: there is other text before the JSON, which starts on line 2"),
        ("machines: []", "it lists no machine"),
        ("machines:\n- name: a\n  nics: [{addresses: [10.0.0.300]}]", "standard input:3: \"10.0.0.300\" is not an"),
    ] {
        with_input("explain --from -", input).assert_error(part);
    }
    with_input("explain --from -", [0x89, b'P', b'N', b'G', 0, 0xff]).assert_error("Fix: ");
    with_input("explain --from -", "[".repeat(100_000)).assert_error("Fix: ");
    mooring("explain --from none.json").assert_error("none.json: cannot read the file");
    mooring("explain --from examples").assert_error("name a file in that directory");
    mooring(&format!("{CASES} --machine no-such-machine")).assert_error("name one such as: cni-interface, second-nic");
    with_input(&format!("{CASES} --policy /dev/stdin"), "\nprefers: [nic=1]").assert_error(":2: unknown key");
}

#[test]
fn a_reply_that_was_cut_short_is_an_error() {
    for name in SAMPLES.iter().filter(|name| name.ends_with(".json")) {
        let text = sample(name);
        for length in [text.len() / 7, text.len() / 2, text.trim_end().len() - 1] {
            with_input("explain --from -", &text.as_bytes()[..length]).assert_error("Fix: ");
        }
    }
}

#[test]
fn a_name_cannot_send_control_codes_to_the_terminal() {
    let text = sample("openstack/nova-server.json").replace("workers", r"\u001b]0;title\u0007");
    let mut child = command("explain --from -").env("CLICOLOR_FORCE", "1").spawn().unwrap();
    child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let table = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(table.contains("\x1b[1m") && table.contains("\u{fffd}]0;title\u{fffd}"), "{table:?}");
}

#[test]
fn a_reader_that_stops_early_is_no_error() {
    let mut child = command("explain --from -").spawn().unwrap();
    drop(child.stdout.take());
    child.stdin.take().unwrap().write_all(sample("multi-nic-inventory.yaml").as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}
