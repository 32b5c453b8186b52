//! The memory that reading a saved reply takes. The test has a process to itself, as it reads that process's peak.
#![cfg(target_os = "linux")]

use mooring_cloud::Context;
use mooring_input::Source;
use mooring_lab::process::memory_kib;

const SERVERS: usize = 10_000;

#[test]
fn a_saved_listing_is_read_within_four_times_its_size() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/openstack/nova-server.json");
    let reply: serde_json::Value = serde_json::from_slice(&std::fs::read(example).unwrap()).unwrap();
    let server = reply["server"].to_string();
    let before = memory_kib(std::process::id(), "VmRSS").unwrap();

    let source = Source::new("saved.json", format!(r#"{{"servers": [{}]}}"#, vec![server.as_str(); SERVERS].join(",")));
    let machines = mooring_openstack::read_snapshot(&source, &Context::default()).unwrap().unwrap();

    let used = (memory_kib(std::process::id(), "VmHWM").unwrap() - before) * 1024;
    let size = u64::try_from(source.text().len()).unwrap();
    assert_eq!(machines.len(), SERVERS);
    assert!(used < 4 * size, "{used} bytes for a file of {size}");
}
