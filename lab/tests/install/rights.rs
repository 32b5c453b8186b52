//! What the API server lets a release's ServiceAccount do.

use std::collections::BTreeSet;

use mooring_lab::{Api, Scope};
use serde_json::{Value, json};

use crate::chart::{Release, items, text, values};

/// What an account may do in kube-system, each as `verb resource [names]`.
async fn rights(api: &Api, namespace: &str, account: &str) -> BTreeSet<String> {
    let api = api.with_token(&api.service_account_token(namespace, account).await);
    let question = json!({"spec": {"namespace": "kube-system"}});
    let review = api.create("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", question).await;
    let mut rights = BTreeSet::new();
    for rule in items(&review["status"]["resourceRules"]) {
        let names: String = items(&rule["resourceNames"]).iter().map(|name| format!(" {}", text(name))).collect();
        for resource in items(&rule["resources"]) {
            rights.extend(items(&rule["verbs"]).iter().map(|verb| format!("{} {}{names}", text(verb), text(resource))));
        }
    }
    rights
}

/// Installs a release, and compares what `account` gains by it with the lists in `expected`.
async fn assert_grants(values: Value, account: Option<&str>, expected: &[&str]) {
    let scope = Scope::new().await;
    let release = Release::install(&scope, &values).await;
    let everyone = rights(&scope, &release.namespace, "nobody").await;
    let granted = match account {
        Some(account) => rights(&scope, "default", account).await,
        None => rights(&scope, &release.namespace, &release.name).await,
    };
    let expected: BTreeSet<_> = expected.iter().flat_map(|list| list.split(", ")).map(str::to_owned).collect();
    assert_eq!(&granted - &everyone, expected, "{values}");
}

const READ: &str = "get nodes, list nodes, watch nodes";
const WRITE: &str = "patch nodes, patch nodes/status, create events, \
    create leases, get leases cloud-controller-manager, update leases cloud-controller-manager";

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn rights_follow_the_provider() {
    let balancers = "list services, watch services, patch services/status";
    let secrets = json!({"vsphere": {"secrets": [{"name": "login", "namespace": "kube-system"}]}});
    for (values, more) in [
        (values("aws", json!({})), balancers),
        (values("openstack", json!({})), balancers),
        (values("vsphere", secrets), "list services, watch services, get secrets login"),
    ] {
        assert_grants(values, None, &[READ, WRITE, "delete nodes", more]).await;
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn without_the_lifecycle_controller_no_node_can_be_deleted() {
    assert_grants(values("openstack", json!({"controllers": ["cloud-node"]})), None, &[READ, WRITE]).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn routes_and_tagging_can_write_their_condition_and_their_label() {
    let jobs = json!({"controllers": ["route", "tagging"], "instanceTags": {"a": "b"}});
    assert_grants(values("aws", jobs), None, &[READ, WRITE]).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_dry_run_and_a_viewer_can_only_read() {
    let viewer = mooring_lab::unique("viewer-");
    let subjects = json!([{"kind": "ServiceAccount", "name": viewer, "namespace": "default"}]);
    let values =
        values("openstack", json!({"dryRun": true, "rbac": {"viewer": {"create": true, "subjects": subjects}}}));
    assert_grants(values.clone(), None, &[READ, "list services, watch services"]).await;
    let reads = "get nodes, list nodes, get services, list services, get configmaps cluster-info, \
        list certificatesigningrequests, get leases, list leases";
    assert_grants(values, Some(&viewer), &[reads]).await;
}
