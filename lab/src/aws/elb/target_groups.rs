//! The calls for target groups and their targets.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::account::target_group_of;
use super::{Account, Scene, TargetGroup, network};
use crate::aws::query::{Call, Outcome, number, overlay, pair_list, pairs, pick, refusal, require, text};

const CHECK_FIELDS: [&str; 7] = [
    "HealthCheckProtocol",
    "HealthCheckPort",
    "HealthCheckPath",
    "HealthCheckIntervalSeconds",
    "HealthCheckTimeoutSeconds",
    "HealthyThresholdCount",
    "UnhealthyThresholdCount",
];
const TIME_TO_BE_HEALTHY: Duration = Duration::from_secs(10);
const DRAINING_TIME: Duration = Duration::from_secs(300);

pub(super) fn find<'a>(account: &'a Account, arn: &str) -> Outcome<&'a TargetGroup> {
    account.target_groups.get(arn).ok_or_else(|| refusal("TargetGroupNotFound", "The target group was not found"))
}

pub(super) fn read(account: &Account, scene: &Scene<'_>) -> Outcome {
    let group = || find(account, scene.call.text("TargetGroupArn"));
    match scene.call.action.as_str() {
        "DescribeTargetGroups" => list(account, scene),
        "DescribeTargetGroupAttributes" => Ok(json!({"Attributes": pair_list(&group()?.attributes)})),
        "DescribeTargetHealth" => {
            let group = group()?;
            let state = |since: &Instant| if since.elapsed() < TIME_TO_BE_HEALTHY { "initial" } else { "healthy" };
            let registered = group.targets.iter().map(|(target, since)| (target, state(since)));
            let draining = group.draining.iter().filter(|(_, since)| since.elapsed() < DRAINING_TIME);
            let targets = registered.chain(draining.map(|(target, _)| (target, "draining")));
            let describe = |((id, port), state): (&(String, u16), &str)| json!({"Target": {"Id": id, "Port": port}, "HealthCheckPort": port, "TargetHealth": {"State": state}});
            Ok(json!({"TargetHealthDescriptions": targets.map(describe).collect::<Value>()}))
        }
        _ => Err(scene.unknown_action()),
    }
}

fn list(account: &Account, scene: &Scene<'_>) -> Outcome {
    let (balancer, arns) = (scene.call.text("LoadBalancerArn"), scene.call.texts("TargetGroupArns"));
    if !balancer.is_empty() {
        network::find(account, balancer)?;
    }
    let mut balancers = HashMap::new();
    for (arn, network) in &account.network {
        balancers.extend(network.listeners.values().map(|listener| (target_group_of(listener), arn.as_str())));
    }
    let is_wanted = |(arn, _): &(&String, &TargetGroup)| {
        (arns.is_empty() || arns.contains(arn))
            && (balancer.is_empty() || balancers.get(arn.as_str()) == Some(&balancer))
    };
    scene.page("TargetGroups", account.target_groups.iter().filter(is_wanted), |arn, group| {
        let mut record = group.settings.clone();
        record["LoadBalancerArns"] = balancers.get(arn).copied().into_iter().collect();
        record
    })
}

pub(super) fn write(account: &mut Account, scene: &Scene<'_>, arn: &str) -> Outcome {
    let call = scene.call;
    match call.action.as_str() {
        "CreateTargetGroup" => return create(account, call),
        "DeleteTargetGroup" => {
            require(account.balancers_of(arn).is_empty(), "ResourceInUse", "A listener uses the target group")?;
            account.target_groups.remove(arn);
            return Ok(Value::Null);
        }
        _ => {}
    }
    // A copy, so that a refused call changes nothing.
    let mut group = find(account, arn)?.clone();
    let own_port = number(&group.settings["Port"]);
    let target = |target: &Value| (text(&target["Id"]).to_owned(), text(&target["Port"]).parse().unwrap_or(own_port));
    let targets = call.items("Targets").iter().map(target);
    match call.action.as_str() {
        "ModifyTargetGroup" => set_check(&mut group.settings, call)?,
        "ModifyTargetGroupAttributes" => group.attributes.extend(pairs(call.items("Attributes"))),
        "AddTags" => group.tags.extend(pairs(call.items("Tags"))),
        "RegisterTargets" => {
            for target in targets {
                let is_valid = match text(&group.settings["TargetType"]) {
                    "ip" => target.0.parse::<std::net::Ipv4Addr>().is_ok(),
                    _ => scene.instances.get(&target.0).is_some_and(|instance| instance.state == "running"),
                };
                require(is_valid, "InvalidTarget", &format!("The target {} is not in a running state", target.0))?;
                group.draining.remove(&target);
                group.targets.entry(target).or_insert_with(Instant::now);
            }
        }
        "DeregisterTargets" => {
            let removed = targets.filter(|target| group.targets.remove(target).is_some());
            group.draining.extend(removed.map(|target| (target, Instant::now())));
        }
        _ => return Err(scene.unknown_action()),
    }
    let reply = (call.action == "ModifyTargetGroup").then(|| json!({"TargetGroups": [group.settings]}));
    account.target_groups.insert(arn.to_owned(), group);
    Ok(reply.unwrap_or_default())
}

fn create(account: &mut Account, call: &Call) -> Outcome {
    let name = call.text("Name");
    require(name.len() <= 32, "ValidationError", "The name is longer than 32 characters")?;
    let mut settings = json!({
        "TargetGroupName": name, "TargetType": "instance", "HealthCheckEnabled": "true", "HealthCheckProtocol": "TCP",
        "HealthCheckPort": "traffic-port", "HealthCheckIntervalSeconds": "30",
    });
    overlay(&mut settings, &pick(&call.parameters, &["Port", "Protocol", "VpcId", "TargetType"]));
    set_check(&mut settings, call)?;
    if let Some(old) = account.target_groups.values().find(|old| old.settings["TargetGroupName"] == name) {
        settings["TargetGroupArn"] = old.settings["TargetGroupArn"].clone();
        require(
            old.settings == settings,
            "DuplicateTargetGroupName",
            "A target group of that name has other settings",
        )?;
        return Ok(json!({"TargetGroups": [settings]}));
    }
    let arn = network::new_arn(account, "targetgroup", name);
    settings["TargetGroupArn"] = arn.as_str().into();
    let keeps_clients = settings["TargetType"] == "instance" || text(&settings["Protocol"]).ends_with("UDP");
    let attributes = [("preserve_client_ip.enabled", keeps_clients), ("proxy_protocol_v2.enabled", false)];
    let group = TargetGroup {
        settings: settings.clone(),
        attributes: attributes.map(|(key, is_on)| (key.to_owned(), is_on.to_string())).into(),
        tags: pairs(call.items("Tags")),
        ..TargetGroup::default()
    };
    account.target_groups.insert(arn, group);
    Ok(json!({"TargetGroups": [settings]}))
}

fn set_check(settings: &mut Value, call: &Call) -> Outcome<()> {
    overlay(settings, &pick(&call.parameters, &CHECK_FIELDS));
    let interval = number(&settings["HealthCheckIntervalSeconds"]);
    if settings["HealthCheckTimeoutSeconds"].is_null() {
        settings["HealthCheckTimeoutSeconds"] = interval.min(10).to_string().into();
    }
    let is_in_time = number(&settings["HealthCheckTimeoutSeconds"]) <= interval;
    require(is_in_time, "ValidationError", "The health check's timeout must be at most its interval")?;
    let has_no_use_for_path = settings["HealthCheckProtocol"] == "TCP" && !settings["HealthCheckPath"].is_null();
    require(!has_no_use_for_path, "InvalidConfigurationRequest", "A TCP health check cannot have a path")
}
