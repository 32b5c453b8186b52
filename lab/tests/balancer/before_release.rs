//! From release 0.1.0 to this version and back.

use mooring_lab::{Controller, NodeSpec, release};

use super::*;

const KEYS: &str = "manage-security-groups = true";
const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cloud-controller-manager";

fn replica(site: &Site) -> Launch {
    let often = ["--service-resync-period=2s", "--node-status-update-frequency=2s"];
    let launch = site.cloud(KEYS).args(often).args(["--leader-elect=true", "--policy=policy.yaml"]);
    launch.file("policy.yaml", "prefer: [network=workers]\n")
}

/// The Nodes and the Services, with their versions, and all that the load balancers are made of.
async fn everything(site: &Site) -> String {
    let mut lanes = Vec::new();
    for balancer in site.balancers().await {
        lanes.push(site.lanes(&balancer).await);
    }
    let cloud = (site.balancers().await, lanes, site.floating_ips().await, site.security_groups().await);
    format!("{:#?}", (site.list(mooring_lab::NODES).await, site.list("/api/v1/services").await, cloud))
}

/// As a rolling update does it: the new replica waits, and then the old one is stopped.
async fn hand_over(site: &Site, mut old: Controller, new: Launch) -> Controller {
    let before = everything(site).await;
    site.gateway.take_writes();
    let holder = site.get(LEASE).await["spec"]["holderIdentity"].take();
    let new = site.start(new).await;
    new.wait_log("Starting Mooring").await;
    assert!(old.stop().await.success());
    for service in ["web", "dns"] {
        site.gateway.wait_passes(service, 3).await;
    }
    assert_ne!(site.get(LEASE).await["spec"]["holderIdentity"], holder);
    assert_eq!(site.gateway.take_writes(), NOTHING);
    assert_eq!(new.node_writes(), []);
    assert_eq!(everything(site).await, before);
    new
}

async fn wait_members(site: &Site, service: &str, count: usize) {
    patiently(&format!("{service} to have {count} members"), async || {
        let ingress = site.ingress(service).await;
        if ingress.is_null() {
            return Err(Vec::new());
        }
        let targets = site.only_lane(&site.balancer(service).await).await.targets();
        let are_right = targets.len() == count && targets.iter().all(|target| target.contains(" 10.1.0."));
        if are_right { Ok(()) } else { Err(targets) }
    })
    .await;
    site.gateway.wait_passes(service, 2).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test --before-release"]
async fn an_upgrade_and_a_rollback_move_no_node_and_change_no_load_balancer() {
    let first_release = release::first_binary().unwrap();
    let site = Site::new().await;
    let workers = site.project.network("workers", &["10.1.0.0/24"]).await;
    let storage = site.project.network("storage", &["10.128.0.0/24"]).await;
    let boot = async |name, host: u8| {
        let [on_storage, on_workers] = ["10.128.0", "10.1.0"].map(|network| format!("{network}.{host}"));
        site.boot(name, &[(&storage, &[&on_storage]), (&workers, &[&on_workers])]).await
    };
    let (alder, birch, cedar, _) = tokio::join!(
        boot("alder", 11),
        boot("birch", 12),
        boot("cedar", 13),
        site.way_out(&workers, &["203.0.113.0/24"])
    );

    let released = site.start(replica(&site).program(&first_release)).await;
    assert!(released.wait_log("Starting Mooring").await.contains(release::FIRST_VERSION));
    site.join(&alder).await;
    site.add(NodeSpec::new("birch").system_uuid(&birch.server).pin("10.1.0.12")).await;
    tokio::join!(site.wait_initialised("alder"), site.wait_initialised("birch"));
    let local = json!({"ports": [port("TCP", 80, 30080)], "externalTrafficPolicy": "Local"});
    site.expose("web", json!({"connection-limit": "100"}), local).await;
    let internal = json!({"service.beta.kubernetes.io/openstack-internal-load-balancer": "true"});
    site.expose("dns", internal, json!({"ports": [port("UDP", 53, 30053)]})).await;
    tokio::join!(wait_members(&site, "web", 2), wait_members(&site, "dns", 2));

    let present = hand_over(&site, released, replica(&site)).await;
    // What this version writes must suit the release too.
    site.join(&cedar).await;
    site.expose("new", json!({}), json!({"ports": [port("TCP", 443, 30443)]})).await;
    tokio::join!(wait_members(&site, "web", 3), wait_members(&site, "dns", 3), wait_members(&site, "new", 3));

    let _released = hand_over(&site, present, replica(&site).program(&first_release)).await;
    for service in ["web", "dns", "new"] {
        site.remove(service).await;
    }
    site.assert_nothing_is_left().await;
}
