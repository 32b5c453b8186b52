//! The value of `--cluster-cidr`.

use std::fmt;

use ipnet::IpNet;
use mooring_core::{Family, parse_range};
use mooring_input::{split_list, unquote};

/// The ranges from which Nodes get their pod ranges. A route is the cluster's only if it lies wholly inside one.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterRange(Vec<IpNet>);

impl ClusterRange {
    /// The error has its fix.
    pub fn parse(text: &str) -> Result<Self, String> {
        const FIX: &str = "write kube-controller-manager's value, such as 10.244.0.0/16 or 10.244.0.0/16,fd00:244::/56";
        let mut ranges: Vec<IpNet> = Vec::new();
        for item in split_list(unquote(text)) {
            let problem = match parse_range(item).filter(|_| item.contains('/')) {
                None => format!("{item:.60?} is not a CIDR"),
                Some(range) if range.prefix_len() == 0 => format!("{range} would claim the default route"),
                Some(range) if ranges.iter().any(|other| Family::of(other.addr()) == Family::of(range.addr())) => {
                    format!("it has two {} ranges", Family::of(range.addr()))
                }
                Some(range) => {
                    ranges.push(range.trunc());
                    continue;
                }
            };
            return Err(format!("{problem}. Fix: {FIX}"));
        }
        if ranges.is_empty() { Err(format!("it is empty. Fix: {FIX}")) } else { Ok(Self(ranges)) }
    }

    pub(super) fn contains(&self, destination: IpNet) -> bool {
        self.0.iter().any(|range| range.contains(&destination))
    }
}

impl fmt::Display for ClusterRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(IpNet::to_string).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_range_of_each_family_is_read_however_it_is_typed() {
        for text in
            ["10.244.0.0/16,fd00:244::/56", " 10.244.7.1/16 , FD00:0244::/56,", "\"10.244.0.0/16,fd00:244::/56\""]
        {
            assert_eq!(ClusterRange::parse(text).unwrap().to_string(), "10.244.0.0/16,fd00:244::/56", "{text}");
        }
        for (text, problem) in [
            (",", "it is empty"),
            ("10.244.0.0", "is not a CIDR"),
            ("10.244.0.0/33", "is not a CIDR"),
            ("::/0", "default route"),
            ("10.244.0.0/16,10.245.0.0/16", "two IPv4 ranges"),
        ] {
            let error = ClusterRange::parse(text).unwrap_err();
            assert!(error.contains(problem) && error.contains("Fix: "), "{error}");
        }
    }
}
