//! Follows Node writes in the API server's audit log. A watch would cost the server more, and so change the result.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use mooring_lab::Controller;
use serde::Deserialize;

pub const POLL: Duration = Duration::from_millis(50);
/// How long a controller may go without initialising a Node.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Audit {
    log: BufReader<File>,
    /// A line that the API server has not finished writing.
    partial: Vec<u8>,
    /// Whether each Node's spec and its status were written.
    written: HashMap<String, [bool; 2]>,
    initialised: usize,
    latest: Timestamp,
    writes: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    verb: String,
    stage_timestamp: Timestamp,
    #[serde(default)]
    object_ref: Object,
    #[serde(default)]
    response_status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    resource: String,
    subresource: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
}

impl Audit {
    pub fn open(path: &Path) -> Result<Self> {
        // An old API server creates it only with the first entry.
        let log = BufReader::new(File::options().read(true).append(true).create(true).open(path)?);
        Ok(Self {
            log,
            partial: Vec::new(),
            written: HashMap::new(),
            initialised: 0,
            latest: Timestamp::MIN,
            writes: 0,
        })
    }

    /// Node writes by ServiceAccounts so far, with those that failed or changed nothing.
    pub fn node_writes(&mut self) -> Result<usize> {
        self.catch_up().map(|()| self.writes)
    }

    /// Waits until `count` Nodes have had both of their writes, and gives the time of the last.
    pub async fn initialised(&mut self, count: usize, controller: &mut Controller) -> Result<Timestamp> {
        let mut progress = (self.initialised, Instant::now());
        while self.initialised < count {
            tokio::time::sleep(POLL).await;
            self.catch_up()?;
            if self.initialised > progress.0 {
                progress = (self.initialised, Instant::now());
            }
            let is_alive = controller.is_running() && progress.1.elapsed() < STALL_TIMEOUT;
            ensure!(is_alive, "only {} of {count} Nodes were initialised\n{}", self.initialised, controller.tail());
        }
        Ok(self.latest)
    }

    fn catch_up(&mut self) -> Result<()> {
        while self.log.read_until(b'\n', &mut self.partial)? > 0 && self.partial.ends_with(b"\n") {
            let entry = serde_json::from_slice(&self.partial)?;
            self.partial.clear();
            self.note(entry);
        }
        Ok(())
    }

    fn note(&mut self, Entry { verb, stage_timestamp, object_ref, response_status }: Entry) {
        if object_ref.resource != "nodes" || matches!(verb.as_str(), "get" | "list" | "watch") {
            return;
        }
        self.writes += 1;
        let parts = self.written.entry(object_ref.name).or_default();
        let part = usize::from(object_ref.subresource == "status");
        if response_status.code == 200 && !parts[part] {
            parts[part] = true;
            if *parts == [true; 2] {
                self.initialised += 1;
                self.latest = self.latest.max(stage_timestamp);
            }
        }
    }
}
