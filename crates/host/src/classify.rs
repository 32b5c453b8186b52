//! Which links connect the host to other machines, and which only serve what runs on it.

use crate::facts::{Host, Link};

/// How the names of devices start that container runtimes, CNIs, hypervisors and VIP managers make.
const WORKLOAD_PREFIXES: &[&str] = &[
    "antrea-",
    "azv",
    "br-int",
    "cali",
    "cbr",
    "cilium",
    "cni",
    "docker",
    "flannel",
    "fwbr",
    "fwln",
    "fwpr",
    "genev_sys",
    "gke",
    "idrac",
    "incusbr",
    "kube-",
    "lxc",
    "lxdbr",
    "nodelocaldns",
    "ovn",
    "ovs-system",
    "podman",
    "qbr",
    "qvb",
    "qvo",
    "tunl",
    "vboxnet",
    "ve-",
    "veth",
    "virbr",
    "vmnet",
    "vnet",
    "vrrp",
    "vxlan.calico",
    "vxlan-v6.calico",
    "vxlan_sys",
    "weave",
    "wg-v6.cali",
    "wireguard.cali",
];

/// Deeper than any real stack of bridge, VLAN and bond, and an end to loops in a saved file.
const MAX_DEPTH: u8 = 6;

impl Link {
    /// Whether its name gives it away as a device for containers, guests or a VIP.
    pub(crate) fn serves_workloads(&self) -> bool {
        // Docker's `br-` and the VPC CNI's `eni` are followed by a hash; `br-ex` and `eni1np1` are uplinks.
        let hashed = |prefix| {
            self.name.strip_prefix(prefix).is_some_and(|id| id.len() >= 11 && id.bytes().all(|b| b.is_ascii_hexdigit()))
        };
        WORKLOAD_PREFIXES.iter().any(|prefix| self.name.starts_with(prefix)) || hashed("br-") || hashed("eni")
    }

    fn is_hardware(&self) -> bool {
        self.kind.is_none() && !self.loopback && !self.serves_workloads()
    }
}

impl Host {
    /// Whether a link is a NIC, or is built on one.
    pub(crate) fn is_uplink(&self, link: &Link) -> bool {
        self.reaches_out(link, MAX_DEPTH)
    }

    fn reaches_out(&self, link: &Link, depth: u8) -> bool {
        let Some(depth) = depth.checked_sub(1) else { return false };
        let is_internal = |port: &Link| port.kind.as_deref() == Some("openvswitch");
        let holds_uplink = |bridge| self.ports(bridge).any(|port| !is_internal(port) && self.reaches_out(port, depth));
        let parent = link.parent.and_then(|index| self.link(index));
        match link.kind.as_deref() {
            _ if link.loopback => false,
            Some("bridge") => holds_uplink(link),
            _ if link.serves_workloads() => false,
            None | Some("bond" | "team" | "ipoib" | "dsa" | "ppp" | "hsr" | "wwan") => true,
            Some("vlan" | "macsec") => parent.is_none_or(|parent| self.reaches_out(parent, depth)),
            // Beside a parent that has an address, it is a VIP's virtual MAC or a shim for reaching containers.
            Some("macvlan" | "ipvlan") => {
                parent.is_none_or(|parent| !parent.has_global_address() && self.reaches_out(parent, depth))
            }
            // The kernel shows every port of every Open vSwitch bridge under one datapath device.
            Some("openvswitch") => self.links.iter().filter(|each| each.name == "ovs-system").any(holds_uplink),
            // The NIC of a host that is itself a container.
            Some("veth" | "netkit") => link.name.starts_with("eth") || !self.links.iter().any(Link::is_hardware),
            Some(_) => false,
        }
    }

    /// Whether it only carries another link's traffic, so that no address is to be expected on it.
    pub(crate) fn is_lower_layer(&self, link: &Link) -> bool {
        let stacked_on_it = |upper: &Link| upper.parent == Some(link.index) && link.parent != Some(upper.index);
        !link.has_global_address() && (link.controller.is_some() || self.links.iter().any(stacked_on_it))
    }
}
