//! The VPC's subnets and security groups.

use mooring_aws::api::{Api, Failure, Listing, Parsed, Session, Xml};
use mooring_core::parse_range;

use super::values::{each, number, pairs};
use crate::model::{Rule, SecurityGroup, Source, Subnet};

const TAG: [&str; 2] = ["key", "value"];

#[derive(Default)]
struct RouteTable {
    is_main: bool,
    subnets: Vec<String>,
    leads_to_internet: bool,
}

/// The rules of one protocol and range of ports.
#[derive(Default)]
struct Permission {
    protocol: String,
    from_port: Option<i32>,
    to_port: Option<i32>,
    /// Each with its description.
    sources: Vec<(Source, String)>,
}

fn in_vpc(action: &'static str, list: &'static str, vpc: &str) -> Listing {
    Listing::new(Api::Ec2, Api::Ec2.form(action).with("Filter.1.Name", "vpc-id").with("Filter.1.Value.1", vpc), list)
}

pub(super) async fn subnets(session: &Session, vpc: &str) -> Result<Vec<Subnet>, Failure> {
    let (mut subnets, tables) = tokio::try_join!(
        in_vpc("DescribeSubnets", "subnetSet", vpc).in_pages_of(1000).read(session, subnet),
        in_vpc("DescribeRouteTables", "routeTableSet", vpc).in_pages_of(100).read(session, route_table),
    )?;
    for subnet in &mut subnets {
        let own = tables.iter().find(|table| table.subnets.contains(&subnet.id));
        let table = own.or_else(|| tables.iter().find(|table| table.is_main));
        subnet.is_public = table.is_some_and(|table| table.leads_to_internet);
    }
    Ok(subnets)
}

pub(super) async fn security_groups(session: &Session, vpc: &str) -> Result<Vec<SecurityGroup>, Failure> {
    in_vpc("DescribeSecurityGroups", "securityGroupInfo", vpc).in_pages_of(500).read(session, security_group).await
}

fn subnet(xml: &mut Xml) -> Parsed<Subnet> {
    xml.record(|subnet: &mut Subnet, xml, name| {
        match name {
            "subnetId" => subnet.id = xml.text()?,
            "availabilityZone" => subnet.zone = xml.text()?,
            "cidrBlock" => subnet.range = parse_range(&xml.text()?),
            "availableIpAddressCount" => subnet.free_addresses = number(xml)?,
            "tagSet" => subnet.tags = pairs(xml, TAG)?,
            _ => {}
        }
        Ok(())
    })
}

fn route_table(xml: &mut Xml) -> Parsed<RouteTable> {
    xml.record(|table: &mut RouteTable, xml, name| {
        match name {
            "routeSet" => table.leads_to_internet = each(xml, "gatewayId")?.iter().any(|id| id.starts_with("igw")),
            "associationSet" => {
                for [subnet, main] in xml.list(|xml| xml.fields(["subnetId", "main"]))? {
                    table.is_main |= main == "true";
                    table.subnets.push(subnet);
                }
            }
            _ => {}
        }
        Ok(())
    })
}

fn security_group(xml: &mut Xml) -> Parsed<SecurityGroup> {
    xml.record(|group: &mut SecurityGroup, xml, name| {
        match name {
            "groupId" => group.id = xml.text()?,
            "groupName" => group.name = xml.text()?,
            "groupDescription" => group.description = xml.text()?,
            "tagSet" => group.tags = pairs(xml, TAG)?,
            "ipPermissions" => {
                for Permission { protocol, from_port, to_port, sources } in xml.list(permission)? {
                    for (source, description) in sources {
                        group.rules.insert(Rule::new(&protocol, from_port.zip(to_port), source), description);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    })
}

fn permission(xml: &mut Xml) -> Parsed<Permission> {
    let range = |text: &str| parse_range(text).map(Source::Range);
    xml.record(|permission: &mut Permission, xml, name| {
        let mut add = |xml: &mut Xml, field, source: fn(&str) -> Option<Source>| {
            for [text, description] in xml.list(|xml| xml.fields([field, "description"]))? {
                permission.sources.extend(source(&text).map(|source| (source, description)));
            }
            Ok(())
        };
        match name {
            "ipRanges" => add(xml, "cidrIp", range)?,
            "ipv6Ranges" => add(xml, "cidrIpv6", range)?,
            "groups" => add(xml, "groupId", |id| Some(Source::Group(id.into())))?,
            "prefixListIds" => add(xml, "prefixListId", |id| Some(Source::PrefixList(id.into())))?,
            "ipProtocol" => permission.protocol = xml.text()?,
            "fromPort" => permission.from_port = xml.text()?.parse().ok(),
            "toPort" => permission.to_port = xml.text()?.parse().ok(),
            _ => {}
        }
        Ok(())
    })
}
