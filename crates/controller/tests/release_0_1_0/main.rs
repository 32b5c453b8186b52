//! A program written against release 0.1.0. It must keep compiling as it is, and keep working.

mod api_server;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use mooring_cloud::balancer::{Backend, Goal, Plan, Service};
use mooring_cloud::{
    Answer, Balancer, CallObserver, Need, NodeQuery, Provider, ReadFiles, SecretReader, Trouble, TroubleKind,
};
use mooring_controller::services::{Inspection, inspect};
use mooring_controller::{
    AccessSettings, ApiError, Cloud, Cluster, Election, ElectionSettings, Inputs, LeaseLost, LifecycleSettings,
    Listener, Metrics, NodeRecord, NodeSettings, Server, Settings, SniCertificate, TlsSettings, run,
    services_with_stock_finalizer,
};
use mooring_core::{Address, LabelSelector, Machine, Nic, Policy};
use serde_json::Value;
use tokio::sync::{mpsc, watch};

const SECOND: Duration = Duration::from_secs(1);

/// A cloud that answers the same for every Node.
struct Fixed(Answer);

#[async_trait]
impl Provider for Fixed {
    fn owns(&self, _node: &NodeQuery) -> bool {
        true
    }

    async fn lookup(&self, nodes: &[NodeQuery], _need: Need) -> Vec<Answer> {
        vec![self.0.clone(); nodes.len()]
    }
}

/// Fails every plan with a message that shows what it was asked.
struct Echo;

#[async_trait]
impl Balancer for Echo {
    async fn plan(&self, service: &Service, _goal: Goal, backends: &[Backend]) -> Result<Box<dyn Plan>, Trouble> {
        let asked = format!("{} {} {}", service.cluster, service.ports[0].port, backends[0].name);
        Err(Trouble::new(TroubleKind::Denied, asked))
    }
}

fn cloud_with_maple() -> Cloud {
    let nic = Nic { addresses: vec![Address::new("10.1.0.5".parse().unwrap())], ..Nic::default() };
    let machine =
        Machine { provider_id: "test://maple".into(), name: "maple".into(), nics: vec![nic], ..Machine::default() };
    Cloud { provider: Arc::new(Fixed(machine.into())), balancer: Some(Arc::new(Echo)) }
}

fn lease_settings() -> ElectionSettings {
    ElectionSettings {
        namespace: "kube-system".into(),
        name: "lock".into(),
        lease_duration: 300 * SECOND,
        renew_deadline: 200 * SECOND,
        retry_period: SECOND / 20,
    }
}

async fn wait_until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(SECOND / 100).await;
        }
    };
    tokio::time::timeout(60 * SECOND, wait).await.expect("the condition came true");
}

#[tokio::test]
async fn it_reads_the_cluster() {
    let (cluster, _) = api_server::start().await;
    let node = cluster.node("maple").await.unwrap();
    assert!(node.ready && !node.is_initialised() && node.query().wants_labels);
    assert_eq!((&*node.name, node.facts().name), ("maple", "maple"));
    assert_eq!(&*cluster.list::<NodeRecord>("/api/v1/nodes").await.unwrap()[0].name, "maple");
    assert!(cluster.read("kube-system", "cloud").await.unwrap().contains_key("user"));
    assert!(cluster.api_endpoints().await.unwrap().is_empty());
    assert_eq!(Cluster::escape("a/b"), "a%2Fb");

    let error = cluster.get::<Value>("/api/v1/nodes/oak").await.unwrap_err();
    assert!(matches!(&error, ApiError::Status { code: 404, message } if message == "not found"));
    assert_eq!((error.code(), &*error.to_string()), (Some(404), "the API server answered 404: not found"));
}

#[tokio::test]
async fn it_inspects_services_with_a_balancer_of_its_own() {
    let (cluster, _) = api_server::start().await;
    assert_eq!(services_with_stock_finalizer(&cluster).await, ["shop/web"]);
    let describe = |(name, inspection)| match inspection {
        Inspection::Unmanaged(reason) => format!("{name}: {reason}"),
        Inspection::Planned(_) => format!("{name}: planned"),
        Inspection::Unknown(trouble) => format!("{name}: {trouble}"),
    };
    let inspections = inspect(&cluster, &cloud_with_maple(), "prod", None).await.unwrap();
    let lines: Vec<String> = inspections.into_iter().map(describe).collect();
    assert_eq!(lines, ["shop/db: its type is not LoadBalancer", "shop/web: prod 80 maple"]);
}

#[tokio::test]
async fn it_leads_follows_a_new_cloud_initialises_a_node_and_releases_the_lease() {
    let (cluster, written) = api_server::start().await;
    let metrics = Arc::new(Metrics::default());
    let (clouds, cloud) = watch::channel(Cloud { provider: Arc::new(Fixed(Answer::NotFound)), balancer: None });
    let (_, policy) = watch::channel(Arc::new(Policy::default()));
    let (_, changed_nodes) = mpsc::unbounded_channel();
    let settings = Settings {
        node_selector: LabelSelector::default(),
        nodes: Some(NodeSettings { refresh: SECOND, concurrent_writes: 1, labels: Vec::new() }),
        lifecycle: Some(LifecycleSettings { period: SECOND, deletion_delay: SECOND }),
        services: None::<mooring_controller::services::ServiceSettings>,
        report_unserved: false,
        controller_accounts: false,
    };
    let mut election = Election::new(cluster.clone(), lease_settings(), metrics.clone());
    let contacted = AtomicBool::new(false);
    election.acquire(|| contacted.store(true, Ordering::Relaxed)).await;
    assert!(contacted.into_inner());

    let has_address = |patch: &Value| patch["status"]["addresses"][0]["address"] == "10.1.0.5";
    let work = async {
        tokio::select! {
            biased;
            () = run(cluster, settings, Inputs { cloud, policy, changed_nodes }, metrics) => panic!("it ended"),
            () = async {
                clouds.send_replace(cloud_with_maple());
                wait_until(|| written.lock().unwrap().patches.iter().any(has_address)).await;
            } => {}
        }
    };
    let outcome: Result<(), LeaseLost> = election.lead(work).await;
    outcome.unwrap();
    election.release().await;
    assert_eq!(written.lock().unwrap().lease.as_ref().unwrap()["spec"]["holderIdentity"], "");
}

#[tokio::test]
async fn it_serves_its_metrics() {
    let (cluster, _) = api_server::start().await;
    let metrics = Arc::new(Metrics::default());
    metrics.set_config_stale("policy", true);
    metrics.observe("list", Some(200), SECOND);
    let access = AccessSettings {
        open_paths: vec!["/metrics".into()],
        authenticator: cluster.clone(),
        authorizer: cluster,
        look_up_client_ca: false,
        token_ttl: SECOND,
        allowed_ttl: SECOND,
        denied_ttl: SECOND,
    };
    let (_, tls) = watch::channel(TlsSettings::default().load(&ReadFiles::default()).unwrap());
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let server = Server::new(access, tls, metrics, Arc::default());
    tokio::spawn(server.run(Listener::bind(address, false).unwrap()));

    let _ = mooring_cloud::crypto_provider().install_default();
    let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
    let text = client.get(format!("https://{address}/metrics")).send().await.unwrap().text().await.unwrap();
    for line in
        [r#"mooring_config_stale{input="policy"} 1"#, r#"{call="list",result="ok"} 1"#, "mooring_nodes_waiting 0"]
    {
        assert!(text.contains(line), "{line} is not in {text}");
    }
}

#[test]
fn a_missing_certificate_is_named() {
    let sni = SniCertificate { cert: "missing.crt".into(), key: "missing.key".into(), names: Vec::new() };
    let error = TlsSettings { sni: vec![sni], ..TlsSettings::default() }.load(&ReadFiles::default()).err().unwrap();
    assert!(error.to_string().contains("missing.crt"), "{error}");
}
