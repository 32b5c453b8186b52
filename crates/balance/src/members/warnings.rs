//! What the operator hears about the choice of members.

use mooring_cloud::load_balancer::Notice;

use super::request::{Request, Subnet};

const NAMES_IN_A_WARNING: usize = 5;

/// What a Node lacks that cannot be a member, as in `no IPv4 address`.
pub(super) fn missing_address(request: &Request<'_>) -> String {
    match request.required_subnet() {
        Some(subnet) => format!("no {} address on the member subnet {}", request.family, subnet.label),
        None => format!("no {} address", request.family),
    }
}

pub(super) fn no_machine_on(subnet: Subnet<'_>, request: &Request<'_>) -> Notice {
    let problem = format!(
        "No machine has an {} address on the subnet {}, so members are the Nodes' primary addresses",
        request.family, subnet.label
    );
    Notice::new("LoadBalancerMemberSubnetUnset", problem, format!("set {}", request.setting_names.required_subnet))
}

pub(super) fn nodes_without_address(nodes: &[&str], members_stay: bool, request: &Request<'_>) -> Notice {
    let (missing, nodes) = (missing_address(request), short_list(nodes));
    let problem = if members_stay {
        format!("Every Node has {missing}, so members stay as they are: {nodes}")
    } else {
        format!("Nodes with {missing} are left out: {nodes}")
    };
    let fix = format!(
        "attach their machines to it, correct {}, or leave them out with {}",
        request.setting_names.required_subnet, request.setting_names.selector
    );
    Notice::new("LoadBalancerMemberSkipped", problem, fix)
}

pub fn no_members() -> Notice {
    Notice::new("UnAvailableLoadBalancer", "No Node can be a member", "run mooring explain on this Service to see why")
}

pub fn unknown_machines(nodes: &[&str]) -> Notice {
    let problem = format!(
        "The addresses of these Nodes' machines are not known, so their members stay as they are: {}",
        short_list(nodes)
    );
    Notice::new("LoadBalancerMemberUnknown", problem, "run mooring explain on this Service to see why")
}

/// As in `a, b, c, d, e and 7 more`.
pub fn short_list(names: &[&str]) -> String {
    match names.split_at_checked(NAMES_IN_A_WARNING) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
