//! One controller builds load balancers with nearly every annotation, and the other takes them over and deletes them.

use std::time::Duration;

use anyhow::{Result, ensure};
use mooring_lab::balancers::BalancerCloud;
use mooring_lab::{Controller, wait};
use serde_json::{Value, json};

use super::site::{SERVICES, Site, Who};
use crate::bench::report::table;
use crate::bench::stage::Programs;

const HEAD: [&str; 6] = ["Config", "Built by", "Then", "Writes", "Parts changed", "Calls that wrote"];
const CERTIFICATE: &str = "arn:aws:acm:us-east-1:111122223333:certificate/web";
const CONFIGS: [(&str, &str); 2] = [
    ("default", ""),
    ("managed, shared", "NLBSecurityGroupMode = Managed\nClusterServiceLoadBalancerHealthProbeMode = Shared"),
];

pub async fn run(programs: &Programs) -> Result<()> {
    let mut rows = Vec::new();
    for (name, config) in CONFIGS {
        for (builder, heir) in [(Who::Stock, Who::Mooring), (Who::Mooring, Who::Stock)] {
            let steps = hand_over(programs, config, builder, heir).await?;
            let row = |[then, writes, changed, calls]: [String; 4]| {
                [name.to_owned(), builder.to_string(), then, writes, changed, calls]
            };
            rows.extend(steps.into_iter().map(row));
        }
    }
    print!("## Handover\n\n{}", table(HEAD, rows.into_iter()));
    Ok(())
}

async fn hand_over(programs: &Programs, config: &str, builder: Who, heir: Who) -> Result<Vec<[String; 4]>> {
    let mut site = Site::new(3, config).await?;
    site.cloud.edit_account(|account| {
        account.add_group("sg-supplied").allow("all from 0.0.0.0/0", "");
        account.add_group("sg-extra");
    });
    let empty = site.cloud.survey();
    expose_all(&site, config.contains("Managed")).await;
    let began = site.begin();
    let mut controller = site.start(programs, builder).await;
    site.finish(began).await?;
    let addresses = addresses_of(&site).await;

    let mut rows = Vec::new();
    for (who, verb) in [(builder, "restarts"), (heir, "takes over")] {
        controller.stop().await;
        let (before, began) = (site.cloud.survey(), site.begin());
        controller = site.start(programs, who).await;
        wait_for_first_pass(&controller).await;
        let writes = site.finish(began).await?.writes;
        let after = site.cloud.survey();
        ensure!(addresses_of(&site).await == addresses, "a DNS name changed when {who} {verb}");
        ensure!(before.flows.is_subset(&after.flows), "traffic was cut when {who} {verb}");
        let changed: Vec<_> = before.parts.symmetric_difference(&after.parts).collect();
        changed.iter().for_each(|part| eprintln!("Differs when {who} {verb}: {part}"));
        let calls: Vec<String> = writes.iter().map(|(action, count)| format!("{action} {count}")).collect();
        rows.push([
            format!("{who} {verb}"),
            writes.values().sum::<usize>().to_string(),
            changed.len().to_string(),
            calls.join(", "),
        ]);
    }

    site.begin();
    for service in site.services().await {
        site.scope.delete(&format!("{SERVICES}/{}", service["metadata"]["name"].as_str().unwrap_or_default())).await;
    }
    wait::until("the Services to go", async || site.services().await.is_empty()).await;
    let left: Vec<_> = site.cloud.survey().parts.symmetric_difference(&empty.parts).cloned().collect();
    left.iter().for_each(|part| eprintln!("Differs from the start after {heir} has deleted all: {part}"));
    let writes: usize = site.cost(Duration::ZERO).writes.values().sum();
    rows.push([format!("{heir} deletes all"), writes.to_string(), format!("{} left", left.len()), String::new()]);
    Ok(rows)
}

/// A controller that finds nothing to do gives no other sign that it has looked.
async fn wait_for_first_pass(controller: &Controller) {
    wait::until("the controller to start", async || !controller.log().is_empty()).await;
    tokio::time::sleep(Duration::from_secs(5)).await;
}

async fn addresses_of(site: &Site) -> Vec<Value> {
    site.services().await.iter().map(|service| service["status"]["loadBalancer"]["ingress"].clone()).collect()
}

async fn expose_all(site: &Site, has_managed_groups: bool) {
    let two_ports = json!({"ports": [{"name": "web", "port": 80}, {"name": "secure", "port": 443}]});
    let local =
        json!({"externalTrafficPolicy": "Local", "loadBalancerSourceRanges": ["192.0.2.0/24", "198.51.100.0/24"]});
    let tls = [("ssl-cert", CERTIFICATE), ("ssl-ports", "secure")];
    let tls_policy = [
        ("ssl-cert", CERTIFICATE),
        ("backend-protocol", "ssl"),
        ("ssl-negotiation-policy", "ELBSecurityPolicy-TLS-1-2-2017-01"),
    ];
    let attributes = [
        ("cross-zone-load-balancing-enabled", "true"),
        ("access-log-enabled", "true"),
        ("access-log-s3-bucket-name", "logs"),
        ("access-log-s3-bucket-prefix", "web"),
        ("additional-resource-tags", "team=web,flag"),
    ];
    let check = [
        ("healthcheck-protocol", "HTTP"),
        ("healthcheck-port", "8080"),
        ("healthcheck-path", "/ready"),
        ("healthcheck-interval", "10"),
        ("healthcheck-healthy-threshold", "4"),
        ("healthcheck-unhealthy-threshold", "4"),
    ];
    for (kind, of_kind) in [("classic", &[][..]), ("network", &[("type", "nlb")])] {
        for (name, annotations, spec) in [
            ("plain", &[][..], None),
            ("local", &[], Some(&local)),
            ("tls", &tls, Some(&two_ports)),
            ("tls-policy", &tls_policy, None),
            ("attributes", &attributes, None),
            ("check", &check, None),
            ("internal", &[("internal", "true"), ("subnets", "private-a,private-b")], None),
        ] {
            // The stock controller asks EC2 for a rule of the protocol `tls`, and so never finishes these.
            if has_managed_groups && kind == "network" && name.starts_with("tls") {
                continue;
            }
            site.expose(&format!("{kind}-{name}"), &[of_kind, annotations].concat(), spec.cloned()).await;
        }
    }
    let draining = [
        ("connection-draining-enabled", "true"),
        ("connection-draining-timeout", "30"),
        ("connection-idle-timeout", "120"),
    ];
    let udp = json!({"ports": [{"port": 53, "protocol": "UDP"}]});
    for (name, annotations, spec) in [
        ("classic-proxy", &[("proxy-protocol", "*"), ("backend-protocol", "http")][..], Some(two_ports)),
        ("classic-draining", &draining, None),
        ("classic-supplied", &[("security-groups", "sg-supplied")], None),
        ("classic-extra", &[("extra-security-groups", "sg-extra")], None),
        ("network-udp", &[("type", "nlb")], Some(udp)),
        ("network-fixed", &[("type", "nlb"), ("eip-allocations", "eipalloc-1,eipalloc-2")], None),
        ("network-proxy", &[("type", "nlb"), ("target-group-attributes", "proxy_protocol_v2.enabled=true")], None),
    ] {
        site.expose(name, annotations, spec).await;
    }
}
