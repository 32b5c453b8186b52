//! Rebuilds the policy or the provider when a file that it came from changes.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use mooring_cloud::ReadFiles;
use mooring_controller::Metrics;
use mooring_input::{Diagnostic, MIB, Source};
use tokio::sync::watch;

const CHECK_PERIOD: Duration = Duration::from_secs(1);
/// A file that is being written in place can be valid and still only half there.
const SETTLE_TIME: Duration = Duration::from_millis(200);

pub struct Reloader<T, B> {
    /// What the operator calls it: `policy`, `cloud-config` or `tls`.
    input: &'static str,
    metrics: Arc<Metrics>,
    build: B,
    files: ReadFiles,
    current: watch::Sender<T>,
}

impl<T, B: Fn(&ReadFiles) -> Result<T, Diagnostic>> Reloader<T, B> {
    /// At start-up there is no last good version, so a fault is an error.
    pub fn new(input: &'static str, metrics: &Arc<Metrics>, build: B) -> Result<Self, Diagnostic> {
        let files = ReadFiles::default();
        let current = watch::Sender::new(build(&files)?);
        metrics.set_config_stale(input, false);
        Ok(Self { input, metrics: metrics.clone(), build, files, current })
    }

    pub fn subscribe(&self) -> watch::Receiver<T> {
        self.current.subscribe()
    }

    /// Runs for ever. `retire` is given each version that a new one has replaced.
    pub async fn follow(mut self, retire: impl AsyncFn(T)) {
        loop {
            tokio::time::sleep(CHECK_PERIOD).await;
            if !self.files.changed() {
                continue;
            }
            let files = ReadFiles::default();
            let built = (self.build)(&files);
            tokio::time::sleep(SETTLE_TIME).await;
            if files.changed() {
                continue;
            }
            self.files = files;
            self.metrics.set_config_stale(self.input, built.is_err());
            match built {
                Ok(new) => {
                    let old = self.current.send_replace(new);
                    tracing::info!("Reloaded the {}", self.input);
                    retire(old).await;
                }
                Err(error) => {
                    tracing::warn!("The changed {} is broken, so the last good one stays in use: {error}", self.input)
                }
            }
        }
    }
}

/// An empty file is valid at the start. One that becomes empty is a failed export or a half-done save.
pub struct EmptyGuard {
    path: Option<PathBuf>,
    fix: &'static str,
    had_text: Cell<bool>,
}

impl EmptyGuard {
    pub fn new(path: Option<PathBuf>, fix: &'static str) -> Self {
        Self { path, fix, had_text: Cell::new(false) }
    }

    /// Passes on what was just built from the file, unless the file has been emptied.
    pub fn check<T>(&self, built: Result<T, Diagnostic>) -> Result<T, Diagnostic> {
        match &self.path {
            Some(path) if is_blank(path) && self.had_text.get() => {
                Err(Diagnostic::new(path.display().to_string(), "the file has become empty", self.fix))
            }
            Some(path) if built.is_ok() && !is_blank(path) => {
                self.had_text.set(true);
                built
            }
            _ => built,
        }
    }
}

/// A pipe cannot be read a second time, and is never reloaded.
fn is_blank(path: &Path) -> bool {
    path.is_file() && Source::read(path, MIB).is_ok_and(|source| source.text().trim().is_empty())
}
