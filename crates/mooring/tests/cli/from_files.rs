//! `audit`, `plan` and `explain NODE` on saved Nodes.

use serde_json::{Value, json};

use crate::{Output, with_input};

const LISTING: &str = "examples/aws/describe-instances.json";
const NODES_COMMAND: &str = "kubectl get nodes,services --all-namespaces -o json";

/// The example's first instance, with an address that it does not have.
fn node() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "a"},
        "spec": {"providerID": "aws:///us-east-1a/i-0a97c3e1b5d2f4068"},
        "status": {"addresses": [{"type": "InternalIP", "address": "10.0.1.98"}]},
    })
}

fn list(items: &[Value]) -> String {
    format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": items}))
}

fn with_nodes(command: &str, nodes: &str) -> Output {
    with_input(&format!("{command} --from - --from {LISTING}"), nodes)
}

#[test]
fn all_three_commands_tell_of_the_same_move_and_name_what_they_skip() {
    let nodes = list(&[node()]);
    let json =
        |command: &str, code| -> Value { serde_json::from_str(&with_nodes(command, &nodes).result(code)).unwrap() };
    let audit = json("audit -o json", 1);
    assert_eq!(
        (&audit["causes"][0]["code"], &audit["causes"][0]["nodes"]),
        (&json!("PrimaryWouldMove"), &json!(["a"]))
    );
    assert_eq!(audit["skipped"].as_array().unwrap().len(), 3, "{audit:#}");
    assert_eq!(json("plan -o json", 0)["moves"][0]["to"], json!(["10.0.1.97"]));
    assert_eq!(json("explain a -o json", 0)["addresses"][0]["address"], "10.0.1.97");
}

#[test]
fn nodes_read_the_same_however_they_were_saved() {
    let clean = with_nodes("audit", &list(&[node()])).result(1);
    let mut bare = node();
    bare.as_object_mut().unwrap().retain(|key, _| key != "kind" && key != "apiVersion");
    let yaml = "apiVersion: v1\nitems:\n- kind: Node\n  metadata:\n    name: a\n  spec:\n    \
        providerID: aws:///us-east-1a/i-0a97c3e1b5d2f4068\n  status:\n    addresses:\n    - address: 10.0.1.98\n      \
        type: InternalIP\nkind: List\n";
    for text in [
        node().to_string(),
        json!({"kind": "NodeList", "apiVersion": "v1", "items": [bare]}).to_string(),
        format!("\u{feff}{}", list(&[node()]).replace('\n', "\r\n")),
        format!(r#"{{"items": [{bare}], "kind": "NodeList", "apiVersion": "v1"}}"#),
        list(&[node()]).repeat(2),
        yaml.to_owned(),
    ] {
        assert_eq!(with_nodes("audit", &text).result(1), clean, "{text}");
    }
}

#[test]
fn a_file_of_the_wrong_kind_or_without_the_needed_fields_names_the_command_that_makes_the_right_one() {
    let without = |field: &str| {
        let mut node = node();
        node.as_object_mut().unwrap().remove(field);
        list(&[node])
    };
    let secret = json!({"kind": "Secret", "metadata": {"name": "a"}, "data": {"password": "hunter2"}});
    let one_page = json!({"apiVersion": "v1", "kind": "NodeList", "metadata": {"continue": "x"}, "items": [node()]});
    for text in [
        String::new(),
        "NAME  STATUS\na     Ready\n".to_owned(),
        "[Global]\npassword = hunter2\n".to_owned(),
        list(&[]),
        list(&[secret]),
        list(&[node()])[..150].to_owned(),
        without("status"),
        without("spec"),
        one_page.to_string(),
        json!([{"name": "a", "addresses": []}]).to_string(),
    ] {
        let output = with_nodes("audit", &text);
        assert!(!output.stderr.contains("hunter2"), "{}", output.stderr);
        output.assert_error(NODES_COMMAND);
    }
    with_input("audit --from -", list(&[node()])).assert_error("`aws ec2 describe-instances`");
    with_input(&format!("audit --from {LISTING}"), "").assert_error(NODES_COMMAND);
    let other_cloud = "audit --from - --from examples/vsphere/govc-vm-info.json";
    with_input(other_cloud, list(&[node()])).assert_error("aws ec2 describe-instances");
}

#[test]
fn a_plan_says_each_cause_once() {
    let refused = |name: &str, instance: &str| {
        let mut node = node();
        node["metadata"] = json!({"name": name, "annotations": {"alpha.kubernetes.io/provided-node-ip": "10.9.9.9"}});
        node["spec"]["providerID"] = format!("aws:///us-east-1a/{instance}").into();
        node
    };
    let nodes = list(&[refused("a", "i-0a97c3e1b5d2f4068"), refused("b", "i-0b49d8f2a6c1e3057")]);
    let table = with_nodes("plan", &nodes).result(1);
    assert!(table.matches("NodeIPRefused").count() == 1 && table.contains("2 Nodes: "), "{table}");
}
