//! The calls for network load balancers and their listeners.

use serde_json::{Value, json};

use super::account::{check_certificate, target_group_of};
use super::{Account, Network, Scene, target_groups};
use crate::aws::query::{Call, Outcome, Tags, number, overlay, pair_list, pairs, pick, refusal, require, text};
use crate::aws::{ACCOUNT, REGION, VPC};

const LISTENER_FIELDS: [&str; 5] = ["Port", "Protocol", "DefaultActions", "Certificates", "SslPolicy"];

pub(super) fn read(account: &Account, scene: &Scene<'_>) -> Outcome {
    let call = scene.call;
    match call.action.as_str() {
        "DescribeLoadBalancers" => {
            let (names, arns) = (call.texts("Names"), call.texts("LoadBalancerArns"));
            let asked = names.len() + arns.len();
            let is_wanted = |(arn, network): &(&String, &Network)| {
                asked == 0 || arns.contains(arn) || names.contains(&network.name)
            };
            let wanted = account.network.iter().filter(is_wanted);
            require(wanted.clone().count() >= asked, "LoadBalancerNotFound", "One or more load balancers not found")?;
            scene.page("LoadBalancers", wanted, |arn, network| describe(account, arn, network, "active"))
        }
        "DescribeLoadBalancerAttributes" => {
            Ok(json!({"Attributes": pair_list(&find(account, &arn_of(call))?.attributes)}))
        }
        "DescribeListeners" => {
            Ok(json!({"Listeners": Vec::from_iter(find(account, &arn_of(call))?.listeners.values())}))
        }
        "DescribeTags" => {
            let arns = call.texts("ResourceArns");
            require((1..=20).contains(&arns.len()), "ValidationError", "Give from 1 to 20 ARNs")?;
            let tagged = |arn: &String| Ok(json!({"ResourceArn": arn, "Tags": pair_list(tags_of(account, arn)?)}));
            Ok(json!({"TagDescriptions": arns.iter().map(tagged).collect::<Outcome>()?}))
        }
        _ => target_groups::read(account, scene),
    }
}

pub(super) fn write(account: &mut Account, scene: &Scene<'_>) -> Outcome {
    let (action, arn) = (scene.call.action.as_str(), arn_of(scene.call));
    if action == "CreateLoadBalancer" {
        return create(account, scene);
    }
    if action == "CreateTargetGroup" || arn.contains(":targetgroup/") {
        return target_groups::write(account, scene, &arn);
    }
    if action == "DeleteLoadBalancer" {
        let protection = account.network.get(&arn).and_then(|each| each.attributes.get("deletion_protection.enabled"));
        require(protection.is_none_or(|on| on != "true"), "OperationNotPermitted", "Deletion protection is enabled")?;
        let old = account.network.remove(&arn).unwrap_or_default();
        account.let_go_of(&old.groups, scene.conduct);
        return Ok(Value::Null);
    }
    // A copy, so that a refused call changes nothing.
    let mut network = find(account, &arn)?.clone();
    let reply = edit(&mut network, &arn, account, scene)?;
    account.network.insert(arn, network);
    Ok(reply)
}

/// That of the load balancer or target group that the call is about. A listener stands for its load balancer.
pub(super) fn arn_of(call: &Call) -> String {
    if let Some((start, _id)) = call.text("ListenerArn").rsplit_once('/') {
        return start.replace(":listener/", ":loadbalancer/");
    }
    let named = [call.text("LoadBalancerArn"), call.text("TargetGroupArn"), text(&call.parameters["ResourceArns"][0])];
    named.concat()
}

pub(super) fn new_arn(account: &mut Account, kind: &str, name: &str) -> String {
    format!("arn:aws:elasticloadbalancing:{REGION}:{ACCOUNT}:{kind}/{name}/{}", account.new_id())
}

pub(super) fn find<'a>(account: &'a Account, arn: &str) -> Outcome<&'a Network> {
    account.network.get(arn).ok_or_else(|| refusal("LoadBalancerNotFound", "The load balancer was not found"))
}

pub(super) fn tags_of<'a>(account: &'a Account, arn: &str) -> Outcome<&'a Tags> {
    if arn.contains(":targetgroup/") {
        Ok(&target_groups::find(account, arn)?.tags)
    } else {
        Ok(&find(account, arn)?.tags)
    }
}

fn mappings_of(call: &Call) -> Vec<Value> {
    let plain = call.items("Subnets").iter().map(|id| json!({"SubnetId": id}));
    call.items("SubnetMappings").iter().cloned().chain(plain).collect()
}

fn create(account: &mut Account, scene: &Scene<'_>) -> Outcome {
    let (call, name) = (scene.call, scene.call.text("Name"));
    let flags = ["load_balancing.cross_zone.enabled", "access_logs.s3.enabled", "deletion_protection.enabled"];
    let texts = ["access_logs.s3.bucket", "access_logs.s3.prefix"];
    let attributes = flags.map(|key| (key, "false")).into_iter().chain(texts.map(|key| (key, "")));
    let network = Network {
        name: name.to_owned(),
        dns_name: format!("{name}-{}.elb.{REGION}.amazonaws.com", account.new_id()),
        scheme: if call.text("Scheme") == "internal" { "internal" } else { "internet-facing" }.to_owned(),
        subnet_mappings: mappings_of(call),
        groups: call.texts("SecurityGroups"),
        attributes: attributes.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
        tags: pairs(call.items("Tags")),
        ..Network::default()
    };
    if let Some((arn, old)) = account.network.iter().find(|(_, old)| old.name == name) {
        let is_equal = old.scheme == network.scheme && old.subnet_mappings == network.subnet_mappings;
        require(is_equal, "DuplicateLoadBalancerName", "A load balancer of that name has other settings")?;
        return Ok(json!({"LoadBalancers": [describe(account, arn, old, "active")]}));
    }
    require(account.network.len() < scene.conduct.network_quota, "TooManyLoadBalancers", "Exceeded quota of account")?;
    account.check_subnets(network.subnets())?;
    account.check_groups(&network.groups, scene.conduct)?;
    let arn = new_arn(account, "loadbalancer/net", name);
    let reply = json!({"LoadBalancers": [describe(account, &arn, &network, "provisioning")]});
    account.network.insert(arn, network);
    Ok(reply)
}

fn edit(network: &mut Network, arn: &str, account: &mut Account, scene: &Scene<'_>) -> Outcome {
    let call = scene.call;
    match call.action.as_str() {
        "ModifyLoadBalancerAttributes" => network.attributes.extend(pairs(call.items("Attributes"))),
        "AddTags" => network.tags.extend(pairs(call.items("Tags"))),
        "SetSecurityGroups" => {
            require(!network.groups.is_empty(), "InvalidConfigurationRequest", "It was made without security groups")?;
            account.check_groups(&call.texts("SecurityGroups"), scene.conduct)?;
            account.let_go_of(&network.groups, scene.conduct);
            network.groups = call.texts("SecurityGroups");
        }
        "SetSubnets" => {
            network.subnet_mappings = mappings_of(call);
            account.check_subnets(network.subnets())?;
        }
        "CreateListener" => {
            let mut listener = pick(&call.parameters, &LISTENER_FIELDS);
            let id = account.new_id();
            listener["ListenerArn"] = format!("{}/{id}", arn.replace(":loadbalancer/", ":listener/")).into();
            listener["LoadBalancerArn"] = arn.into();
            return put_listener(network, arn, account, listener);
        }
        "ModifyListener" => {
            let mut listener = take_listener(network, call)?;
            overlay(&mut listener, &pick(&call.parameters, &LISTENER_FIELDS));
            return put_listener(network, arn, account, listener);
        }
        "DeleteListener" => drop(take_listener(network, call)?),
        _ => return Err(scene.unknown_action()),
    }
    Ok(Value::Null)
}

fn take_listener(network: &mut Network, call: &Call) -> Outcome {
    let mut found = network.listeners.extract_if(.., |_, listener| listener["ListenerArn"] == call.text("ListenerArn"));
    Ok(found.next().ok_or_else(|| refusal("ListenerNotFound", "The listener was not found"))?.1)
}

fn put_listener(network: &mut Network, arn: &str, account: &Account, mut listener: Value) -> Outcome {
    let (protocol, group_arn) = (text(&listener["Protocol"]), target_group_of(&listener));
    let group_protocol = text(&target_groups::find(account, group_arn)?.settings["Protocol"]);
    let fits = protocol == group_protocol || (protocol, group_protocol) == ("TLS", "TCP");
    require(fits, "IncompatibleProtocols", "The listener and its target group have incompatible protocols")?;
    let is_free = account.balancers_of(group_arn).iter().all(|other| *other == arn);
    require(is_free, "TargetGroupAssociationLimit", "The target group serves another load balancer")?;
    if protocol == "TLS" {
        let certificate = text(&listener["Certificates"][0]["CertificateArn"]);
        require(!certificate.is_empty(), "ValidationError", "A TLS listener needs a certificate")?;
        check_certificate(certificate)?;
        if listener["SslPolicy"].is_null() {
            listener["SslPolicy"] = "ELBSecurityPolicy-2016-08".into();
        }
    } else {
        overlay(&mut listener, &json!({"Certificates": null, "SslPolicy": null}));
    }
    let present = network.listeners.entry(number(&listener["Port"])).or_insert_with(|| listener.clone());
    let is_equal = pick(present, &LISTENER_FIELDS) == pick(&listener, &LISTENER_FIELDS);
    require(is_equal, "DuplicateListener", "A listener already exists on this port")?;
    Ok(json!({"Listeners": [present]}))
}

fn describe(account: &Account, arn: &str, network: &Network, state: &str) -> Value {
    let zone = |mapping: &Value| {
        json!({
            "SubnetId": mapping["SubnetId"], "ZoneName": account.subnets[text(&mapping["SubnetId"])].zone,
            "LoadBalancerAddresses": [pick(mapping, &["AllocationId", "PrivateIPv4Address"])],
        })
    };
    json!({
        "LoadBalancerArn": arn, "LoadBalancerName": network.name, "DNSName": network.dns_name, "Type": "network",
        "Scheme": network.scheme, "VpcId": VPC, "State": {"Code": state}, "IpAddressType": "ipv4",
        "SecurityGroups": Some(&network.groups).filter(|groups| !groups.is_empty()),
        "AvailabilityZones": network.subnet_mappings.iter().map(zone).collect::<Value>(),
    })
}
