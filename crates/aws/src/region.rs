//! Region names, and the host names that follow from them.

/// A region prefix, its DNS suffix and its dual-stack DNS suffix. The first match counts.
const PARTITIONS: [(&str, &str, &str); 6] = [
    ("cn-", "amazonaws.com.cn", "api.amazonwebservices.com.cn"),
    ("eusc-", "amazonaws.eu", "api.amazonwebservices.eu"),
    ("us-iso-", "c2s.ic.gov", "api.aws.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov", "api.aws.scloud"),
    ("eu-isoe-", "cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"),
    ("us-isof-", "csp.hci.ic.gov", "api.aws.hci.ic.gov"),
];

/// Which of a service's hosts to use.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Variant {
    pub fips: bool,
    pub dual_stack: bool,
}

/// The words and the first number of a zone's name: `us-west-2-lax-1a` is in `us-west-2`.
pub(crate) fn of_zone(zone: &str) -> Option<&str> {
    let (words, rest) = zone.split_at(zone.find(|c: char| c.is_ascii_digit())?);
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_alphabetic());
    let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
    words.strip_suffix('-')?.split('-').all(is_word).then(|| &zone[..words.len() + digits])
}

/// The region in a host name that EC2 gave: `HOST.REGION.compute.internal`, or `HOST.ec2.internal` in us-east-1.
pub(crate) fn of_host_name(name: &str) -> Option<&str> {
    match name.split_once('.')?.1 {
        "ec2.internal" => Some("us-east-1"),
        domain => domain.strip_suffix(".compute.internal").filter(|&label| of_zone(label) == Some(label)),
    }
}

/// Checks a region as typed, since it becomes part of a host name. The error is the fix.
pub(crate) fn parse(text: &str) -> Result<String, String> {
    let text = mooring_input::unquote(text);
    if !(1..=63).contains(&text.len()) || !text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-') {
        return Err("write a region such as us-east-1".to_owned());
    }
    match of_zone(text) {
        Some(region) if region.len() == text.len() => Ok(text.to_ascii_lowercase()),
        Some(region) if region.len() + 1 == text.len() => Err(format!("that is a zone: write {region}")),
        // Clouds that offer EC2's API name their regions as they like.
        _ => Ok(text.to_owned()),
    }
}

/// Whether a zone's name shows that it lies outside `region`.
pub(crate) fn is_elsewhere(zone: &str, region: &str) -> bool {
    of_zone(zone).zip(of_zone(region)).is_some_and(|(theirs, ours)| !theirs.eq_ignore_ascii_case(ours))
}

/// Whether it is a Local Zone or a Wavelength Zone, whose names go on after the region's with a dash.
pub fn is_edge_zone(zone: &str) -> bool {
    of_zone(zone).is_some_and(|region| zone[region.len()..].starts_with('-'))
}

pub(crate) fn default_url(service: &str, region: &str, variant: Variant) -> String {
    let partition = PARTITIONS.iter().find(|(prefix, ..)| region.starts_with(prefix));
    let (_, plain, dual_stack) = partition.unwrap_or(&("", "amazonaws.com", "api.aws"));
    let suffix = if variant.dual_stack { dual_stack } else { plain };
    // GovCloud's ordinary hosts are its FIPS hosts.
    let is_fips_anyway = region.starts_with("us-gov-") && !variant.dual_stack;
    let fips = if variant.fips && !is_fips_anyway { "-fips" } else { "" };
    format!("https://{service}{fips}.{region}.{suffix}/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_zone_gives_its_region() {
        for (zone, region) in [
            ("us-east-1a", Some("us-east-1")),
            ("us-west-2-lax-1a", Some("us-west-2")),
            ("us-east-1-wl1-bos-wlz-1", Some("us-east-1")),
            ("us-gov-west-1b", Some("us-gov-west-1")),
            ("use1-az6", None),
            ("-1", None),
            ("zöne-1", None),
            ("", None),
        ] {
            assert_eq!(of_zone(zone), region, "{zone}");
        }
    }

    #[test]
    fn a_region_cannot_change_the_host() {
        assert_eq!(parse(" \"US-East-1\" ").unwrap(), "us-east-1");
        assert_eq!(parse("RegionOne").unwrap(), "RegionOne");
        assert_eq!(parse("us-east-1a").unwrap_err(), "that is a zone: write us-east-1");
        assert!(parse("example.org/").is_err() && parse("").is_err());
    }

    #[test]
    fn hosts_follow_the_partition() {
        for (region, fips, dual_stack, host) in [
            ("eu-west-1", false, false, "ec2.eu-west-1.amazonaws.com"),
            ("cn-north-1", false, false, "ec2.cn-north-1.amazonaws.com.cn"),
            ("us-gov-west-1", true, false, "ec2.us-gov-west-1.amazonaws.com"),
            ("us-isob-east-1", false, false, "ec2.us-isob-east-1.sc2s.sgov.gov"),
            ("us-east-1", true, false, "ec2-fips.us-east-1.amazonaws.com"),
            ("us-east-1", false, true, "ec2.us-east-1.api.aws"),
        ] {
            assert_eq!(default_url("ec2", region, Variant { fips, dual_stack }), format!("https://{host}/"));
        }
    }
}
