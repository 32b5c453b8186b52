//! What was done when, to read beside the replicas' logs.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use crate::process::log_dir;

#[derive(Clone)]
pub(super) struct Journal(Arc<(File, PathBuf)>);

impl Journal {
    pub fn create(name: &str) -> Result<Self> {
        std::fs::create_dir_all(log_dir())?;
        let path = log_dir().join(format!("chaos-{name}.log"));
        Ok(Self(Arc::new((File::options().create(true).append(true).open(&path)?, path))))
    }

    pub fn path(&self) -> &Path {
        &self.0.1
    }

    pub fn note(&self, what: impl std::fmt::Display) {
        let line = format!("{:.3} {what}\n", jiff::Timestamp::now());
        (&self.0.0).write_all(line.as_bytes()).expect("the log folder is writable");
    }
}
