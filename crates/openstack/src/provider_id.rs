use uuid::Uuid;
use uuid::fmt::Hyphenated;

/// A Node's `spec.providerID`, as `openstack:///ID` or `openstack://REGION/ID`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProviderId<'a> {
    pub region: Option<&'a str>,
    pub server: &'a str,
}

const SCHEME: &str = "openstack://";

impl<'a> ProviderId<'a> {
    /// Also reads the forms without a scheme, `/ID` and `REGION/ID`, as the stock controller does.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (region, server) = text.strip_prefix(SCHEME).unwrap_or(text).split_once('/')?;
        let in_id = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
        // `servers/detail` is Nova's listing, not a server.
        let is_id = (1..=64).contains(&server.len()) && server.bytes().all(in_id) && server != "detail";
        is_id.then_some(Self { region: Some(region).filter(|region| !region.is_empty()), server })
    }

    /// Whether the text is meant for OpenStack in this region, readable or not.
    pub(crate) fn is_of_region(text: &str, region: Option<&str>) -> bool {
        let has_scheme = text.starts_with(SCHEME);
        ProviderId::parse(text).map_or(has_scheme, |id| {
            // Other clouds have ids without a scheme too, and Nova would not find those.
            (has_scheme || parse_uuid(id.server).is_some()) && id.region.is_none_or(|own| Some(own) == region)
        })
    }
}

/// Only the form with hyphens, which is the one that Nova's ids have.
pub(crate) fn parse_uuid(text: &str) -> Option<Uuid> {
    text.parse().ok().map(Hyphenated::into_uuid)
}

impl std::fmt::Display for ProviderId<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{SCHEME}{}/{}", self.region.unwrap_or_default(), self.server)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn provider_ids_read_as_in_the_stock_controller() {
        for (text, written) in [
            ("openstack:///a-1", "openstack:///a-1"),
            ("openstack://Region One/a-1", "openstack://Region One/a-1"),
            ("/a-1", "openstack:///a-1"),
            ("east/a-1", "openstack://east/a-1"),
        ] {
            assert_eq!(ProviderId::parse(text).unwrap().to_string(), written);
        }
        for text in ["", "a-1", "openstack://a-1", "openstack:///", "openstack:///a/b", "openstack:///..", "aws:///i-1"]
        {
            assert_eq!(ProviderId::parse(text), None, "{text}");
        }
    }

    #[test]
    fn other_clouds_and_regions_are_not_ours() {
        let uuid = "ca81435b-40ac-4326-a378-59677362232f";
        for (text, ours) in [
            (format!("openstack:///{uuid}"), true),
            (format!("openstack://east/{uuid}"), true),
            (format!("openstack://{uuid}"), true),
            (format!("/{uuid}"), true),
            (format!("openstack://west/{uuid}"), false),
            (format!("vsphere://{uuid}"), false),
            ("/i-0123456789".to_owned(), false),
        ] {
            assert_eq!(ProviderId::is_of_region(&text, Some("east")), ours, "{text}");
        }
    }
}
