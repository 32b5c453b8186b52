//! The five machines, and what is shown of each.

use std::path::PathBuf;

use anstream::println;
use anyhow::{Result, ensure};
use mooring_lab::terminal::{interrupted, shell_quote};
use mooring_lab::tools::{self, Progress};
use mooring_lab::{Cluster, ClusterOptions, Controller, Launch, Node, NodeSpec, Scope, repository};

use crate::report::{self, BOLD, Explanation};

const INVENTORY_PATH: &str = "examples/multi-nic-inventory.yaml";
const INVENTORY: &str = include_str!("../../examples/multi-nic-inventory.yaml");
/// It would move one Node to the network that the API server does not reach.
const WRONG_POLICY: &str = "pools:
  - nodeSelector: kubernetes.io/hostname=two-networks
    prefer: [network=provider]
    moves: {when: approved}
";
const PUBLISH_ALL: &str = "--publish=all";
const NEXT_STEPS: [(&str, &str); 4] = [
    ("Keep this cluster running, and look at it with kubectl", "cargo demo --keep"),
    ("Install the command, with every provider", "cargo install --locked --path crates/mooring"),
    ("See why an EC2 instance would get its address", "mooring explain --from examples/aws/describe-instances.json"),
    ("Check the Nodes of your own cluster. It only reads", "mooring audit"),
];
const FIRST_CLUSTER: &str = "docs/get-started/first-cluster.md";

struct Case {
    node: &'static str,
    title: &'static str,
    story: &'static str,
    /// The kubelet's `--node-ip`.
    pin: Option<&'static str>,
}

const CASES: [Case; 5] = [
    Case {
        node: "cni-interface",
        title: "The CNI attaches a second interface",
        story: "If the new address took the lead, kubectl logs and exec would stop working.",
        pin: None,
    },
    Case {
        node: "second-nic",
        title: "The --node-ip is on the second interface",
        story: "A controller that looks only at the first interface never initialises this Node.",
        pin: Some("10.0.16.7"),
    },
    Case {
        node: "two-networks",
        title: "Two networks, and the API server reaches only the first",
        story: "A cloud may list the two in any order. The order in which they were attached holds still.",
        pin: None,
    },
    Case {
        node: "floating-vip",
        title: "A floating address sits ahead of the Node's own",
        story: "10.50.1.200 belongs to the API server, and will move to another machine.",
        pin: Some("10.50.1.4"),
    },
    Case {
        node: "storage-first",
        title: "The --node-ip must come first, and operators differ on the rest",
        story: "By default the --node-ip is the only InternalIP.",
        pin: Some("10.1.0.5"),
    },
];

pub async fn run(mooring: PathBuf, keeps_cluster: bool) -> Result<()> {
    // Otherwise a download would pass for a slow start.
    tools::kubernetes("etcd")?;
    let progress = Progress::start("starting etcd and kube-apiserver on loopback");
    let cluster = Cluster::start(ClusterOptions::default()).await?;
    progress.finish();
    let demo = Demo { scope: cluster.scope(), mooring };

    println!("\nFive Nodes register as their kubelets would. Then the controller starts:\n");
    println!("  {BOLD}mooring --cloud-provider=metal --cloud-config={INVENTORY_PATH}{BOLD:#}\n");
    println!("A Node's first InternalIP is the only one that the API server dials. A pin is a kubelet's --node-ip.");
    let mut registered = Vec::new();
    for case in &CASES {
        registered.push(demo.scope.add(case.registration()).await);
    }
    let mut controller = demo.start(&[]).await;
    for (case, before) in CASES.iter().zip(&registered) {
        report::heading(case.title, case.story);
        demo.show(case, before, &[], &mut controller).await?;
    }

    let [.., last] = &CASES;
    let before = demo.scope.node(last.node).await;
    controller.stop().await;
    controller = demo.start(&[PUBLISH_ALL]).await;
    report::heading(
        &format!("The same Node, with {PUBLISH_ALL}"),
        "The --node-ip still comes first, and nothing is dropped.",
    );
    demo.show(last, &before, &[PUBLISH_ALL], &mut controller).await?;

    controller.stop().await;
    controller = demo.show_held_move().await?;

    if keeps_cluster {
        controller.stop().await;
        controller = demo.start(&[]).await;
        demo.scope.wait_node(last.node, "its first addresses", |node| node.ips() == before.ips()).await;
        let interrupted = interrupted()?;
        demo.invite();
        interrupted.await;
    }
    drop((controller, cluster));
    println!("\nStopped the controller and the cluster, and removed their data.");
    report::heading("What to try next", "Each runs from this folder.");
    for (purpose, command) in NEXT_STEPS {
        println!("\n  # {purpose}\n  {BOLD}{command}{BOLD:#}");
    }
    println!("\nTo run it in a cluster, follow {FIRST_CLUSTER}.");
    Ok(())
}

impl Case {
    fn registration(&self) -> NodeSpec {
        let spec = NodeSpec::new(self.node);
        match self.pin {
            Some(pin) => spec.pin(pin).addresses(&[&format!("InternalIP {pin}"), &format!("Hostname {}", self.node)]),
            None => spec,
        }
    }
}

struct Demo {
    scope: Scope,
    mooring: PathBuf,
}

impl Demo {
    fn launch(&self) -> Launch {
        Launch::default().program(&self.mooring).file(INVENTORY_PATH, INVENTORY)
    }

    async fn start(&self, flags: &[&str]) -> Controller {
        let launch = self.launch().args(["--cloud-provider=metal", &format!("--cloud-config={INVENTORY_PATH}")]);
        self.scope.start(launch.args(flags)).await
    }

    /// Waits for the controller to change the Node, and prints the change beside the reasons that `explain` gives.
    async fn show(&self, case: &Case, before: &Node, flags: &[&str], controller: &mut Controller) -> Result<()> {
        let changed = |node: &Node| node.is_initialised() && node.resource_version() != before.resource_version();
        let after = tokio::select! {
            node = self.scope.wait_node(case.node, "the controller's change", changed) => node,
            status = controller.exited() => anyhow::bail!("the controller ended ({status}):\n{}", controller.log()),
        };

        let mut explain =
            self.launch().args(["explain", "--from", INVENTORY_PATH, "--machine", case.node, "-o", "json"]);
        explain = explain.args(case.pin.map(|pin| format!("--node-ip={pin}"))).args(flags);
        let output = explain.run().await;
        ensure!(output.code == 0, "mooring explain failed:\n{}", output.stderr);
        let explanation: Explanation = serde_json::from_str(&output.stdout)?;
        ensure!(explanation.ips() == after.ips(), "explain gives {:?}, but the Node is {after:?}", explanation.ips());

        report::change(before, &after, &explanation);
        Ok(())
    }

    /// Starts a controller under a wrong policy, and prints its plan and what the Node then says.
    async fn show_held_move(&self) -> Result<Controller> {
        report::heading("A wrong policy, whose move is held", "The Node keeps its address, and says why.");
        let flags = [
            "--cloud-provider=metal",
            &format!("--cloud-config={INVENTORY_PATH}"),
            PUBLISH_ALL,
            "--policy=policy.yaml",
        ];
        let with_policy = |command| self.launch().arg(command).args(flags).file("policy.yaml", WRONG_POLICY);
        let plan = self.scope.run(with_policy("plan")).await;
        ensure!(plan.code == 0, "mooring plan failed:\n{}", plan.stderr);
        let controller = self.scope.start(with_policy("run")).await;
        let held = self.scope.wait_node("two-networks", "its held move", |node| node.address_problem().is_some()).await;
        report::held_move(WRONG_POLICY, &plan.stdout, &held);
        Ok(controller)
    }

    fn invite(&self) {
        let word = |path: PathBuf| shell_quote(&path.to_string_lossy());
        let kubectl = match tools::on_path("kubectl") {
            Some(_) => "kubectl".to_owned(),
            None => tools::kubernetes("kubectl").map_or_else(|_| "kubectl".to_owned(), word),
        };
        let (mooring, inventory) = (word(self.mooring.clone()), word(repository().join(INVENTORY_PATH)));
        report::heading("The cluster stays up", "The controller is back on its defaults. In another terminal:");
        println!("\n  export KUBECONFIG={}", word(self.scope.kubeconfig_path()));
        println!("  {kubectl} get nodes -o wide");
        println!("  {kubectl} annotate node two-networks mooring.node.cluster.x-k8s.io/node-ips=network=provider");
        println!("  {kubectl} get events");
        println!("  {mooring} explain --from {inventory} --machine floating-vip");
        println!("\nPress Ctrl-C to stop.");
    }
}
