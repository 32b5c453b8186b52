//! Progress on standard error, for reads that may take a while.

use std::io::{IsTerminal, Write};
use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, timeout};

/// From this many Nodes on, each step is named as it starts.
const LARGE_CLUSTER: usize = 200;
const UPDATE_PERIOD: Duration = Duration::from_secs(1);
const UPDATE_PERIOD_IN_A_LOG: Duration = Duration::from_secs(5);

/// The default says nothing about a step that is quick.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    at_once: bool,
}

impl Progress {
    pub fn for_cluster_of(nodes: usize) -> Self {
        Self { at_once: nodes >= LARGE_CLUSTER }
    }

    pub async fn during<T>(self, step: &str, work: impl Future<Output = T>) -> T {
        let (started, mut work) = (Instant::now(), pin!(work));
        let mut line = StatusLine::new();
        if self.at_once {
            line.show(&format!("{step}..."));
        }
        let mut wait = UPDATE_PERIOD;
        loop {
            if let Ok(result) = timeout(wait, &mut work).await {
                return result;
            }
            line.show(&format!("{step}... {} s", started.elapsed().as_secs()));
            wait = if line.rewrites { UPDATE_PERIOD } else { UPDATE_PERIOD_IN_A_LOG };
        }
    }
}

fn is_rewritable() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}

/// On a terminal, one line that is gone when the step ends. Elsewhere, a line for each update.
pub struct StatusLine {
    rewrites: bool,
    shown: bool,
    updated_at: Instant,
}

const ERASE_LINE: &str = "\r\x1b[K";

impl StatusLine {
    pub fn new() -> Self {
        Self { rewrites: is_rewritable(), shown: false, updated_at: Instant::now() }
    }

    /// For text that changes often. A log gets a line only every few seconds.
    pub fn update(&mut self, text: &str) {
        if self.rewrites || self.updated_at.elapsed() >= UPDATE_PERIOD_IN_A_LOG {
            self.updated_at = Instant::now();
            self.show(text);
        }
    }

    fn show(&mut self, text: &str) {
        self.shown = true;
        let (before, after) = if self.rewrites { (ERASE_LINE, "") } else { ("", "\n") };
        // With standard error closed there is nobody to tell.
        let _ = write!(std::io::stderr(), "{before}{text}{after}");
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        if self.shown && self.rewrites {
            self.show("");
        }
    }
}
