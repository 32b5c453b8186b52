//! EC2's calls for routes, source/destination checks and instances' tags, with the rules that moto lacks.

use std::collections::BTreeMap;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::{Account, Instances, Scene};
use crate::aws::query::{Call, Outcome, Tags, pairs, refusal, require, text};
use crate::aws::{CLUSTER, Eni, Instance, VPC};
use crate::balancers::Survey;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RouteTable {
    pub tags: Tags,
    /// The id of each destination's ENI or gateway.
    pub routes: BTreeMap<IpNet, String>,
}

impl Account {
    /// It has the cluster's tag.
    pub fn add_route_table(&mut self, id: &str) -> &mut RouteTable {
        let tags = Tags::from([(format!("kubernetes.io/cluster/{CLUSTER}"), "owned".to_owned())]);
        self.route_tables.entry(id.to_owned()).insert_entry(RouteTable { tags, ..RouteTable::default() }).into_mut()
    }

    pub(super) fn survey_routes(&self, instances: &Instances, survey: &mut Survey) {
        for (&range, target) in self.route_tables.values().flat_map(|table| &table.routes) {
            let holder = holder_of(target, instances);
            let machine = holder.map(|(instance, eni)| (&*instance.private_dns_name, eni.addresses[0]));
            survey.add_route(range, target, machine, self.unchecked_enis.contains(target));
        }
    }
}

impl RouteTable {
    pub fn route(&mut self, destination: &str, target: &str) -> &mut Self {
        self.routes.insert(destination.parse().expect("a range"), target.to_owned());
        self
    }
}

/// `None` for any other call.
pub(super) fn write(account: &mut Account, scene: &Scene<'_>) -> Option<Outcome> {
    let is_of_instances = text(&scene.call.parameters["ResourceId"][0]).starts_with("i-");
    let result = match scene.call.action.as_str() {
        "CreateRoute" | "ReplaceRoute" | "DeleteRoute" => edit_route(account, scene),
        "ModifyInstanceAttribute" | "ModifyNetworkInterfaceAttribute" => named_eni(scene).map(|eni| {
            assert_eq!(scene.call.parameters["SourceDestCheck"]["Value"], "false", "no controller turns it on");
            account.unchecked_enis.insert(eni);
        }),
        "CreateTags" | "DeleteTags" if is_of_instances => edit_tags(account, scene),
        _ => return None,
    };
    Some(result.map(|()| json!({"return": true})))
}

fn edit_route(account: &mut Account, scene: &Scene<'_>) -> Outcome<()> {
    let call = scene.call;
    let table = account.route_tables.get_mut(call.text("RouteTableId"));
    let routes = &mut table.ok_or_else(|| refusal("InvalidRouteTableID.NotFound", "No such table"))?.routes;
    let destination = destination(call)?;
    let exists = routes.contains_key(&destination);
    if call.action == "CreateRoute" {
        require(!exists, "RouteAlreadyExists", "The route already exists")?;
        let alike = routes.keys().filter(|other| other.addr().is_ipv4() == destination.addr().is_ipv4());
        let has_room = alike.count() < scene.conduct.routes_per_table;
        require(has_room, "RouteLimitExceeded", "The maximum number of routes has been reached.")?;
    } else {
        require(exists, "InvalidRoute.NotFound", "No route has that destination")?;
    }
    match call.action.as_str() {
        "DeleteRoute" => routes.remove(&destination),
        _ => routes.insert(destination, named_eni(scene)?),
    };
    Ok(())
}

fn destination(call: &Call) -> Outcome<IpNet> {
    let ipv4 = call.text("DestinationCidrBlock").parse().ok().map(IpNet::V4);
    let ipv6 = call.text("DestinationIpv6CidrBlock").parse().ok().map(IpNet::V6);
    ipv4.xor(ipv6).ok_or_else(|| refusal("InvalidParameterValue", "The destination is not valid"))
}

/// An instance's id stands for its ENI only if it has no other.
fn named_eni(scene: &Scene<'_>) -> Outcome<String> {
    let (eni, instance) = (scene.call.text("NetworkInterfaceId"), scene.call.text("InstanceId"));
    if instance.is_empty() {
        require(holder_of(eni, scene.instances).is_some(), "InvalidNetworkInterfaceID.NotFound", "No such ENI")?;
        return Ok(eni.to_owned());
    }
    let found = scene.instances.get(instance).filter(|instance| instance.state != "terminated");
    let instance = found.ok_or_else(|| refusal("InvalidInstanceID.NotFound", "No such instance"))?;
    require(instance.enis.len() == 1, "InvalidInstanceID", "There are multiple interfaces attached to the instance")?;
    Ok(instance.enis[0].id(&instance.id))
}

fn edit_tags(account: &mut Account, scene: &Scene<'_>) -> Outcome<()> {
    let (ids, tags) = (scene.call.texts("ResourceId"), pairs(scene.call.items("Tag")));
    require(ids.len() <= 1000, "InvalidParameterValue", "Too many resources")?;
    if let Some(id) = ids.iter().find(|id| !scene.instances.contains_key(*id)) {
        return Err(refusal("InvalidInstanceID.NotFound", format!("The instance ID '{id}' does not exist")));
    }
    for id in ids {
        let own = account.instance_tags.entry(id).or_default();
        match scene.call.action.as_str() {
            "CreateTags" => own.extend(tags.clone()),
            _ => own.retain(|key, value| tags.get(key) != Some(value)),
        }
    }
    Ok(())
}

fn holder_of<'a>(eni: &str, instances: &'a Instances) -> Option<(&'a Instance, &'a Eni)> {
    let mut live = instances.values().filter(|instance| instance.state != "terminated");
    live.find_map(|instance| Some((&**instance, instance.enis.iter().find(|own| own.has_id(eni, &instance.id))?)))
}

pub(super) fn describe_table(id: &str, table: &RouteTable, instances: &Instances) -> Value {
    let route = |(destination, target): (&IpNet, &String)| {
        let family = if destination.addr().is_ipv4() { "destinationCidrBlock" } else { "destinationIpv6CidrBlock" };
        if !target.starts_with("eni-") {
            return json!({family: destination, "gatewayId": target, "state": "active", "origin": "CreateRoute"});
        }
        let instance = holder_of(target, instances).map(|(instance, _)| instance);
        let state = if instance.is_some_and(|instance| instance.state == "running") { "active" } else { "blackhole" };
        let instance = instance.map(|instance| &instance.id);
        json!({
            family: destination, "networkInterfaceId": target, "instanceId": instance, "state": state,
            "origin": "CreateRoute",
        })
    };
    json!({
        "routeTableId": id, "vpcId": VPC, "associationSet": [], "tagSet": super::tag_set(&table.tags),
        "routeSet": table.routes.iter().map(route).collect::<Value>(),
    })
}
