//! Which addresses a Node gets, and keeps.

use mooring_lab::servers::Vcsim;

use crate::*;

/// No `ipConfig`, so that only the pin or the config can tell the floating address from the Node's own.
const FLOATING_FIRST: [&str; 2] = ["10.50.1.200", "10.50.1.4"];

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_pin_behind_a_floating_address_initialises_the_node_with_two_writes() {
    let site = Site::new().await;
    let vm = site.vm("control", &FLOATING_FIRST);
    site.vcenter.put(&vm).await;
    let recorder = site.scope.record().await;
    site.scope.add(vm.node().pin("10.50.1.4")).await;
    let controller = site.start("").await;

    let node = site.scope.wait_initialised(&vm.name).await;
    assert_eq!(node.addresses(), [&both_roles("10.50.1.4")[..], &[format!("Hostname {}", vm.name)]].concat());
    assert_eq!(node.provider_id(), Some(&*vm.provider_id()));
    assert_eq!(node.label("node.kubernetes.io/instance-type"), Some("vsphere-vm.cpu-2.mem-4gb.os-ubuntu"));
    recorder.assert_never_untainted_without_addresses().await;
    mooring_lab::wait::until("two writes are logged", async || controller.node_writes().len() == 2).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn an_excluded_floating_address_stays_out_in_every_spelling_of_the_config() {
    let site = Site::new().await;
    let (user, password, port) = (Vcsim::USER, Vcsim::PASSWORD, site.vcenter.port());
    let yaml = |ca_key: &str, keys: [&str; 2]| {
        format!(
            "global: {{user: {user}, password: {password}, port: {port}, {ca_key}: vcenter-ca.crt}}\n\
             vcenter:\n  main: {{server: 127.0.0.1, datacenters: [DC0]}}\n\
             nodes:\n  {}: 10.50.1.200/32\n  {}: 10.50.1.200/32\n",
            keys[0], keys[1]
        )
    };
    let ini_keys @ [internal, external] =
        ["exclude-internal-network-subnet-cidr", "exclude-external-network-subnet-cidr"];
    let configs = [
        (format!("{}[Nodes]\n{internal} = 10.50.1.200/32\n{external} = 10.50.1.200/32\n", site.vcenter.section()), 0),
        (format!("{}[Nodes]\n{internal} = 10.50.1.200/32\n", site.vcenter.section()), 0),
        (yaml("caFile", ["excludeInternalNetworkSubnetCidr", "excludeExternalNetworkSubnetCidr"]), 0),
        (yaml("ca-file", ini_keys), 1),
    ];
    let vm = site.vm("control", &FLOATING_FIRST);
    site.vcenter.put(&vm).await;
    for (config, warnings) in configs {
        site.scope.add(vm.node()).await;
        let mut controller = site.start_with(&config).await;
        assert_eq!(site.scope.wait_initialised(&vm.name).await.ips(), both_roles("10.50.1.4"), "{config}");
        let warning = format!("vsphere.conf:5: {internal} is read as excludeInternalNetworkSubnetCidr");
        assert_eq!(controller.count_log(&warning), warnings, "{}", controller.log());
        controller.stop().await;
        site.scope.delete_node(&vm.name).await;
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn an_api_address_that_fails_over_never_appears_under_any_type() {
    let site = Site::new().await;
    let one = site.vm("hazel-1", &["10.40.0.5", "10.40.0.31"]);
    let two = site.vm("hazel-2", &["10.40.0.32"]);
    let recorder = site.scope.record().await;
    site.vcenter.put(&one).await;
    site.scope.add(one.node().pin("10.40.0.31")).await;
    site.join(&two).await;
    let _controller = site.start("[Nodes]\ninternal-network-subnet-cidr = 10.40.0.0/24\n").await;
    site.scope.wait_ips(&one.name, &["InternalIP 10.40.0.31"]).await;
    site.scope.wait_ips(&two.name, &["InternalIP 10.40.0.32"]).await;

    for vm in [&one.reporting(&["10.40.0.31"]), &two.reporting(&["10.40.0.5", "10.40.0.32"]), &two, &one] {
        site.report(vm).await;
    }
    assert_eq!(recorder.primaries(&one.name).await, ["10.40.0.31"]);
    assert_eq!(recorder.primaries(&two.name).await, ["10.40.0.32"]);
    assert!(recorder.all().await.iter().flat_map(|node| node.ips()).all(|ip| !ip.ends_with(" 10.40.0.5")));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_service_address_that_lands_on_the_nic_changes_nothing_but_renumbering_does() {
    let site = Site::new().await;
    let iris = site.vm("iris", &["10.41.0.60/24"]);
    site.join(&iris).await;
    let _controller = site.start("").await;
    site.scope.wait_initialised(&iris.name).await;

    site.report(&iris.reporting(&["10.41.0.12/24", "10.41.0.60/24"])).await;
    assert_eq!(site.scope.node(&iris.name).await.ips(), both_roles("10.41.0.60"));
    site.vcenter.put(&iris.reporting(&["10.41.0.61/24"])).await;
    site.scope.wait_ips(&iris.name, &["InternalIP 10.41.0.61", "ExternalIP 10.41.0.61"]).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn container_devices_stay_out_and_a_false_guest_report_only_raises_a_warning() {
    let site = Site::new().await;
    let kelp = site.vm("kelp", &["fe80::250:56ff:fe00:1/64", "10.43.7.14/24"]);
    site.join(&kelp.clone().guest_device(&["172.18.0.1/16"]).guest_device(&["10.200.3.1/24"])).await;
    let _controller = site.start("").await;
    let initialised = site.scope.wait_initialised(&kelp.name).await;
    assert_eq!(initialised.ips(), both_roles("10.43.7.14"));

    let from_a_pod = Vm { host_name: "coredns-5d78c".into(), ..kelp.reporting(&[]).guest_device(&["10.200.3.77/32"]) };
    site.vcenter.put(&from_a_pod).await;
    assert_eq!(site.scope.wait_event(&kelp.name, "VMware Tools").await.kind, "Warning");
    assert_eq!(site.scope.node(&kelp.name).await.resource_version(), initialised.resource_version());
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_declared_address_is_awaited_and_slaac_is_used_only_where_nothing_is_declared() {
    const SLAAC: &str = "2001:db8:53:0:211:22ff:fe33:4455/64 linklayer";
    const OTHER_SLAAC: &str = "2001:db8:53:0:211:22ff:fe33:4466/64 linklayer";
    let site = Site::new().await;
    let pine = site.vm("pine", &[SLAAC]).metadata("network: {ethernets: {id0: {addresses: ['2001:db8:53::20/64']}}}");
    let plain = site.vm("plain", &["2001:db8:53::aaaa/64 random", OTHER_SLAAC]);
    let recorder = site.scope.record().await;
    site.join(&pine).await;
    site.join(&plain).await;
    let _controller = site.start("ip-family = ipv6\n").await;

    site.scope.wait_event(&pine.name, "2001:db8:53::20").await;
    assert!(!site.scope.node(&pine.name).await.is_initialised());
    site.vcenter.put(&pine.reporting(&[SLAAC, "2001:db8:53::20/64 manual"])).await;
    assert_eq!(site.scope.wait_initialised(&pine.name).await.ips(), both_roles("2001:db8:53::20"));
    assert_eq!(recorder.primaries(&pine.name).await, ["2001:db8:53::20"]);

    site.scope.wait_initialised(&plain.name).await;
    site.report(&plain.reporting(&["2001:db8:53::bbbb/64 random", OTHER_SLAAC])).await;
    assert_eq!(recorder.primaries(&plain.name).await, ["2001:db8:53:0:211:22ff:fe33:4466"]);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn roles_follow_network_names_and_a_missing_family_or_network_loses_nothing_silently() {
    let site = Site::new().await;
    let on = |name: &str, networks: &[(&str, &[&str])]| {
        networks.iter().fold(Vm::new(&site.scope.name(name)), |vm, (network, addresses)| vm.nic(network, addresses))
    };
    let dual = on("dual", &[("dmz", &["203.0.113.7/24"]), ("workers", &["10.60.0.17/24", "2001:db8:60::17/64"])]);
    let single = on("single", &[("workers", &["10.60.0.18/24"])]);
    let astray = on("astray", &[("storage", &["172.20.0.5/24"])]);
    for vm in [&dual, &single, &astray] {
        site.join(vm).await;
    }
    let rules = "[Nodes]\ninternal-vm-network-name = Workers\nexternal-vm-network-name = DMZ\n";
    let _controller = site.start(&format!("ip-family = \"IPv4, ipv6\"\n{rules}")).await;

    let ips = site.scope.wait_initialised(&dual.name).await.ips();
    assert_eq!(ips, ["InternalIP 10.60.0.17", "InternalIP 2001:db8:60::17", "ExternalIP 203.0.113.7"]);
    assert_eq!(site.scope.wait_initialised(&single.name).await.ips(), ["InternalIP 10.60.0.18"]);
    assert_eq!(site.scope.wait_event(&astray.name, "internal-vm-network-name").await.kind, "Warning");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_burst_of_nodes_gets_zone_and_region_from_the_nearest_tags() {
    let site = Site::new().await;
    site.vcenter.tag(Simulator::CLUSTER, "k8s-zone", "cluster-wide").await;
    site.vcenter.tag(Simulator::HOST, "k8s-zone", "Rack 7").await;
    site.vcenter.tag(Simulator::DATACENTER, "k8s-region", "everywhere").await;
    site.vcenter.tag(Simulator::FOLDER, "k8s-region", "emea").await;
    let vms: Vec<Vm> = (1..=10).map(|at| site.vm(&format!("n{at}"), &[&format!("10.80.0.{at}/16")])).collect();
    futures::future::join_all(vms.iter().map(|vm| site.join(vm))).await;
    let _controller = site.start("datacenters = DC0\n[Labels]\nzone = k8s-zone\nregion = k8s-region\n").await;

    for (vm, at) in vms.iter().zip(1..) {
        let node = site.scope.wait_initialised(&vm.name).await;
        assert_eq!(node.ips(), both_roles(&format!("10.80.0.{at}")));
        let labels = ["zone", "region"].map(|name| node.label(&format!("topology.kubernetes.io/{name}")));
        assert_eq!(labels, [Some("Rack-7"), Some("emea")]);
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_swapped_provider_id_initialises_once_the_guest_starts_to_report() {
    let site = Site::new().await;
    let booting = Vm { host_name: String::new(), ..site.vm("booting", &[]) };
    site.vcenter.put(&booting).await;
    let provider_id = format!("vsphere://{}", booting.swapped_uuid());
    site.scope.add(booting.node().provider_id(&provider_id)).await;
    let _controller = site.start("").await;
    site.scope.wait_event(&booting.name, "VMware Tools").await;

    site.vcenter.put(&booting.reporting(&["10.70.0.6/24"])).await;
    let node = site.scope.wait_initialised(&booting.name).await;
    assert_eq!((node.primary(), node.provider_id()), (Some("10.70.0.6"), Some(&*provider_id)));
    assert!(node.label("node.kubernetes.io/instance-type").is_some());
}
