//! Classic load balancers.

use std::collections::HashSet;
use std::sync::Arc;

use mooring_aws::api::{Api, Failure, Listing, Malformed, Parsed, Session, Xml};

use super::values::{each, non_empty, number};
use crate::model::{Attributes, Classic, ClassicCheck, ClassicListener};
use crate::names;

/// Each record lists all its instances.
const PAGE_SIZE: usize = 50;

pub(super) async fn balancers(session: &Session) -> Result<Vec<Classic>, Failure> {
    let listing = Listing::new(Api::Classic, Api::Classic.form("DescribeLoadBalancers"), "LoadBalancerDescriptions");
    let mut ids = HashSet::new();
    listing.in_pages_of(PAGE_SIZE).read(session, |xml| Ok(slim(balancer(xml)?, &mut ids))).await
}

/// Of a foreign one only the groups matter. Ours all have the same instances, and share one copy of each id.
fn slim(classic: Classic, ids: &mut HashSet<Arc<str>>) -> Classic {
    if !names::is_balancer(&classic.name) {
        return Classic { name: classic.name, groups: classic.groups, ..Classic::default() };
    }
    ids.extend(classic.instances.iter().cloned());
    Classic { instances: classic.instances.iter().filter_map(|id| ids.get(id).cloned()).collect(), ..classic }
}

pub(super) async fn attributes(session: &Session, name: &str) -> Result<Attributes, Failure> {
    let form = Api::Classic.form("DescribeLoadBalancerAttributes").with("LoadBalancerName", name);
    let read =
        |xml: &mut Xml| xml.child("LoadBalancerAttributes", attribute_paths)?.ok_or(Malformed::Lacks("attributes"));
    session.call(Api::Classic, &form, read).await
}

fn attribute_paths(xml: &mut Xml) -> Parsed<Attributes> {
    xml.record(|attributes: &mut Attributes, xml, group| {
        xml.children(|xml, field| {
            attributes.insert(format!("{group}.{field}"), xml.text()?);
            Ok(())
        })
    })
}

fn balancer(xml: &mut Xml) -> Parsed<Classic> {
    xml.record(|classic: &mut Classic, xml, name| {
        match name {
            "LoadBalancerName" => classic.name = xml.text()?,
            "DNSName" => classic.dns_name = xml.text()?,
            "Scheme" => classic.is_internal = xml.text()? == "internal",
            "Subnets" => classic.subnets = xml.list(Xml::text)?.into_iter().collect(),
            "SecurityGroups" => classic.groups = xml.list(Xml::text)?,
            "Instances" => classic.instances = each(xml, "InstanceId")?.into_iter().map(Into::into).collect(),
            "HealthCheck" => classic.check = check(xml)?,
            "Policies" => {
                let names = xml.child("OtherPolicies", |xml| xml.list(Xml::text))?;
                classic.policies = names.into_iter().flatten().collect();
            }
            "ListenerDescriptions" => {
                for (listener, policies) in xml.list(listener_with_policies)? {
                    classic.listener_policies.insert(listener.port, policies);
                    classic.listeners.insert(listener.port, listener);
                }
            }
            "BackendServerDescriptions" => classic.backend_policies = xml.list(backend_policies)?.into_iter().collect(),
            _ => {}
        }
        Ok(())
    })
}

fn check(xml: &mut Xml) -> Parsed<ClassicCheck> {
    xml.record(|check: &mut ClassicCheck, xml, name| {
        match name {
            "Target" => check.target = xml.text()?,
            "Interval" => check.interval = number(xml)?,
            "Timeout" => check.timeout = number(xml)?,
            "HealthyThreshold" => check.healthy_threshold = number(xml)?,
            "UnhealthyThreshold" => check.unhealthy_threshold = number(xml)?,
            _ => {}
        }
        Ok(())
    })
}

fn listener_with_policies(xml: &mut Xml) -> Parsed<(ClassicListener, Vec<String>)> {
    xml.record(|(settings, policies): &mut (ClassicListener, Vec<String>), xml, name| {
        match name {
            "Listener" => *settings = listener(xml)?,
            "PolicyNames" => *policies = xml.list(Xml::text)?,
            _ => {}
        }
        Ok(())
    })
}

fn listener(xml: &mut Xml) -> Parsed<ClassicListener> {
    xml.record(|listener: &mut ClassicListener, xml, name| {
        match name {
            "LoadBalancerPort" => listener.port = number(xml)?,
            "Protocol" => listener.protocol = xml.text()?.to_ascii_uppercase(),
            "InstancePort" => listener.node_port = number(xml)?,
            "InstanceProtocol" => listener.node_protocol = xml.text()?.to_ascii_uppercase(),
            "SSLCertificateId" => listener.certificate = non_empty(xml.text()?),
            _ => {}
        }
        Ok(())
    })
}

fn backend_policies(xml: &mut Xml) -> Parsed<(u16, Vec<String>)> {
    xml.record(|(port, policies): &mut (u16, Vec<String>), xml, name| {
        match name {
            "InstancePort" => *port = number(xml)?,
            "PolicyNames" => *policies = xml.list(Xml::text)?,
            _ => {}
        }
        Ok(())
    })
}
