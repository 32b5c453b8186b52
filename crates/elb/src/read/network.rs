//! Network load balancers and their parts.

use std::collections::BTreeMap;

use mooring_aws::api::{Api, Failure, Listing, Malformed, Parsed, Session, Xml};

use super::values::{each, non_empty, number, pairs};
use crate::model::{Attributes, Health, Listener, Network, Placement, Target, TargetGroup};

const PAGE_SIZE: usize = 400;

/// Application load balancers are among them, since they can share a security group with ours.
pub(super) async fn balancers(session: &Session) -> Result<Vec<Network>, Failure> {
    let listing = Listing::new(Api::Network, Api::Network.form("DescribeLoadBalancers"), "LoadBalancers");
    listing.in_pages_of(PAGE_SIZE).read(session, balancer).await
}

pub(super) async fn target_groups(session: &Session) -> Result<Vec<TargetGroup>, Failure> {
    let listing = Listing::new(Api::Network, Api::Network.form("DescribeTargetGroups"), "TargetGroups");
    listing.in_pages_of(PAGE_SIZE).read(session, target_group).await
}

pub(super) async fn listeners(session: &Session, arn: &str) -> Result<BTreeMap<u16, Listener>, Failure> {
    let form = Api::Network.form("DescribeListeners").with("LoadBalancerArn", arn);
    let listeners = Listing::new(Api::Network, form, "Listeners").read(session, listener).await?;
    Ok(listeners.into_iter().map(|listener| (listener.settings.port, listener)).collect())
}

pub(super) async fn targets(session: &Session, arn: &str) -> Result<BTreeMap<Target, Health>, Failure> {
    let form = Api::Network.form("DescribeTargetHealth").with("TargetGroupArn", arn);
    let targets = Listing::new(Api::Network, form, "TargetHealthDescriptions").read(session, target).await?;
    Ok(targets.into_iter().flatten().collect())
}

/// `parameter` names the ARN in the call.
pub(super) async fn attributes(
    session: &Session,
    action: &'static str,
    parameter: &str,
    arn: &str,
) -> Result<Attributes, Failure> {
    let form = Api::Network.form(action).with(parameter, arn);
    let read = |xml: &mut Xml| {
        xml.child("Attributes", |xml| pairs(xml, ["Key", "Value"]))?.ok_or(Malformed::Lacks("attributes"))
    };
    session.call(Api::Network, &form, read).await
}

fn balancer(xml: &mut Xml) -> Parsed<Network> {
    xml.record(|network: &mut Network, xml, name| {
        match name {
            "LoadBalancerName" => network.name = xml.text()?,
            "LoadBalancerArn" => network.arn = xml.text()?,
            "DNSName" => network.dns_name = xml.text()?,
            "Scheme" => network.is_internal = xml.text()? == "internal",
            "State" => [network.state] = xml.fields(["Code"])?,
            "AvailabilityZones" => network.placements = xml.list(placement)?,
            "SecurityGroups" => network.groups = xml.list(Xml::text)?,
            _ => {}
        }
        Ok(())
    })
}

fn placement(xml: &mut Xml) -> Parsed<Placement> {
    xml.record(|placement: &mut Placement, xml, name| {
        match name {
            "SubnetId" => placement.subnet = xml.text()?,
            "LoadBalancerAddresses" => {
                let addresses = xml.list(|xml| xml.fields(["AllocationId", "PrivateIPv4Address"]))?;
                let [allocation, private_address] = addresses.into_iter().next().unwrap_or_default();
                placement.allocation = non_empty(allocation);
                placement.private_address = non_empty(private_address);
            }
            _ => {}
        }
        Ok(())
    })
}

fn target_group(xml: &mut Xml) -> Parsed<TargetGroup> {
    xml.record(|group: &mut TargetGroup, xml, name| {
        match name {
            "TargetGroupName" => group.name = xml.text()?,
            "TargetGroupArn" => group.arn = xml.text()?,
            "Port" => group.shape.port = number(xml)?,
            "Protocol" => group.shape.protocol = xml.text()?,
            "TargetType" => group.shape.target_type = xml.text()?,
            "HealthCheckProtocol" => group.shape.check_protocol = xml.text()?,
            "HealthCheckIntervalSeconds" => group.shape.check_interval = number(xml)?,
            "HealthCheckPort" => group.check.port = xml.text()?,
            "HealthCheckPath" => group.check.path = non_empty(xml.text()?),
            "HealthCheckTimeoutSeconds" => group.check.timeout = xml.text()?.parse().ok(),
            "HealthyThresholdCount" => group.check.healthy_threshold = number(xml)?,
            "UnhealthyThresholdCount" => group.check.unhealthy_threshold = number(xml)?,
            "LoadBalancerArns" => group.balancers = xml.list(Xml::text)?.into_iter().collect(),
            _ => {}
        }
        Ok(())
    })
}

fn listener(xml: &mut Xml) -> Parsed<Listener> {
    xml.record(|Listener { arn, settings }: &mut Listener, xml, name| {
        match name {
            "ListenerArn" => *arn = xml.text()?,
            "Port" => settings.port = number(xml)?,
            "Protocol" => settings.protocol = xml.text()?,
            "SslPolicy" => settings.tls_policy = non_empty(xml.text()?),
            "Certificates" => settings.certificate = each(xml, "CertificateArn")?.into_iter().next(),
            "DefaultActions" => settings.target_group = each(xml, "TargetGroupArn")?.pop().unwrap_or_default(),
            _ => {}
        }
        Ok(())
    })
}

/// `None` for one that is draining.
fn target(xml: &mut Xml) -> Parsed<Option<(Target, Health)>> {
    let ([id, port], [state]) = xml.record(|(target, health): &mut ([String; 2], [String; 1]), xml, name| {
        match name {
            "Target" => *target = xml.fields(["Id", "Port"])?,
            "TargetHealth" => *health = xml.fields(["State"])?,
            _ => {}
        }
        Ok(())
    })?;
    let health = if state == "healthy" { Health::Healthy } else { Health::Unproven };
    let target = Target { id: id.into(), port: port.parse().unwrap_or_default() };
    Ok((state != "draining").then_some((target, health)))
}
