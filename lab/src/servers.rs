//! The real servers that suites share.
//!
//! `cargo xtask test` starts those that a suite's `//! needs:` line names and passes their addresses on in
//! environment variables. A server whose variable is already set is used as it is.

mod moto;
mod openstack;
mod vcsim;

use std::any::Any;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};

pub use self::moto::{AccessKey, Moto};
pub use self::openstack::OpenStack;
pub use self::vcsim::{Vcsim, VcsimOptions};
use crate::tools::Progress;
use crate::{Cluster, ClusterOptions};

/// What a suite can need, in order of how long it takes to start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Server {
    /// etcd and kube-apiserver: see [`Scope`](crate::Scope).
    Kubernetes,
    /// Nothing to start, but the suite cannot run without the right to make [namespaces](crate::netns).
    Netns,
    /// The same, with the programs for a [`Testbed`](crate::kubelet::Testbed), which each test starts for itself.
    Kubelet,
    /// The same, with Chromium for a [`Browser`](crate::browser::Browser).
    Browser,
    /// See [`Moto`].
    Moto,
    /// See [`Vcsim`].
    Vcsim,
    /// See [`OpenStack`].
    OpenStack,
}

/// A server that runs until this is dropped.
pub struct Running {
    /// The value for its [variable](Server::variable).
    pub address: String,
    _processes: Box<dyn Any + Send>,
}

impl Server {
    pub const ALL: [Self; 7] =
        [Self::Kubernetes, Self::Netns, Self::Kubelet, Self::Browser, Self::Moto, Self::Vcsim, Self::OpenStack];

    pub fn name(self) -> &'static str {
        match self {
            Self::Kubernetes => "kubernetes",
            Self::Netns => "netns",
            Self::Kubelet => "kubelet",
            Self::Browser => "browser",
            Self::Moto => "moto",
            Self::Vcsim => "vcsim",
            Self::OpenStack => "openstack",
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
        match self {
            Self::Netns => crate::netns::check(),
            Self::Kubelet => crate::kubelet::check(),
            Self::Browser => crate::browser::check(),
            _ => Ok(()),
        }
    }

    /// Installs what is missing and starts it.
    pub async fn start(self) -> Result<Running> {
        self.check()?;
        let progress = Progress::start(format!("starting {self}"));
        let (address, processes): (String, Box<dyn Any + Send>) = match self {
            Self::Kubernetes => {
                let cluster = Cluster::start(ClusterOptions::default()).await?;
                (cluster.dir().to_string_lossy().into_owned(), Box::new(cluster))
            }
            Self::Netns | Self::Browser => ("available".to_owned(), Box::new(())),
            Self::Kubelet => {
                tokio::task::spawn_blocking(crate::kubelet::install).await??;
                ("available".to_owned(), Box::new(()))
            }
            Self::Moto => {
                let moto = Moto::start().await?;
                (moto.url().to_owned(), Box::new(moto))
            }
            Self::Vcsim => {
                let vcsim = Vcsim::start(VcsimOptions::default()).await?;
                (vcsim.dir().to_string_lossy().into_owned(), Box::new(vcsim))
            }
            Self::OpenStack => {
                let openstack = OpenStack::start().await?;
                (openstack.auth_url().to_owned(), Box::new(openstack))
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
