//! The manual's walk-through, block by block, on the lab's machine.
//!
//! Two commands have stand-ins. `kubeadm init` would pull images, so kubeadm only writes its settings, and the lab
//! starts kubelet with the flags among them. `cargo xtask dist` gives the image of the binary under test.

use std::fs;

use mooring_lab::kubelet::Testbed;
use mooring_lab::process::{Process, Scratch};
use mooring_lab::{repository, tools};
use serde_json::json;

use crate::pod::image_archive;

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const CONTROLLERS: &str = "csrsigning,deployment,replicaset,root-ca-cert-publisher";
const STAND_INS: &str = r#"
kubeadm() {
  if [ "$1" != init ]; then command kubeadm "$@"; return; fi
  command kubeadm config validate "${@:2}"
  mkdir -p kubeadm
  KUBEADM_INIT_DRYRUN_DIR=$PWD/kubeadm command kubeadm init phase kubelet-start --dry-run "${@:2}"
}
cargo() {
  [ "$*" = "xtask dist" ]
  mv built dist
}
"#;

struct Reader {
    bed: Testbed,
    checkout: Scratch,
    /// The first block, which sets the variables.
    description: String,
}

impl Reader {
    async fn run(&self, block: &str) -> String {
        let (dir, kubectl) = (self.checkout.path().display(), tools::kubectl());
        let (description, bin) = (&self.description, kubectl.parent().unwrap().display());
        let script = format!("cd {dir}; PATH=$PATH:{bin}\n{STAND_INS}\n{description}\n{block}");
        let mut shell = self.bed.command("bash");
        shell.env("HOME", self.checkout.path()).env("CONTAINERD_SNAPSHOTTER", "native");
        let mut shell = Process::spawn("first-cluster", shell.args(["-euo", "pipefail", "-c", &script])).unwrap();
        assert!(shell.exited().await.success(), "{block}\n{}", shell.log());
        shell.log()
    }

    async fn finish_kubeadm_init(&mut self) {
        let written = |name| fs::read_to_string(self.checkout.path().join("kubeadm").join(name)).unwrap();
        assert!(written("config.yaml").contains("serverTLSBootstrap: true"), "the lab's kubelet has it");
        let flags = written("kubeadm-flags.env");
        self.bed.start_kubelet_with_only(&Vec::from_iter(flags.split('"').nth(1).unwrap().split(' '))).await;
        let api = self.bed.api();
        api.patch_node(Testbed::NODE, json!({"metadata": {"labels": {CONTROL_PLANE: ""}}})).await;
        api.kubectl(&["taint", "node", Testbed::NODE, &format!("{CONTROL_PLANE}:NoSchedule")]).await.expect_code(0);
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_walk_through_ends_with_kubectl_logs_answering() {
    let page = fs::read_to_string(repository().join("docs/get-started/first-cluster.md")).unwrap();
    let mut blocks = page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    // With the admission plugin that mounts a pod's token.
    let bed = Testbed::start_with(&["--disable-admission-plugins=TaintNodesByCondition"], CONTROLLERS).await.unwrap();
    let _scheduler = bed.cluster().run_component("kube-scheduler", &[]).unwrap();

    let checkout = Scratch::new("checkout").unwrap();
    std::os::unix::fs::symlink(repository().join("deploy"), checkout.path().join("deploy")).unwrap();
    checkout.write(&format!("built/mooring-{}-linux-any.oci.tar", env!("CARGO_PKG_VERSION")), image_archive()).unwrap();
    checkout.write("admin.conf", bed.kubeconfig_on_machine()).unwrap();
    // The lab's API server is on another host, from which the storage network cannot be reached.
    let (first, host, port) = (blocks.next().unwrap(), Testbed::API_SERVER, bed.cluster().port());
    let description = format!("{first}API_HOST={host} API_PORT={port} KUBECONFIG=$PWD/admin.conf");
    let mut reader = Reader { bed, checkout, description };

    let mut printed = String::new();
    for block in blocks {
        printed = reader.run(block).await;
        if block.contains("kubeadm init") {
            reader.finish_kubeadm_init().await;
        }
    }
    assert!(
        printed.contains(&format!("{} comes first: it matches prefer: network=workers", Testbed::REACHABLE)),
        "{printed}"
    );
}
