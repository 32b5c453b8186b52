//! What real Nova's answers about stopped, deleted and invisible servers lead to.

use mooring_lab::SHUTDOWN_TAINT;

use super::*;

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_deleted_server_s_node_goes_and_the_wrong_project_deletes_nothing() {
    let scope = Scope::new().await;
    let (project, stranger) = tokio::join!(Project::new(), Project::new());
    let network = project.network("workers", &["10.1.0.0/24"]).await;
    let [stopped, deleted] = ["stopped", "deleted"].map(|short| scope.name(short));
    let add = async |name: &str, address| {
        let server = project.boot(name, &[&project.port(&network, &[address]).await]).await;
        scope.add(NodeSpec::new(name).provider_id(&format!("openstack:///{server}")).untainted().ready(false)).await;
        server
    };
    let servers = tokio::join!(add(&stopped, "10.1.0.5"), add(&deleted, "10.1.0.6"));
    tokio::join!(project.act(&servers.0, "os-stop", "SHUTOFF"), project.delete_server(&servers.1));
    let launch = |project: &Project| launch(&project.config()).arg("--node-monitor-period=1s");

    let controller = scope.start(launch(&stranger).arg("--node-deletion-delay=1s")).await;
    for name in [&stopped, &deleted] {
        scope.wait_event(name, "NodeDeletionHeld").await;
    }
    assert_eq!(scope.nodes().await.len(), 2);
    drop(controller);

    // With this delay, only Nova's record of the deletion can remove a Node in time.
    let _controller = scope.start(launch(&project).arg("--node-deletion-delay=1h")).await;
    scope.wait_deleted(&deleted).await;
    scope.wait_node(&stopped, "tainted as shut down", |node| node.has_taint(SHUTDOWN_TAINT)).await;
}
