//! OpenStack for tests: a project of one's own in the real one, and a fake for faults and scale.

mod fake;
mod project;

pub use fake::{FakeOpenStack, RecordKind, Router};
pub use project::{Client, Network, Project};

use crate::Launch;

/// Points the controller at OpenStack with this `cloud.conf`.
pub fn launch(config: &str) -> Launch {
    Launch::new(["--cloud-provider=openstack", "--cloud-config={dir}/cloud.conf"]).file("cloud.conf", config)
}
