//! Reading the running kernel. It needs no privileges, and no packet leaves the host.

use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::time::Duration;

use futures::StreamExt;
use ipnet::IpNet;
use mooring_core::Family;
use rtnetlink::Handle;
use rtnetlink::packet_core::{NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use rtnetlink::packet_route::address::{AddressAttribute, AddressHeaderFlags, AddressMessage, AddressScope};
use rtnetlink::packet_route::link::{LinkAttribute, LinkFlags, LinkInfo, LinkMessage};
use rtnetlink::packet_route::route::{RouteAddress, RouteAttribute, RouteHeader, RouteMessage, RouteType};
use rtnetlink::packet_route::{AddressFamily, RouteNetlinkMessage as Message};

use crate::facts::{Host, Link, LinkAddress, Lookup, Route, Toward, address_state, everywhere};

const ATTEMPTS: u32 = 10;
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot read the host's interfaces through netlink: {0}. \
     Fix: run this on the host itself, with AF_NETLINK sockets allowed"
)]
pub struct NetlinkError(io::Error);

impl Host {
    /// Reads the present network namespace, and asks the kernel for its route to `toward`.
    pub async fn read(toward: Option<IpAddr>) -> Result<Self, NetlinkError> {
        let (connection, handle, _) = rtnetlink::new_connection().map_err(NetlinkError)?;
        let attempts = async {
            for _ in 1..ATTEMPTS {
                match read_once(&handle, toward).await {
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    result => return result,
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            read_once(&handle, toward).await
        };
        let result = tokio::select! {
            result = attempts => result,
            () = connection => Err(ErrorKind::ConnectionAborted.into()),
            () = tokio::time::sleep(TIMEOUT) => Err(ErrorKind::TimedOut.into()),
        };
        result.map_err(NetlinkError)
    }
}

async fn read_once(handle: &Handle, toward: Option<IpAddr>) -> io::Result<Host> {
    let (mut links, mut addresses, mut routes) = (Vec::new(), Vec::new(), Vec::new());
    // A routing daemon may have filled the table with the whole internet.
    let matters =
        |route: &Route| route.destination.prefix_len() == 0 || toward.is_some_and(|ip| route.destination.contains(&ip));
    let dumps = [
        Message::GetLink(LinkMessage::default()),
        Message::GetAddress(AddressMessage::default()),
        Message::GetRoute(RouteMessage::default()),
    ];
    for dump in dumps {
        let keep = |message| match message {
            Message::NewLink(message) => links.push(link(message)),
            Message::NewAddress(message) => addresses.extend(address(&message)),
            Message::NewRoute(message) if message.header.table == RouteHeader::RT_TABLE_MAIN => {
                routes.extend(next_hops(&message).into_iter().filter(matters));
            }
            _ => {}
        };
        request(handle, dump, NLM_F_DUMP, keep).await?;
    }
    links.sort_by_key(|link| link.index);
    for (index, address) in addresses {
        match links.binary_search_by_key(&index, |link| link.index) {
            Ok(position) => links[position].addresses.push(address),
            // Choosing without it could pick the wrong address for good.
            Err(_) if address.global => {
                let problem = format!("interface {index}, which has {}, could not be read", address.net);
                return Err(io::Error::new(ErrorKind::Interrupted, problem));
            }
            Err(_) => {}
        }
    }
    let toward = match toward {
        Some(ip) => Some(Toward { ip, answer: look_up(handle, ip).await? }),
        None => None,
    };
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned();
    Ok(Host { name, links, routes, toward })
}

async fn request(handle: &Handle, message: Message, flags: u16, mut keep: impl FnMut(Message)) -> io::Result<()> {
    let mut message = NetlinkMessage::from(message);
    message.header.flags = NLM_F_REQUEST | flags;
    let mut replies = handle.clone().request(message).map_err(io::Error::other)?;
    let mut interrupted = false;
    while let Some(reply) = replies.next().await {
        interrupted |= reply.header.flags & NLM_F_DUMP_INTR != 0;
        match reply.payload {
            NetlinkPayload::InnerMessage(message) => keep(message),
            NetlinkPayload::Error(error) if error.code.is_some() => return Err(error.to_io()),
            _ => {}
        }
    }
    if interrupted { Err(io::Error::new(ErrorKind::Interrupted, "they kept changing")) } else { Ok(()) }
}

/// As `ip route get` does, so that routing rules and other tables count.
async fn look_up(handle: &Handle, ip: IpAddr) -> io::Result<Lookup> {
    let mut query = RouteMessage::default();
    let (family, destination) = match ip {
        IpAddr::V4(ip) => (AddressFamily::Inet, RouteAddress::Inet(ip)),
        IpAddr::V6(ip) => (AddressFamily::Inet6, RouteAddress::Inet6(ip)),
    };
    query.header.address_family = family;
    query.header.destination_prefix_length = IpNet::from(ip).prefix_len();
    query.attributes.push(RouteAttribute::Destination(destination));
    let mut answer = Lookup::Unreachable;
    let keep = |message| match message {
        Message::NewRoute(route) if route.header.kind == RouteType::Local => answer = Lookup::Local,
        Message::NewRoute(route) => answer = next_hops(&route).pop().map_or(Lookup::Unreachable, Lookup::Via),
        _ => {}
    };
    match request(handle, Message::GetRoute(query), 0, keep).await {
        // Each kind of missing, unreachable, prohibited or blackhole route has an error number of its own.
        Err(error) if error.raw_os_error().is_some() => Ok(Lookup::Unreachable),
        result => result.map(|()| answer),
    }
}

fn link(message: LinkMessage) -> Link {
    let flags = message.header.flags;
    let mut link = Link {
        index: message.header.index,
        loopback: flags.contains(LinkFlags::Loopback),
        running: flags.contains(LinkFlags::Up | LinkFlags::LowerUp),
        ..Link::default()
    };
    let mut parent_is_elsewhere = false;
    for attribute in message.attributes {
        match attribute {
            LinkAttribute::IfName(name) => link.name = name,
            LinkAttribute::IfAlias(alias) => link.alias = alias,
            LinkAttribute::Address(bytes) => {
                link.mac = bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":");
            }
            LinkAttribute::Controller(index) => link.controller = Some(index),
            LinkAttribute::Link(index) => link.parent = Some(index),
            LinkAttribute::LinkNetNsId(_) => parent_is_elsewhere = true,
            LinkAttribute::LinkInfo(infos) => {
                link.kind = infos.iter().find_map(|info| match info {
                    LinkInfo::Kind(kind) => Some(kind.to_string()),
                    _ => None,
                });
            }
            _ => {}
        }
    }
    link.parent = link.parent.filter(|&parent| !parent_is_elsewhere && parent != link.index);
    link
}

fn address(message: &AddressMessage) -> Option<(u32, LinkAddress)> {
    let (mut local, mut address) = (None, None);
    for attribute in &message.attributes {
        match attribute {
            AddressAttribute::Local(ip) => local = Some(*ip),
            AddressAttribute::Address(ip) => address = Some(*ip),
            _ => {}
        }
    }
    // On a point-to-point link, `address` is the far end.
    let ip = local.or(address)?;
    let header = &message.header;
    let has = |flags| header.flags.intersects(flags);
    let address = LinkAddress {
        net: IpNet::new(ip, header.prefix_len).ok()?,
        global: matches!(header.scope, AddressScope::Universe | AddressScope::Site),
        dynamic: !has(AddressHeaderFlags::Permanent),
        secondary: has(if ip.is_ipv4() { AddressHeaderFlags::Secondary } else { AddressHeaderFlags::Nodad }),
        state: address_state(
            has(AddressHeaderFlags::Tentative | AddressHeaderFlags::Dadfailed),
            // IPv6 reuses this bit.
            ip.is_ipv6() && has(AddressHeaderFlags::Secondary),
            has(AddressHeaderFlags::Deprecated),
        ),
    };
    Some((header.index, address))
}

fn next_hops(message: &RouteMessage) -> Vec<Route> {
    let header = &message.header;
    let family = match header.address_family {
        AddressFamily::Inet => Family::V4,
        AddressFamily::Inet6 => Family::V6,
        _ => return Vec::new(),
    };
    let blank = Route { destination: everywhere(family), metric: 0, link: None, gateway: None, source: None };
    let route = with_attributes(blank, &message.attributes, header);
    if header.kind != RouteType::Unicast {
        return vec![Route { link: None, ..route }];
    }
    let hops = message.attributes.iter().find_map(|attribute| match attribute {
        RouteAttribute::MultiPath(hops) => Some(hops),
        _ => None,
    });
    match hops {
        Some(hops) => hops
            .iter()
            .map(|hop| with_attributes(Route { link: Some(hop.interface_index), ..route }, &hop.attributes, header))
            .collect(),
        None => vec![route],
    }
}

fn with_attributes(mut route: Route, attributes: &[RouteAttribute], header: &RouteHeader) -> Route {
    let ip = |address: &RouteAddress| match address {
        RouteAddress::Inet(ip) => Some(IpAddr::V4(*ip)),
        RouteAddress::Inet6(ip) => Some(IpAddr::V6(*ip)),
        _ => None,
    };
    for attribute in attributes {
        match attribute {
            RouteAttribute::Destination(address) => {
                let range = ip(address).and_then(|ip| IpNet::new(ip, header.destination_prefix_length).ok());
                route.destination = range.unwrap_or(route.destination);
            }
            RouteAttribute::Priority(metric) => route.metric = *metric,
            RouteAttribute::Oif(index) => route.link = Some(*index),
            RouteAttribute::Gateway(address) => route.gateway = ip(address),
            RouteAttribute::PrefSource(address) => route.source = ip(address),
            _ => {}
        }
    }
    route
}
