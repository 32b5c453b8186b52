//! The vSphere provider through the built binary, against VMware's simulator over TLS.
//!
//! needs: kubernetes vcsim

mod addresses;
mod commands;
mod sessions;

use mooring_lab::vsphere::{Simulator, Vm};
use mooring_lab::{Controller, Scope};

/// A share of the cluster, and a simulator of the test's own.
struct Site {
    scope: Scope,
    vcenter: Simulator,
}

impl Site {
    async fn new() -> Self {
        let (scope, vcenter) = tokio::join!(Scope::new(), Simulator::start());
        Self { scope, vcenter }
    }

    /// A VM with one NIC, not yet created.
    fn vm(&self, name: &str, addresses: &[&str]) -> Vm {
        Vm::new(&self.scope.name(name)).nic("VM Network", addresses)
    }

    /// Creates the VM and registers its Node.
    async fn join(&self, vm: &Vm) {
        self.vcenter.put(vm).await;
        self.scope.add(vm.node()).await;
    }

    /// `extra` follows the vCenter's section of an INI config.
    async fn start(&self, extra: &str) -> Controller {
        self.start_with(&(self.vcenter.section() + extra)).await
    }

    /// The refresh is too rare to matter, so whatever the controller learns later it learns by push.
    async fn start_with(&self, config: &str) -> Controller {
        self.scope.start(self.vcenter.launch(config).arg("--node-status-update-frequency=1h")).await
    }

    /// Has the guest report this under a new host name, and waits until the Node shows that it was seen.
    async fn report(&self, vm: &Vm) {
        let host_name = mooring_lab::unique("guest");
        self.vcenter.put(&Vm { host_name: host_name.clone(), ..vm.clone() }).await;
        let entry = format!("Hostname {host_name}");
        self.scope.wait_node(&vm.name, "the report is seen", |node| node.addresses().contains(&entry)).await;
    }
}

/// With no address rule, the primary is the ExternalIP too.
fn both_roles(ip: &str) -> [String; 2] {
    [format!("InternalIP {ip}"), format!("ExternalIP {ip}")]
}
