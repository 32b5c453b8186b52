//! The calls that change security groups.

use ipnet::IpNet;
use mooring_aws::api::{Api, Form};

use super::fields::{with_optional, with_pairs};
use crate::change::GroupWrite;
use crate::model::{Rule, Source};

pub(super) fn form(write: &GroupWrite) -> Form {
    let call = |action| Api::Ec2.form(action);
    match write {
        GroupWrite::Create { name, description, vpc, tags } => {
            let form = call("CreateSecurityGroup")
                .with("GroupName", name)
                .with("GroupDescription", description)
                .with("VpcId", vpc)
                .with("TagSpecification.1.ResourceType", "security-group");
            with_pairs(form, "TagSpecification.1.Tag", tags)
        }
        GroupWrite::AddTags { id, tags } => with_pairs(call("CreateTags").with("ResourceId.1", id), "Tag", tags),
        GroupWrite::Delete { id } => call("DeleteSecurityGroup").with("GroupId", id),
        GroupWrite::Authorize { id, rules, .. } => {
            let rules = rules.iter().map(|(rule, description)| (rule, description.as_str()));
            with_rules(call("AuthorizeSecurityGroupIngress").with("GroupId", id), rules)
        }
        GroupWrite::Revoke { id, rules, .. } => {
            with_rules(call("RevokeSecurityGroupIngress").with("GroupId", id), rules.iter().map(|rule| (rule, "")))
        }
    }
}

fn with_rules<'a>(mut form: Form, rules: impl Iterator<Item = (&'a Rule, &'a str)>) -> Form {
    for (number, (rule, description)) in (1..).zip(rules) {
        let field = |name: &str| format!("IpPermissions.{number}.{name}");
        form = form.with(&field("IpProtocol"), &rule.protocol);
        if let Some((from, to)) = rule.ports {
            form = form.with(&field("FromPort"), &from.to_string()).with(&field("ToPort"), &to.to_string());
        }
        let (list, key, source) = match &rule.source {
            Source::Range(IpNet::V4(range)) => ("IpRanges", "CidrIp", range.to_string()),
            Source::Range(IpNet::V6(range)) => ("Ipv6Ranges", "CidrIpv6", range.to_string()),
            Source::Group(id) => ("Groups", "GroupId", id.to_string()),
            Source::PrefixList(id) => ("PrefixListIds", "PrefixListId", id.to_string()),
        };
        form = form.with(&field(&format!("{list}.1.{key}")), &source);
        let description = Some(description).filter(|text| !text.is_empty());
        form = with_optional(form, &field(&format!("{list}.1.Description")), description);
    }
    form
}
