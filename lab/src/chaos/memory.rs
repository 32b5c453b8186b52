//! Whether a process's memory stays flat.

use anyhow::{Context, Result, ensure};

use super::{Promise, Violation};

/// The allocator keeps what the busiest moment needed, and that moment may come late.
const TOLERANCE_KIB: u64 = 2048;

/// Samples of one process, each taken after the same amount of work.
#[derive(Debug, Default)]
pub struct Memory {
    pid: Option<u32>,
    kib: Vec<u64>,
}

impl Memory {
    /// Notes the anonymous resident memory, which leaves out pages of the program's file.
    pub fn sample(&mut self, pid: u32) -> Result<()> {
        ensure!(*self.pid.get_or_insert(pid) == pid, "the leader changed while its memory was being measured");
        let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
        let field = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).context("no RssAnon")?;
        self.kib.push(field.trim_end_matches("kB").trim().parse()?);
        Ok(())
    }

    /// In KiB: the most of the first third of the samples, and the least of the last third.
    pub fn early_and_late(&self) -> Option<(u64, u64)> {
        let third = self.kib.len().div_ceil(3);
        Some((*self.kib.iter().take(third).max()?, *self.kib.iter().rev().take(third).min()?))
    }

    pub fn violation(&self) -> Option<Violation> {
        let (early, late) = self.early_and_late().filter(|(early, late)| *late > early + TOLERANCE_KIB)?;
        let detail = format!("memory grew from {early} KiB to {late} KiB: {:?}", self.kib);
        Some(Violation { promise: Promise::FlatMemory, detail })
    }
}
