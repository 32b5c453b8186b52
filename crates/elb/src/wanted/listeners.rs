//! From a Service's ports to listeners.

use mooring_cloud::load_balancer::{Notice, Port, Protocol, Service};

use super::checks::NetworkCheck;
use super::reader::Reader;
use super::shapes::{NetworkPort, TargetType};
use crate::model::{ClassicListener, GroupShape};

const BACKEND_PROTOCOLS: [&str; 4] = ["tcp", "ssl", "http", "https"];
pub(super) const NEEDS_NETWORK_FIX: &str =
    "set the annotation service.beta.kubernetes.io/aws-load-balancer-type to nlb on a new Service";
const BACKEND_FIX: &str = "write tcp, ssl, http or https, in lower case";

/// Which ports end TLS, and with which certificate.
struct Tls<'a> {
    certificate: Option<&'a str>,
    /// Numbers or names. `None` stands for every port.
    ports: Option<Vec<&'a str>>,
}

impl<'a> Tls<'a> {
    fn read(service: &Service, reader: &mut Reader<'a>) -> Result<Self, Notice> {
        let is_arn =
            |text: &str| text.starts_with("arn:") && !text.contains(char::is_whitespace) && !text.contains(",arn:");
        let certificate =
            reader.parsed("ssl-cert", "the ARN of one certificate", |text| is_arn(text).then_some(text))?;
        let ports =
            reader.text("ssl-ports").filter(|&text| text != "*").map(|text| text.split(',').collect::<Vec<_>>());
        let is_missed = |item: &&str| item.trim() != *item && service.ports.iter().any(|port| names(port, item.trim()));
        if certificate.is_some() && ports.iter().flatten().any(is_missed) {
            reader.doubt("ssl-ports", "gives no TLS to a port with a space beside it", "remove the spaces");
        }
        Ok(Self { certificate, ports })
    }

    fn certificate_of(&self, port: &Port) -> Option<String> {
        let is_listed = self.ports.as_ref().is_none_or(|items| items.iter().any(|item| names(port, item)));
        self.certificate.filter(|_| is_listed && port.protocol == Protocol::Tcp).map(str::to_owned)
    }
}

fn names(port: &Port, item: &str) -> bool {
    port.name.as_deref() == Some(item) || item.parse() == Ok(port.port)
}

/// Each with its node port. One that has none is skipped.
fn usable_ports(service: &Service) -> Result<Vec<(&Port, u16)>, Notice> {
    if let Some(port) = service.ports.iter().find(|port| port.protocol == Protocol::Sctp) {
        return Err(Notice::failure(
            format!("The port {} is SCTP, which AWS's load balancers lack", port.port),
            "remove it",
        ));
    }
    Ok(service.ports.iter().filter_map(|port| Some((port, port.node_port?))).collect())
}

pub(super) fn classic(service: &Service, reader: &mut Reader<'_>) -> Result<Vec<ClassicListener>, Notice> {
    let tls = Tls::read(service, reader)?;
    let backend = reader.text("backend-protocol").unwrap_or("tcp");
    let mut listeners = Vec::new();
    for (port, node_port) in usable_ports(service)? {
        if port.protocol == Protocol::Udp {
            return Err(Notice::failure(
                format!("The port {} is UDP, which a classic load balancer lacks", port.port),
                NEEDS_NETWORK_FIX,
            ));
        }
        let certificate = tls.certificate_of(port);
        let (protocol, node_protocol) = match (certificate.is_some(), backend) {
            (true, "tcp") => ("SSL", "TCP"),
            (true, "ssl") => ("SSL", "SSL"),
            (true, "http") => ("HTTPS", "HTTP"),
            (true, "https") => ("HTTPS", "HTTPS"),
            (true, _) => return Err(reader.refusal("backend-protocol", "is not valid", BACKEND_FIX)),
            (false, "http") => ("HTTP", "HTTP"),
            (false, _) => ("TCP", "TCP"),
        };
        let (protocol, node_protocol) = (protocol.to_owned(), node_protocol.to_owned());
        listeners.push(ClassicListener { port: port.port, protocol, node_port, node_protocol, certificate });
    }
    doubt_backend(backend, reader);
    Ok(listeners)
}

pub(super) fn network(
    service: &Service,
    target_type: TargetType,
    check: &NetworkCheck,
    reader: &mut Reader<'_>,
) -> Result<Vec<NetworkPort>, Notice> {
    let tls = Tls::read(service, reader)?;
    let backend = reader.text("backend-protocol").unwrap_or("tcp");
    doubt_backend(backend, reader);
    let mut ports: Vec<NetworkPort> = Vec::new();
    for (port, node_port) in usable_ports(service)? {
        let certificate = tls.certificate_of(port);
        let (protocol, group_protocol) = match (certificate.is_some(), backend) {
            (true, "ssl") => ("TLS", "TLS"),
            (true, _) => ("TLS", "TCP"),
            (false, _) => (port.protocol.name(), port.protocol.name()),
        };
        let group = GroupShape {
            port: node_port,
            protocol: group_protocol.to_owned(),
            target_type: target_type.name().to_owned(),
            check_protocol: check.protocol.to_owned(),
            check_interval: check.interval,
        };
        let new = NetworkPort { port: port.port, protocol, certificate, group };
        match ports.iter_mut().find(|earlier| earlier.port == new.port) {
            Some(earlier) => join_tcp_and_udp(earlier, &new)?,
            None => ports.push(new),
        }
    }
    Ok(ports)
}

/// A port has one listener, which can take both protocols if they go to one node port.
fn join_tcp_and_udp(earlier: &mut NetworkPort, new: &NetworkPort) -> Result<(), Notice> {
    let problem = format!("The port {} is both TCP and UDP", new.port);
    if earlier.certificate.is_some() || new.certificate.is_some() {
        return Err(Notice::failure(
            format!("{problem}, and so cannot have TLS"),
            "leave it out of the annotation ssl-ports",
        ));
    }
    if earlier.group.port != new.group.port {
        return Err(Notice::failure(format!("{problem}, with two node ports"), "give both the same nodePort"));
    }
    earlier.protocol = "TCP_UDP";
    earlier.group.protocol = earlier.protocol.to_owned();
    Ok(())
}

fn doubt_backend(backend: &str, reader: &mut Reader<'_>) {
    if !BACKEND_PROTOCOLS.contains(&backend) && !backend.eq_ignore_ascii_case("tcp") {
        reader.doubt("backend-protocol", "is read as tcp", BACKEND_FIX);
    }
}
