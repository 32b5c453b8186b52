//! What the chart makes of its values, with no cluster.

use serde_json::{Value, json};

use crate::chart::{self, helm, values};

async fn render(values: impl ToString) -> String {
    helm(&["template", "mooring"], values).await.expect_code(0).stdout
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_chart_passes_lint_and_has_the_version_of_the_binary() {
    let metrics = json!({"enabled": true, "serviceMonitor": {"enabled": true}, "alerts": {"enabled": true}});
    for provider in ["aws", "openstack", "vsphere", "metal"] {
        helm(&["lint", "--strict"], values(provider, json!({"metrics": metrics}))).await.expect_code(0);
    }
    let image = format!("image: \"{}:{}\"", chart::REPOSITORY, env!("CARGO_PKG_VERSION"));
    assert!(render(values("aws", json!({}))).await.contains(&image));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn with_no_cluster_to_ask_an_upgrade_stops_one_replica_at_a_time() {
    let affinity = json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}});
    for (more, count) in [(json!({}), 1), (json!({"affinity": affinity}), 1), (json!({"maxUnavailable": 2}), 2)] {
        let manifests = render(values("aws", more)).await;
        assert!(manifests.contains(&format!("maxSurge: 0\n      maxUnavailable: {count}\n")), "{manifests}");
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn mistakes_are_refused_by_name() {
    let inline = |text: Value| json!({"cloudConfig": {"inline": text}});
    let mistakes = [
        ("azure", json!({}), "'aws', 'openstack', 'vsphere', 'metal'"),
        ("aws", json!({"image": {}}), "image.repository must name"),
        ("aws", json!({"image": {"repository": "a.example/mooring:1"}}), "image.repository must name"),
        ("aws", json!({"replicaCount": 3}), "replicaCount"),
        ("aws", json!({"dryRun": "false"}), "/dryRun"),
        ("aws", json!({"policy": {"prefers": ["nic=1"]}}), "prefers"),
        ("aws", json!({"policy": {"prefer": ["10.0.0.0/33"]}}), "policy.prefer has \"10.0.0.0/33\""),
        ("aws", json!({"policy": {"exclude": "storage"}}), "network=NAME"),
        ("aws", json!({"policy": {"pools": [{"nodeSelector": "a", "prefer": "b"}]}}), "policy.pools[0].prefer"),
        ("aws", json!({"policy": {"trustNodeIPs": "nic=1"}}), "policy.trustNodeIPs"),
        ("aws", json!({"policy": {"moves": {"when": "slowly"}}}), "'paced', 'immediately', 'cordoned', 'approved'"),
        ("aws", json!({"policy": {"moves": {"budget": 0}}}), "/policy/moves/budget"),
        ("aws", json!({"policy": {"moves": {"budget": "101%"}}}), "/policy/moves/budget"),
        ("aws", json!({"policy": {"moves": {"interval": "60"}}}), "policy.moves.interval is \"60\""),
        ("aws", json!({"policy": {"moves": {"interval": "25h"}}}), "from 1s to 24h"),
        ("aws", json!({"policy": {"pools": [{"nodeSelector": "a", "moves": {"budget": 1}}]}}), "budget"),
        // A key with no value takes its default away with it.
        ("openstack", json!({"clusterName": null}), "clusterName"),
        ("aws", json!({"replicas": null}), "replicas"),
        ("aws", json!({"hostNetwork": null}), "hostNetwork"),
        ("aws", json!({"policy": {"pools": [{"nodeSelector": "a=b", "trustNodeIPs": []}]}}), "trustNodeIPs"),
        ("aws", json!({"controllers": ["cloud-nodes"]}), "/controllers/0"),
        ("aws", json!({"apiServer": {"host": "https://api:6443"}}), "/apiServer/host"),
        ("aws", json!({"apiServer": {"host": "10.0.0.1:6443"}}), "/apiServer/host"),
        ("aws", json!({"extraArgs": ["--v 2"]}), "/extraArgs/0"),
        ("aws", json!({"extraArgs": ["--secure_port=1"]}), "use the value port"),
        ("aws", json!({"cloudConfig": {"inline": "a", "existingSecret": "b"}}), "more than one source"),
        ("aws", json!({"metrics": {"serviceMonitor": {"enabled": true}}}), "set metrics.enabled"),
        ("aws", json!({"metrics": {"enabled": true, "alerts": {"enabled": true, "disabled": ["X"]}}}), "no alert"),
        ("aws", json!({"besideStock": true, "port": 10258}), "port 10258"),
        ("aws", json!({"besideStock": true, "leaderElection": {"leaseName": "cloud-controller-manager"}}), "Lease"),
        ("vsphere", json!({"besideStock": true, "controllers": ["service"]}), "no load balancers for vsphere"),
        ("aws", json!({"routes": {"clusterCIDR": "10.244.0.0"}}), "routes.clusterCIDR is \"10.244.0.0\""),
        ("aws", json!({"routes": {"clusterCIDR": "0.0.0.0/0"}}), "routes.clusterCIDR is"),
        ("aws", json!({"routes": {"period": "10"}}), "/routes/period"),
        ("aws", json!({"routes": {"clusterCIDR": "10.244.0.0/16"}, "besideStock": true}), "name route in"),
        ("vsphere", json!({"routes": {"clusterCIDR": "10.244.0.0/16"}}), "no routes for vsphere"),
        ("aws", json!({"controllers": ["tagging"]}), "set instanceTags"),
        ("aws", json!({"controllers": ["cloud-node"], "instanceTags": {"a": "b"}}), "name tagging in"),
        ("aws", json!({"instanceTags": {"a": "b,c=d"}}), "instanceTags has \"a\""),
        ("openstack", json!({"instanceTags": {"a": "b"}}), "only AWS"),
        ("openstack", json!({"cloudConfig": {}}), "needs a cloud config"),
        ("openstack", inline(json!({"Global": {"region": "a"}})), "reads INI"),
        ("vsphere", inline(json!("[Global]\nsecret-name = \"login\"\n")), "vsphere.secrets"),
        ("vsphere", inline(json!({"global": {"secretName": "login"}})), "vsphere.secrets"),
        ("metal", json!({"cloudConfig": {}}), "policy.trustNodeIPs"),
    ];
    for (provider, mistake, named) in mistakes {
        let output = helm(&["template"], values(provider, mistake.clone())).await;
        assert!(output.code != 0 && output.stderr.contains(named), "{mistake}: {}", output.stderr);
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn an_exclusion_that_yaml_takes_for_a_tag_is_refused_and_a_quoted_one_is_kept() {
    let file = |item| format!("provider: aws\nimage: {{repository: m}}\npolicy:\n  prefer:\n    - {item}\n");
    assert!(helm(&["template"], file("!10.0.0.5")).await.expect_code(1).stderr.contains("quote it"));
    assert!(render(file("'!10.0.0.5'")).await.contains("- '!10.0.0.5'"));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_guards_on_moves_reach_the_policy_file() {
    for (budget, interval) in [(json!(10), "1s"), (json!("2.5%"), "1m30s"), (json!("100%"), "24h")] {
        let moves = json!({"when": "approved", "budget": budget, "interval": interval, "probe": false});
        let policy = json!({"moves": moves, "pools": [{"nodeSelector": "a", "moves": {"when": "cordoned"}}]});
        let manifests = render(values("aws", json!({"policy": policy}))).await;
        assert!(manifests.contains(&format!("interval: {interval}\n")) && manifests.contains("when: cordoned"));
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn each_mode_has_its_own_lease_and_port() {
    let modes = [
        (json!({}), "--leader-elect-resource-name=cloud-controller-manager\n", 10258, ",service,route"),
        (json!({"besideStock": true}), "--leader-elect-resource-name=mooring\n", 10268, ""),
        (json!({"dryRun": true}), "--leader-elect=false\n", 10269, ",service,route"),
    ];
    for (mode, election, port, more_controllers) in modes {
        let manifests = render(values("openstack", mode)).await;
        let controllers = format!("--controllers=cloud-node,cloud-node-lifecycle{more_controllers}\n");
        for line in [election, &controllers, &format!("--secure-port={port}\n"), &format!("containerPort: {port}\n")] {
            assert!(manifests.contains(line), "no {line} in {manifests}");
        }
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn routes_and_tags_become_flags_and_may_be_absent_as_in_the_first_release_s_values() {
    let routes = json!({"clusterCIDR": "10.244.0.0/16,fd00::/56", "period": "30s"});
    let manifests = render(values("aws", json!({"routes": routes, "instanceTags": {"a b": "$(HOME)"}}))).await;
    for flag in [
        "--cluster-cidr=10.244.0.0/16,fd00::/56",
        "--route-reconciliation-period=30s",
        ",service,route,tagging\n",
        "--resources=instance",
        // The kubelet would expand a single dollar sign.
        "--tags=a b=$$(HOME)",
    ] {
        assert!(manifests.contains(flag), "no {flag} in {manifests}");
    }
    let without = render(values("aws", json!({"routes": null, "instanceTags": null}))).await;
    assert_eq!(without, render(values("aws", json!({}))).await);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn every_example_in_the_manual_renders() {
    let examples = chart::examples("provider:");
    assert!(examples.len() >= 4, "one for each provider");
    for example in examples {
        assert!(render(example).await.contains("kind: Deployment"));
    }
}
