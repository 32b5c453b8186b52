//! One cluster's routes and tags on moto, whose replies were not written for Mooring.

use std::time::Duration;

use mooring_lab::aws::{self, CorrectedMoto, Seeder};
use mooring_lab::servers::Moto;

use super::*;

/// Each as `DESTINATION TARGET`, but for the VPC's own.
async fn routes(aws: &CorrectedMoto, table: &Value) -> Vec<String> {
    let tables = aws.ec2("DescribeRouteTables", json!({"RouteTableId": [table]})).await;
    let mut routes = list(&tables["routeTableSet"][0]["routeSet"]);
    routes.retain(|route| route["gatewayId"] != "local");
    let first = |route: &Value, fields: &[&str]| {
        fields.iter().map(|&field| text(&route[field]).to_owned()).find(|text| !text.is_empty()).unwrap()
    };
    let describe = |route: &Value| {
        let destination = first(route, &["destinationCidrBlock", "destinationIpv6CidrBlock"]);
        format!("{destination} {}", first(route, &["networkInterfaceId", "instanceId", "gatewayId"]))
    };
    routes.iter().map(describe).collect()
}

async fn instance(aws: &CorrectedMoto, id: &str) -> Value {
    aws.ec2("DescribeInstances", json!({"InstanceId": [id]})).await["reservationSet"][0]["instancesSet"][0].take()
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn routes_and_tags_follow_the_nodes_in_every_tagged_table() {
    let (scope, moto) = (Scope::new().await, Moto::shared());
    let (seeder, aws) = (Seeder::new(&moto, "10.31.0.0/16").await, CorrectedMoto::start(Moto::shared()).await);
    let subnets = [seeder.subnet("10.31.0.0/24").await, seeder.subnet("10.31.1.0/24").await];
    let (single, double) =
        (seeder.instance(&subnets[0], &["10.31.0.5"]).await, seeder.instance(&subnets[0], &["10.31.0.6"]).await);
    let storage_eni = seeder.attach(&double, 1, &subnets[1], "", &["10.31.1.6"]).await;
    let gateway = aws.ec2("CreateInternetGateway", json!({})).await["internetGateway"]["internetGatewayId"].take();
    let mut tables = Vec::new();
    for _ in 0..2 {
        let table =
            aws.ec2("CreateRouteTable", json!({"VpcId": seeder.vpc})).await["routeTable"]["routeTableId"].take();
        let tag = json!({"Key": format!("kubernetes.io/cluster/{}", seeder.cluster), "Value": "owned"});
        aws.ec2("CreateTags", json!({"ResourceId": [table], "Tag": [tag]})).await;
        let default = json!({"RouteTableId": table, "DestinationCidrBlock": "0.0.0.0/0", "GatewayId": gateway});
        aws.ec2("CreateRoute", default).await;
        tables.push(table);
    }
    // The first Node is as the stock controller leaves it, in the one table that it can manage.
    let stock = json!({"RouteTableId": tables[0], "DestinationCidrBlock": "10.241.1.0/24", "InstanceId": single.id});
    aws.ec2("CreateRoute", stock).await;
    aws.ec2("ModifyInstanceAttribute", json!({"InstanceId": single.id, "SourceDestCheck": {"Value": "false"}})).await;
    let (one, two) = (scope.name("one"), scope.name("two"));
    scope.add(NodeSpec::new(&one).provider_id(&single.provider_id()).pod_ranges(&["10.241.1.0/24"])).await;
    scope
        .add(NodeSpec::new(&two).provider_id(&double.provider_id()).pod_ranges(&["10.241.2.0/24", "fd00:241:0:2::/64"]))
        .await;
    let kubelet_s = scope.node(&two).await.condition("Ready").cloned();

    aws.clear_log();
    let launch = seeder.launch().env("AWS_ENDPOINT_URL", aws.url()).args([
        "--controllers=*,-service,tagging",
        "--cluster-cidr=10.241.0.0/16,fd00:241::/56",
        "--route-reconciliation-period=200ms",
        "--resources=instance",
        "--tags=team=a & b,empty=",
    ]);
    let mut controller = scope.start(launch).await;
    let expect_routes = async |hop_of_two: Option<&str>| {
        let mut expected = vec![format!("0.0.0.0/0 {}", text(&gateway)), format!("10.241.1.0/24 {}", single.id)];
        expected.extend(
            hop_of_two.iter().flat_map(|hop| ["10.241.2.0/24", "fd00:241:0:2::/64"].map(|to| format!("{to} {hop}"))),
        );
        for table in &tables {
            wait_for("the routes", &expected, async || routes(&aws, table).await).await;
        }
    };
    expect_routes(Some(&double.eni)).await;
    for name in [&one, &two] {
        wait_reason(&scope, name, "RouteCreated").await;
        scope.wait_node(name, "the label", |node| node.label("k8s.io/cloud-provider-aws").is_some()).await;
    }
    assert_eq!(scope.node(&two).await.condition("Ready").cloned(), kubelet_s);
    let has_tags = async |id: &str| {
        let tags = list(&instance(&aws, id).await["tagSet"]);
        tags.contains(&json!({"key": "team", "value": "a & b"})) && tags.iter().any(|tag| tag["key"] == "empty")
    };
    assert!(has_tags(&single.id).await && has_tags(&double.id).await);
    let count = |action| aws.count(aws::action(action));
    assert_eq!(["CreateRoute", "ModifyInstanceAttribute", "ModifyNetworkInterfaceAttribute"].map(count), [5, 0, 1]);

    controller.restart();
    aws.clear_log();
    wait::until("a few passes", async || count("DescribeRouteTables") > 3).await;
    wait::holds(Duration::from_secs(1), "no write", async || aws::writes(&aws).is_empty()).await;

    scope.annotate(&two, PIN_ANNOTATION, Some("10.31.1.6")).await;
    expect_routes(Some(&storage_eni)).await;
    let enis = list(&instance(&aws, &double.id).await["networkInterfaceSet"]);
    assert!(enis.iter().all(|eni| eni["sourceDestCheck"] == "false"), "{enis:#?}");
    scope.delete_node(&two).await;
    expect_routes(None).await;
    wait::until("the tags to go", async || !has_tags(&double.id).await).await;
    assert!(has_tags(&single.id).await);
}
