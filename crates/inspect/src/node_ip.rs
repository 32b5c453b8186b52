//! From one reading of a host to the value for kubelet's `--node-ip`, and whether waiting may bring a better one.

mod env_file;
mod question;
mod ranking;
mod value;
mod waiting;
mod warnings;

use std::net::IpAddr;

pub use env_file::EnvFile;
use mooring_core::{Decision, Machine};
pub use question::{HostNetwork, Question};
use ranking::Ranking;
pub use value::{Unmet, flag_value};

pub struct Choice {
    pub machine: Machine,
    pub decision: Decision,
    /// One address, or one of each family.
    pub result: Result<Vec<IpAddr>, Unmet>,
    pub warnings: Vec<String>,
    /// What `--wait` waits out: why there is no value, or why a better one may yet appear.
    pub awaited: Option<String>,
}

pub fn choose(question: &Question<'_>, host: &dyn HostNetwork) -> Choice {
    let ranking = Ranking::new(question, host);
    let result = value::of(&ranking);
    let (awaited, warnings) = match &result {
        Ok(ips) => {
            let awaited = waiting::reason_to_wait(&ranking, ips);
            let warnings = warnings::of(&ranking, ips, awaited.as_deref());
            (awaited, warnings)
        }
        Err(unmet) => (Some(unmet.problem.clone()), Vec::new()),
    };
    Choice { machine: ranking.machine, decision: ranking.decision, result, warnings, awaited }
}
