//! One cluster's routes and address pairs on real Neutron.

use http::Method;
use mooring_lab::openstack::{self, Project};

use super::*;

struct Router<'a> {
    project: &'a Project,
    id: String,
}

impl Router<'_> {
    async fn put(&self, action: &str, body: Value) {
        self.project.call(Method::PUT, "network", &format!("/v2.0/routers/{}/{action}", self.id), body).await;
    }

    /// Each is `DESTINATION HOP`.
    async fn edit(&self, action: &str, routes: &[String]) {
        let route = |route: &String| route.split_once(' ').map(|(to, hop)| json!({"destination": to, "nexthop": hop}));
        self.put(action, json!({"router": {"routes": routes.iter().map(route).collect::<Vec<_>>()}})).await;
    }

    async fn read(&self) -> Value {
        self.project.get("network", &format!("/v2.0/routers/{}", self.id)).await["router"].take()
    }

    async fn expect(&self, routes: &[&str]) {
        let mut expected: Vec<String> = routes.iter().map(|&route| route.to_owned()).collect();
        expected.sort();
        let describe = |route: &Value| format!("{} {}", text(&route["destination"]), text(&route["nexthop"]));
        wait_for("the routes", &expected, async || list(&self.read().await["routes"]).iter().map(describe).collect())
            .await;
    }
}

async fn expect_pairs(project: &Project, port: &str, expected: &[&str]) {
    let expected: Vec<String> = expected.iter().map(|&pair| pair.to_owned()).collect();
    wait_for("the pairs", &expected, async || {
        let port = project.get("network", &format!("/v2.0/ports/{port}")).await;
        list(&port["port"]["allowed_address_pairs"]).iter().map(|pair| text(&pair["ip_address"]).to_owned()).collect()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn routes_and_pairs_follow_the_nodes_and_others_stay() {
    let (scope, project) = tokio::join!(Scope::new(), Project::new());
    let (workers, storage) = tokio::join!(
        project.network("workers", &["10.1.0.0/24", "fd00:1::/64"]),
        project.network("storage", &["10.2.0.0/24"])
    );
    let router = Router { id: project.neutron("router", json!({})).await, project: &project };
    for subnet in &workers.subnets {
        router.put("add_router_interface", json!({"subnet_id": subnet})).await;
    }
    let (on_storage, on_workers, other) = tokio::join!(
        project.port(&storage, &["10.2.0.11"]),
        project.port(&workers, &["10.1.0.11", "fd00:1::11"]),
        project.port(&workers, &["10.1.0.12"])
    );
    let (first, second) = ([&*on_storage, &on_workers], [&*other]);
    let (server, other_server) = tokio::join!(project.boot("one", &first), project.boot("two", &second));
    project.update_port(&on_workers, json!({"allowed_address_pairs": [{"ip_address": "10.1.0.200"}]})).await;
    // The first is inside the pod network and leads to a machine that is no Node. The last leads nowhere.
    let foreign = ["10.242.9.0/24 10.1.0.12", "10.242.0.0/15 10.1.0.77"];
    router.edit("add_extraroutes", &[foreign[0], foreign[1], "10.242.7.0/24 10.1.0.77"].map(String::from)).await;

    let node = |name: &str, server: &str| NodeSpec::new(name).provider_id(&format!("openstack:///{server}"));
    let (one, two, ranges) = (scope.name("one"), scope.name("two"), ["10.242.1.0/24", "fd00:242:0:1::/64"]);
    scope.add(node(&one, &server).pod_ranges(&ranges)).await;
    let config = format!("{}[Route]\nrouter-id = {}\n", project.config(), router.id.to_uppercase());
    let flags = [NO_SERVICES, "--cluster-cidr=10.242.0.0/16,fd00:242::/56", "--route-reconciliation-period=2s"];
    let mut controller = scope.start(openstack::launch(&config).args(flags)).await;
    wait_reason(&scope, &one, "RouteCreated").await;
    assert_eq!(scope.node(&one).await.primary(), Some("10.2.0.11"));
    let ipv6 = "fd00:242:0:1::/64 fd00:1::11";
    router.expect(&[foreign[0], foreign[1], "10.242.1.0/24 10.1.0.11", ipv6]).await;
    expect_pairs(&project, &on_workers, &["10.1.0.200", ranges[0], ranges[1]]).await;

    let revision = router.read().await["revision_number"].take();
    controller.restart();
    project.update_port(&on_workers, json!({"allowed_address_pairs": [{"ip_address": "10.1.0.200"}]})).await;
    expect_pairs(&project, &on_workers, &["10.1.0.200", ranges[0], ranges[1]]).await;
    assert_eq!(router.read().await["revision_number"], revision);

    // The router is full when it comes to reach the primary, and the route follows all the same.
    let filling: Vec<String> = (0..26).map(|number| format!("10.99.{number}.0/24 10.1.0.77")).collect();
    router.edit("add_extraroutes", &filling).await;
    router.put("add_router_interface", json!({"subnet_id": storage.subnets[0]})).await;
    expect_pairs(&project, &on_storage, &[ranges[0]]).await;
    expect_pairs(&project, &on_workers, &["10.1.0.200", ranges[1]]).await;
    router.edit("remove_extraroutes", &[foreign[0].to_owned()]).await;
    router.edit("add_extraroutes", &["10.99.99.0/24 10.1.0.77".to_owned()]).await;

    let ten: Vec<Value> = (0..10).map(|host| json!({"ip_address": format!("10.1.0.{}", 210 + host)})).collect();
    project.update_port(&other, json!({"allowed_address_pairs": ten})).await;
    scope.add(node(&two, &other_server).pod_ranges(&["10.242.2.0/24"])).await;
    scope.wait_event(&two, "quota max_allowed_address_pair").await;
    project
        .update_port(
            &other,
            json!({"allowed_address_pairs": [], "security_groups": [], "port_security_enabled": false}),
        )
        .await;
    scope.wait_event(&two, "quota max_routes").await;
    wait_reason(&scope, &two, "NoRouteCreated").await;

    scope.delete_node(&one).await;
    wait_reason(&scope, &two, "RouteCreated").await;
    router.edit("remove_extraroutes", &filling).await;
    router.expect(&[foreign[1], "10.99.99.0/24 10.1.0.77", "10.242.2.0/24 10.1.0.12"]).await;
    expect_pairs(&project, &on_workers, &["10.1.0.200"]).await;
    expect_pairs(&project, &on_storage, &[]).await;
}
