//! The clients that may connect to a load balancer.

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use mooring_cloud::load_balancer::{Notice, Service};
use mooring_core::{Family, parse_range};

/// A Service's source ranges: without host bits, sorted, and each once. The default allows every client.
#[derive(Clone, Debug, Default)]
pub struct SourceRanges(Vec<IpNet>);

impl SourceRanges {
    /// One bad range refuses them all, since a guess could let the wrong clients in or shut the right ones out.
    pub fn of(service: &Service) -> Result<Self, Notice> {
        let mut ranges = Vec::new();
        for text in &service.source_ranges {
            let Some(range) = parse_range(text) else {
                let problem = format!("The source range {text:?} is not a CIDR");
                return Err(Notice::failure(problem, "write it as 192.0.2.0/24"));
            };
            ranges.push(range.trunc());
        }
        ranges.sort_unstable();
        ranges.dedup();
        Ok(Self(ranges))
    }

    /// Whether the Service names any range.
    pub fn are_set(&self) -> bool {
        !self.0.is_empty()
    }

    /// The ranges for a load balancer of this family. The list is never empty, which a cloud may take to mean every
    /// client.
    pub fn for_family(&self, family: Family) -> Result<Vec<IpNet>, Notice> {
        let everyone = [Ipv4Net::default().into(), Ipv6Net::default().into()];
        let mut ranges = if self.are_set() { self.0.clone() } else { everyone.to_vec() };
        ranges.retain(|range| Family::of(range.addr()) == family);
        if ranges.is_empty() {
            let problem = format!("The load balancer is {family}, and no source range is");
            return Err(Notice::failure(problem, "add one that is"));
        }
        Ok(ranges)
    }
}
