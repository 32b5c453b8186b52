//! Running the suites against other versions of Kubernetes.

use std::fmt;

use anyhow::{Result, ensure};
use mooring_lab::tools;
use tokio::process::Command;

/// The oldest that conda-forge has. The pinned one is its newest.
const OLDEST: &str = "1.17.2";

/// Tests of something that Kubernetes, or the lab's way to run it, has only from some version on.
pub struct TooNew {
    suite: &'static str,
    /// Part of their names. Empty for the whole suite.
    pub tests: &'static str,
    since_minor: u32,
    need: &'static str,
}

const fn since(since_minor: u32, suite: &'static str, tests: &'static str, need: &'static str) -> TooNew {
    TooNew { suite, tests, since_minor, need }
}

const CERTIFICATES: &str = "certificates.k8s.io/v1";
const DUAL_STACK: &str = "dual-stack";
const CLASS: &str = "loadBalancerClass";
const KUBELET: &str = "a kubelet without Docker";

const TOO_NEW: &[TooNew] = &[
    since(18, "elb", "takeover::", "managedFields"),
    since(18, "harness", "a_watch_streams", "a watch in the audit log before its first event"),
    since(18, "pace", "sheds_load", "--enable-priority-and-fairness"),
    since(19, "aws", "from_files::", CERTIFICATES),
    since(19, "openstack", "from_files::", CERTIFICATES),
    since(19, "tools", "access::", CERTIFICATES),
    since(19, "tools", "audit::", CERTIFICATES),
    since(19, "tools", "output_has_colour", CERTIFICATES),
    since(19, "vsphere", "what_govc_lists", CERTIFICATES),
    since(20, "production", "client_go_holder", "kube-controller-manager with only a Lease"),
    since(20, "production", "a_client_certificate_names", "the group system:monitoring"),
    since(21, "balancer", "", DUAL_STACK),
    since(21, "routes", "moto::", DUAL_STACK),
    since(21, "routes", "neutron::", DUAL_STACK),
    since(22, "elb", "moto::both_kinds", CLASS),
    since(22, "production", "only_a_stock_load_balancer", CLASS),
    since(24, "kubelet", "", KUBELET),
    since(24, "node_ip", "kubelet::", KUBELET),
    since(27, "install", "", "the chart's kubeVersion"),
    since(31, "install", "first_cluster::", "kubeadm's v1beta4"),
];

impl TooNew {
    pub fn is_whole_suite(&self) -> bool {
        self.tests.is_empty()
    }
}

impl fmt::Display for TooNew {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tests = if self.is_whole_suite() { "the suite" } else { self.tests };
        write!(f, "{tests} needs 1.{}: {}", self.since_minor, self.need)
    }
}

pub fn parse(text: &str) -> Result<String, &'static str> {
    let version = match text {
        "oldest" => OLDEST,
        "newest" => tools::pinned_kubernetes(),
        version => version.trim_start_matches('v'),
    };
    minor(version).map(|_| version.to_owned()).ok_or("write oldest, newest, or a version such as 1.29.4")
}

fn minor(version: &str) -> Option<u32> {
    match version.split('.').map(|part| part.parse().ok()).collect::<Option<Vec<u32>>>()?[..] {
        [1, minor] | [1, minor, _] => Some(minor),
        _ => None,
    }
}

/// `version` is `None` for the pinned one.
pub fn too_new(suite: &str, version: Option<&str>) -> Vec<&'static TooNew> {
    let minor = version.and_then(minor).unwrap_or(u32::MAX);
    TOO_NEW.iter().filter(|each| each.suite == suite && minor < each.since_minor).collect()
}

/// Runs this command again for each version, with that version in its environment.
pub async fn run_with_each(versions: &[String]) -> Result<()> {
    let (xtask, mut failed) = (std::env::current_exe()?, Vec::new());
    for version in versions {
        eprintln!("==== Kubernetes {version}");
        let mut again = Command::new(&xtask);
        again.args(std::env::args_os().skip(1)).env(tools::KUBERNETES_VERSION, version);
        // Each would put another API server in the place of this version's.
        again.env_remove("KUBEBUILDER_ASSETS").env_remove(mooring_lab::servers::Server::Kubernetes.variable());
        if !again.kill_on_drop(true).status().await?.success() {
            failed.push(version.as_str());
        }
    }
    ensure!(failed.is_empty(), "the suites failed on Kubernetes {}", failed.join(" and "));
    eprintln!("The suites passed on Kubernetes {}", versions.join(" and "));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_older_version_leaves_tests_out() {
        let left_out = |version| too_new("install", version).iter().any(|each| each.is_whole_suite());
        assert_eq!([Some(OLDEST), Some("1.26.9"), Some("1.27"), None].map(left_out), [true, true, false, false]);
        let pinned = Some(tools::pinned_kubernetes());
        assert!(TOO_NEW.iter().all(|each| too_new(each.suite, pinned).is_empty()));
    }

    #[test]
    fn a_version_is_a_name_or_numbers() {
        assert_eq!(["oldest", "v1.29.4"].map(parse), [Ok(OLDEST.to_owned()), Ok("1.29.4".to_owned())]);
        assert!(["", "latest", "1", "2.0", "1.29 etcd"].map(parse).iter().all(Result::is_err));
    }
}
