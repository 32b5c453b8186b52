//! Config files and saved replies, as an operator meets them.

use super::*;

fn example(name: &str) -> String {
    mooring_lab::repository().join("examples/openstack").join(name).display().to_string()
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_bad_config_stops_start_up_with_file_line_and_fix() {
    let scope = Scope::new().await;
    let top = "[Global]\nauth-url = http://127.0.0.1:9/v3\n";
    let cases = [
        ("password: hunter2", "cloud.conf:3: "),
        ("password = \"hunter2", "cloud.conf:3: "),
        ("password = hunter2\nusername = demo", "cloud.conf:4: "),
        ("token = hunter2\nca-file = missing.pem", "cloud.conf:4: "),
        ("token = hunter2\n[Networking]\nipv6-support-disabled = maybe", "cloud.conf:5: "),
        ("use-clouds = true", "clouds.yaml:4: "),
    ];
    for (keys, place) in cases {
        let clouds = "clouds:\n  lab:\n    auth:\n      password: !hunter2\n";
        let launch = launch(&format!("{top}{keys}\n")).file("clouds.yaml", clouds);
        let output = scope.run(launch.args(["--secure-port=0", "--leader-elect=false"])).await.expect_code(2);
        let said = output.stdout + &output.stderr;
        assert!(said.contains(place) && said.contains("Fix: ") && !said.contains("hunter2"), "{keys}: {said}");
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn explain_reads_each_example() {
    let (workers, storage, floating) = ("10.1.0.34", "10.128.0.34", "203.0.113.253");
    let config = format!("--cloud-config={}", example("cloud.conf"));
    let clouds = format!("--cloud-config={}", example("clouds.yaml"));
    let cases: [(&str, &[&str], &[&str]); 4] = [
        ("nova-server.json", &[], &[workers, storage, floating]),
        ("nova-server.json", &[&config], &[workers, floating]),
        ("server-show.json", &[&clouds], &[workers, storage, floating]),
        ("server-show-old.json", &[&config], &[workers, floating, "worker-1"]),
    ];
    for (file, flags, expected) in cases {
        let output = Launch::new(["explain", "-o", "json", "--from", &example(file)]).args(flags).run().await;
        let report = output.expect_code(0).json();
        let addresses: Vec<_> = report["addresses"].as_array().unwrap().iter().map(|entry| &entry["address"]).collect();
        assert_eq!(json!(addresses), json!(expected), "{file} {flags:?}");
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn explain_leaves_out_a_server_whose_cell_is_down_and_gives_its_id() {
    let server =
        |name| json!({"id": name, "name": name, "status": "ACTIVE", "addresses": {"a": [{"addr": "10.1.0.5"}]}});
    let listing = json!({"servers": [server("worker-5"), {"id": "7d1c0a52", "status": "UNKNOWN"}, server("worker-7")]});
    let output = Launch::new(["explain", "--from", "-"]).stdin(listing.to_string()).run().await.expect_code(0);
    assert!(output.stdout.contains("worker-5") && output.stdout.contains("worker-7"), "{}", output.stdout);
    assert!(output.stderr.contains("its cell is down, so server 7d1c0a52 is left out"), "{}", output.stderr);
}
