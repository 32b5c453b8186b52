//! The calls that change a network load balancer and its target groups.

use mooring_aws::api::{Api, Form};

use super::fields::{with_optional, with_pairs};
use crate::change::NetworkWrite;
use crate::model::{GroupCheck, ListenerSettings, Placement, Target, scheme};

pub(super) fn form(write: &NetworkWrite) -> Form {
    let call = |action| Api::Network.form(action);
    let on_balancer = |action, arn: &str| call(action).with("LoadBalancerArn", arn);
    let on_group = |action, arn: &str| call(action).with("TargetGroupArn", arn);
    match write {
        NetworkWrite::Create { balancer, tags } => {
            let form = call("CreateLoadBalancer")
                .with("Name", &balancer.name)
                .with("Type", "network")
                .with("Scheme", scheme(balancer.is_internal))
                .with_list("SecurityGroups.member", &balancer.groups);
            with_pairs(with_placements(form, &balancer.placements), "Tags.member", tags)
        }
        NetworkWrite::Delete { arn } => on_balancer("DeleteLoadBalancer", arn),
        NetworkWrite::SetAttributes { arn, attributes } => {
            with_pairs(on_balancer("ModifyLoadBalancerAttributes", arn), "Attributes.member", attributes)
        }
        NetworkWrite::SetGroups { arn, groups } => {
            on_balancer("SetSecurityGroups", arn).with_list("SecurityGroups.member", groups)
        }
        NetworkWrite::SetSubnets { arn, placements } => with_placements(on_balancer("SetSubnets", arn), placements),
        NetworkWrite::CreateListener { arn, settings, tags } => {
            with_pairs(with_listener(on_balancer("CreateListener", arn), settings), "Tags.member", tags)
        }
        NetworkWrite::ModifyListener { listener, .. } => {
            with_listener(call("ModifyListener").with("ListenerArn", &listener.arn), &listener.settings)
        }
        NetworkWrite::DeleteListener { listener, .. } => call("DeleteListener").with("ListenerArn", &listener.arn),
        NetworkWrite::CreateTargetGroup { group, vpc, tags } => {
            let form = call("CreateTargetGroup")
                .with("Name", &group.name)
                .with("VpcId", vpc)
                .with("Port", &group.shape.port.to_string())
                .with("Protocol", &group.shape.protocol)
                .with("TargetType", &group.shape.target_type)
                .with("HealthCheckProtocol", &group.shape.check_protocol)
                .with("HealthCheckIntervalSeconds", &group.shape.check_interval.to_string());
            with_pairs(with_check(form, &group.check), "Tags.member", tags)
        }
        NetworkWrite::DeleteTargetGroup { arn } => on_group("DeleteTargetGroup", arn),
        NetworkWrite::SetCheck { arn, check } => with_check(on_group("ModifyTargetGroup", arn), check),
        NetworkWrite::SetGroupAttributes { arn, attributes } => {
            with_pairs(on_group("ModifyTargetGroupAttributes", arn), "Attributes.member", attributes)
        }
        NetworkWrite::Register { arn, targets } => with_targets(on_group("RegisterTargets", arn), targets),
        NetworkWrite::Deregister { arn, targets } => with_targets(on_group("DeregisterTargets", arn), targets),
        NetworkWrite::AddTags { arn, tags } => {
            with_pairs(call("AddTags").with("ResourceArns.member.1", arn), "Tags.member", tags)
        }
    }
}

fn with_placements(mut form: Form, placements: &[Placement]) -> Form {
    for (number, placement) in (1..).zip(placements) {
        let field = |name| format!("SubnetMappings.member.{number}.{name}");
        form = form.with(&field("SubnetId"), &placement.subnet);
        form = with_optional(form, &field("AllocationId"), placement.allocation.as_ref());
        form = with_optional(form, &field("PrivateIPv4Address"), placement.private_address.as_ref());
    }
    form
}

fn with_listener(form: Form, settings: &ListenerSettings) -> Form {
    let form = form
        .with("Port", &settings.port.to_string())
        .with("Protocol", &settings.protocol)
        .with("DefaultActions.member.1.Type", "forward")
        .with("DefaultActions.member.1.TargetGroupArn", &settings.target_group);
    let form = with_optional(form, "Certificates.member.1.CertificateArn", settings.certificate.as_ref());
    with_optional(form, "SslPolicy", settings.tls_policy.as_ref())
}

fn with_check(form: Form, check: &GroupCheck) -> Form {
    let form = form
        .with("HealthCheckPort", &check.port)
        .with("HealthyThresholdCount", &check.healthy_threshold.to_string())
        .with("UnhealthyThresholdCount", &check.unhealthy_threshold.to_string());
    let form = with_optional(form, "HealthCheckPath", check.path.as_ref());
    with_optional(form, "HealthCheckTimeoutSeconds", check.timeout)
}

fn with_targets(mut form: Form, targets: &[Target]) -> Form {
    for (number, target) in (1..).zip(targets) {
        form = form.with(&format!("Targets.member.{number}.Id"), &target.id);
        form = form.with(&format!("Targets.member.{number}.Port"), &target.port.to_string());
    }
    form
}
