//! The provider against the lab's fake vCenter, with no cluster.

mod existence;
mod finding;
mod labels;
mod machines;
mod oddities;
mod scale;
mod session;
mod watch;

use std::sync::Arc;

use mooring_cloud::{Answer, Context, Need, NodeQuery, Provider, Trouble, TroubleKind};
use mooring_core::Machine;
use mooring_lab::fake::FakeCloud;
use mooring_lab::vsphere::{FakeVCenter, Vm};
use mooring_lab::wait;
use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

/// A provider as the controller holds it.
struct Rig {
    provider: Arc<dyn Provider>,
    changed: UnboundedReceiver<String>,
    _dir: TempDir,
}

impl Rig {
    /// `extra` follows the vCenter's section of the config.
    fn new(vcenter: &FakeVCenter, extra: &str) -> Self {
        Self::with(&[vcenter], &(vcenter.section() + extra), Context::default())
    }

    fn with(vcenters: &[&FakeVCenter], config: &str, context: Context) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let (ca, path) = (dir.path().join("ca.crt"), dir.path().join("vsphere.conf"));
        std::fs::write(&ca, vcenters.iter().map(|vcenter| vcenter.ca()).collect::<String>()).unwrap();
        std::fs::write(&path, config.replace("vcenter-ca.crt", ca.to_str().unwrap())).unwrap();
        let (sender, changed) = unbounded_channel();
        let context = Context { config: Some(path), changed_nodes: Some(sender), ..context };
        Self {
            provider: mooring_vsphere::DESCRIPTOR.connect(&context, Default::default()).unwrap().provider,
            changed,
            _dir: dir,
        }
    }

    async fn ask(&self, node: &NodeQuery, need: Need) -> Answer {
        self.provider.lookup(std::slice::from_ref(node), need).await.remove(0)
    }

    async fn machine(&self, node: &NodeQuery) -> Machine {
        match self.ask(node, Need::Addresses).await {
            Answer::Found(machine) => *machine,
            other => panic!("{other:?}"),
        }
    }

    async fn trouble(&self, node: &NodeQuery) -> Trouble {
        match self.ask(node, Need::Existence).await {
            Answer::Unknown(trouble) => trouble,
            other => panic!("{other:?}"),
        }
    }

    async fn wait_for(&self, node: &NodeQuery, check: impl Fn(&Answer) -> bool) {
        wait::value("the answer", async || {
            let answer = self.ask(node, Need::Existence).await;
            if check(&answer) { Ok(()) } else { Err(format!("{answer:?}")) }
        })
        .await;
    }

    async fn pushed(&mut self) -> String {
        tokio::time::timeout(wait::DEADLINE, self.changed.recv()).await.expect("a change is pushed").unwrap()
    }
}

async fn vcenter_with(vms: &[&Vm]) -> FakeVCenter {
    let vcenter = FakeVCenter::start().await;
    vms.iter().for_each(|vm| vcenter.put_vm(vm));
    vcenter
}

fn vm(name: &str) -> Vm {
    Vm::new(name).nic("workers", &["10.70.0.6/24"])
}

/// The Node of a VM before it is initialised.
fn joining(vm: &Vm) -> NodeQuery {
    NodeQuery { name: vm.name.clone(), provider_id: None, system_uuid: Some(vm.swapped_uuid()), wants_labels: true }
}

fn settled(vm: &Vm) -> NodeQuery {
    NodeQuery { provider_id: Some(vm.provider_id()), wants_labels: false, ..joining(vm) }
}

fn ips(machine: &Machine) -> Vec<String> {
    machine.nics.iter().flat_map(|nic| &nic.addresses).map(|address| address.ip.to_string()).collect()
}

fn is_found(answer: &Answer) -> bool {
    matches!(answer, Answer::Found(_))
}

fn is_unknown(kind: TroubleKind) -> impl Fn(&Answer) -> bool {
    move |answer| matches!(answer, Answer::Unknown(trouble) if trouble.kind == kind)
}

fn calls(vcenter: &FakeVCenter, method: &str) -> usize {
    vcenter.server().count(FakeVCenter::is_call(method))
}

/// Waits until the Nodes are answered from the watch, without a read.
async fn until_quiet(rig: &Rig, vcenter: &FakeVCenter, nodes: &[NodeQuery]) {
    wait::until("a lookup needs no read", async || {
        let before = calls(vcenter, "RetrievePropertiesEx");
        rig.provider.lookup(nodes, Need::Addresses).await.iter().all(is_found)
            && calls(vcenter, "RetrievePropertiesEx") == before
    })
    .await;
}
