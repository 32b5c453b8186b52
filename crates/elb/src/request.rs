//! From a write to the call that makes it.

mod classic;
mod fields;
mod group;
mod network;

use mooring_aws::api::{Api, Failure, Form, Malformed, Parsed, Session, Xml};

use crate::change::{ClassicWrite, GroupWrite, Made, NetworkWrite, Write};

pub(crate) fn form(write: &Write, balancer: &str) -> (Api, Form) {
    match write {
        Write::Group(write) => (Api::Ec2, group::form(write)),
        Write::Classic(write) => (Api::Classic, classic::form(write, balancer)),
        Write::Network(write) => (Api::Network, network::form(write)),
    }
}

pub(crate) async fn send(session: &Session, write: &Write, balancer: &str) -> Result<Made, Failure> {
    let (api, form) = form(write, balancer);
    let read_reply: fn(&mut Xml) -> Parsed<Made> = match write {
        Write::Group(GroupWrite::Create { .. }) => |xml| made(xml, "groupId"),
        Write::Classic(ClassicWrite::Create { .. }) => |xml| made(xml, "DNSName"),
        Write::Network(NetworkWrite::Create { .. }) => |xml| first_made(xml, "LoadBalancers", "LoadBalancerArn"),
        Write::Network(NetworkWrite::CreateListener { .. }) => |xml| first_made(xml, "Listeners", "ListenerArn"),
        Write::Network(NetworkWrite::CreateTargetGroup { .. }) => {
            |xml| first_made(xml, "TargetGroups", "TargetGroupArn")
        }
        _ => return session.write(api, &form).await.map(|()| Made::default()),
    };
    session.call(api, &form, read_reply).await
}

fn made(xml: &mut Xml, id_field: &'static str) -> Parsed<Made> {
    let [id, dns_name] = xml.fields([id_field, "DNSName"])?;
    if id.is_empty() {
        return Err(Malformed::Lacks(id_field));
    }
    // A classic load balancer has no id but its DNS name.
    Ok(Made { dns_name: if id_field == "DNSName" { id.clone() } else { dns_name }, id })
}

fn first_made(xml: &mut Xml, list: &'static str, id_field: &'static str) -> Parsed<Made> {
    let items = xml.child(list, |xml| xml.list(|xml| made(xml, id_field)))?;
    items.into_iter().flatten().next().ok_or(Malformed::Lacks(list))
}
