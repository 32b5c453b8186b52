//! What a running process has used, from `/proc`.

use anyhow::{Context, Result};
use mooring_lab::process::memory_kib;

/// Linux reports CPU time in these, whatever the kernel's own tick is.
const TICKS_A_SECOND: f64 = 100.0;

/// User and system time of all its threads.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, after_name) = stat.rsplit_once(')').context("no name in /proc/PID/stat")?;
    let ticks: Result<f64, _> = after_name.split_whitespace().skip(11).take(2).map(str::parse::<f64>).sum();
    Ok(ticks? / TICKS_A_SECOND)
}

/// The most that was ever resident, the program's own pages included.
pub fn peak_mib(pid: u32) -> Result<f64> {
    Ok(memory_kib(pid, "VmHWM")? as f64 / 1024.0)
}
