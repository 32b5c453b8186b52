//! A test of its own, since it reads the peak memory of its process.
#![cfg(target_os = "linux")]

use mooring_cloud::Context;
use mooring_input::Source;

fn peak_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).unwrap().parse::<usize>().unwrap() * 1024
}

#[test]
fn a_long_govc_listing_is_read_within_four_times_its_size() {
    let example: serde_json::Value =
        serde_json::from_str(include_str!("../../../examples/vsphere/govc-vm-info.json")).unwrap();
    let vm = example["virtualMachines"][0].to_string();
    let before = peak_bytes();
    let text = format!("{{\"virtualMachines\":[{}{vm}]}}", format!("{vm},").repeat(4999));
    let source = Source::new("vms.json", text);
    let machines = mooring_vsphere::read_snapshot(&source, &Context::default()).unwrap().unwrap();
    assert_eq!(machines.len(), 5000);
    let (used, size) = (peak_bytes() - before, source.text().len());
    assert!(used < 4 * size, "{used} bytes for a file of {size}");
}
