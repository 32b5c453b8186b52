//! One cluster's life on moto, whose replies were not written for Mooring.

use std::time::Duration;

use mooring_lab::aws::{self, CorrectedMoto, Seeder};
use mooring_lab::servers::Moto;
use mooring_lab::{NodeSpec, PIN_ANNOTATION};

use super::*;

/// A public subnet and a storage one, and two Nodes with an ENI in each. Each kind of ENI has a security group.
struct Vpc {
    aws: CorrectedMoto,
    id: String,
    groups: [String; 2],
    nodes: Vec<String>,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text")).to_owned()
}

fn list(value: &Value) -> Vec<Value> {
    value.as_array().cloned().unwrap_or_default()
}

impl Vpc {
    async fn seed(seeder: &mut Seeder<'_>, scope: &Scope) -> Self {
        let (aws, id) = (CorrectedMoto::start(Moto::shared()).await, seeder.vpc.clone());
        let subnets = [seeder.subnet("10.30.0.0/24").await, seeder.subnet("10.30.1.0/24").await];
        let gateway = aws.ec2("CreateInternetGateway", json!({})).await["internetGateway"]["internetGatewayId"].take();
        let table = aws.ec2("CreateRouteTable", json!({"VpcId": id})).await["routeTable"]["routeTableId"].take();
        aws.ec2(
            "CreateRoute",
            json!({"RouteTableId": table, "DestinationCidrBlock": "0.0.0.0/0", "GatewayId": gateway}),
        )
        .await;
        aws.ec2("AssociateRouteTable", json!({"RouteTableId": table, "SubnetId": subnets[0]})).await;
        let groups = [seeder.security_group("nodes").await, seeder.security_group("storage").await];
        let mut nodes = Vec::new();
        for host in [5, 6] {
            seeder.eni_group = Some(groups[0].clone());
            let instance = seeder.instance(&subnets[0], &[&format!("10.30.0.{host}")]).await;
            seeder.eni_group = Some(groups[1].clone());
            seeder.attach(&instance, 1, &subnets[1], "", &[&format!("10.30.1.{host}")]).await;
            scope.add(NodeSpec::new(&instance.private_dns_name).provider_id(&instance.provider_id())).await;
            nodes.push(instance.private_dns_name);
        }
        Self { aws, id, groups, nodes }
    }

    /// Of one kind, those in this VPC.
    async fn describe(&self, version: u8, action: &str, field: &str) -> Vec<Value> {
        let all = list(&self.aws.elb(version, action, json!({})).await[field]);
        all.into_iter().filter(|each| each["VpcId"] == self.id || each["VPCId"] == self.id).collect()
    }

    async fn classic(&self) -> Vec<Value> {
        self.describe(1, "DescribeLoadBalancers", "LoadBalancerDescriptions").await
    }

    async fn network(&self) -> Vec<Value> {
        self.describe(2, "DescribeLoadBalancers", "LoadBalancers").await
    }

    async fn target_groups(&self) -> Vec<Value> {
        self.describe(2, "DescribeTargetGroups", "TargetGroups").await
    }

    async fn security_groups(&self) -> Vec<Value> {
        let filter = json!({"Filter": [{"Name": "vpc-id", "Value": [self.id]}]});
        list(&self.aws.ec2("DescribeSecurityGroups", filter).await["securityGroupInfo"])
    }

    async fn wait_for_targets(&self, expected: &[&str]) {
        wait::value("the targets", async || {
            let mut ids = Vec::new();
            for group in self.target_groups().await {
                let health =
                    self.aws.elb(2, "DescribeTargetHealth", json!({"TargetGroupArn": group["TargetGroupArn"]})).await;
                ids.extend(list(&health["TargetHealthDescriptions"]).iter().map(|each| text(&each["Target"]["Id"])));
            }
            ids.sort();
            if ids == expected { Ok(()) } else { Err(format!("{ids:?}")) }
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn both_kinds_follow_their_services_and_the_nodes_and_leave_nothing_behind() {
    let ((scope, _cluster), moto) = (own_cluster().await, Moto::shared());
    let mut seeder = Seeder::new(&moto, "10.30.0.0/16").await;
    let vpc = Vpc::seed(&mut seeder, &scope).await;
    let (certificate, groups_before) = (moto.certificate().await.unwrap(), vpc.security_groups().await);
    let launch = seeder.launch_with("NLBSecurityGroupMode = Managed").env("AWS_ENDPOINT_URL", vpc.aws.url());
    let mut controller = scope.start(launch).await;
    for node in &vpc.nodes {
        scope.wait_initialised(node).await;
    }

    let common = json!({"cross-zone-load-balancing-enabled": "true", "additional-resource-tags": "team=web"});
    expose(&scope, "classic", common.clone()).await;
    expose(&scope, "network", json!({"type": "nlb", TARGETS: "primary-addresses"})).await;
    expose(&scope, "external", json!({"type": "external"})).await;
    let spec = json!({"type": "LoadBalancer", "loadBalancerClass": "service.k8s.aws/nlb", "ports": [{"port": 80}]});
    scope.create(SERVICES, json!({"metadata": {"name": "classed"}, "spec": spec})).await;
    let names = [ensured(&scope, "classic", 1).await, ensured(&scope, "network", 1).await];
    let ([classic], [network]) = (&vpc.classic().await[..], &vpc.network().await[..]) else {
        panic!("not one of each")
    };
    assert_eq!([&classic["DNSName"], &network["DNSName"]], [&names[0], &names[1]]);
    assert_eq!(list(&classic["Instances"]).len(), 2);
    vpc.wait_for_targets(&["10.30.0.5", "10.30.0.6"]).await;

    for (name, more) in [("classic", json!({"proxy-protocol": "*"})), ("network", common)] {
        let mut edits = json!({"ssl-cert": certificate, "ssl-negotiation-policy": "ELBSecurityPolicy-TLS-1-2-2017-01"});
        edits.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        annotate(&scope, name, edits).await;
        ensured(&scope, name, 2).await;
    }
    let classic = &vpc.classic().await[0];
    let listener = &classic["ListenerDescriptions"][0];
    assert_eq!([&listener["Listener"]["Protocol"], &listener["Listener"]["InstanceProtocol"]], ["SSL", "TCP"]);
    assert_eq!(listener["PolicyNames"], json!(["k8s-SSLNegotiationPolicy-ELBSecurityPolicy-TLS-1-2-2017-01"]));
    assert_eq!(classic["BackendServerDescriptions"][0]["PolicyNames"], json!(["k8s-proxyprotocol-enabled"]));
    let listeners = vpc.aws.elb(2, "DescribeListeners", json!({"LoadBalancerArn": network["LoadBalancerArn"]})).await;
    assert_eq!(listeners["Listeners"][0]["Certificates"][0]["CertificateArn"], certificate);

    scope.annotate(&vpc.nodes[1], PIN_ANNOTATION, Some("10.30.1.6")).await;
    vpc.wait_for_targets(&["10.30.0.5", "10.30.1.6"]).await;
    scope.wait_event("classic", "have their primary address on another").await;
    let storage = vpc.security_groups().await.into_iter().find(|group| group["groupId"] == vpc.groups[1]).unwrap();
    assert!(storage["ipPermissions"].to_string().contains("kubernetes.io/rule/nlb/client="), "{storage}");

    scope.delete_node(&vpc.nodes[1]).await;
    vpc.wait_for_targets(&["10.30.0.5"]).await;
    wait::until("one instance", async || list(&vpc.classic().await[0]["Instances"]).len() == 1).await;
    wait::until("the storage group to close", async || {
        vpc.security_groups()
            .await
            .iter()
            .any(|group| group["groupId"] == vpc.groups[1] && list(&group["ipPermissions"]).is_empty())
    })
    .await;

    annotate(&scope, "classic", json!({"connection-idle-timeout": "1m", "ssl-cert": null})).await;
    scope.wait_event("classic", "connection-idle-timeout has the value \"1m\"").await;
    vpc.aws.clear_log();
    controller.restart();
    wait::until("the targets to be read", async || vpc.aws.count(aws::action("DescribeTargetHealth")) > 0).await;
    wait::holds(Duration::from_secs(2), "no write", async || aws::writes(&vpc.aws).is_empty()).await;
    assert_eq!(warnings(&scope, "network").await, NOTHING);

    for name in ["external", "classed"] {
        let service = scope.get(&path(name)).await;
        assert_eq!(json!([service["metadata"]["finalizers"], service["status"]]), json!([null, {"loadBalancer": {}}]));
        assert!(scope.events(name).await.is_empty());
    }
    for name in ["classic", "network"] {
        scope.delete(&path(name)).await;
    }
    for name in ["classic", "network"] {
        wait_gone(&scope, name).await;
    }
    assert_eq!([vpc.classic().await, vpc.network().await, vpc.target_groups().await].concat().len(), 0);
    assert_eq!(vpc.security_groups().await, groups_before);
}
