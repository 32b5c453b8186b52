//! Logs in to Keystone, and reads the catalog that comes with the token.

use std::sync::Mutex;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use mooring_cloud::{Authenticator, Http, Origin, Refusals, Trouble, TroubleKind, lock};
use mooring_input::Record;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;
use url::Url;

use super::{Call, CallError, Service};
use crate::config::{Connection, Credentials, Domain, Identity, Scope, User};

const CALL: &str = "login";

pub(super) struct Keystone {
    pub http: Http,
    pub connection: Connection,
    /// There is one credential. A changed config makes a new session, which knows of no refusal.
    refusals: Refusals<()>,
    /// It outlives the token that it came with, so that it is known while a login fails.
    catalog_region: Mutex<Option<String>>,
}

impl Keystone {
    pub fn new(http: Http, connection: Connection) -> Self {
        Self { http, connection, refusals: Refusals::default(), catalog_region: Mutex::default() }
    }

    /// The region that the last catalog led to, if it had several.
    pub fn catalog_region(&self) -> Option<String> {
        lock(&self.catalog_region).clone()
    }
}

#[async_trait]
impl Authenticator for Keystone {
    type Session = Token;

    async fn log_in(&self) -> Result<Token, Trouble> {
        self.refusals.check(&())?;
        let result = request_token(&self.http, &self.connection.credentials).await;
        match &result {
            Ok(token) => {
                self.refusals.accepted(&());
                let region = token.first_of_several_regions(self.connection.interface);
                *lock(&self.catalog_region) = region.map(str::to_owned);
            }
            Err(trouble) if trouble.kind == TroubleKind::Denied => self.refusals.refused((), trouble.clone()),
            Err(_) => {}
        }
        result
    }
}

pub(super) struct Token {
    pub value: HeaderValue,
    pub obtained: Instant,
    catalog: Vec<CatalogEntry>,
}

#[derive(Deserialize)]
struct CatalogEntry {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    endpoints: Vec<Endpoint>,
}

/// Keystone v3 has one of these for each interface; v2 has one with a URL for each.
#[derive(Deserialize)]
struct Endpoint {
    region: Option<String>,
    region_id: Option<String>,
    interface: Option<String>,
    url: Option<String>,
    #[serde(rename = "publicURL")]
    public_url: Option<String>,
    #[serde(rename = "internalURL")]
    internal_url: Option<String>,
    #[serde(rename = "adminURL")]
    admin_url: Option<String>,
}

impl Endpoint {
    fn url(&self, interface: &str) -> Option<&str> {
        match (self.interface.as_deref(), interface) {
            (Some(own), _) => self.url.as_deref().filter(|_| own == interface),
            (None, "internal") => self.internal_url.as_deref(),
            (None, "admin") => self.admin_url.as_deref(),
            (None, _) => self.public_url.as_deref(),
        }
    }

    fn regions(&self) -> impl Iterator<Item = &str> {
        self.region.iter().chain(&self.region_id).map(String::as_str)
    }
}

impl Token {
    /// The region of the Nova that is called when none is configured, if the catalog has another to tell it from.
    fn first_of_several_regions(&self, interface: &str) -> Option<&str> {
        let compute = self.catalog.iter().filter(|entry| entry.kind == Service::COMPUTE.kind);
        let endpoints = compute.flat_map(|entry| &entry.endpoints).filter(|endpoint| endpoint.url(interface).is_some());
        let mut regions = endpoints.filter_map(|endpoint| endpoint.regions().next());
        let first = regions.next()?;
        regions.any(|other| other != first).then_some(first)
    }

    pub fn endpoint(&self, service: Service, interface: &str, region: Option<&str>) -> Result<Url, Trouble> {
        let kind = service.kind;
        let endpoints = || self.catalog.iter().filter(|entry| entry.kind == kind).flat_map(|entry| &entry.endpoints);
        let in_region = |endpoint: &&Endpoint| region.is_none_or(|region| endpoint.regions().any(|own| own == region));
        if let Some(url) = endpoints().filter(in_region).find_map(|endpoint| Url::parse(endpoint.url(interface)?).ok())
        {
            return Ok(url);
        }
        let mut regions: Vec<&str> = endpoints().flat_map(Endpoint::regions).collect();
        regions.sort_unstable();
        regions.dedup();
        let message = match region {
            _ if self.catalog.is_empty() => "the login has no project, so no catalog: set tenant-id".to_owned(),
            _ if endpoints().next().is_none() => format!("the catalog has no {kind} service for this project"),
            Some(region) if !regions.contains(&region) => {
                format!(
                    "the catalog has no {kind} service in region {region:?}: set region to {}",
                    regions.join(" or ")
                )
            }
            _ => format!("the catalog has no {interface} endpoint for {kind}: change os-endpoint-type"),
        };
        Err(Trouble::new(TroubleKind::Denied, message))
    }
}

async fn request_token(http: &Http, credentials: &Credentials) -> Result<Token, Trouble> {
    let reply = http.send_retrying(CALL, request(credentials)?).await?;
    if !reply.status().is_success() {
        return Err(refusal(&reply, credentials));
    }

    #[derive(Deserialize)]
    struct Reply {
        #[serde(alias = "access")]
        token: Body,
    }
    #[derive(Deserialize)]
    struct Body {
        #[serde(default, alias = "serviceCatalog")]
        catalog: Vec<Record<CatalogEntry>>,
        /// Keystone v2 sends the token here; v3 sends it in a header.
        token: Option<V2Token>,
    }
    #[derive(Deserialize)]
    struct V2Token {
        id: String,
    }
    let body = serde_json::from_slice::<Reply>(reply.body())
        .map_err(|error| CallError::unreadable(CALL, &reply, &error))?
        .token;
    let in_body = || HeaderValue::try_from(body.token?.id).ok();
    let value = reply.headers().get("x-subject-token").cloned().or_else(in_body).filter(|value| !value.is_empty());
    let mut value = value.ok_or_else(|| Trouble::new(TroubleKind::BadReply, "Keystone's reply holds no token"))?;
    value.set_sensitive(true);
    // Most entries are of services that Mooring never calls.
    let catalog = body.catalog.into_iter().filter_map(|entry| entry.into_result().ok()).collect();
    Ok(Token { value, obtained: Instant::now(), catalog })
}

/// Keystone's own words are left out: they can repeat the request, and for bad credentials they say nothing.
fn refusal(reply: &Response<Bytes>, credentials: &Credentials) -> Trouble {
    let status = reply.status();
    let what = match (&credentials.identity, &credentials.scope) {
        (Identity::Token, _) => "the token, which may have expired",
        (Identity::Password(_), Some(Scope::Trust(_))) => "trust-id, trustee-id and trustee-password",
        (Identity::Password(_), _) => "the user, password, project and their domains",
        _ => "the application credential, which may have expired",
    };
    let from_keystone = serde_json::from_slice::<Value>(reply.body()).is_ok_and(|body| body["error"].is_object());
    let blames_credentials = status == StatusCode::UNAUTHORIZED || (status.is_client_error() && from_keystone);
    let (kind, advice) = match TroubleKind::of_status(status) {
        passing @ (TroubleKind::Throttled | TroubleKind::Unreachable) => (passing, String::new()),
        _ if blames_credentials => (TroubleKind::Denied, format!(": check {what}")),
        _ => (TroubleKind::BadReply, ": check that auth-url is Keystone's own URL".to_owned()),
    };
    Trouble::new(kind, format!("the login to Keystone got {status}{advice}")).with_origin(Origin::of(reply))
}

fn request(credentials: &Credentials) -> Result<Request<Bytes>, Trouble> {
    let secret = credentials.secret.expose_secret();
    let v3 = |method| Call::new(CALL, method, Service::new("identity", "v3"), &["auth", "tokens"]);
    let call = match credentials {
        Credentials { is_v2: true, .. } => {
            Call::new(CALL, Method::POST, Service::new("identity", "v2.0"), &["tokens"]).json(&v2_body(credentials))
        }
        // Exchanging a token without naming a scope would lose the scope that it has, so it is used as it is.
        Credentials { identity: Identity::Token, scope: None, .. } => {
            let mut token = HeaderValue::try_from(secret)
                .map_err(|_| Trouble::new(TroubleKind::Denied, "the token holds characters that no token has"))?;
            token.set_sensitive(true);
            let mut request = v3(Method::GET).request(&credentials.keystone, Some(&token))?;
            request.headers_mut().insert("x-subject-token", token);
            return Ok(request);
        }
        _ => v3(Method::POST).json(&v3_body(credentials)),
    };
    call.request(&credentials.keystone, None)
}

fn v3_body(credentials: &Credentials) -> Value {
    let secret = credentials.secret.expose_secret();
    let (method, proof) = match &credentials.identity {
        Identity::Password(user) => {
            let mut user = user_json(user);
            user["password"] = secret.into();
            ("password", json!({ "user": user }))
        }
        Identity::Token => ("token", json!({ "id": secret })),
        Identity::ApplicationId(id) => ("application_credential", json!({ "id": id, "secret": secret })),
        Identity::ApplicationName(name, user) => {
            ("application_credential", json!({ "name": name, "user": user_json(user), "secret": secret }))
        }
    };
    let mut auth = json!({ "identity": { "methods": [method], method: proof } });
    if let Some(scope) = &credentials.scope {
        auth["scope"] = match scope {
            Scope::Trust(id) => json!({ "OS-TRUST:trust": { "id": id } }),
            Scope::ProjectId(id) => json!({ "project": { "id": id } }),
            Scope::ProjectName(name, domain) => json!({ "project": name_json(name, domain.as_ref()) }),
            Scope::Domain(domain) => json!({ "domain": domain_json(domain) }),
        };
    }
    json!({ "auth": auth })
}

fn v2_body(credentials: &Credentials) -> Value {
    let secret = credentials.secret.expose_secret();
    let mut auth = match &credentials.identity {
        Identity::Password(User::Name(name, _)) => {
            json!({ "passwordCredentials": { "username": name, "password": secret } })
        }
        Identity::Password(User::Id(id)) => json!({ "passwordCredentials": { "userId": id, "password": secret } }),
        _ => json!({ "token": { "id": secret } }),
    };
    match &credentials.scope {
        Some(Scope::ProjectId(id)) => auth["tenantId"] = id.as_str().into(),
        Some(Scope::ProjectName(name, _)) => auth["tenantName"] = name.as_str().into(),
        _ => {}
    }
    json!({ "auth": auth })
}

fn user_json(user: &User) -> Value {
    match user {
        User::Id(id) => json!({ "id": id }),
        User::Name(name, domain) => name_json(name, domain.as_ref()),
    }
}

fn name_json(name: &str, domain: Option<&Domain>) -> Value {
    json!({ "name": name, "domain": domain.map(domain_json) })
}

fn domain_json(domain: &Domain) -> Value {
    match domain {
        Domain::Id(id) => json!({ "id": id }),
        Domain::Name(name) => json!({ "name": name }),
    }
}
