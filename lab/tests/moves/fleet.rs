//! Machines on a workers' network and a storage network, with their Nodes.

use std::ops::Deref;

use mooring_lab::{Controller, Launch, Node, NodeSpec, Output, Scope, wait};

pub struct Fleet {
    scope: Scope,
    size: usize,
}

pub fn workers(number: usize) -> String {
    format!("10.1.0.{number}")
}

pub fn storage(number: usize) -> String {
    format!("10.2.0.{number}")
}

impl Fleet {
    /// Nodes numbered from 1, as another controller left them. `spec` may add to each.
    pub async fn new(
        scope: Scope,
        size: usize,
        on_storage: fn(usize) -> bool,
        spec: impl Fn(NodeSpec) -> NodeSpec,
    ) -> Self {
        let fleet = Self { scope, size };
        for number in 1..=size {
            let (name, mut ips) = (fleet.node_name(number), [workers(number), storage(number)]);
            if on_storage(number) {
                ips.reverse();
            }
            let addresses =
                [format!("InternalIP {}", ips[0]), format!("InternalIP {}", ips[1]), format!("Hostname {name}")];
            let node = NodeSpec::new(&name).untainted().provider_id(&format!("metal://{name}"));
            fleet.add(spec(node.addresses(&addresses.each_ref().map(String::as_str)))).await;
        }
        fleet
    }

    /// With the even numbers on storage. Two fleets in one cluster would have the same addresses.
    pub async fn half_on_storage(size: usize) -> Self {
        Self::new(Scope::exclusive().await, size, |number| number % 2 == 0, |node| node).await
    }

    pub fn node_name(&self, number: usize) -> String {
        self.name(&format!("n{number:03}"))
    }

    pub async fn numbered(&self, number: usize) -> Node {
        self.node(&self.node_name(number)).await
    }

    /// The flags that every command and the controller can share.
    pub fn cloud(&self) -> Launch {
        let machine = |number| {
            let nics = format!(
                "{{network: workers, addresses: [{}]}}, {{network: storage, addresses: [{}]}}",
                workers(number),
                storage(number)
            );
            format!("  - {{name: {}, nics: [{nics}]}}\n", self.node_name(number))
        };
        let inventory = format!("machines:\n{}", (1..=self.size).map(machine).collect::<String>());
        let flags = [
            "--cloud-provider=metal",
            "--cloud-config=inventory.yaml",
            &format!("--node-selector={}", self.selector()),
        ];
        Launch::new(flags).file("inventory.yaml", inventory)
    }

    pub fn with_policy(&self, policy: &str) -> Launch {
        self.cloud().arg("--policy=policy.yaml").file("policy.yaml", policy)
    }

    pub async fn controller(&self, policy: &str) -> Controller {
        self.start(self.with_policy(policy)).await
    }

    /// The plan as JSON.
    pub async fn plan(&self, policy: &str) -> Output {
        self.run(Launch::new(["plan", "-o", "json"]).with(self.with_policy(policy))).await.expect_code(0)
    }

    pub fn command(&self, args: &[&str]) -> Launch {
        Launch::new(args).with(self.cloud())
    }

    /// The numbers of the Nodes that lead with their storage address.
    pub async fn on_storage(&self) -> Vec<usize> {
        let number = |node: &Node| node.primary()?.strip_prefix("10.2.0.")?.parse().ok();
        self.nodes().await.iter().filter_map(number).collect()
    }

    /// Waits until exactly this many Nodes are held, all for this reason.
    pub async fn wait_held(&self, count: usize, reason: &str) {
        wait::value(&format!("{count} Nodes with {reason}"), async || {
            let nodes = self.nodes().await;
            let reasons: Vec<_> = nodes.iter().filter_map(Node::address_problem).collect();
            if reasons == vec![reason; count] { Ok(()) } else { Err(format!("{reasons:?}")) }
        })
        .await;
    }
}

impl Deref for Fleet {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.scope
    }
}
