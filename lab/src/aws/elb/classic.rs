//! The calls for classic load balancers.

use serde_json::{Value, json};

use super::account::check_certificate;
use super::{Account, Classic, Scene};
use crate::aws::query::{Call, Outcome, number, overlay, pair_list, pairs, refusal, require, text};
use crate::aws::{REGION, VPC};

pub(super) fn read(account: &Account, scene: &Scene<'_>) -> Outcome {
    let call = scene.call;
    let names = call.texts("LoadBalancerNames");
    let named = names.iter().map(|name| Ok((name, find(account, name)?))).collect::<Outcome<Vec<_>>>()?;
    match call.action.as_str() {
        "DescribeLoadBalancers" => {
            let wanted = account.classic.iter().filter(|(name, _)| names.is_empty() || names.contains(name));
            scene.page("LoadBalancerDescriptions", wanted, describe)
        }
        "DescribeTags" => {
            require((1..=20).contains(&names.len()), "ValidationError", "Give from 1 to 20 names")?;
            let tagged =
                named.iter().map(|(name, each)| json!({"LoadBalancerName": name, "Tags": pair_list(&each.tags)}));
            Ok(json!({"TagDescriptions": tagged.collect::<Value>()}))
        }
        "DescribeLoadBalancerAttributes" => {
            Ok(json!({"LoadBalancerAttributes": find(account, name_of(call))?.attributes}))
        }
        "DescribeLoadBalancerPolicies" => {
            let classic = find(account, name_of(call))?;
            let names = policies_of(classic, call)?;
            let wanted = classic.policies.iter().filter(|(name, _)| names.is_empty() || names.contains(name));
            Ok(json!({"PolicyDescriptions": wanted.map(|(_, policy)| policy.clone()).collect::<Value>()}))
        }
        _ => Err(scene.unknown_action()),
    }
}

pub(super) fn write(account: &mut Account, scene: &Scene<'_>) -> Outcome {
    let name = name_of(scene.call);
    let old = match scene.call.action.as_str() {
        "CreateLoadBalancer" => return create(account, scene),
        "DeleteLoadBalancer" => account.classic.remove(name),
        _ => {
            // A copy, so that a refused call changes nothing.
            let mut classic = find(account, name)?.clone();
            edit(&mut classic, account, scene)?;
            let old = account.classic.insert(name.to_owned(), classic);
            old.filter(|_| scene.call.action == "ApplySecurityGroupsToLoadBalancer")
        }
    };
    account.let_go_of(&old.unwrap_or_default().groups, scene.conduct);
    Ok(Value::Null)
}

pub(super) fn name_of(call: &Call) -> &str {
    call.items("LoadBalancerNames").first().map_or(call.text("LoadBalancerName"), text)
}

fn find<'a>(account: &'a Account, name: &str) -> Outcome<&'a Classic> {
    let missing = || refusal("LoadBalancerNotFound", format!("There is no ACTIVE Load Balancer named '{name}'"));
    account.classic.get(name).ok_or_else(missing)
}

fn create(account: &mut Account, scene: &Scene<'_>) -> Outcome {
    let (call, name) = (scene.call, name_of(scene.call));
    require(!account.classic.contains_key(name), "DuplicateLoadBalancerName", "The name is taken")?;
    require(account.classic.len() < scene.conduct.classic_quota, "TooManyLoadBalancers", "Exceeded quota of account")?;
    let is_internal = call.text("Scheme") == "internal";
    let prefix = if is_internal { "internal-" } else { "" };
    let mut classic = Classic {
        dns_name: format!("{prefix}{name}-{}.{REGION}.elb.amazonaws.com", account.new_id()),
        scheme: if is_internal { "internal" } else { "internet-facing" }.to_owned(),
        subnets: call.texts("Subnets").into_iter().collect(),
        groups: call.texts("SecurityGroups"),
        check: json!({
            "Target": format!("TCP:{}", text(&call.parameters["Listeners"][0]["InstancePort"])),
            "Interval": "30", "Timeout": "5", "HealthyThreshold": "10", "UnhealthyThreshold": "2",
        }),
        attributes: json!({
            "CrossZoneLoadBalancing": {"Enabled": "false"}, "AccessLog": {"Enabled": "false"},
            "ConnectionDraining": {"Enabled": "false", "Timeout": "300"}, "ConnectionSettings": {"IdleTimeout": "60"},
        }),
        tags: pairs(call.items("Tags")),
        ..Classic::default()
    };
    account.check_subnets(classic.subnets.iter().map(String::as_str))?;
    account.check_groups(&classic.groups, scene.conduct)?;
    add_listeners(&mut classic, call)?;
    let reply = json!({"DNSName": classic.dns_name});
    account.classic.insert(name.to_owned(), classic);
    Ok(reply)
}

fn edit(classic: &mut Classic, account: &Account, scene: &Scene<'_>) -> Outcome<()> {
    let (call, parameters) = (scene.call, &scene.call.parameters);
    let instances = || call.items("Instances").iter().map(|instance| text(&instance["InstanceId"]));
    match call.action.as_str() {
        "CreateLoadBalancerListeners" => add_listeners(classic, call)?,
        "DeleteLoadBalancerListeners" => {
            for port in call.items("LoadBalancerPorts").iter().map(number) {
                classic.listeners.remove(&port);
                classic.listener_policies.remove(&port);
            }
        }
        "ConfigureHealthCheck" => {
            classic.check = parameters["HealthCheck"].clone();
            let is_in_time = number(&classic.check["Timeout"]) < number(&classic.check["Interval"]);
            require(is_in_time, "ValidationError", "HealthCheck timeout must be less than interval")?;
        }
        "ModifyLoadBalancerAttributes" => {
            for (group, fields) in parameters["LoadBalancerAttributes"].as_object().into_iter().flatten() {
                overlay(&mut classic.attributes[group], fields);
            }
        }
        "ApplySecurityGroupsToLoadBalancer" => {
            classic.groups = call.texts("SecurityGroups");
            account.check_groups(&classic.groups, scene.conduct)?;
        }
        "AttachLoadBalancerToSubnets" => {
            classic.subnets.extend(call.texts("Subnets"));
            account.check_subnets(classic.subnets.iter().map(String::as_str))?;
        }
        "DetachLoadBalancerFromSubnets" => {
            classic.subnets.retain(|id| !call.texts("Subnets").contains(id));
            require(!classic.subnets.is_empty(), "InvalidConfigurationRequest", "Cannot remove every subnet")?;
        }
        "CreateLoadBalancerPolicy" => {
            let policy = json!({
                "PolicyName": parameters["PolicyName"], "PolicyTypeName": parameters["PolicyTypeName"],
                "PolicyAttributeDescriptions": parameters["PolicyAttributes"],
            });
            let old = classic.policies.insert(call.text("PolicyName").to_owned(), policy.clone());
            require(old.is_none_or(|old| old == policy), "DuplicatePolicyName", "The policy exists")?;
        }
        "SetLoadBalancerPoliciesOfListener" => {
            let port = number(&parameters["LoadBalancerPort"]);
            require(classic.listeners.contains_key(&port), "ListenerNotFound", "There is no listener on that port")?;
            classic.listener_policies.insert(port, policies_of(classic, call)?);
        }
        "SetLoadBalancerPoliciesForBackendServer" => {
            classic.backend_policies.insert(number(&parameters["InstancePort"]), policies_of(classic, call)?);
            classic.backend_policies.retain(|_, policies| !policies.is_empty());
        }
        "RegisterInstancesWithLoadBalancer" => {
            let exists = |id| scene.instances.get(id).is_some_and(|instance| instance.state != "terminated");
            require(instances().all(exists), "InvalidInstance", "An instance does not exist")?;
            classic.instances.extend(instances().map(str::to_owned));
        }
        "DeregisterInstancesFromLoadBalancer" => classic.instances.retain(|id| instances().all(|other| other != id)),
        "AddTags" => classic.tags.extend(pairs(call.items("Tags"))),
        _ => return Err(scene.unknown_action()),
    }
    Ok(())
}

fn add_listeners(classic: &mut Classic, call: &Call) -> Outcome<()> {
    for mut listener in call.items("Listeners").iter().cloned() {
        for field in ["Protocol", "InstanceProtocol"] {
            listener[field] = text(&listener[field]).to_ascii_uppercase().into();
            let is_known = ["TCP", "SSL", "HTTP", "HTTPS"].contains(&text(&listener[field]));
            require(is_known, "ValidationError", "The protocol is not valid")?;
        }
        check_certificate(text(&listener["SSLCertificateId"]))?;
        let old = classic.listeners.insert(number(&listener["LoadBalancerPort"]), listener.clone());
        require(old.is_none_or(|old| old == listener), "DuplicateListener", "Another listener has that port")?;
    }
    Ok(())
}

fn policies_of(classic: &Classic, call: &Call) -> Outcome<Vec<String>> {
    let names = call.texts("PolicyNames");
    require(names.iter().all(|name| classic.policies.contains_key(name)), "PolicyNotFound", "There is no such policy")?;
    Ok(names)
}

fn describe(name: &str, classic: &Classic) -> Value {
    let listener = |(port, listener): (&u16, &Value)| json!({"Listener": listener, "PolicyNames": classic.listener_policies.get(port).cloned().unwrap_or_default()});
    let backend = |(port, policies): (&u16, &Vec<String>)| json!({"InstancePort": port, "PolicyNames": policies});
    json!({
        "LoadBalancerName": name, "DNSName": classic.dns_name, "Scheme": classic.scheme, "VPCId": VPC,
        "Subnets": classic.subnets, "SecurityGroups": classic.groups, "HealthCheck": classic.check,
        "ListenerDescriptions": classic.listeners.iter().map(listener).collect::<Value>(),
        "BackendServerDescriptions": classic.backend_policies.iter().map(backend).collect::<Value>(),
        "Policies": {"OtherPolicies": classic.policies.keys().collect::<Vec<_>>()},
        "Instances": classic.instances.iter().map(|id| json!({"InstanceId": id})).collect::<Value>(),
    })
}
