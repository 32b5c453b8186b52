//! The cluster's API endpoint, which is often a VIP that sits on some Node's NIC.

use std::net::IpAddr;
use std::time::Duration;

use futures::Stream;
use k8s_openapi::api::core::v1::ConfigMap;
use mooring_input::Source;
use mooring_input::yaml::Node;

use crate::{ApiError, Cluster};

const CLUSTER_INFO: &str = "/api/v1/namespaces/kube-public/configmaps/cluster-info";
/// It is only a hint, so neither a slow API server nor slow DNS may hold up the first Nodes for long. But the first
/// choice of a primary sticks, so this outlasts any delay at which the Lease can still be held.
const FIRST_READ_TIMEOUT: Duration = Duration::from_secs(7);
const DNS_TIMEOUT: Duration = Duration::from_secs(1);
const PERIOD: Duration = Duration::from_secs(60);

impl Cluster {
    /// The addresses of the server in the `cluster-info` ConfigMap; none if the cluster has no such ConfigMap.
    pub async fn api_endpoints(&self) -> Result<Vec<IpAddr>, ApiError> {
        let info: ConfigMap = match self.get(CLUSTER_INFO).await {
            Err(error) if error.code() == Some(404) => return Ok(Vec::new()),
            reply => reply?,
        };
        let mut endpoints = Vec::new();
        for host in hosts_of(&info) {
            match host {
                url::Host::Ipv4(ip) => endpoints.push(ip.into()),
                url::Host::Ipv6(ip) => endpoints.push(ip.into()),
                url::Host::Domain(name) => endpoints.extend(resolve(name).await),
            }
        }
        Ok(endpoints)
    }
}

/// The same from a saved ConfigMap. `None` if it names a host, since files are read without any lookup.
pub fn in_saved_config_map(json: &str) -> Option<Vec<IpAddr>> {
    let address = |host| match host {
        url::Host::Ipv4(ip) => Some(IpAddr::from(ip)),
        url::Host::Ipv6(ip) => Some(ip.into()),
        url::Host::Domain(_) => None,
    };
    hosts_of(&serde_json::from_str(json).ok()?).into_iter().map(address).collect()
}

fn hosts_of(info: &ConfigMap) -> Vec<url::Host> {
    let kubeconfig = info.data.as_ref().and_then(|data| data.get("kubeconfig"));
    kubeconfig.map(|text| server_hosts(text)).unwrap_or_default()
}

/// Empty if DNS fails or is slow.
async fn resolve(name: String) -> Vec<IpAddr> {
    match tokio::time::timeout(DNS_TIMEOUT, tokio::net::lookup_host((name, 0))).await {
        Ok(Ok(sockets)) => sockets.map(|socket| socket.ip()).collect(),
        Ok(Err(_)) | Err(_) => Vec::new(),
    }
}

/// The endpoint's addresses at once, and again from time to time. A failed read keeps the last known ones.
pub fn follow(cluster: Cluster) -> impl Stream<Item = Vec<IpAddr>> {
    futures::stream::unfold((cluster, None), async |(cluster, known): (Cluster, Option<Vec<IpAddr>>)| {
        let endpoints = match known {
            None => first_read(&cluster).await.unwrap_or_default(),
            Some(known) => {
                tokio::time::sleep(PERIOD).await;
                read_hint(&cluster).await.unwrap_or(known)
            }
        };
        Some((endpoints.clone(), (cluster, Some(endpoints))))
    })
}

async fn first_read(cluster: &Cluster) -> Option<Vec<IpAddr>> {
    tokio::time::timeout(FIRST_READ_TIMEOUT, read_hint(cluster)).await.ok()?
}

async fn read_hint(cluster: &Cluster) -> Option<Vec<IpAddr>> {
    let read = cluster.api_endpoints().await;
    read.inspect_err(|error| tracing::debug!("The API endpoint is unknown, which only costs a hint: {error}")).ok()
}

fn server_hosts(kubeconfig: &str) -> Vec<url::Host> {
    fn child<'a>(node: &'a Node, key: &str) -> Option<&'a Node> {
        node.entries().ok()?.iter().find(|entry| &*entry.key == key).map(|entry| &entry.value)
    }
    let host = |item: &Node| {
        let server = child(child(item, "cluster")?, "server")?.text().ok()?;
        url::Url::parse(server).ok()?.host().map(|host| host.to_owned())
    };
    let Ok(root) = Node::parse(&Source::new("cluster-info", kubeconfig)) else { return Vec::new() };
    child(&root, "clusters").map_or(&[][..], Node::items).iter().filter_map(host).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_are_read_from_the_kubeconfig_and_junk_gives_none() {
        let kubeconfig =
            "clusters:\n- cluster: {server: 'https://10.40.0.5:6443'}\n- cluster:\n    server: https://[fd00::5]\n";
        let hosts: Vec<String> = server_hosts(kubeconfig).iter().map(ToString::to_string).collect();
        assert_eq!(hosts, ["10.40.0.5", "[fd00::5]"]);
        assert!(server_hosts("clusters: [").is_empty() && server_hosts("clusters: 7").is_empty());
    }
}
