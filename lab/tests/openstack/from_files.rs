//! `audit --from` on what the real `openstack` client prints.

use mooring_lab::from_files;

use super::*;

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_clients_listing_gives_the_live_audit_and_a_narrowed_one_is_refused() {
    let (scope, project) = (Scope::new().await, Project::new().await);
    let workers = project.network("workers", &["10.77.1.0/24"]).await;
    let storage = project.network("storage", &["10.77.2.0/24"]).await;
    for (host, name) in (11..).zip(["floating", "drifted", "storage-first", "mispinned", "deleted"]) {
        let ips = [format!("10.77.1.{host}"), format!("10.77.2.{host}")];
        let mut ports = [project.port(&workers, &[&ips[0]]).await, project.port(&storage, &[&ips[1]]).await];
        let mut present = vec![format!("InternalIP {}", ips[usize::from(matches!(name, "drifted" | "storage-first"))])];
        match name {
            "storage-first" => ports.reverse(),
            "floating" => present.push(format!("ExternalIP {}", project.float(&workers, &ports[0]).await)),
            _ => {}
        }
        let server = project.boot(&scope.name(name), &[&ports[0], &ports[1]]).await;
        let node = NodeSpec::new(&scope.name(name)).provider_id(&format!("openstack:///{server}")).untainted();
        let node = if name == "mispinned" { node.pin("10.9.9.9") } else { node };
        scope.add(node.addresses(&Vec::from_iter(present.iter().map(String::as_str)))).await;
        if name == "deleted" {
            project.delete_server(&server).await;
        }
    }
    let client = |args: &[&str]| {
        OpenStack::shared().cli(args).env("OS_USERNAME", &project.name).env("OS_PROJECT_NAME", &project.name)
    };
    let listing = from_files::as_in_manual("openstack server list --long -f json", client).await;
    let cloud = mooring_lab::openstack::launch(&project.config());
    let [causes, skipped] = from_files::assert_same_audit(&scope, cloud.clone(), &listing).await;
    assert_eq!(causes, ["MachineNotFound", "NodeIPRefused", "PrimaryDiffersFromFresh", "PrimaryDiffersFromPeers"]);
    assert_eq!(skipped, ["api-endpoint", "services", "serving-certificates", "deletions", "ports", "guesses"]);

    let catalog = client(&["catalog", "show", "compute", "-f", "json"]).run().await.expect_code(0).json();
    let url = format!("{}/servers/detail", catalog["endpoints"][0]["url"].as_str().unwrap());
    let reply = mooring_lab::tls::client(None).get(url).header("X-Auth-Token", project.token()).send().await.unwrap();
    let from_nova = from_files::assert_same_audit(&scope, cloud, &reply.text().await.unwrap()).await;
    assert_eq!(from_nova, [causes, skipped[..skipped.len() - 1].to_vec()]);

    let narrowed = client(&["server", "list", "-c", "ID", "-c", "Name", "-f", "json"]).run().await.expect_code(0);
    let refusal = from_files::run(&scope, &["audit"], "json", &narrowed.stdout).await.expect_code(2).stderr;
    assert!(refusal.contains("openstack server list --long -f json"), "{refusal}");
}
