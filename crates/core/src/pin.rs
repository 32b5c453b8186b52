//! The pin: kubelet's `--node-ip`.

use std::net::IpAddr;

use crate::{Family, Refusal, parse_ip};

/// One address, or one of each family in either order. A lone `0.0.0.0` or `::` pins nothing, as for kubelet.
pub fn parse_pin(text: &str) -> Result<Vec<IpAddr>, Refusal> {
    let ips: Option<Vec<IpAddr>> = text.splitn(3, ',').map(parse_ip).collect();
    match ips.as_deref() {
        Some([ip]) if ip.is_unspecified() => Ok(Vec::new()),
        Some(&[ip]) => Ok(vec![ip]),
        Some(&[a, b]) if Family::of(a) != Family::of(b) && !a.is_unspecified() && !b.is_unspecified() => Ok(vec![a, b]),
        _ => Err(Refusal::MalformedPin { text: text.chars().take(100).collect() }),
    }
}
