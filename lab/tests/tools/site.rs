//! A bare-metal cluster that a test builds machine by machine.

use std::ops::Deref;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use mooring_lab::{Launch, NodeSpec, Output, Scope, wait};
use serde_json::{Value, json};

const CONFIG_MAPS: &str = "/api/v1/namespaces/kube-public/configmaps";
const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
const WORKLOADS: [&str; 3] = [
    "/apis/apps/v1/namespaces/kube-system/daemonsets",
    "/apis/apps/v1/namespaces/kube-system/deployments",
    "/api/v1/namespaces/kube-system/pods",
];
pub const NODES: &str = "/api/v1/nodes";
pub const STOCK_FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";

pub struct Site {
    scope: Scope,
    machines: Vec<Value>,
}

/// A Node that some controller has initialised with these InternalIPs.
pub fn settled(name: &str, ips: &[&str]) -> NodeSpec {
    let entries: Vec<String> =
        ips.iter().map(|ip| format!("InternalIP {ip}")).chain([format!("Hostname {name}")]).collect();
    let entries: Vec<&str> = entries.iter().map(String::as_str).collect();
    NodeSpec::new(name).provider_id(&format!("metal://{name}")).untainted().addresses(&entries)
}

/// An entry of an inventory. Each NIC is its network's name and then its addresses, as in `"workers 10.1.0.5/24"`.
pub fn machine(name: &str, nics: &[&str]) -> Value {
    let nic = |(position, words): (usize, &&str)| {
        let words: Vec<&str> = words.split(' ').collect();
        json!({"name": format!("eth{position}"), "network": words[0], "addresses": words[1..]})
    };
    json!({"name": name, "nics": Vec::from_iter(nics.iter().enumerate().map(nic))})
}

impl Site {
    pub async fn new() -> Self {
        Self { scope: Scope::exclusive().await, machines: Vec::new() }
    }

    pub fn machine(&mut self, name: &str, nics: &[&str]) {
        self.machines.push(machine(name, nics));
    }

    /// Lists a machine with 10.1.0.`host` on `workers` and then 172.20.0.`host` on `storage`.
    pub fn usual_machine(&mut self, name: &str, host: u8) {
        self.machine(name, &[&format!("workers 10.1.0.{host}/24"), &format!("storage 172.20.0.{host}/24")]);
    }

    pub fn forget_machines(&mut self) {
        self.machines.clear();
    }

    pub fn inventory(&self) -> String {
        json!({"machines": self.machines}).to_string()
    }

    /// A command line, with the inventory added.
    pub fn launch(&self, line: &str) -> Launch {
        Launch::new(line.split_whitespace())
            .arg("--cloud-config=inventory.yaml")
            .file("inventory.yaml", self.inventory())
    }

    pub async fn mooring(&self, line: &str) -> Output {
        self.run(self.launch(line)).await
    }

    /// With `--policy`, and a file that holds this text.
    pub fn launch_under(&self, policy: &str, line: &str) -> Launch {
        self.launch(line).arg("--policy=policy.yaml").file("policy.yaml", policy)
    }

    /// Publishes `cluster-info` as kubeadm does.
    pub async fn set_api_endpoint(&self, ip: &str) {
        let kubeconfig =
            format!("apiVersion: v1\nclusters:\n- cluster:\n    server: https://{ip}:6443\n  name: \"\"\n");
        let info = json!({"metadata": {"name": "cluster-info"}, "data": {"kubeconfig": kubeconfig}});
        self.ensure("/api/v1/namespaces", json!({"metadata": {"name": "kube-public"}})).await;
        self.create(CONFIG_MAPS, info).await;
    }

    /// A LoadBalancer Service of the default namespace that has been given this address.
    pub async fn add_service(&self, name: &str, ip: &str, finalizers: &[&str]) {
        let services = "/api/v1/namespaces/default/services";
        let spec = json!({"type": "LoadBalancer", "ports": [{"port": 80}]});
        self.create(services, json!({"metadata": {"name": name, "finalizers": finalizers}, "spec": spec})).await;
        let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": ip}]}}});
        self.patch(&format!("{services}/{name}/status"), status).await;
    }

    /// Records a stock AWS controller as a DaemonSet, a Deployment, or a Pod on the Node `sound`. Nothing runs it.
    pub async fn deploy_stock(&self, kind: &str, args: &[&str]) {
        let image = "registry.k8s.io/provider-aws/cloud-controller-manager:v1.34.0";
        let pod = json!({"nodeName": "sound", "containers": [{"name": "main", "image": image, "args": args}]});
        let labels = json!({"app": "stock"});
        let workload =
            json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        let path = WORKLOADS.into_iter().find(|path| path.ends_with(&format!("{}s", kind.to_lowercase()))).unwrap();
        let spec = if kind == "Pod" { pod } else { workload };
        self.create(path, json!({"metadata": {"name": "aws-cloud-controller-manager"}, "spec": spec})).await;
    }

    /// Asks for a serving certificate as the Node's kubelet.
    pub async fn request_certificate(&self, name: &str, node: &str) {
        let key = rcgen::KeyPair::generate().unwrap();
        let pem = rcgen::CertificateParams::new([node.to_owned()]).unwrap().serialize_request(&key).unwrap().pem();
        let spec = json!({
            "request": BASE64_STANDARD.encode(pem.unwrap()),
            "signerName": "kubernetes.io/kubelet-serving",
            "usages": ["digital signature", "server auth"],
        });
        let request = self.request(Method::POST, REQUESTS).json(&json!({"metadata": {"name": name}, "spec": spec}));
        let as_kubelet = request.header("Impersonate-User", format!("system:node:{node}"));
        as_kubelet.header("Impersonate-Group", "system:nodes").send().await.unwrap().error_for_status().unwrap();
    }

    /// Makes a launch run as an account with only these RBAC rules, which must let it get Nodes.
    pub async fn with_rights(&self, rules: Value) -> impl Fn(Launch) -> Launch + use<> {
        let name = mooring_lab::unique("tools-");
        let account = self.with_token(&self.service_account_token("default", &name).await);
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": name}],
        });
        self.create(&format!("{RBAC}/clusterroles"), json!({"metadata": {"name": name}, "rules": rules})).await;
        self.create(&format!("{RBAC}/clusterrolebindings"), binding).await;
        let granted = async || account.send(Method::GET, &format!("{NODES}/none"), None).await.unwrap().0 == 404;
        wait::until("the rights to take effect", granted).await;
        move |launch| launch.service_account("default", &name)
    }
}

impl Deref for Site {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.scope
    }
}

/// Removes what the scope does not, while the cluster is still this test's alone.
impl Drop for Site {
    fn drop(&mut self) {
        let (url, ca, token) = (self.url(), self.ca(), self.token());
        // The test's own runtime is blocked in this call, so the requests need another.
        let clean = || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                let client = mooring_lab::tls::client(Some(ca));
                for path in [&format!("{CONFIG_MAPS}/cluster-info"), REQUESTS, LEASES].into_iter().chain(WORKLOADS) {
                    let _ = client.delete(format!("{url}{path}?gracePeriodSeconds=0")).bearer_auth(token).send().await;
                }
            });
        };
        let _ = std::thread::scope(|threads| threads.spawn(clean).join());
    }
}
