//! Rebuilds the policy or the provider when a file that it came from changes.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mooring_cloud::ReadFiles;
use mooring_controller::Metrics;
use mooring_input::{Diagnostic, MIB, Source, gcfg, yaml};
use tokio::sync::watch;

const CHECK_PERIOD: Duration = Duration::from_secs(1);
/// A file that is being written in place can be valid and still only half there.
const SETTLE_TIME: Duration = Duration::from_millis(200);

type Build<T> = dyn Fn(&ReadFiles) -> Result<T, Diagnostic> + Send + Sync;

pub struct Reloader<T> {
    /// What the operator calls it: `policy`, `cloud-config` or `tls`.
    input: &'static str,
    metrics: Arc<Metrics>,
    build: Arc<Build<T>>,
    files: ReadFiles,
    current: watch::Sender<T>,
}

/// What changed files gave.
struct Rebuilt<T> {
    files: ReadFiles,
    result: Result<T, Diagnostic>,
}

impl<T: Send + 'static> Reloader<T> {
    /// At start-up there is no last good version, so a fault is an error.
    pub fn new(
        input: &'static str,
        metrics: &Arc<Metrics>,
        build: impl Fn(&ReadFiles) -> Result<T, Diagnostic> + Send + Sync + 'static,
    ) -> Result<Self, Diagnostic> {
        let files = ReadFiles::default();
        let current = watch::Sender::new(build(&files)?);
        metrics.set_config_stale(input, false);
        Ok(Self { input, metrics: metrics.clone(), build: Arc::new(build), files, current })
    }

    pub fn subscribe(&self) -> watch::Receiver<T> {
        self.current.subscribe()
    }

    /// Runs for ever. `retire` is given each version that a new one has replaced.
    pub async fn follow(mut self, retire: impl AsyncFn(T)) {
        loop {
            tokio::time::sleep(CHECK_PERIOD).await;
            // A large inventory or a slow disk must not hold up the probes and the Lease, which share this thread.
            let (files, build) = (self.files.clone(), self.build.clone());
            let rebuilding = tokio::task::spawn_blocking(move || rebuild_if_changed(&files, &*build));
            let Ok(Some(Rebuilt { files, result })) = rebuilding.await else { continue };
            self.files = files;
            self.metrics.set_config_stale(self.input, result.is_err());
            match result {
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

/// `None` if the files are as they were, or are still being written.
fn rebuild_if_changed<T>(last_read: &ReadFiles, build: &Build<T>) -> Option<Rebuilt<T>> {
    if !last_read.changed() {
        return None;
    }
    let files = ReadFiles::default();
    let result = build(&files);
    std::thread::sleep(SETTLE_TIME);
    (!files.changed()).then_some(Rebuilt { files, result })
}

/// An empty file is valid at the start. One that becomes empty is a failed export or a half-done save.
pub struct EmptyGuard {
    path: Option<PathBuf>,
    fix: &'static str,
    had_settings: AtomicBool,
}

impl EmptyGuard {
    pub fn new(path: Option<PathBuf>, fix: &'static str) -> Self {
        Self { path, fix, had_settings: AtomicBool::new(false) }
    }

    /// Passes on what was just built from the file, unless the file has been emptied.
    pub fn check<T>(&self, built: Result<T, Diagnostic>) -> Result<T, Diagnostic> {
        let Some(path) = &self.path else { return built };
        if !is_empty_file(path) {
            self.had_settings.fetch_or(built.is_ok(), Ordering::Relaxed);
        } else if self.had_settings.load(Ordering::Relaxed) {
            return Err(Diagnostic::new(path.display().to_string(), "the file has become empty", self.fix));
        }
        built
    }
}

/// A pipe cannot be read a second time, and is never reloaded.
fn is_empty_file(path: &Path) -> bool {
    path.is_file() && Source::read(path, MIB).is_ok_and(|source| holds_no_settings(&source))
}

/// A template that rendered nothing still leaves its comments, a `---` or a `null`.
fn holds_no_settings(source: &Source) -> bool {
    yaml::Node::parse(source).is_ok_and(|root| root.is_null())
        || gcfg::Config::parse(source).is_ok_and(|config| config.all_sections().is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_markers_and_null_are_no_settings() {
        for text in ["", " \r\n", "# The policy\n---\n", "null\n", "~", "---\n...\n", "; cloud.conf\n# more\n"] {
            assert!(holds_no_settings(&Source::new("f", text)), "{text:?}");
        }
        for text in ["{}", "# The policy\nprefer: [nic=1]", "[Global]\n", "prefer: ["] {
            assert!(!holds_no_settings(&Source::new("f", text)), "{text:?}");
        }
    }
}
