//! Files that release 0.1.0 read still give the addresses that it gave. `0.1.0/README.md` says how they were made.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/0.1.0");

/// One entry of `explain.json`: the exit code, and what would be written to each machine's Node.
fn explain(args: &str) -> Value {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mooring"));
    command.args(["explain", "-o", "json"]).args(args.split_whitespace()).current_dir(RELEASED);
    command.env_clear().env("HOME", "/nonexistent").env("AWS_EC2_METADATA_DISABLED", "true");
    let output = command.output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{args}");

    let mut machines = Vec::new();
    for report in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>() {
        let report = report.unwrap();
        machines.push(
            json!({"name": report["name"], "providerID": report["providerID"], "addresses": report["addresses"]}),
        );
    }
    json!({"args": args, "code": output.status.code(), "machines": machines})
}

#[test]
fn released_policies_inventories_and_cloud_configs_give_the_released_addresses() {
    let cases: Vec<Value> = serde_json::from_slice(&fs::read(format!("{RELEASED}/explain.json")).unwrap()).unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        assert_eq!(explain(case["args"].as_str().unwrap()), case);
    }
}
