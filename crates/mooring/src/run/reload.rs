//! Rebuilds the policy or the provider when a file that it came from changes.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use mooring_cloud::ReadFiles;
use mooring_input::{Diagnostic, MIB, Source, gcfg, yaml};
use mooring_k8s::Metrics;
use tokio::sync::{mpsc, watch};

const CHECK_PERIOD: Duration = Duration::from_secs(1);
/// A file that is being written in place can be valid and still only half there.
const SETTLE_TIME: Duration = Duration::from_millis(200);

pub struct Reloader<T> {
    /// What the operator calls it: `policy`, `cloud-config` or `tls`.
    input: &'static str,
    metrics: Arc<Metrics>,
    versions: mpsc::Receiver<Result<T, Diagnostic>>,
    current: watch::Sender<T>,
}

impl<T: Send + 'static> Reloader<T> {
    /// At start-up there is no last good version, so a fault is an error.
    pub async fn new(
        input: &'static str,
        metrics: &Arc<Metrics>,
        build: impl Fn(&ReadFiles) -> Result<T, Diagnostic> + Send + 'static,
    ) -> anyhow::Result<Self> {
        // A large inventory or a slow disk must not hold up the probes and the Lease. One thread builds every version,
        // because the allocator keeps freed memory for the thread that took it, and a pool's shares would add up.
        let (sender, mut versions) = mpsc::channel(1);
        let runtime = tokio::runtime::Handle::current();
        std::thread::Builder::new().name(input.to_owned()).spawn(move || {
            let _in_runtime = runtime.enter();
            build_each_version(build, &sender);
        })?;
        let first = versions.recv().await.with_context(|| format!("reading the {input} failed"))??;
        metrics.set_config_stale(input, false);
        Ok(Self { input, metrics: metrics.clone(), versions, current: watch::Sender::new(first) })
    }

    pub fn subscribe(&self) -> watch::Receiver<T> {
        self.current.subscribe()
    }

    /// Runs for ever. `retire` is given each version that a new one has replaced.
    pub async fn follow(mut self, retire: impl AsyncFn(T)) {
        while let Some(built) = self.versions.recv().await {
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

/// Sends what the files give now, and again after each change, until nobody listens.
fn build_each_version<T>(build: impl Fn(&ReadFiles) -> T, versions: &mpsc::Sender<T>) {
    let mut files = ReadFiles::default();
    let mut built = build(&files);
    while versions.blocking_send(built).is_ok() {
        while !files.changed() {
            std::thread::sleep(CHECK_PERIOD);
        }
        built = loop {
            files = ReadFiles::default();
            let candidate = build(&files);
            std::thread::sleep(SETTLE_TIME);
            if !files.changed() {
                break candidate;
            }
        };
    }
}

/// An empty file is valid at the start. One that becomes empty is a failed export or a half-done save.
pub struct EmptyGuard {
    path: Option<PathBuf>,
    fix: &'static str,
    had_settings: Cell<bool>,
}

impl EmptyGuard {
    pub fn new(path: Option<PathBuf>, fix: &'static str) -> Self {
        Self { path, fix, had_settings: Cell::new(false) }
    }

    /// Passes on what was just built from the file, unless the file has been emptied.
    pub fn check<T>(&self, built: Result<T, Diagnostic>) -> Result<T, Diagnostic> {
        let Some(path) = &self.path else { return built };
        if !is_empty_file(path) {
            self.had_settings.set(self.had_settings.get() || built.is_ok());
        } else if self.had_settings.get() {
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
