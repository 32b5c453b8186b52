use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use mooring_input::{Diagnostic, Source, read_limited};
use secrecy::SecretString;
use tokio::sync::mpsc::UnboundedSender;

use crate::{Trouble, digest, lock};

/// What a provider starts from. Tests build one with `..Context::default()`.
#[derive(Clone, Default)]
pub struct Context {
    /// `--cloud-config`.
    pub config: Option<PathBuf>,
    /// The process environment. Providers read it here, so that tests can set it.
    pub env: BTreeMap<String, String>,
    /// `--user-agent` values, which go before Mooring's own.
    pub user_agents: Vec<String>,
    pub files: ReadFiles,
    /// `None` where there is no cluster.
    pub secrets: Option<Arc<dyn SecretReader>>,
    pub observer: Option<Arc<dyn CallObserver>>,
    /// A provider that learns of changes by push sends the names of the affected Nodes here.
    pub changed_nodes: Option<UnboundedSender<String>>,
}

pub type SecretData = BTreeMap<String, SecretString>;

/// Reads Kubernetes Secrets.
#[async_trait]
pub trait SecretReader: Send + Sync {
    /// The Secret as it is now.
    async fn read(&self, namespace: &str, name: &str) -> Result<SecretData, Trouble>;
}

/// Hears of every cloud call, for metrics.
pub trait CallObserver: Send + Sync {
    /// `status` is `None` when no whole reply came.
    fn observe(&self, call: &'static str, status: Option<u16>, elapsed: Duration);
}

impl Context {
    /// A variable that is set and not empty.
    pub fn var(&self, name: &str) -> Option<&str> {
        self.env.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The `--cloud-config` file, if one was given.
    pub fn read_config(&self, limit: usize) -> Result<Option<Source>, Diagnostic> {
        self.config.as_deref().map(|path| self.files.read(path, limit)).transpose()
    }

    /// Reports something in the config that is odd but does not stop start-up.
    pub fn warn(&self, warning: &Diagnostic) {
        tracing::warn!("{warning}");
    }

    /// Reports the warnings that `read` collects, even if it fails, since a misspelt key often explains a missing one.
    pub fn report_warnings<T>(&self, read: impl FnOnce(&mut Vec<Diagnostic>) -> T) -> T {
        let mut warnings = Vec::new();
        let result = read(&mut warnings);
        warnings.iter().for_each(|warning| self.warn(warning));
        result
    }
}

/// Reads files and remembers them, so that whatever was built from them can be rebuilt when one changes.
///
/// It compares contents, since Kubernetes swaps mounted files by symlink and timestamps say little.
#[derive(Clone, Default)]
pub struct ReadFiles(Arc<Mutex<BTreeMap<PathBuf, Seen>>>);

struct Seen {
    limit: usize,
    /// `None` if the file could not be read.
    digest: Option<u64>,
}

impl ReadFiles {
    pub fn read(&self, path: &Path, limit: usize) -> Result<Source, Diagnostic> {
        let bytes = read_limited(path, limit);
        lock(&self.0).insert(path.to_owned(), Seen { limit, digest: bytes.as_deref().ok().map(digest) });
        Ok(Source::new(path.display().to_string(), bytes?))
    }

    /// Whether any file now differs from when it was read.
    pub fn changed(&self) -> bool {
        let differs = |(path, seen): (&PathBuf, &Seen)| {
            // A pipe reads only once, so there is nothing to compare it with.
            let is_stream = path.metadata().is_ok_and(|metadata| !metadata.is_file());
            !is_stream && read_limited(path, seen.limit).as_deref().ok().map(digest) != seen.digest
        };
        lock(&self.0).iter().any(differs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_counts_as_changed_only_when_its_contents_do() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("cloud.conf");
        let files = ReadFiles::default();
        assert!(files.read(&path, 100).is_err() && !files.changed());
        std::fs::write(&path, "a").unwrap();
        assert!(files.changed());
        files.read(&path, 100).unwrap();
        std::fs::write(&path, "a").unwrap();
        assert!(!files.changed());
        std::fs::write(&path, "b").unwrap();
        assert!(files.changed());
    }
}
