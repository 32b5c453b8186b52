//! Route tables and instances, in the contract's terms.

use std::collections::BTreeMap;
use std::sync::Arc;

use mooring_cloud::Trouble;
use mooring_cloud::routes::{Filter, Host, Interface, InterfaceAddress, NextHop, Route, Standing, Table};
use mooring_core::{parse_ip, parse_range};

use crate::api::{Api, Cluster, Listing, Parsed, Session, Xml};
use crate::instance::{Eni, Instance};
use crate::translate::{carries_ip, slot};

/// A table of 1,000 routes in each family takes under 1 MB, and a page that is too large is asked for again in halves.
const TABLES_PER_PAGE: usize = 100;

#[derive(Default)]
struct TaggedTable {
    table: Table,
    tags: BTreeMap<String, String>,
}

pub(super) async fn table(session: &Session, id: &str) -> Result<Option<Table>, Trouble> {
    let tables = list(session, "route-table-id", id).await?;
    Ok(tables.into_iter().map(|tagged| tagged.table).find(|table| *table.id == *id))
}

pub(super) async fn tagged_tables(session: &Session, cluster: &Cluster) -> Result<Vec<Table>, Trouble> {
    let mut tables = list(session, "vpc-id", &cluster.vpc).await?;
    tables.retain(|table| cluster.has_tag_in(&table.tags));
    tables.sort_by(|a, b| a.table.id.cmp(&b.table.id));
    Ok(tables.into_iter().map(|tagged| tagged.table).collect())
}

async fn list(session: &Session, filter: &str, value: &str) -> Result<Vec<TaggedTable>, Trouble> {
    let form = Api::Ec2.form("DescribeRouteTables").with("Filter.1.Name", filter).with("Filter.1.Value.1", value);
    let listing = Listing::new(Api::Ec2, form, "routeTableSet").in_pages_of(TABLES_PER_PAGE);
    listing.read(session, tagged_table).await.map_err(|failure| failure.trouble)
}

fn tagged_table(xml: &mut Xml) -> Parsed<TaggedTable> {
    xml.record(|TaggedTable { table, tags }: &mut TaggedTable, xml, name| {
        match name {
            "routeTableId" => table.id = xml.text()?.into(),
            "vpcId" => table.networks = vec![xml.text()?.into()],
            "routeSet" => table.routes = xml.list(route)?.into_iter().flatten().collect(),
            "tagSet" => tags.extend(xml.list(|xml| xml.fields(["key", "value"]).map(<(_, _)>::from))?),
            _ => {}
        }
        Ok(())
    })
}

/// `None` for a route that stands in no route's way: one to a prefix list, or a propagated one, which ours would beat.
fn route(xml: &mut Xml) -> Parsed<Option<Route>> {
    let fields = xml.record(|fields: &mut BTreeMap<String, String>, xml, name| {
        fields.insert(name.to_owned(), xml.text()?);
        Ok(())
    })?;
    let field = |name: &str| fields.get(name).map(String::as_str).filter(|text| !text.is_empty());
    let destination = field("destinationCidrBlock").or(field("destinationIpv6CidrBlock")).and_then(parse_range);
    let Some(destination) = destination.filter(|_| field("origin") != Some("EnableVgwRoutePropagation")) else {
        return Ok(None);
    };
    let hop = match (field("networkInterfaceId"), field("instanceId")) {
        (Some(id), host) => NextHop::Interface { id: id.into(), host: host.map(Arc::from) },
        (None, Some(host)) => NextHop::Host(host.into()),
        (None, None) => {
            let ids = fields.keys().filter(|name| name.ends_with("Id") || name.ends_with("Arn"));
            NextHop::Other(ids.filter_map(|name| field(name)).next().unwrap_or("no instance").into())
        }
    };
    Ok(Some(Route { destination: destination.trunc(), hop, is_blackhole: field("state") == Some("blackhole") }))
}

/// A terminated instance has no interfaces.
pub(super) fn host(instance: &Instance, cluster: Option<&String>) -> Host {
    let id = instance.instance_id.as_str().into();
    if instance.is_terminated() {
        return Host { id, standing: Standing::Gone, ..Host::default() };
    }
    let mut enis: Vec<&Eni> = instance.network_interfaces.iter().filter(|eni| carries_ip(eni)).collect();
    enis.sort_by_key(|eni| slot(eni));
    let is_marked = cluster.is_some_and(|cluster| instance.clusters.contains(cluster));
    Host {
        id,
        standing: if is_marked { Standing::Marked } else { Standing::Unmarked },
        interfaces: enis.into_iter().map(|eni| interface(instance, eni)).collect(),
        has_one_interface: instance.network_interfaces.len() == 1,
    }
}

fn interface(instance: &Instance, eni: &Eni) -> Interface {
    let network: Arc<str> = eni.vpc_id.as_str().into();
    let secondary = eni.private_ip_addresses.iter().map(|private| &private.private_ip_address);
    let ipv6 = eni.ipv6_addresses.iter().map(|ipv6| &ipv6.ipv6_address);
    let ips = [&eni.private_ip_address].into_iter().chain(secondary).chain(ipv6).filter_map(|text| parse_ip(text));
    // The instance's flag is its first ENI's.
    let is_off = eni.is_check_off || (instance.is_check_off && slot(eni) == (0, 0));
    Interface {
        id: eni.network_interface_id.as_str().into(),
        addresses: ips.map(|ip| InterfaceAddress { ip, network: network.clone() }).collect(),
        filter: if is_off { Filter::Off } else { Filter::SourceDestinationCheck },
    }
}
