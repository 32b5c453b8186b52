//! One test's share of a cluster.

use std::fs::{File, TryLockError};
use std::ops::Deref;
use std::path::Path;

use anyhow::Result;
use http::Method;
use serde_json::json;

use crate::api::{Access, NODES};
use crate::cluster::{AUDIT_LOG, CONTROLLER_NAMESPACE};
use crate::netns::Netns;
use crate::node::{items, text};
use crate::servers::Server;
use crate::{Api, ApiProxy, Controller, Launch, Node, NodeSpec, Output, Recorder, unique, wait};

const SCOPE_LABEL: &str = "lab.mooring.test/scope";
const LEASE_API: &str = "/apis/coordination.k8s.io/v1";
const LEADER_LABEL: &str = "mooring.node.cluster.x-k8s.io/leader";

#[derive(Clone, Copy, PartialEq)]
enum Tenancy {
    Shared,
    Exclusive,
    Private,
}

/// A name prefix and a Node label that keep one test apart from the others. It dereferences to the [`Api`].
///
/// Its Nodes are removed when it is dropped.
pub struct Scope {
    api: Api,
    id: String,
    tenancy: Tenancy,
    /// The namespace that the cluster runs in, and so its controllers.
    netns: Option<Netns>,
    _lock: Option<File>,
}

impl Scope {
    /// A share of the run's cluster, which other tests use at the same time.
    pub async fn new() -> Self {
        Self::join(Tenancy::Shared, File::try_lock_shared).await
    }

    /// The run's cluster with no other test, Node, Service or Event in it. Controllers get no `--node-selector`.
    ///
    /// It waits for every other scope to end, so a test that has one cannot take this too.
    pub async fn exclusive() -> Self {
        let scope = Self::join(Tenancy::Exclusive, File::try_lock).await;
        empty(&scope.api).await.expect("the cluster can be emptied");
        scope
    }

    pub(crate) fn private(api: Api, netns: Option<Netns>) -> Self {
        Self { api, id: unique("t"), tenancy: Tenancy::Private, netns, _lock: None }
    }

    async fn join(tenancy: Tenancy, try_lock: fn(&File) -> Result<(), TryLockError>) -> Self {
        let access = Access::read(Path::new(&Server::Kubernetes.address())).expect("the lab's cluster is running");
        let lock = File::create(access.dir.join("tenants.lock")).expect("the cluster's folder is writable");
        while let Err(error) = try_lock(&lock) {
            assert!(matches!(error, TryLockError::WouldBlock), "cannot lock the cluster: {error}");
            wait::pause().await;
        }
        Self { api: Api::new(access), id: unique("t"), tenancy, netns: None, _lock: Some(lock) }
    }

    pub fn api(&self) -> &Api {
        &self.api
    }

    /// A DNS label that is unique to this scope.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// `short` behind the scope's prefix. Every other method takes whole names.
    pub fn name(&self, short: &str) -> String {
        format!("{}-{short}", self.id)
    }

    /// The label selector for the Nodes that [`add`](Self::add) made.
    pub fn selector(&self) -> String {
        format!("{SCOPE_LABEL}={}", self.id)
    }

    /// Registers a Node with the scope's label.
    pub async fn add(&self, spec: NodeSpec) -> Node {
        assert!(self.netns.is_some() || !spec.has_kubelet_port(), "a probe of this Node would leave the lab");
        self.api.create_node(spec.label(SCOPE_LABEL, &self.id)).await
    }

    /// The scope's Nodes, by name.
    pub async fn nodes(&self) -> Vec<Node> {
        self.api.list(&self.nodes_path()).await.into_iter().map(Node).collect()
    }

    /// Starts to keep every state of the scope's Nodes.
    pub async fn record(&self) -> Recorder {
        Recorder::start(self.api.clone(), self.nodes_path()).await
    }

    /// A proxy in front of the API server, for [`Launch::via`].
    pub async fn proxy(&self) -> ApiProxy {
        ApiProxy::start(&self.api).await
    }

    /// Starts a controller as a new ServiceAccount that may do anything.
    ///
    /// It gets `--kubeconfig`, `--leader-elect=false`, `--secure-port=0` and, in a shared scope, `--node-selector`,
    /// except for those that `launch` has or is [`without`](Launch::without). If the cluster runs in a network
    /// namespace, so does the controller.
    pub async fn start(&self, launch: Launch) -> Controller {
        let (namespace, account) =
            launch.account.clone().unwrap_or_else(|| (CONTROLLER_NAMESPACE.to_owned(), unique(&self.name(""))));
        let token = self.api.service_account_token(&namespace, &account).await;
        let mut launch = self
            .with_kubeconfig(launch, token)
            .default_flag("--kubeconfig", "{dir}/kubeconfig")
            .default_flag("--leader-elect", "false")
            .default_flag("--secure-port", "0");
        if self.tenancy == Tenancy::Shared {
            launch = launch.default_flag("--node-selector", &self.selector());
        }
        // A controller probes Nodes that have a kubelet port, and from the host that would leave the lab.
        launch.netns = launch.netns.or(self.netns.clone());
        let user = format!("system:serviceaccount:{namespace}:{account}");
        Controller::start_as(launch, Some((user, self.api.access.dir.join(AUDIT_LOG))))
    }

    /// Runs one command to its end with `KUBECONFIG` set, and no flags added.
    pub async fn run(&self, launch: Launch) -> Output {
        let token = match &launch.account {
            Some((namespace, name)) => self.api.service_account_token(namespace, name).await,
            None => self.api.token().to_owned(),
        };
        self.with_kubeconfig(launch, token).env("KUBECONFIG", "{dir}/kubeconfig").run().await
    }

    fn with_kubeconfig(&self, launch: Launch, token: String) -> Launch {
        if launch.files.contains_key("kubeconfig") {
            return launch;
        }
        let mut access = Access { token, ..self.api.access.clone() };
        if let Some((url, ca)) = launch.via.clone() {
            (access.url, access.ca) = (url, ca);
        }
        launch.file("kubeconfig", access.kubeconfig())
    }

    fn nodes_path(&self) -> String {
        let selector = if self.tenancy == Tenancy::Shared { self.selector() } else { String::new() };
        format!("{NODES}?labelSelector={}", selector.replace('=', "%3D"))
    }
}

impl Deref for Scope {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        // The test's own runtime is blocked in this call, so the requests need another, and a client of its own.
        let clean = || -> Result<()> {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let api = Api::new(self.api.access.clone());
            match self.tenancy {
                Tenancy::Shared => runtime.block_on(api.try_call(Method::DELETE, &self.nodes_path(), None)).map(drop),
                Tenancy::Exclusive => runtime.block_on(empty(&api)),
                Tenancy::Private => Ok(()),
            }
        };
        if let Ok(Err(error)) = std::thread::scope(|threads| threads.spawn(clean).join()) {
            eprintln!("cannot clean up scope {}: {error:#}", self.id);
        }
    }
}

/// Removes every Node, every Service but the API server's own, Mooring's Leases, and the Events of the default namespace.
async fn empty(api: &Api) -> Result<()> {
    let no_finalizers = json!({"metadata": {"finalizers": null}});
    for resource in ["nodes", "services"] {
        for object in items(&api.try_call(Method::GET, &format!("/api/v1/{resource}"), None).await?["items"]) {
            let metadata = &object["metadata"];
            let path = match (metadata["namespace"].as_str(), text(&metadata["name"])) {
                (Some("default"), "kubernetes") => continue,
                (Some(namespace), name) => format!("/api/v1/namespaces/{namespace}/{resource}/{name}"),
                (None, name) => format!("/api/v1/{resource}/{name}"),
            };
            if metadata["finalizers"].is_array() {
                api.send(Method::PATCH, &path, Some(&no_finalizers)).await?;
            }
            api.send(Method::DELETE, &path, None).await?;
        }
    }
    // The tools would take their settings from a controller of an earlier test.
    let led = api.try_call(Method::GET, &format!("{LEASE_API}/leases?labelSelector={LEADER_LABEL}"), None).await?;
    for metadata in items(&led["items"]).map(|lease| &lease["metadata"]) {
        let (namespace, name) = (text(&metadata["namespace"]), text(&metadata["name"]));
        api.send(Method::DELETE, &format!("{LEASE_API}/namespaces/{namespace}/leases/{name}"), None).await?;
    }
    api.try_call(Method::DELETE, "/api/v1/namespaces/default/events", None).await.map(drop)
}
