//! EC2's calls for subnets, route tables and security groups.

use std::collections::BTreeMap;

use ipnet::Ipv4Net;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Account, RouteTable, Scene, SecurityGroup, SecurityRule, Subnet, routing, tag_set};
use crate::aws::query::{Call, Outcome, Refusal, Tags, items, pairs, refusal, require, text};
use crate::aws::{ACCOUNT, VPC};

pub(super) fn read(account: &Account, scene: &Scene<'_>) -> Outcome {
    let call = scene.call;
    match call.action.as_str() {
        "DescribeSubnets" => {
            let ids = call.texts("SubnetId");
            require(
                ids.iter().all(|id| account.subnets.contains_key(id)),
                "InvalidSubnetID.NotFound",
                "No such subnet",
            )?;
            let is_wanted = |(id, subnet): &(&String, &Subnet)| {
                (ids.is_empty() || ids.contains(id)) && passes_filters(call, &subnet.tags, |_| vec![id.as_str()])
            };
            scene.page("subnetSet", account.subnets.iter().filter(is_wanted), describe_subnet)
        }
        "DescribeRouteTables" => {
            let is_wanted =
                |(id, table): &(&String, &RouteTable)| passes_filters(call, &table.tags, |_| vec![id.as_str()]);
            let added = account.route_tables.iter().filter(is_wanted);
            let added = added.map(|(id, table)| routing::describe_table(id, table, scene.instances));
            Ok(json!({"routeTableSet": usual_route_tables(account).into_iter().chain(added).collect::<Value>()}))
        }
        "DescribeSecurityGroups" => {
            let ids = call.texts("GroupId");
            if let Some(id) = ids.iter().find(|id| !account.groups.contains_key(*id)) {
                return Err(no_group(id));
            }
            let is_wanted = |(id, group): &(&String, &SecurityGroup)| {
                (ids.is_empty() || ids.contains(id))
                    && passes_filters(call, &group.tags, |filter| values_of(id, group, filter))
            };
            scene.page("securityGroupInfo", account.groups.iter().filter(is_wanted), describe_group)
        }
        _ => Err(scene.unknown_action()),
    }
}

pub(super) fn write(account: &mut Account, scene: &Scene<'_>) -> Outcome {
    let call = scene.call;
    if call.action == "CreateSecurityGroup" {
        return create_group(account, call);
    }
    let id = if call.action == "CreateTags" { text(&call.parameters["ResourceId"][0]) } else { call.text("GroupId") };
    let mut group = account.known_group(id, scene.conduct).ok_or_else(|| no_group(id))?.clone();
    match call.action.as_str() {
        "CreateTags" => group.tags.extend(pairs(call.items("Tag"))),
        "AuthorizeSecurityGroupIngress" => {
            for (rule, description) in rules_of(call)? {
                if rule.source.starts_with("sg-") && account.known_group(&rule.source, scene.conduct).is_none() {
                    return Err(no_group(&rule.source));
                }
                let is_new = group.rules.insert(rule, description).is_none();
                require(is_new, "InvalidPermission.Duplicate", "The specified rule already exists")?;
            }
            let fits = group.rules.len() <= scene.conduct.rules_per_group;
            require(fits, "RulesPerSecurityGroupLimitExceeded", "The maximum number of rules has been reached")?;
        }
        "RevokeSecurityGroupIngress" => {
            for (rule, _) in rules_of(call)? {
                let was_there = group.rules.remove(&rule).is_some();
                require(was_there, "InvalidPermission.NotFound", "The specified rule does not exist")?;
            }
        }
        "DeleteSecurityGroup" => {
            require(!is_in_use(account, scene, id), "DependencyViolation", "The resource has a dependent object")?;
            account.groups.remove(id);
            return Ok(json!({"return": true}));
        }
        _ => return Err(scene.unknown_action()),
    }
    account.groups.insert(id.to_owned(), group);
    Ok(json!({"return": true}))
}

fn no_group(id: &str) -> Refusal {
    refusal("InvalidGroup.NotFound", format!("The security group '{id}' does not exist"))
}

fn create_group(account: &mut Account, call: &Call) -> Outcome {
    let name = call.text("GroupName");
    let is_new = account.groups.values().all(|group| group.name != name);
    require(is_new, "InvalidGroup.Duplicate", "The security group already exists")?;
    let group = SecurityGroup {
        name: name.to_owned(),
        description: call.text("GroupDescription").to_owned(),
        tags: pairs(items(&call.parameters["TagSpecification"][0]["Tag"])),
        made: Some(Instant::now()),
        ..SecurityGroup::default()
    };
    let id = format!("sg-00000{}", account.new_id());
    account.groups.insert(id.clone(), group);
    Ok(json!({"return": true, "groupId": id}))
}

fn is_in_use(account: &Account, scene: &Scene<'_>, id: &str) -> bool {
    let mut others = account.groups.iter().filter(|(other, _)| *other != id);
    let of_classic = account.classic.values().flat_map(|classic| &classic.groups);
    let of_network = account.network.values().flat_map(|network| &network.groups);
    let of_instances = scene.instances.values().flat_map(|instance| &instance.enis).flat_map(|eni| &eni.groups);
    account.groups[id].held_until.is_some_and(|until| Instant::now() < until)
        || others.any(|(_, group)| group.rules.keys().any(|rule| rule.source == id))
        || of_classic.chain(of_network).chain(of_instances).any(|attached| attached == id)
}

/// One for each source, with its description.
fn rules_of(call: &Call) -> Outcome<Vec<(SecurityRule, String)>> {
    let mut rules = Vec::new();
    for permission in call.items("IpPermissions") {
        let protocol = text(&permission["IpProtocol"]);
        require(["tcp", "udp", "icmp", "-1"].contains(&protocol), "InvalidParameterValue", "Invalid IP protocol")?;
        let port = |name| text(&permission[name]).parse().ok();
        let ports = port("FromPort").zip(port("ToPort")).filter(|_| protocol != "-1");
        for (list, field) in [("IpRanges", "CidrIp"), ("Ipv6Ranges", "CidrIpv6"), ("Groups", "GroupId")] {
            for item in items(&permission[list]) {
                let source = text(&item[field]).to_owned();
                let is_valid = field != "CidrIp" || source.parse::<Ipv4Net>().is_ok();
                require(is_valid, "InvalidParameterValue", "The CIDR block is malformed")?;
                let rule = SecurityRule { protocol: protocol.to_owned(), ports, source };
                rules.push((rule, text(&item["Description"]).to_owned()));
            }
        }
    }
    Ok(rules)
}

/// `values_of` gives what the record has under a filter that is particular to its kind.
fn passes_filters<'a>(call: &Call, tags: &'a Tags, values_of: impl Fn(&str) -> Vec<&'a str>) -> bool {
    call.items("Filter").iter().all(|filter| {
        let values = match text(&filter["Name"]) {
            "vpc-id" => vec![VPC],
            "tag-key" => tags.keys().map(String::as_str).collect(),
            name => match name.strip_prefix("tag:") {
                Some(key) => tags.get(key).map(String::as_str).into_iter().collect(),
                None => values_of(name),
            },
        };
        items(&filter["Value"]).iter().any(|wanted| values.contains(&text(wanted)))
    })
}

fn values_of<'a>(id: &'a str, group: &'a SecurityGroup, filter: &str) -> Vec<&'a str> {
    match filter {
        "group-id" => vec![id],
        "group-name" => vec![&group.name],
        "ip-permission.group-id" => group.rules.keys().map(|rule| rule.source.as_str()).collect(),
        "ip-permission.protocol" => group.rules.keys().map(|rule| rule.protocol.as_str()).collect(),
        _ => panic!("the fake lacks the filter {filter}"),
    }
}

fn describe_subnet(id: &str, subnet: &Subnet) -> Value {
    json!({
        "subnetId": id, "vpcId": VPC, "ownerId": ACCOUNT, "state": "available", "availabilityZone": subnet.zone,
        "cidrBlock": subnet.range, "availableIpAddressCount": subnet.free_addresses, "tagSet": tag_set(&subnet.tags),
    })
}

/// Private subnets use the main table.
fn usual_route_tables(account: &Account) -> [Value; 2] {
    let public = account.subnets.iter().filter(|(_, subnet)| subnet.is_public);
    let associations: Value = public.map(|(id, _)| json!({"subnetId": id, "main": false})).collect();
    let local = json!({"destinationCidrBlock": "10.0.0.0/8", "gatewayId": "local"});
    let internet = json!({"destinationCidrBlock": "0.0.0.0/0", "gatewayId": "igw-0a1b2c3d"});
    [
        json!({"routeTableId": "rtb-main", "vpcId": VPC, "routeSet": [local], "associationSet": [{"main": true}]}),
        json!({"routeTableId": "rtb-public", "vpcId": VPC, "routeSet": [local, internet], "associationSet": associations}),
    ]
}

/// EC2 merges the rules of one protocol and range of ports.
fn describe_group(id: &str, group: &SecurityGroup) -> Value {
    let mut permissions = BTreeMap::new();
    for (SecurityRule { protocol, ports, source }, description) in &group.rules {
        let permission = permissions.entry((protocol, ports)).or_insert_with(|| {
            let (from, to) = ports.unzip();
            json!({"ipProtocol": protocol, "fromPort": from, "toPort": to, "groups": [], "ipRanges": [], "ipv6Ranges": []})
        });
        let (list, mut item) = match source {
            _ if source.starts_with("sg-") => ("groups", json!({"groupId": source, "userId": ACCOUNT})),
            _ if source.contains(':') => ("ipv6Ranges", json!({"cidrIpv6": source})),
            _ => ("ipRanges", json!({"cidrIp": source})),
        };
        item["description"] = json!(Some(description).filter(|text| !text.is_empty()));
        permission[list].as_array_mut().expect("it was made a list").push(item);
    }
    json!({
        "groupId": id, "groupName": group.name, "groupDescription": group.description, "vpcId": VPC, "ownerId": ACCOUNT,
        "ipPermissions": permissions.into_values().collect::<Value>(), "tagSet": tag_set(&group.tags),
        "ipPermissionsEgress": [{"ipProtocol": "-1", "ipRanges": [{"cidrIp": "0.0.0.0/0"}]}],
    })
}
