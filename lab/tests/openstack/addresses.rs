//! What Nodes get from real Nova and Neutron.

use http::Method;
use mooring_lab::PIN_ANNOTATION;

use super::*;

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_first_nic_leads_through_a_hot_plug_a_down_port_and_a_restart() {
    let (scope, project) = (Scope::new().await, Project::new().await);
    let name = scope.name("alder");
    let workers = project.network("zeta-workers", &["10.1.0.0/24"]).await;
    let storage = project.network("mid-storage", &["10.128.0.0/24"]).await;
    let backup = project.network("alpha-backup", &["10.0.0.0/24"]).await;
    // Neutron lists ports by id, so the first NIC needs the higher one.
    let (first, second) = loop {
        let ports = tokio::join!(project.port(&workers, &["10.1.0.34"]), project.port(&storage, &["10.128.0.34"]));
        if ports.0 > ports.1 {
            break ports;
        }
        for port in [ports.0, ports.1] {
            project.call(Method::DELETE, "network", &format!("/v2.0/ports/{port}"), Value::Null).await;
        }
    };
    let server = project.boot(&name, &[&first, &second]).await;
    assert_eq!(project.get("network", &format!("/v2.0/ports?device_id={server}")).await["ports"][0]["id"], second);

    let recorder = scope.record().await;
    scope.add(NodeSpec::new(&name).system_uuid(&server)).await;
    let mut controller = scope.start(launch(&project.config())).await;
    let mut ips = vec!["InternalIP 10.1.0.34", "InternalIP 10.128.0.34"];
    let node = scope.wait_ips(&name, &ips).await;
    assert_eq!(node.provider_id().unwrap(), format!("openstack:///{server}"));
    let labels = ["node.kubernetes.io/instance-type", "topology.kubernetes.io/zone", "topology.kubernetes.io/region"];
    assert_eq!(labels.map(|key| node.label(key).unwrap()), [OpenStack::FLAVOR_NAME, "nova", OpenStack::REGION]);

    project.attach(&server, &project.port(&backup, &["10.0.0.34"]).await).await;
    ips.push("InternalIP 10.0.0.34");
    scope.wait_ips(&name, &ips).await;

    // Unbinding is what turns a port DOWN here, where no agent reports on it.
    let path = format!("/v2.0/ports/{first}");
    let admin = Client::admin().await;
    admin.call(Method::PUT, "network", &path, json!({"port": {"binding:host_id": ""}})).await;
    assert_eq!(project.get("network", &path).await["port"]["status"], "DOWN");
    controller.restart();
    // The new hostname shows that the restarted controller has read the server, with its port DOWN.
    let metadata = json!({"metadata": {"hostname": "alder.internal"}});
    project.call(Method::POST, "compute", &format!("/servers/{server}/metadata"), metadata).await;
    let renamed = |node: &mooring_lab::Node| node.addresses().contains(&"Hostname alder.internal".to_owned());
    assert_eq!(scope.wait_node(&name, "renamed", renamed).await.ips(), ips);

    assert_eq!(recorder.primaries(&name).await, ["10.1.0.34"]);
    recorder.assert_never_untainted_without_addresses().await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn networks_of_one_name_are_told_apart_by_id_or_else_by_attach_order() {
    let (by_id, by_name, project) = (Scope::new().await, Scope::new().await, Project::new().await);
    let first = project.network("private", &["172.20.0.0/24"]).await;
    let second = project.network("private", &["10.30.5.0/24"]).await;
    let ports = tokio::join!(project.port(&first, &["172.20.0.6"]), project.port(&second, &["10.30.5.22"]));
    let server = project.boot("dahlia", &[&ports.0, &ports.1]).await;
    let start = async |scope: &Scope, network: &str| {
        let config = format!("{}[Networking]\ninternal-network-name = {network}\n", project.config());
        scope.add(NodeSpec::new(&scope.name("dahlia")).system_uuid(&server)).await;
        let controller = scope.start(launch(&config)).await;
        (scope.wait_initialised(&scope.name("dahlia")).await.ips(), controller)
    };

    assert_eq!(start(&by_id, &second.id).await.0, ["InternalIP 10.30.5.22"]);
    let (ips, _controller) = start(&by_name, "private").await;
    assert_eq!(ips, ["InternalIP 172.20.0.6", "InternalIP 10.30.5.22"]);
    let warning = by_name.wait_event(&by_name.name("dahlia"), &first.id).await;
    assert!(warning.kind == "Warning" && warning.message.contains(&second.id), "{warning:?}");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn subports_floating_and_access_ips_are_published_and_a_pair_only_as_a_pin() {
    let (scope, project) = (Scope::new().await, Project::new().await);
    let name = scope.name("birch");
    let (workers, vlan, pods) = tokio::join!(
        project.network("workers", &["10.1.0.0/24", "2001:db8:1::/64"]),
        project.network("vlan", &["10.7.0.0/24"]),
        project.network("ns/shop-net", &["10.200.0.0/24"]),
    );
    let (parent, on_vlan, for_pod) = tokio::join!(
        project.port(&workers, &["10.1.0.5", "2001:db8:1::5"]),
        project.port(&vlan, &["10.7.0.5"]),
        project.port(&pods, &["10.200.0.5"]),
    );
    let subport = |port, vlan: u16| json!({"port_id": port, "segmentation_type": "vlan", "segmentation_id": vlan});
    project.neutron("trunk", json!({"port_id": parent, "sub_ports": [subport(for_pod, 5), subport(on_vlan, 7)]})).await;
    project.update_port(&parent, json!({"allowed_address_pairs": [{"ip_address": "10.1.0.200"}]})).await;
    let floating = format!("ExternalIP {}", project.float(&workers, &parent).await);
    let server = project.boot(&name, &[&parent]).await;
    let access = json!({"server": {"accessIPv4": "198.51.100.7"}});
    project.call(Method::PUT, "compute", &format!("/servers/{server}"), access).await;

    scope.add(NodeSpec::new(&name)).await;
    let _controller = scope.start(launch(&project.config()).env("OS_CCM_REGIONAL", "true")).await;
    let node = scope.wait_initialised(&name).await;
    let external = ["ExternalIP 198.51.100.7", floating.as_str()];
    let internal = ["InternalIP 10.1.0.5", "InternalIP 2001:db8:1::5", "InternalIP 10.7.0.5"];
    assert_eq!(node.ips(), [&internal[..], &external].concat());
    assert_eq!(node.provider_id().unwrap(), format!("openstack://{}/{server}", OpenStack::REGION));

    scope.annotate(&name, PIN_ANNOTATION, Some("10.1.0.200")).await;
    scope.wait_ips(&name, &[&["InternalIP 10.1.0.200"][..], &external].concat()).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn two_servers_of_one_name_hold_the_node_until_one_is_left() {
    let (scope, project) = (Scope::new().await, Project::new().await);
    let name = scope.name("cedar");
    let network = project.network("workers", &["10.1.0.0/24"]).await;
    let boot = async |address| project.boot(&name, &[&project.port(&network, &[address]).await]).await;
    let (stale, live) = tokio::join!(boot("10.1.0.5"), boot("10.1.0.6"));
    scope.add(NodeSpec::new(&name)).await;
    let _controller = scope.start(launch(&project.config())).await;

    let warning = scope.wait_event(&name, &stale).await;
    assert!(warning.kind == "Warning" && warning.message.contains(&live), "{warning:?}");
    assert!(!scope.node(&name).await.is_initialised());
    project.delete_server(&stale).await;
    scope.wait_ips(&name, &["InternalIP 10.1.0.6"]).await;
}
