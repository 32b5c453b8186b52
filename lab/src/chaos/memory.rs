//! Whether a process's memory stays flat.

use anyhow::{Result, ensure};

use super::{Promise, Violation};
use crate::process::memory_kib;

/// The allocator keeps what the busiest moment needed, and that moment may come late.
const TOLERANCE_KIB: u64 = 2048;
/// A new process grows by about this much over its first samples, and then levels off.
const WARM_UP_KIB: u64 = 6144;
const WARM_UP_SAMPLES: usize = 10;

/// Samples of one process, each taken after the same amount of work.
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
        let allowed = TOLERANCE_KIB + if self.third() < WARM_UP_SAMPLES { WARM_UP_KIB } else { 0 };
        let (early, late) = self.early_and_late().filter(|(early, late)| *late > early + allowed)?;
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
    fn a_short_soak_tells_a_gross_leak_from_warming_up() {
        assert!(!is_leak([6304, 8848, 8948]));
        assert!(is_leak([6304, 11_000, 15_000]));
    }

    #[test]
    fn a_soak_that_outlasts_the_warm_up_catches_a_slow_leak() {
        assert!(!is_leak((0..30).map(|wave| 4000 + 600 * wave.min(9))));
        assert!(is_leak((0..30).map(|wave| 4000 + 200 * wave)));
    }
}
