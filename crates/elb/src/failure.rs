//! What a refused write means, and how it is put to the operator.

use mooring_aws::api::Failure;

use crate::change::{Change, ClassicWrite, GroupWrite, NetworkWrite, Write};
use crate::request;

/// Each error code of a quota, with the quota's name in Service Quotas or the API's reference.
const QUOTAS: [(&str, &str); 10] = [
    ("RulesPerSecurityGroupLimitExceeded", "Inbound or outbound rules per security group"),
    ("SecurityGroupLimitExceeded", "VPC security groups per Region"),
    ("SecurityGroupsPerInterfaceLimitExceeded", "Security groups per network interface"),
    ("TooManyLoadBalancers", "Load Balancers per Region"),
    ("TooManyTargetGroups", "Target Groups per Region"),
    ("TooManyListeners", "Listeners per Load Balancer"),
    ("TooManyTargets", "Targets per Load Balancer or Availability Zone"),
    ("TooManyRegistrationsForTargetId", "Registrations per target"),
    ("TooManyPolicies", "Policies per Load Balancer"),
    ("TooManyTags", "Tags per resource"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Meaning {
    /// The cloud is as the write would leave it. Of a list, that may hold for one item only.
    AlreadySo,
    /// One of the targets cannot be registered.
    BadTarget,
    /// The thing to create exists, and no listing has shown it yet.
    NameTaken,
    /// Something that the write names is gone, or too new for this API to know.
    Unknown,
    /// The thing to delete is held, as it is for minutes after its load balancer has gone.
    InUse,
    Other,
}

pub(crate) fn meaning(write: &Write, failure: &Failure) -> Meaning {
    let is_deletion = matches!(
        write,
        Write::Group(GroupWrite::Delete { .. } | GroupWrite::Revoke { .. })
            | Write::Classic(ClassicWrite::Delete | ClassicWrite::Deregister(_))
            | Write::Network(
                NetworkWrite::Delete { .. }
                    | NetworkWrite::DeleteListener { .. }
                    | NetworkWrite::DeleteTargetGroup { .. }
                    | NetworkWrite::Deregister { .. }
            )
    );
    match &*failure.code {
        "InvalidPermission.Duplicate" | "InvalidPermission.NotFound" | "DuplicatePolicyName" => Meaning::AlreadySo,
        "InvalidTarget" | "InvalidInstance" if is_deletion => Meaning::AlreadySo,
        "InvalidTarget" | "InvalidInstance" => Meaning::BadTarget,
        "InvalidGroup.Duplicate" | "DuplicateLoadBalancerName" | "DuplicateTargetGroupName" => Meaning::NameTaken,
        "DependencyViolation" | "ResourceInUse" if is_deletion => Meaning::InUse,
        "InvalidGroup.NotFound"
        | "InvalidSecurityGroup"
        | "LoadBalancerNotFound"
        | "TargetGroupNotFound"
        | "ListenerNotFound"
        | "PolicyNotFound"
        | "DuplicateListener" => Meaning::Unknown,
        _ => Meaning::Other,
    }
}

pub(crate) fn describe(change: &Change, failure: &Failure) -> String {
    let problem = format!("Cannot {}: {}", change.summary, failure.trouble.to_string().trim_end_matches('.'));
    if let Some((_, quota)) = QUOTAS.iter().find(|(code, _)| *code == failure.code) {
        return format!("{problem}. The AWS quota \"{quota}\" is used up. Fix: have it raised, or use less of it");
    }
    if failure.lacks_permission() {
        let (api, form) = request::form(&change.write, "");
        return format!("{problem}. Fix: allow {}:{} in the IAM policy", api.iam_prefix(), form.action);
    }
    let fix = match (&*failure.code, &change.write) {
        ("CertificateNotFound", _) => "check the annotation ssl-cert",
        ("SSLPolicyNotFound", _) => "check the annotation ssl-negotiation-policy",
        ("AllocationIdNotFound", _) => "check the annotation eip-allocations",
        ("OperationNotPermitted", Write::Network(NetworkWrite::Delete { .. })) => "turn its deletion protection off",
        _ => return problem,
    };
    format!("{problem}. Fix: {fix}")
}
