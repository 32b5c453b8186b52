//! Whether a process's memory stays flat.

use anyhow::{Result, ensure};

use super::{Promise, Violation};
use crate::process::memory_kib;

/// The allocator keeps what the busiest moment needed, and that moment may come late.
const TOLERANCE_KIB: u64 = 2048;

/// Samples of one process that has warmed up, each taken after the same amount of work.
#[derive(Debug, Default)]
pub struct Memory {
    pid: Option<u32>,
    kib: Vec<u64>,
}

impl Memory {
    /// Notes and returns the anonymous resident memory in KiB, which leaves out pages of the program's file.
    pub fn sample(&mut self, pid: u32) -> Result<u64> {
        ensure!(*self.pid.get_or_insert(pid) == pid, "the leader changed while its memory was being measured");
        let kib = memory_kib(pid, "RssAnon")?;
        self.kib.push(kib);
        Ok(kib)
    }

    /// In KiB: the most of the first third of the samples, and the least of the last third.
    pub fn early_and_late(&self) -> Option<(u64, u64)> {
        let third = self.third();
        Some((*self.kib.iter().take(third).max()?, *self.kib.iter().rev().take(third).min()?))
    }

    pub fn violation(&self) -> Option<Violation> {
        let (early, late) = self.early_and_late().filter(|(early, late)| *late > early + TOLERANCE_KIB)?;
        let detail = format!("memory grew from {early} KiB to {late} KiB: {:?}", self.kib);
        Some(Violation { promise: Promise::FlatMemory, detail })
    }

    fn third(&self) -> usize {
        self.kib.len().div_ceil(3)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_leak(kib: impl IntoIterator<Item = u64>) -> bool {
        Memory { pid: None, kib: kib.into_iter().collect() }.violation().is_some()
    }

    #[test]
    fn a_short_soak_and_a_long_one_have_the_same_bound() {
        assert!(!is_leak([6000, 9000, 8048]) && is_leak([6000, 7000, 8049]));
        assert!(!is_leak((0..30).map(|wave| 4000 + 180 * wave)) && is_leak((0..30).map(|wave| 4000 + 200 * wave)));
    }
}
