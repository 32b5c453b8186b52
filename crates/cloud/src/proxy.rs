//! The proxy variables, with the meaning that Go gives them, since operators wrote them for the stock controller.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use mooring_input::Diagnostic;
use url::{Host, Url};

/// Which proxy, if any, a URL is reached through. It has no `Debug`, as a proxy's URL may hold a password.
#[derive(Clone, Default)]
pub struct ProxyRules {
    http: Option<Url>,
    https: Option<Url>,
    exemptions: Vec<Exemption>,
}

/// One entry of `NO_PROXY`.
#[derive(Clone)]
enum Exemption {
    Everything,
    Range(IpNet),
    Address { ip: IpAddr, port: Option<u16> },
    Domain { name: String, only_subdomains: bool, port: Option<u16> },
}

impl ProxyRules {
    /// Reads `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, or else their lower-case forms. `ALL_PROXY` means nothing.
    pub fn from_env(env: &BTreeMap<String, String>) -> Self {
        let variable = |name: &str| {
            let values = [name.to_owned(), name.to_lowercase()].map(|name| env.get(&name).map(|value| value.trim()));
            values.into_iter().flatten().find(|value| !value.is_empty())
        };
        let proxy = |name: &str| {
            let url = parse_proxy(variable(name)?);
            // Go passes over a value that it cannot read, so a deployment may have run with one for years.
            if url.is_none() {
                let problem = "it is not a proxy's URL, so no proxy is used";
                tracing::warn!("{}", Diagnostic::new(name, problem, "write it as http://HOST:PORT"));
            }
            url
        };
        let exemptions = variable("NO_PROXY").unwrap_or_default().split(',').filter_map(Exemption::parse).collect();
        Self { http: proxy("HTTP_PROXY"), https: proxy("HTTPS_PROXY"), exemptions }
    }

    /// The proxy for `url`, or `None` to connect directly. Loopback is never proxied.
    pub fn proxy_for(&self, url: &str) -> Option<Url> {
        let url = Url::parse(url).ok()?;
        let proxy = match url.scheme() {
            "https" => self.https.as_ref()?,
            "http" => self.http.as_ref()?,
            _ => return None,
        };
        let (host, port) = (url.host()?, url.port_or_known_default()?);
        let is_loopback = host == Host::Domain("localhost") || ip_of(&host).is_some_and(|ip| ip.is_loopback());
        let is_exempt = self.exemptions.iter().any(|exemption| exemption.covers(&host, port));
        (!is_loopback && !is_exempt).then(|| proxy.clone())
    }
}

/// A bare `host:port` is an HTTP proxy.
fn parse_proxy(text: &str) -> Option<Url> {
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
    url.ok().filter(|url| url.has_host() && matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h"))
}

fn ip_of(host: &Host<&str>) -> Option<IpAddr> {
    match *host {
        Host::Ipv4(ip) => Some(ip.into()),
        Host::Ipv6(ip) => Some(ip.to_canonical()),
        Host::Domain(_) => None,
    }
}

impl Exemption {
    fn parse(entry: &str) -> Option<Self> {
        let entry = entry.trim().to_lowercase();
        if entry == "*" {
            return Some(Self::Everything);
        }
        if let Ok(range) = entry.parse() {
            return Some(Self::Range(range));
        }
        if let Ok(ip) = entry.parse() {
            return Some(Self::Address { ip, port: None });
        }
        if let Ok(address) = entry.parse::<SocketAddr>() {
            return Some(Self::Address { ip: address.ip(), port: Some(address.port()) });
        }
        let (host, port) = match entry.rsplit_once(':') {
            Some((host, port)) => (host, Some(port.parse().ok()?)),
            None => (entry.as_str(), None),
        };
        let parent = host.strip_prefix("*.").or_else(|| host.strip_prefix('.'));
        // Parsing gives an international name the ASCII form that a URL's host has.
        let name = Host::parse(parent.unwrap_or(host)).ok()?.to_string();
        Some(Self::Domain { name, only_subdomains: parent.is_some(), port })
    }

    fn covers(&self, host: &Host<&str>, wanted_port: u16) -> bool {
        let fits_port = |port: &Option<u16>| port.is_none_or(|port| port == wanted_port);
        match self {
            Self::Everything => true,
            Self::Range(range) => ip_of(host).is_some_and(|ip| range.contains(&ip)),
            Self::Address { ip, port } => ip_of(host) == Some(*ip) && fits_port(port),
            Self::Domain { name, only_subdomains, port } => {
                let Host::Domain(host) = host else { return false };
                let is_subdomain = host.strip_suffix(name).is_some_and(|prefix| prefix.ends_with('.'));
                (is_subdomain || (host == name && !only_subdomains)) && fits_port(port)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy_for(env: &[(&str, &str)], url: &str) -> Option<String> {
        let env = env.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        ProxyRules::from_env(&env).proxy_for(url).map(String::from)
    }

    #[test]
    fn no_proxy_means_what_it_means_to_go() {
        for (no_proxy, url, is_direct) in [
            ("", "https://cloud.example.com", false),
            ("", "https://localhost:6443", true),
            ("", "https://127.0.0.9", true),
            ("", "https://[::1]:5000", true),
            ("*", "https://cloud.example.com", true),
            ("a.test, *", "https://192.0.2.1", true),
            ("example.com", "https://example.com", true),
            ("example.com", "https://cloud.example.com", true),
            ("example.com", "https://badexample.com", false),
            (".example.com", "https://example.com", false),
            (".example.com", "https://cloud.example.com", true),
            ("*.example.com", "https://example.com", false),
            (" *.EXAMPLE.com ,", "https://a.Cloud.example.com:5000/v3", true),
            ("cloud.example.com:5000", "https://cloud.example.com:5000", true),
            ("cloud.example.com:5000", "https://cloud.example.com", false),
            ("cloud.example.com:443", "https://cloud.example.com", true),
            ("bücher.example", "https://xn--bcher-kva.example", true),
            ("192.0.2.1", "https://192.0.2.1:6443", true),
            ("192.0.2.1:443", "https://192.0.2.1:6443", false),
            ("192.0.2.0/24", "https://192.0.2.200", true),
            ("192.0.2.0/24", "https://198.51.100.1", false),
            (".2.1", "https://192.0.2.1", false),
            ("2001:db8::/32", "https://[2001:db8::1]", true),
            ("2001:db8::1", "https://[2001:db8::1]:6443", true),
            ("[2001:db8::1]:6443", "https://[2001:db8::1]:6443", true),
            ("[2001:db8::1]:6443", "https://[2001:db8::1]", false),
        ] {
            let proxy = proxy_for(&[("HTTPS_PROXY", "proxy.test:3128"), ("NO_PROXY", no_proxy)], url);
            assert_eq!(proxy.as_deref(), (!is_direct).then_some("http://proxy.test:3128/"), "{no_proxy:?} {url}");
        }
    }

    #[test]
    fn each_scheme_has_its_own_variable_and_upper_case_leads() {
        let env = [("HTTP_PROXY", "http://a.test"), ("http_proxy", "http://b.test"), ("ALL_PROXY", "http://c.test")];
        assert_eq!(proxy_for(&env, "http://cloud.test").as_deref(), Some("http://a.test/"));
        assert_eq!(proxy_for(&env, "https://cloud.test"), None);
        let env = [("HTTPS_PROXY", ""), ("https_proxy", "socks5://b.test:1080")];
        assert_eq!(proxy_for(&env, "https://cloud.test").as_deref(), Some("socks5://b.test:1080"));
        assert_eq!(proxy_for(&[("HTTPS_PROXY", "http://[")], "https://cloud.test"), None);
    }
}
