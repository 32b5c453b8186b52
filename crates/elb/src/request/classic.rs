//! The calls that change a classic load balancer.

use std::sync::Arc;

use mooring_aws::api::{Api, Form};

use super::fields::{with_optional, with_pairs};
use crate::change::ClassicWrite;
use crate::model::{ClassicListener, scheme};
use crate::names::TLS_POLICY_PREFIX;

pub(super) fn form(write: &ClassicWrite, name: &str) -> Form {
    let call = |action| Api::Classic.form(action).with("LoadBalancerName", name);
    match write {
        ClassicWrite::Create { balancer, tags } => {
            let form = call("CreateLoadBalancer")
                .with("Scheme", scheme(balancer.is_internal))
                .with_list("Subnets.member", &balancer.subnets)
                .with_list("SecurityGroups.member", &balancer.groups);
            with_pairs(with_listeners(form, balancer.listeners.values()), "Tags.member", tags)
        }
        ClassicWrite::Delete => call("DeleteLoadBalancer"),
        ClassicWrite::CreateListener(new) | ClassicWrite::ReplaceListener { new, .. } => {
            with_listeners(call("CreateLoadBalancerListeners"), [new])
        }
        ClassicWrite::DeleteListener(port) => {
            call("DeleteLoadBalancerListeners").with("LoadBalancerPorts.member.1", &port.to_string())
        }
        ClassicWrite::SetCheck(check) => call("ConfigureHealthCheck")
            .with("HealthCheck.Target", &check.target)
            .with("HealthCheck.Interval", &check.interval.to_string())
            .with("HealthCheck.Timeout", &check.timeout.to_string())
            .with("HealthCheck.HealthyThreshold", &check.healthy_threshold.to_string())
            .with("HealthCheck.UnhealthyThreshold", &check.unhealthy_threshold.to_string()),
        ClassicWrite::SetAttributes(attributes) => {
            let add = |form: Form, (path, value): (&String, &String)| {
                form.with(&format!("LoadBalancerAttributes.{path}"), value)
            };
            attributes.iter().fold(call("ModifyLoadBalancerAttributes"), add)
        }
        ClassicWrite::SetGroups(groups) => {
            call("ApplySecurityGroupsToLoadBalancer").with_list("SecurityGroups.member", groups)
        }
        ClassicWrite::AttachSubnet(subnet) => call("AttachLoadBalancerToSubnets").with("Subnets.member.1", subnet),
        ClassicWrite::DetachSubnet(subnet) => call("DetachLoadBalancerFromSubnets").with("Subnets.member.1", subnet),
        ClassicWrite::CreatePolicy(policy) => with_policy(call("CreateLoadBalancerPolicy"), policy),
        ClassicWrite::SetListenerPolicy { port, policy } => call("SetLoadBalancerPoliciesOfListener")
            .with("LoadBalancerPort", &port.to_string())
            .with("PolicyNames.member.1", policy),
        ClassicWrite::SetBackendPolicies { node_port, policies } => {
            let form = call("SetLoadBalancerPoliciesForBackendServer").with("InstancePort", &node_port.to_string());
            // The protocol spells an empty list as its bare name.
            if policies.is_empty() {
                form.with("PolicyNames", "")
            } else {
                form.with_list("PolicyNames.member", policies)
            }
        }
        ClassicWrite::Register(ids) => with_instances(call("RegisterInstancesWithLoadBalancer"), ids),
        ClassicWrite::Deregister(ids) => with_instances(call("DeregisterInstancesFromLoadBalancer"), ids),
        ClassicWrite::AddTags(tags) => {
            with_pairs(Api::Classic.form("AddTags").with("LoadBalancerNames.member.1", name), "Tags.member", tags)
        }
    }
}

fn with_listeners<'a>(mut form: Form, listeners: impl IntoIterator<Item = &'a ClassicListener>) -> Form {
    for (number, listener) in (1..).zip(listeners) {
        let field = |name| format!("Listeners.member.{number}.{name}");
        form = form
            .with(&field("LoadBalancerPort"), &listener.port.to_string())
            .with(&field("Protocol"), &listener.protocol)
            .with(&field("InstancePort"), &listener.node_port.to_string())
            .with(&field("InstanceProtocol"), &listener.node_protocol);
        form = with_optional(form, &field("SSLCertificateId"), listener.certificate.as_ref());
    }
    form
}

/// A policy's name tells all that is in it.
fn with_policy(form: Form, name: &str) -> Form {
    let (kind, attribute, value) = match name.strip_prefix(TLS_POLICY_PREFIX) {
        Some(reference) => ("SSLNegotiationPolicyType", "Reference-Security-Policy", reference),
        None => ("ProxyProtocolPolicyType", "ProxyProtocol", "true"),
    };
    form.with("PolicyName", name)
        .with("PolicyTypeName", kind)
        .with("PolicyAttributes.member.1.AttributeName", attribute)
        .with("PolicyAttributes.member.1.AttributeValue", value)
}

fn with_instances(form: Form, ids: &[Arc<str>]) -> Form {
    (1..).zip(ids).fold(form, |form, (number, id)| form.with(&format!("Instances.member.{number}.InstanceId"), id))
}
