//! Mooring's vSphere provider.
//!
//! | Module | Job |
//! |---|---|
//! | `config`, `credentials` | The stock config file, its environment overrides, and where passwords come from |
//! | `login` | Logs in, without locking the account |
//! | `vim` | The SOAP API: requests, replies, faults |
//! | `vm` | A VM's properties, and the [`Machine`](mooring_core::Machine) that they describe |
//! | `vcenter` | One vCenter: searching it, reading VMs, and watching those of Nodes |
//! | `tags` | Zone and region |
//! | `provider` | Which VM is a Node's, across all vCenters |
//! | `snapshot` | `govc vm.info -json` |

mod compat;
mod config;
mod credentials;
mod descriptor;
mod login;
mod provider;
mod reading;
mod snapshot;
mod tags;
mod uuid;
mod vcenter;
mod vim;
mod vm;

use std::sync::Arc;

pub use compat::{connect, read_snapshot};
pub use descriptor::DESCRIPTOR;

/// Reads bytes as a reply to a retrieval of VMs, and counts the VMs. For fuzzers; not a stable interface.
#[doc(hidden)]
pub fn count_vms_in_reply(reply: &[u8]) -> Option<usize> {
    let mut count = 0;
    let mut shared = vm::draft::Shared::default();
    let visit = |object: vim::Element<'_>| {
        let mut draft = vm::draft::Draft::default();
        vim::properties(object).for_each(|(path, value)| draft.set(&path, value));
        draft.finish(&mut shared).machine(Arc::default());
        count += 1;
    };
    vim::read_reply("RetrievePropertiesEx", reply, visit, |_| ()).ok().map(|()| count)
}
