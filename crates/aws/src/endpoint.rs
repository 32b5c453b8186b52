//! Where calls go.

use mooring_input::{Diagnostic, same_key};
use url::Url;

use crate::profile::{Setting, Settings};
use crate::region::{self, Variant};

pub(crate) const URL_FIX: &str = "write it as https://HOST[:PORT][/PATH], with no user, query or fragment";

pub(crate) const CLASSIC_SERVICE: &str = "Elastic Load Balancing";
pub(crate) const NETWORK_SERVICE: &str = "Elastic Load Balancing v2";
/// Both APIs are served there. An override of this name applies to both.
pub(crate) const ELB_HOST: &str = "elasticloadbalancing";

/// A service's URL, and the names that its signatures carry.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Endpoint {
    pub url: String,
    pub signing_name: String,
    pub signing_region: String,
}

/// One `[ServiceOverride]`.
#[derive(Clone)]
pub(crate) struct Override {
    pub service: String,
    pub region: String,
    pub url: Url,
    pub signing_region: Option<String>,
    pub signing_name: Option<String>,
}

/// All that is known of endpoints before the region is.
pub(crate) struct Endpoints {
    overrides: Vec<Override>,
    ec2: Option<Url>,
    sts: Option<Url>,
    /// A fault in these stops only the load balancers.
    classic: Result<Option<Url>, Diagnostic>,
    network: Result<Option<Url>, Diagnostic>,
    variant: Variant,
}

impl Endpoints {
    pub(crate) fn new(overrides: Vec<Override>, settings: &Settings) -> Result<Self, Diagnostic> {
        let ignored = settings.is_on("ignore_configured_endpoint_urls")?;
        let configured = |service: &str| {
            let in_services = || {
                let services = settings.section("services", &settings.key("services")?.text)?;
                services.get(&format!("{service}.endpoint_url")).cloned()
            };
            let setting = settings
                .var(&format!("AWS_ENDPOINT_URL_{}", service.to_ascii_uppercase()))
                .or_else(|| settings.var("AWS_ENDPOINT_URL"))
                .or_else(in_services)
                .or_else(|| settings.key("endpoint_url"));
            setting.filter(|_| !ignored).as_ref().map(url_of).transpose()
        };
        let variant = Variant {
            fips: settings.is_on("use_fips_endpoint")?,
            dual_stack: settings.is_on("use_dualstack_endpoint")?,
        };
        let (classic, network) = (configured("elastic_load_balancing"), configured("elastic_load_balancing_v2"));
        Ok(Self { overrides, ec2: configured("ec2")?, sts: configured("sts")?, classic, network, variant })
    }

    pub(crate) fn load_balancer_fault(&self) -> Option<&Diagnostic> {
        self.classic.as_ref().and(self.network.as_ref()).err()
    }

    pub(crate) fn classic(&self, region: &str) -> Endpoint {
        self.resolve(ELB_HOST, Some(CLASSIC_SERVICE), self.classic.as_ref().ok().and_then(Option::as_ref), region)
    }

    pub(crate) fn network(&self, region: &str) -> Endpoint {
        self.resolve(ELB_HOST, Some(NETWORK_SERVICE), self.network.as_ref().ok().and_then(Option::as_ref), region)
    }

    pub(crate) fn ec2(&self, region: &str) -> Endpoint {
        self.resolve("ec2", None, self.ec2.as_ref(), region)
    }

    pub(crate) fn sts(&self, region: &str) -> Endpoint {
        self.resolve("sts", None, self.sts.as_ref(), region)
    }

    /// `service` begins the host name. An override that names one `api` of it wins over one that names the service.
    fn resolve(&self, service: &str, api: Option<&str>, configured: Option<&Url>, region: &str) -> Endpoint {
        let named = |name| self.overrides.iter().filter(move |entry| same_key(&entry.service, name));
        let mut of_service = api.into_iter().chain([service]).flat_map(named).peekable();
        let has_overrides = of_service.peek().is_some();
        let chosen = of_service.find(|entry| entry.region.eq_ignore_ascii_case(region));
        if has_overrides && chosen.is_none() {
            tracing::warn!("No [ServiceOverride] of {service} is for {region}, the region in use, so none applies");
        }
        let url = chosen.map(|entry| &entry.url).or(configured);
        Endpoint {
            url: url.map_or_else(|| region::default_url(service, region, self.variant), Url::to_string),
            signing_name: chosen.and_then(|entry| entry.signing_name.as_deref()).unwrap_or(service).to_owned(),
            signing_region: chosen.and_then(|entry| entry.signing_region.as_deref()).unwrap_or(region).to_owned(),
        }
    }
}

pub(crate) fn parse_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let is_plain = url.username().is_empty() && url.password().or(url.query()).or(url.fragment()).is_none();
    (matches!(url.scheme(), "http" | "https") && is_plain).then_some(url)
}

pub(crate) fn url_of(setting: &Setting) -> Result<Url, Diagnostic> {
    parse_url(&setting.text).ok_or_else(|| setting.error("the URL is not valid", URL_FIX))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{context, write};

    fn urls(overrides: &[Override], vars: &[(&str, &str)]) -> [String; 2] {
        let endpoints = Endpoints::new(overrides.to_vec(), &Settings::read(&context(vars)).unwrap()).unwrap();
        [endpoints.ec2("cn-north-1").url, endpoints.sts("cn-north-1").url]
    }

    #[test]
    fn the_most_specific_setting_names_the_endpoint() {
        let defaults = ["https://ec2.cn-north-1.amazonaws.com.cn/", "https://sts.cn-north-1.amazonaws.com.cn/"];
        assert_eq!(urls(&[], &[]), defaults);

        let dir = tempfile::tempdir().unwrap();
        let text = "[default]\nendpoint_url=http://p\nservices=s\n[services s]\nec2 =\n  endpoint_url = http://s\n";
        let config = write(dir.path(), "config", text);
        let mut vars = vec![("AWS_CONFIG_FILE", &*config)];
        assert_eq!(urls(&[], &vars), ["http://s/", "http://p/"]);
        vars.extend([("AWS_ENDPOINT_URL", "http://all"), ("AWS_ENDPOINT_URL_EC2", "http://ec2")]);
        assert_eq!(urls(&[], &vars), ["http://ec2/", "http://all/"]);

        let of_region = |region: &str| Override {
            service: "EC2".into(),
            region: region.into(),
            url: parse_url(&format!("http://{region}/api")).unwrap(),
            signing_region: None,
            signing_name: None,
        };
        assert_eq!(urls(&[of_region("us-east-1"), of_region("cn-north-1")], &vars)[0], "http://cn-north-1/api");
        vars.push(("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true"));
        assert_eq!(urls(&[of_region("us-east-1")], &vars), defaults);
    }

    #[test]
    fn each_load_balancer_api_has_its_own_endpoint_and_a_bad_one_spares_ec2() {
        let read = |vars| Endpoints::new(Vec::new(), &Settings::read(&context(vars)).unwrap()).unwrap();
        let endpoints = read(&[("AWS_ENDPOINT_URL_ELASTIC_LOAD_BALANCING_V2", "http://v2")]);
        let (classic, network) = (endpoints.classic("eu-west-1"), endpoints.network("eu-west-1"));
        assert_eq!(classic.url, "https://elasticloadbalancing.eu-west-1.amazonaws.com/");
        assert_eq!((&*network.url, &*network.signing_name), ("http://v2/", "elasticloadbalancing"));
        assert!(read(&[("AWS_ENDPOINT_URL_ELASTIC_LOAD_BALANCING", "elb")]).load_balancer_fault().is_some());
    }
}
