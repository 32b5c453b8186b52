//! The real servers that suites share.
//!
//! `cargo xtask test` starts those that a suite's `//! needs:` line names and passes their addresses on in
//! environment variables. A server whose variable is already set is used as it is.

use std::any::Any;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};

use crate::tools::Progress;
use crate::{Cluster, ClusterOptions};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Server {
    Kubernetes,
}

/// A server that runs until this is dropped.
pub struct Running {
    /// The value for its [variable](Server::variable).
    pub address: String,
    _processes: Box<dyn Any + Send>,
}

impl Server {
    pub const ALL: [Self; 1] = [Self::Kubernetes];

    pub fn name(self) -> &'static str {
        match self {
            Self::Kubernetes => "kubernetes",
        }
    }

    /// The environment variable that says where it is.
    pub fn variable(self) -> String {
        format!("MOORING_LAB_{}", self.name().to_uppercase())
    }

    /// The value of its variable, if it is running.
    pub fn find(self) -> Option<String> {
        std::env::var(self.variable()).ok().filter(|value| !value.is_empty())
    }

    /// The value of its variable. Panics if there is none.
    pub fn address(self) -> String {
        self.find().unwrap_or_else(|| {
            panic!(
                "{} is not set: name {self} in the suite's `//! needs:` line and run `cargo xtask test`",
                self.variable()
            )
        })
    }

    /// Says why this machine cannot run it, if it cannot.
    pub fn check(self) -> Result<()> {
        Ok(())
    }

    /// Installs what is missing and starts it.
    pub async fn start(self) -> Result<Running> {
        let progress = Progress::start(format!("starting {self}"));
        let (address, processes): (String, Box<dyn Any + Send>) = match self {
            Self::Kubernetes => {
                let cluster = Cluster::start(ClusterOptions::default()).await?;
                (cluster.dir().to_string_lossy().into_owned(), Box::new(cluster))
            }
        };
        progress.finish();
        Ok(Running { address, _processes: processes })
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Server {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|server| server.name().eq_ignore_ascii_case(name));
        found.with_context(|| {
            format!("no server is called {name:?}; there are {}", Self::ALL.map(Self::name).join(", "))
        })
    }
}
