//! What is run, and what comes of it.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Cloud {
    Aws,
    Openstack,
    Vsphere,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Runner {
    /// No controller: two patches a Node, as fast as the API server takes them.
    Limit,
    Mooring(Cloud),
    PeerTuned,
    PeerDefaults,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Case {
    /// Machines in the same account that are no Nodes.
    pub others: usize,
    pub nodes: usize,
    pub runner: Runner,
}

pub type Results = BTreeMap<Case, Measured>;

#[derive(Default)]
pub struct Measured {
    /// One for each round.
    pub cold: Vec<Cold>,
    pub steady: Option<Steady>,
}

/// From the start of the process until every Node is initialised.
#[derive(Default)]
pub struct Cold {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
    pub cloud_calls: usize,
    pub node_writes: usize,
    pub api_server_cpu_seconds: f64,
}

/// After a restart on the initialised cluster.
pub struct Steady {
    pub calls_per_refresh: f64,
    /// `None` where a refresh cannot be told from the start of the process.
    pub cpu_ms_per_refresh: Option<f64>,
    /// The same for release 0.1.0, on the same cluster.
    pub first_release_cpu_ms: Option<f64>,
    /// Since the restart, before any Node joins.
    pub node_writes: usize,
    pub peak_mib: f64,
    pub join_ms: Vec<f64>,
}

impl Measured {
    pub fn median(&self, figure: impl Fn(&Cold) -> f64) -> f64 {
        quantile(self.cold.iter().map(figure), 0.5)
    }
}

/// It interpolates between the two nearest values, of which there must be at least one.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let position = share * (values.len() - 1) as f64;
    let (below, above) = (values[position.floor() as usize], values[position.ceil() as usize]);
    below + (above - below) * position.fract()
}

/// A whole number with commas.
pub fn grouped(number: usize) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// As many decimals as a benchmark's noise leaves meaningful.
pub fn rounded(figure: f64) -> String {
    let decimals = [100.0, 1.0].iter().filter(|&&bound| figure < bound).count();
    format!("{figure:.decimals$}")
}

impl fmt::Display for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Limit => "API server's limit",
            Self::Mooring(Cloud::Aws) => "Mooring, AWS",
            Self::Mooring(Cloud::Openstack) => "Mooring, OpenStack",
            Self::Mooring(Cloud::Vsphere) => "Mooring, vSphere",
            Self::PeerTuned => "Stock AWS, tuned",
            Self::PeerDefaults => "Stock AWS, defaults",
        })
    }
}

impl Case {
    pub fn size(&self) -> String {
        match self.others {
            0 => grouped(self.nodes),
            others => format!("{} among {}", grouped(self.nodes), grouped(self.nodes + others)),
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", self.runner, self.size())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_summarised_and_written() {
        assert_eq!([0.0, 0.5, 1.0].map(|share| quantile([9.0, 1.0, 2.0, 4.0], share)), [1.0, 3.0, 9.0]);
        assert_eq!(quantile([7.0], 0.9), 7.0);
        assert_eq!([999, 5000, 1_002_003].map(grouped), ["999", "5,000", "1,002,003"]);
        assert_eq!([0.256, 8.64, 149.4].map(rounded), ["0.26", "8.6", "149"]);
    }
}
