//! A test of its own, since it reads the peak memory of its process.
#![cfg(target_os = "linux")]

use mooring_cloud::Context;
use mooring_input::Source;

fn peak_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).unwrap().parse::<usize>().unwrap() * 1024
}

#[test]
fn a_host_with_a_full_routing_table_is_read_within_four_times_its_size() {
    let before = peak_bytes();
    let routes = r#"{"dst":"198.51.100.0/24","gateway":"10.33.0.1","dev":"br0","flags":[]},"#.repeat(150_000);
    let source =
        Source::new("ip.json", [include_str!("../../../examples/host/bonded.json"), "[", &routes, "{}]"].concat());
    drop(routes);
    let machines = mooring_host::read_snapshot(&source, &Context::default()).unwrap().unwrap();
    assert_eq!(machines[0].nics[0].name, "br0");
    let (used, size) = (peak_bytes() - before, source.text().len());
    assert!(used < 4 * size, "{used} bytes for a file of {size}");
}
