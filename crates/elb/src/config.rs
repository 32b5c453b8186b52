//! The keys of `[Global]` that shape load balancers.

use mooring_aws::api::{ConfiguredCluster, is_id};
use mooring_input::gcfg::{self, Entry};
use mooring_input::{Diagnostic, unquote};

const KUBE_PROXY_HEALTH_PORT: u16 = 10256;
pub(crate) const HEALTH_PATH: &str = "/healthz";

#[derive(Clone, Debug, Default)]
pub(crate) struct Config {
    pub cluster: ConfiguredCluster,
    /// Used if the VPC has no subnet that the cluster may use.
    pub fallback_subnet: Option<String>,
    /// Used for every classic load balancer, in place of a group of its own.
    pub classic_group: Option<String>,
    pub leaves_node_groups_alone: bool,
    pub manages_network_groups: bool,
    /// With it, a Service of the `Cluster` traffic policy checks kube-proxy and not its own node port.
    pub shared_probe: Option<Probe>,
}

#[derive(Clone, Debug)]
pub(crate) struct Probe {
    pub port: u16,
    pub path: String,
}

impl Config {
    pub fn read(file: &gcfg::Config, cluster: ConfiguredCluster) -> Result<Self, Diagnostic> {
        let get = |key| file.section("Global")?.get(key);
        let probe = Probe {
            port: port(get("ClusterServiceSharedLoadBalancerHealthProbePort"))?.unwrap_or(KUBE_PROXY_HEALTH_PORT),
            path: path(get("ClusterServiceSharedLoadBalancerHealthProbePath"))?.unwrap_or(HEALTH_PATH.to_owned()),
        };
        let probe_mode = one_of(get("ClusterServiceLoadBalancerHealthProbeMode"), &["ServiceNodePort", "Shared"])?;
        Ok(Self {
            cluster,
            fallback_subnet: id(get("SubnetID"), "subnet-")?,
            classic_group: id(get("ElbSecurityGroup"), "sg-")?,
            leaves_node_groups_alone: get("DisableSecurityGroupIngress").map(Entry::bool).transpose()? == Some(true),
            manages_network_groups: one_of(get("NLBSecurityGroupMode"), &["Managed"])?.is_some(),
            shared_probe: (probe_mode == Some("Shared")).then_some(probe),
        })
    }
}

/// Gives `None` for a key that is absent or empty. A value that `parse` refuses is an error, whose fix is `fix`.
fn parsed<T>(entry: Option<&Entry>, fix: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Diagnostic> {
    let Some(entry) = entry else { return Ok(None) };
    let text = unquote(entry.text()?);
    if text.is_empty() {
        return Ok(None);
    }
    parse(text).map(Some).ok_or_else(|| entry.error(format!("the value of {} is not valid", entry.key), fix))
}

fn one_of(entry: Option<&Entry>, choices: &[&'static str]) -> Result<Option<&'static str>, Diagnostic> {
    let fix = format!("write {}, or remove the key", choices.join(" or "));
    parsed(entry, &fix, |text| choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(text)))
}

fn id(entry: Option<&Entry>, prefix: &str) -> Result<Option<String>, Diagnostic> {
    let fix = format!("write one id, such as {prefix}0a1b2c3d4e5f60718");
    parsed(entry, &fix, |text| Some(text.to_ascii_lowercase()).filter(|id| is_id(id, prefix)))
}

/// 0 stands for the default, as it does in the stock controller.
fn port(entry: Option<&Entry>) -> Result<Option<u16>, Diagnostic> {
    let port = parsed(entry, "write a port from 1 to 65535", |text| text.parse::<u16>().ok())?;
    Ok(port.filter(|&port| port != 0))
}

fn path(entry: Option<&Entry>) -> Result<Option<String>, Diagnostic> {
    parsed(entry, "write a path such as /healthz", |text| is_health_path(text).then(|| text.to_owned()))
}

pub(crate) fn is_health_path(text: &str) -> bool {
    text.starts_with('/') && text.len() <= 1000 && text.bytes().all(|b| b.is_ascii_graphic())
}

#[cfg(test)]
mod tests {
    use mooring_input::Source;

    use super::*;

    fn read(keys: &str) -> Result<Config, Diagnostic> {
        let file = gcfg::Config::parse(&Source::new("cloud.conf", format!("\u{feff}[global]\r\n{keys}\r\n")))?;
        Config::read(&file, ConfiguredCluster::default())
    }

    #[test]
    fn keys_and_values_are_read_in_any_letter_case() {
        let config = read(
            "elbsecuritygroup = \"SG-1\"\r\nDisableSecurityGroupIngress\r\nnlbsecuritygroupmode = managed\r\n\
             ClusterServiceLoadBalancerHealthProbeMode = SHARED\r\nClusterServiceSharedLoadBalancerHealthProbePort = 0",
        )
        .unwrap();
        assert_eq!(config.classic_group.as_deref(), Some("sg-1"));
        assert!(config.leaves_node_groups_alone && config.manages_network_groups);
        let probe = config.shared_probe.unwrap();
        assert_eq!((probe.port, &*probe.path), (10256, "/healthz"));
    }

    #[test]
    fn a_bad_value_gives_its_line_and_a_fix() {
        for line in [
            "NLBSecurityGroupMode = Unmanaged",
            "ClusterServiceLoadBalancerHealthProbeMode = Share",
            "ClusterServiceSharedLoadBalancerHealthProbePort = 70000",
            "ClusterServiceSharedLoadBalancerHealthProbePath = healthz",
            "ElbSecurityGroup = sg-1,sg-2",
            "SubnetID = private",
            "DisableSecurityGroupIngress = perhaps",
        ] {
            let error = read(line).unwrap_err();
            assert!(error.line() == Some(2) && error.to_string().contains("Fix: "), "{line}: {error}");
        }
    }
}
