use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, StatusCode};
use mooring_cloud::{Trouble, TroubleKind};
use serde::Serialize;
use url::Url;

/// A type of service in the catalog, and the version that its paths start with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Service {
    pub(super) kind: &'static str,
    version: Version,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Version {
    AsInCatalog,
    Exactly(&'static str),
    None,
}

impl Service {
    pub const COMPUTE: Self = Self { kind: "compute", version: Version::AsInCatalog };
    pub const NETWORK: Self = Self::new("network", "v2.0");
    pub const LOAD_BALANCER: Self = Self::new("load-balancer", "v2.0");

    /// `version` replaces the one that the catalog's URL ends in, if it has one.
    pub const fn new(kind: &'static str, version: &'static str) -> Self {
        Self { kind, version: Version::Exactly(version) }
    }

    /// The same service above its versions, where it lists them.
    #[must_use]
    pub const fn root(self) -> Self {
        Self { version: Version::None, ..self }
    }
}

/// One request. Path segments and query values are escaped, so they may be anybody's text.
#[derive(Clone)]
pub struct Call {
    pub(super) name: &'static str,
    pub(super) method: Method,
    pub(super) service: Service,
    path: Vec<String>,
    query: Vec<(&'static str, String)>,
    headers: Vec<(&'static str, String)>,
    /// `Err` if the body could not be written as JSON.
    body: Result<Bytes, String>,
    microversion: Option<&'static str>,
}

impl Call {
    /// `name` labels the call in errors and metrics, as in `list_ports`. `path` starts after the service's version.
    pub fn new(name: &'static str, method: Method, service: Service, path: &[&str]) -> Self {
        let path = path.iter().map(|&segment| segment.to_owned()).collect();
        Self {
            name,
            method,
            service,
            path,
            query: Vec::new(),
            headers: Vec::new(),
            body: Ok(Bytes::new()),
            microversion: None,
        }
    }

    pub fn get(name: &'static str, service: Service, path: &[&str]) -> Self {
        Self::new(name, Method::GET, service, path)
    }

    #[must_use]
    pub fn query(mut self, key: &'static str, value: impl Into<String>) -> Self {
        self.query.push((key, value.into()));
        self
    }

    /// Repeats a key, which Neutron reads as "any of".
    #[must_use]
    pub fn query_each(self, key: &'static str, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        values.into_iter().fold(self, |call, value| call.query(key, value))
    }

    /// Adds a request header, such as `if-match`.
    #[must_use]
    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    #[must_use]
    pub fn json(self, body: &impl Serialize) -> Self {
        Self { body: serde_json::to_vec(body).map(Bytes::from).map_err(|error| error.to_string()), ..self }
    }

    #[must_use]
    pub(crate) fn microversion(self, microversion: Option<&'static str>) -> Self {
        Self { microversion, ..self }
    }

    /// A service's root may list its versions under 300 Multiple Choices.
    pub(super) fn is_answered_by(&self, status: StatusCode) -> bool {
        status.is_success() || (status == StatusCode::MULTIPLE_CHOICES && self.service.version == Version::None)
    }

    pub(super) fn request(&self, endpoint: &Url, token: Option<&HeaderValue>) -> Result<Request<Bytes>, Trouble> {
        let unsendable =
            |why: &str| Trouble::new(TroubleKind::BadReply, format!("{} cannot be sent: {why}", self.name));
        let url = self.url(endpoint).ok_or_else(|| unsendable("an id in its path is empty or not valid"))?;
        let body = self.body.clone().map_err(|why| unsendable(&why))?;
        let mut request = Request::builder().method(&self.method).uri(url.as_str()).header(ACCEPT, "application/json");
        if !body.is_empty() {
            request = request.header(CONTENT_TYPE, "application/json");
        }
        if let Some(token) = token {
            request = request.header("x-auth-token", token);
        }
        if let Some(version) = self.microversion {
            request = request.header("openstack-api-version", format!("{} {version}", self.service.kind));
        }
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        request.body(body).map_err(|error| unsendable(&error.to_string()))
    }

    fn url(&self, endpoint: &Url) -> Option<Url> {
        // These would name the collection or its parent instead of one member.
        if self.path.iter().any(|segment| matches!(segment.as_str(), "" | "." | "..")) {
            return None;
        }
        let last = endpoint.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        let mut url = endpoint.clone();
        {
            let mut segments = url.path_segments_mut().ok()?;
            segments.pop_if_empty();
            if self.service.version != Version::AsInCatalog && last.strip_prefix('v').is_some_and(is_number) {
                segments.pop();
            }
            if let Version::Exactly(version) = self.service.version {
                segments.push(version);
            }
            segments.extend(&self.path);
            if self.path.is_empty() {
                segments.push("");
            }
        }
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        Some(url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(endpoint: &str, call: Call) -> Option<String> {
        call.url(&Url::parse(endpoint).unwrap()).map(String::from)
    }

    #[test]
    fn the_version_appears_once_whatever_the_catalog_says() {
        for endpoint in ["http://h/net", "http://h/net/", "http://h/net/v2.0", "http://h/net/v2.0/"] {
            let ports = url(endpoint, Call::get("c", Service::NETWORK, &["ports"]));
            assert_eq!(ports.unwrap(), "http://h/net/v2.0/ports");
            assert_eq!(url(endpoint, Call::get("c", Service::NETWORK.root(), &[])).unwrap(), "http://h/net/");
        }
        let servers = url("http://h/v2.1/project", Call::get("c", Service::COMPUTE, &["servers"]));
        assert_eq!(servers.unwrap(), "http://h/v2.1/project/servers");
    }

    #[test]
    fn a_header_is_sent() {
        let call = Call::get("c", Service::NETWORK, &["ports"]).header("if-match", "revision_number=4");
        let request = call.request(&Url::parse("http://h").unwrap(), None).unwrap();
        assert_eq!(request.headers()["if-match"], "revision_number=4");
    }

    #[test]
    fn only_a_list_of_versions_may_come_with_status_300() {
        assert!(Call::get("c", Service::NETWORK.root(), &[]).is_answered_by(StatusCode::MULTIPLE_CHOICES));
        assert!(!Call::get("c", Service::NETWORK, &["ports"]).is_answered_by(StatusCode::MULTIPLE_CHOICES));
    }

    #[test]
    fn text_stays_text_in_paths_and_queries() {
        let call = Call::get("c", Service::COMPUTE, &["servers", "a/b?c"]).query("name", "x&y=z");
        assert_eq!(url("http://h", call).unwrap(), "http://h/servers/a%2Fb%3Fc?name=x%26y%3Dz");
        for id in ["", ".", ".."] {
            assert_eq!(url("http://h", Call::get("c", Service::COMPUTE, &["servers", id])), None);
        }
    }
}
