//! A running instance of the binary under test.

use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use serde_json::Value;

use crate::launch::write_expanded;
use crate::node::text;
use crate::process::{Process, Scratch, read_lossy};
use crate::{Launch, Signal, wait};

/// A request as the API server's audit log has it.
#[derive(Clone, Debug, PartialEq)]
pub struct ApiRequest {
    /// `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: String,
    /// With the subresource if there is one, as in `nodes/status`.
    pub resource: String,
    pub name: String,
    pub code: u16,
}

impl ApiRequest {
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }
}

/// A long-running process, killed on drop. [`Scope::start`](crate::Scope::start) makes one that has a cluster.
pub struct Controller {
    process: Process,
    launch: Launch,
    /// Its user name, and the audit log of its cluster.
    audit: Option<(String, PathBuf)>,
    dir: Scratch,
}

impl Controller {
    /// Starts exactly what `launch` says, with no cluster and no flags added.
    pub fn start(launch: Launch) -> Self {
        Self::start_as(launch, None)
    }

    pub(crate) fn start_as(launch: Launch, audit: Option<(String, PathBuf)>) -> Self {
        let dir = launch.prepare();
        Self { process: spawn(&launch, &dir), launch, audit, dir }
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// The folder that it runs in.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Creates or replaces one of its files in one step.
    pub fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) {
        write_expanded(&self.dir, name, contents.as_ref());
    }

    /// Both its streams since it last started.
    pub fn log(&self) -> String {
        self.process.log()
    }

    /// The end of the log under a heading.
    pub fn tail(&self) -> String {
        self.process.tail()
    }

    /// The number of log lines that contain `needle`.
    pub fn count_log(&self, needle: &str) -> usize {
        self.log().lines().filter(|line| line.contains(needle)).count()
    }

    /// Waits for a log line that contains `needle`, and returns the first.
    pub async fn wait_log(&self, needle: &str) -> String {
        wait::value(&format!("a log line with {needle:?}"), async || {
            self.log().lines().find(|line| line.contains(needle)).map(str::to_owned).ok_or("none")
        })
        .await
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    pub fn is_running(&mut self) -> bool {
        self.process.status().is_none()
    }

    /// Waits for it to end by itself.
    pub async fn exited(&mut self) -> ExitStatus {
        self.process.exited().await
    }

    /// Sends SIGTERM and waits for it to end.
    pub async fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.exited().await
    }

    /// Sends SIGKILL and waits for it to end.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills it if it runs, and starts it again with the same identity and files, and an empty log.
    pub fn restart(&mut self) {
        self.kill();
        self.process = spawn(&self.launch, &self.dir);
    }

    /// Every request of its that the API server has answered, across restarts. The log trails an answer by a moment.
    pub fn requests(&self) -> Vec<ApiRequest> {
        let (user, log) = self.audit.as_ref().expect("only a controller that a Scope started has a cluster");
        let needle = format!(r#""user":{{"username":"{user}""#);
        let read = |entry: Value| {
            let object = &entry["objectRef"];
            let resource = [text(&object["resource"]), text(&object["subresource"])].join("/");
            ApiRequest {
                verb: text(&entry["verb"]).to_owned(),
                resource: resource.trim_end_matches('/').to_owned(),
                name: text(&object["name"]).to_owned(),
                code: entry["responseStatus"]["code"].as_u64().unwrap_or_default() as u16,
            }
        };
        let log = read_lossy(log);
        let entries =
            log.lines().filter(|line| line.contains(&needle)).filter_map(|line| serde_json::from_str(line).ok());
        // A watch is logged twice: when it starts and when it ends.
        entries
            .filter(|entry: &Value| (entry["verb"] == "watch") == (entry["stage"] == "ResponseStarted"))
            .map(read)
            .collect()
    }

    /// Its writes of any resource, including those that failed or changed nothing.
    pub fn writes(&self) -> Vec<ApiRequest> {
        self.requests().into_iter().filter(ApiRequest::is_write).collect()
    }

    /// Those of its [`writes`](Self::writes) that went to Nodes.
    pub fn node_writes(&self) -> Vec<ApiRequest> {
        self.writes().into_iter().filter(|request| request.resource.starts_with("nodes")).collect()
    }
}

fn spawn(launch: &Launch, dir: &Scratch) -> Process {
    // A test's thread has the name of the test.
    let name = std::thread::current().name().unwrap_or("controller").replace("::", "-");
    Process::spawn(&name, &mut launch.command(dir)).expect("the controller starts")
}
