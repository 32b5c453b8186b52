//! ServiceAccounts with chosen rights.

use http::Method;
use serde_json::{Value, json};

use crate::{Scope, wait};

pub const NAMESPACE: &str = "default";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

pub fn rule(group: &str, resource: &str, verbs: &str) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs.split(' ').collect::<Vec<_>>()})
}

pub fn leases() -> Value {
    rule("coordination.k8s.io", "leases", "get create update")
}

/// What all three stock charts grant.
pub fn stock() -> Vec<Value> {
    vec![
        rule("", "nodes", "get list watch update patch delete"),
        rule("", "nodes/status", "patch"),
        rule("", "events", "create patch update"),
        rule("", "services", "list watch patch update"),
        rule("", "services/status", "patch"),
        leases(),
    ]
}

/// Makes an account of [`NAMESPACE`] with these rules, and gives its name once they are in force.
pub async fn account(scope: &Scope, rules: Vec<Value>) -> String {
    let name = crate::unique(&scope.name(""));
    grant(scope, NAMESPACE, &name, rules).await;
    name
}

/// Gives an account these rules, and returns once they are in force.
pub async fn grant(scope: &Scope, namespace: &str, account: &str, mut rules: Vec<Value>) {
    let name = crate::unique(&scope.name(""));
    let marker = format!("/{name}");
    rules.push(json!({"nonResourceURLs": [marker], "verbs": ["get"]}));
    scope.create(&format!("{RBAC}/clusterroles"), json!({"metadata": {"name": name}, "rules": rules})).await;
    let binding = json!({
        "metadata": {"name": name},
        "roleRef": {"kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": account}],
    });
    scope.create(&format!("{RBAC}/clusterrolebindings"), binding).await;
    let as_account = scope.with_token(&scope.service_account_token(namespace, account).await);
    let in_force = async || matches!(as_account.send(Method::GET, &marker, None).await, Ok((404, _)));
    wait::until("the role is in force", in_force).await;
}

/// The token of a new account with these rules.
pub async fn token(scope: &Scope, rules: Vec<Value>) -> String {
    scope.service_account_token(NAMESPACE, &account(scope, rules).await).await
}

pub fn read_metrics() -> Value {
    json!({"nonResourceURLs": ["/metrics"], "verbs": ["get"]})
}
