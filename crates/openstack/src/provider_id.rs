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
        let (region, server) = Self::after_scheme(text)?.split_once('/')?;
        let in_id = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
        // `servers/detail` is Nova's listing, not a server.
        let is_id = (1..=64).contains(&server.len()) && server.bytes().all(in_id) && server != "detail";
        is_id.then_some(Self { region: Some(region).filter(|region| !region.is_empty()), server })
    }

    /// `None` if the text has another provider's scheme.
    pub(crate) fn after_scheme(text: &str) -> Option<&str> {
        text.strip_prefix(SCHEME).or_else(|| (!text.contains("://")).then_some(text))
    }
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
}
