//! Members while a fleet that is half on storage is mended.

use super::*;

/// Each member as `NODE ADDRESS`, ordered by name.
async fn members(site: &Site, balancer: &Value) -> Vec<String> {
    let members = site.only_lane(balancer).await.members;
    members.iter().map(|member| format!("{} {}", text(&member["name"]), text(&member["address"]))).collect()
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn members_follow_a_drain_an_approved_plan_and_an_undo_and_the_pool_is_never_empty() {
    let site = Site::new().await;
    let workers = site.project.network("workers", &["10.91.0.0/24"]).await;
    let storage = site.project.network("storage", &["10.92.0.0/24"]).await;
    // The stock controller orders networks as the cloud happens to list them.
    let adopt = async |n: u8| {
        let mut ips = [format!("10.91.0.1{n}"), format!("10.92.0.1{n}")];
        let machine = site.boot(&format!("elm-{n}"), &[(&workers, &[&ips[0]]), (&storage, &[&ips[1]])]).await;
        if n > 2 {
            ips.reverse();
        }
        let node = mooring_lab::NodeSpec::new(&machine.name)
            .untainted()
            .provider_id(&format!("openstack:///{}", machine.server));
        site.add(node.addresses(&[&format!("InternalIP {}", ips[0]), &format!("InternalIP {}", ips[1])])).await;
    };
    tokio::join!(adopt(1), adopt(2), adopt(3), adopt(4));
    let policy = |when: &str| format!("{{prefer: network={}, moves: {{when: {when}, interval: 1s}}}}", workers.id);
    let keys = format!("internal-lb = true\nnetwork-id = {}", workers.id);
    let under = |when: &str| site.cloud(&keys).arg("--policy=policy.yaml").file("policy.yaml", policy(when));
    let controller = site.start(under("cordoned").arg("--service-resync-period=1h")).await;
    site.settle("web", site.expose("web", json!({}), json!({"ports": [port("TCP", 80, 30080)]}))).await;
    let balancer = site.balancer("web").await;
    let half_on_storage = ["elm-1 10.91.0.11", "elm-2 10.91.0.12", "elm-3 10.92.0.13", "elm-4 10.92.0.14"];
    assert_eq!(members(&site, &balancer).await, half_on_storage);
    site.gateway.clear_log();
    let table = site.run(Launch::new(["plan"]).with(under("approved"))).await.expect_code(0).stdout;
    let manual = std::fs::read_to_string(mooring_lab::repository().join("docs/tasks/moving-a-fleet.md")).unwrap();
    assert!(manual.contains(table.split("\nPlan:").next().unwrap()), "the manual shows real output:\n{table}");

    let audit = site.run(Launch::new(["audit"]).with(under("approved"))).await.expect_code(1).stdout;
    assert!(audit.contains("MembersWouldMove") && audit.contains("10.92.0.13 to 10.91.0.13"), "{audit}");
    let explained = site.run(Launch::new(["explain", "elm-4"]).with(under("approved"))).await.expect_code(0).stdout;
    assert!(explained.contains("default/web") && !explained.contains("not considered"), "{explained}");
    let mut preview = site.start(under("immediately").arg("--dry-run")).await;
    preview.wait_log("default/web").await;
    let previewed = |line: &str| line.contains("default/web") && line.contains("10.91.0.14");
    wait::until("the members in the preview", async || preview.log().lines().any(previewed)).await;
    preview.stop().await;

    site.settle("web", site.kubectl(&["drain", "elm-3"])).await.expect_code(0);
    let before = members(&site, &balancer).await;
    assert_eq!(before[2..], ["elm-3 10.91.0.13", "elm-4 10.92.0.14"]);

    controller.write_file("policy.yaml", policy("approved"));
    site.wait_node("elm-4", "the new policy", |node| node.address_problem() == Some("MoveAwaitsApproval")).await;
    let plan = site.run(Launch::new(["plan", "-ojson"]).with(under("approved"))).await.expect_code(0);
    let planned = json!([{"node": "elm-4", "from": "10.92.0.14", "to": "10.91.0.14"}]);
    assert_eq!(plan.json()["loadBalancers"], json!([{"service": "default/web", "members": planned, "problem": null}]));
    site.settle("web", site.run(Launch::new(["apply", "-"]).stdin(plan.stdout))).await.expect_code(0);
    assert_eq!(members(&site, &balancer).await, [&before[..3], &["elm-4 10.91.0.14".to_owned()]].concat());
    assert_eq!(site.only_lane(&balancer).await.of_members("subnet_id"), [workers.subnets[0].as_str(); 4]);

    site.settle("web", site.run(Launch::new(["undo", "elm-4", "--yes"]))).await.expect_code(0);
    assert_eq!(members(&site, &balancer).await, before);

    // The pool changes only by these writes, and each gives all four of its members at once.
    let requests = site.gateway.requests();
    let puts = requests.iter().filter(|request| request.method == Method::PUT);
    let sizes: Vec<_> =
        puts.map(|put| items(&serde_json::from_slice::<Value>(&put.body).unwrap()["members"]).len()).collect();
    assert_eq!((sizes, site.gateway.take_writes()), (vec![4; 3], vec!["PUT members".to_owned(); 3]));
}
