//! Kills and freezes at the worst moments.

use std::time::Duration;

use mooring_lab::fake::Request;
use mooring_lab::{Controller, Signal};

use super::*;

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_kill_after_every_write_leaks_and_duplicates_nothing() {
    let site = Site::new().await;
    let workers = site.project.network("workers", &["10.1.0.0/24"]).await;
    let nics = [(&workers, ["10.1.0.34"].as_slice())];
    let (alder, public) = tokio::join!(site.boot("alder", &nics), site.way_out(&workers, &["203.0.113.0/24"]));
    site.join(&alder).await;
    let keys = format!("manage-security-groups = true\nfloating-network-id = {}", public.id);

    // The first request to create is still on its way when the controller dies.
    let held = site.gateway.inject(Rule::new(Fault::Hang).on("POST", "/loadbalancers").times(1));
    let mut controller = site.start(site.launch(&keys)).await;
    site.expose("web", json!({}), json!({"ports": [port("TCP", 80, 30080)]})).await;
    patiently("the request to create", async || (held.hits() == 1).then_some(()).ok_or(())).await;
    assert_eq!(site.get(&path("web")).await["metadata"]["finalizers"], json!([FINALIZER]));
    let late = site.gateway.requests().into_iter().rfind(|request| request.method == Method::POST).unwrap().json();
    site.gateway.take_writes();
    site.gateway.swallow_answers();
    controller.restart();
    // The next process waits for that request, until someone says that it is lost.
    site.wait_event("web", "The request to create the load balancer may still take effect").await;
    site.gateway.wait_passes("web", 1).await;
    assert_eq!(site.gateway.take_writes(), NOTHING);
    site.edit("web", json!({UNCONFIRMED: null}), json!({})).await;

    let has_one_rule = |group: &Value| items(&group["security_group_rules"]).len() == 1;
    let is_built =
        async || site.ingress("web").await.is_array() && site.security_groups().await.iter().any(has_one_rule);
    kill_after_each_write(&site, &mut controller, is_built).await;
    let mut writes = site.gateway.take_writes();
    writes.sort();
    let (rule, egress) = ("POST security-group-rules", "DELETE security-group-rules");
    assert_eq!(
        writes,
        [egress, egress, "POST floatingips", "POST loadbalancers", rule, "POST security-groups", "PUT ports"]
    );
    let (balancer, floating) = (site.balancer("web").await, site.floating_ips().await);
    assert_eq!((floating.len(), site.security_groups().await.len()), (1, 1));
    assert_eq!(site.ingress("web").await[0]["ip"], floating[0]["floating_ip_address"]);

    controller.kill();
    let twin = site.octavia(Method::POST, "loadbalancers", late).await;
    site.wait_active(&twin["loadbalancer"]["id"]).await;
    controller.restart();
    kill_after_each_write(&site, &mut controller, async || site.balancers().await.len() == 1).await;
    assert_eq!(site.balancer("web").await["id"], balancer["id"]);
    assert_eq!(site.gateway.take_writes(), ["DELETE loadbalancers"]);

    controller.kill();
    site.delete(&path("web")).await;
    controller.restart();
    kill_after_each_write(&site, &mut controller, async || site.find(&path("web")).await.is_none()).await;
    assert_eq!(
        site.gateway.take_writes(),
        ["DELETE floatingips", "DELETE loadbalancers", "PUT ports", "DELETE security-groups"]
    );
    site.assert_nothing_is_left().await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_leader_that_was_frozen_between_a_read_and_its_write_changes_nothing_once_it_wakes() {
    let site = Site::new().await;
    let workers = site.project.network("workers", &["10.1.0.0/24"]).await;
    site.join(&site.boot("alder", &[(&workers, &["10.1.0.34"])]).await).await;
    let candidate = |lease_seconds: u32| {
        site.launch("internal-lb = true\nmanage-security-groups = true")
            .args(["--leader-elect=true", "--leader-elect-retry-period=500ms"])
            .arg(format!("--leader-elect-lease-duration={lease_seconds}s"))
            .arg(format!("--leader-elect-renew-deadline={}s", lease_seconds - 3))
    };
    let mut leader = site.start(candidate(12)).await;
    leader.wait_log("Leading").await;
    let standby = site.start(candidate(1200)).await;

    // A port is read and then written in one change, with no write to Kubernetes between the two to stop it.
    let is_read_of_one_port = |request: &Request| request.method == Method::GET && request.path().contains("/ports/");
    let read = site.gateway.inject(Rule::new(Fault::Delay(Duration::from_secs(4))).when(is_read_of_one_port).times(1));
    site.expose("web", json!({}), json!({"ports": [port("TCP", 80, 30080)]})).await;
    patiently("the read of the port", async || (read.hits() == 1).then_some(()).ok_or(())).await;
    leader.signal(Signal::STOP);
    assert!(!site.gateway.take_writes().contains(&"PUT ports".to_owned()));

    standby.wait_log("Leading").await;
    let is_port_written = || site.gateway.count(|request| request.method == Method::PUT) == 1;
    patiently("the new leader's write", async || is_port_written().then_some(()).ok_or(())).await;
    // With the new leader out of the way, any further write would be the old one's.
    standby.signal(Signal::STOP);
    leader.signal(Signal::CONT);
    assert_eq!(leader.exited().await.code(), Some(1));
    assert!(is_port_written(), "{:?}", site.gateway.take_writes());
    standby.signal(Signal::CONT);
}

/// The cloud makes each write, and the controller dies without hearing of it.
async fn kill_after_each_write(site: &Site, controller: &mut Controller, is_done: impl AsyncFn() -> bool) {
    let mut seen = site.gateway.swallowed();
    patiently("the work to be done", async || {
        if site.gateway.swallowed() > seen {
            seen = site.gateway.swallowed();
            controller.restart();
        }
        if is_done().await { Ok(()) } else { Err(controller.log()) }
    })
    .await;
}
