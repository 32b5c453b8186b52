//! One odd record harms only itself, and is never taken for absent.

use super::*;

#[tokio::test]
async fn an_odd_record_that_is_not_the_service_s_own_changes_nothing() {
    for (collection, odd) in [
        ("loadbalancers", json!({"id": "odd", "name": "another", "vip_address": ""})),
        ("listeners", json!({"id": "odd", "protocol_port": null})),
        ("pools", json!({"id": "odd", "protocol": 7})),
        ("security_groups", json!({"id": "odd", "name": "another", "security_group_rules": null})),
        ("subnets", json!({"id": "odd", "cidr": null})),
        ("networks", json!({"id": "odd", "subnets": null})),
        ("routers", json!({"id": "odd", "external_gateway_info": {}})),
    ] {
        let mut site = Site::new("").await;
        site.reach(Goal::Present).await;
        site.cloud().all("floatingips").clear();
        site.cloud().all(collection).push(odd);
        site.cloud().ignores_filters = true;
        site.join(3);
        assert_eq!(site.reach(Goal::Present).await, NOTHING, "{collection}");
        assert_eq!(
            (site.fields("members", "id").len(), site.fields("floatingips", "id").len()),
            (3, 1),
            "{collection}"
        );
    }
}

#[tokio::test]
async fn an_odd_member_port_or_subnet_is_left_alone_and_other_nodes_still_join() {
    for (collection, field, said) in [
        ("members", "protocol_port", "its field protocol_port cannot be read"),
        ("members", "address", "its field address cannot be read"),
        ("ports", "fixed_ips", "its field fixed_ips cannot be read"),
    ] {
        let mut site = Site::new(GROUPS).await;
        assert_eq!(site.reach(Goal::Present).await, NOTHING);
        site.cloud().all(collection)[0][field] = Value::Null;
        let odd = site.cloud().all(collection)[0].clone();
        site.join(3);
        assert_eq!(site.reach(Goal::Present).await, NOTHING, "{field}");
        assert_eq!(site.fields("members", "name"), ["n1", "n2", "n3"], "{field}");
        assert_eq!(site.cloud().all(collection)[0], odd);
        let warnings = site.warnings().await;
        assert!(warnings.contains(said) && warnings.contains(odd["id"].as_str().unwrap()), "{warnings}");

        assert_eq!(site.reach(Goal::Absent).await, NOTHING, "{field}");
        assert!(site.fields("ports", "security_groups").iter().all(|groups| *groups == json!([])), "{field}");
    }
    let site = Site::new("").await;
    site.cloud().all("subnets")[0]["cidr"] = Value::Null;
    assert_eq!(site.reach(Goal::Present).await, NOTHING);
    assert_eq!(site.fields("members", "name"), ["n1", "n2"]);
}

#[tokio::test]
async fn an_odd_part_of_the_service_s_own_is_named_and_neither_made_again_nor_taken_for_deleted() {
    for (collection, field) in [
        ("loadbalancers", "vip_address"),
        ("listeners", "protocol_port"),
        ("pools", "lb_algorithm"),
        ("floatingips", "floating_ip_address"),
        ("security_groups", "security_group_rules"),
    ] {
        let site = Site::new(GROUPS).await;
        site.reach(Goal::Present).await;
        site.cloud().all(collection)[0][field] = json!(true);
        let id = site.fields(collection, "id").remove(0);
        for goal in [Goal::Present, Goal::Absent] {
            let trouble = site.balancer.plan(&site.service, goal, &site.nodes).await.err().unwrap().to_string();
            let named = format!(" {} is not usable: its field {field} cannot be read", id.as_str().unwrap());
            assert!(trouble.contains(&named), "{trouble}");
        }
    }
}
