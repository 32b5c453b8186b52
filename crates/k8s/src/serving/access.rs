//! Who may read a path. The API server decides, by TokenReview and SubjectAccessReview.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use aws_lc_rs::digest;
use http::{HeaderValue, Method, StatusCode};
use mooring_cloud::{Reminder, lock};
use rustls::pki_types::CertificateDer;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::peer::{ClientCa, Subject};
use crate::{ApiError, Cluster};

const TOKEN_REVIEWS: &str = "/apis/authentication.k8s.io/v1/tokenreviews";
const ACCESS_REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
const CLUSTER_CLIENT_CA: &str = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
const CLIENT_CA_TTL: Duration = Duration::from_secs(60);
const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);
/// Callers are strangers, so what they can make us ask and remember is bounded.
const CONCURRENT_REVIEWS: usize = 4;
const CACHE_LIMIT: usize = 1024;
const WARNING_PERIOD: Duration = Duration::from_secs(300);
const ANONYMOUS: &str = "system:anonymous";

pub struct AccessSettings {
    /// Paths that anyone may read. A final `*` stands for any ending.
    pub open_paths: Vec<String>,
    pub authenticator: Cluster,
    pub authorizer: Cluster,
    /// Whether client certificates are checked against the cluster's CA when no file gives one.
    pub look_up_client_ca: bool,
    pub token_ttl: Duration,
    pub allowed_ttl: Duration,
    pub denied_ttl: Duration,
}

pub(super) struct Caller<'a> {
    pub chain: &'a [CertificateDer<'static>],
    /// From `--client-ca-file`.
    pub client_ca: Option<ClientCa>,
    pub authorization: Option<&'a HeaderValue>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Denial {
    #[error("the token or client certificate is not valid")]
    Unauthenticated,
    #[error("{user} may not get {path}")]
    Forbidden { user: String, path: String },
    #[error("the API server cannot be asked about this caller: the log says why")]
    Undecided,
}

impl Denial {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::Forbidden { .. } => StatusCode::FORBIDDEN,
            Self::Undecided => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

/// It is read as a TokenReview has it, and written as a SubjectAccessReview does.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
struct User {
    #[serde(rename(deserialize = "username", serialize = "user"))]
    name: String,
    uid: String,
    groups: Vec<String>,
    extra: Value,
}

pub(super) struct Access {
    settings: AccessSettings,
    users: Cache<Option<User>>,
    verdicts: Cache<bool>,
    cluster_ca: Cache<Option<ClientCa>>,
    /// By the path of the call that failed.
    warnings: Mutex<HashMap<&'static str, Reminder>>,
    reviews: Semaphore,
}

impl Access {
    pub fn new(settings: AccessSettings) -> Self {
        Self {
            settings,
            users: Cache::default(),
            verdicts: Cache::default(),
            cluster_ca: Cache::default(),
            warnings: Mutex::default(),
            reviews: Semaphore::new(CONCURRENT_REVIEWS),
        }
    }

    pub async fn check(&self, path: &str, caller: Caller<'_>) -> Result<(), Denial> {
        if self.settings.open_paths.iter().any(|pattern| covers(pattern, path)) {
            return Ok(());
        }
        let user = self.authenticate(caller).await?;
        match self.authorize(&user, path).await {
            Ok(true) => Ok(()),
            Err(denial) if user.name != ANONYMOUS => Err(denial),
            _ => Err(Denial::Forbidden { user: user.name, path: path.to_owned() }),
        }
    }

    async fn authenticate(&self, caller: Caller<'_>) -> Result<User, Denial> {
        if !caller.chain.is_empty() {
            let ca = match caller.client_ca {
                Some(ca) => Some(ca),
                None => self.cluster_ca().await,
            };
            if let Some(Subject { user: name, mut groups }) = ca.and_then(|ca| ca.identify(caller.chain)) {
                groups.push("system:authenticated".to_owned());
                return Ok(User { name, groups, ..User::default() });
            }
        }
        match caller.authorization.and_then(bearer_token) {
            Some(token) => self.review_token(token).await?.ok_or(Denial::Unauthenticated),
            None if caller.chain.is_empty() => {
                Ok(User { name: ANONYMOUS.into(), groups: vec!["system:unauthenticated".into()], ..User::default() })
            }
            None => Err(Denial::Unauthenticated),
        }
    }

    async fn cluster_ca(&self) -> Option<ClientCa> {
        if !self.settings.look_up_client_ca {
            return None;
        }
        if let Some(known) = self.cluster_ca.get(CLUSTER_CLIENT_CA) {
            return known;
        }
        let fix = "bind the Role extension-apiserver-authentication-reader, or pass --client-ca-file";
        let map = self.ask(&self.settings.authenticator, CLUSTER_CLIENT_CA, None, fix).await.ok()?;
        let ca = map["data"]["client-ca-file"].as_str().and_then(ClientCa::from_pem);
        self.cluster_ca.put(CLUSTER_CLIENT_CA, ca.clone(), CLIENT_CA_TTL);
        ca
    }

    async fn review_token(&self, token: &str) -> Result<Option<User>, Denial> {
        if let Some(known) = self.users.get(token) {
            return Ok(known);
        }
        let review = json!({"spec": {"token": token}});
        let fix = "grant create on tokenreviews, or add the path to --authorization-always-allow-paths";
        let status = &self.ask(&self.settings.authenticator, TOKEN_REVIEWS, Some(&review), fix).await?["status"];
        let user = User::deserialize(&status["user"]).ok().filter(|_| status["authenticated"] == true);
        self.users.put(token, user.clone(), self.settings.token_ttl);
        Ok(user)
    }

    async fn authorize(&self, user: &User, path: &str) -> Result<bool, Denial> {
        if user.groups.iter().any(|group| group == "system:masters") {
            return Ok(true);
        }
        let mut review = json!({"spec": user});
        review["spec"]["nonResourceAttributes"] = json!({"path": path, "verb": "get"});
        let key = review.to_string();
        if let Some(known) = self.verdicts.get(&key) {
            return Ok(known);
        }
        let fix = "grant create on subjectaccessreviews, or add the path to --authorization-always-allow-paths";
        let reply = self.ask(&self.settings.authorizer, ACCESS_REVIEWS, Some(&review), fix).await?;
        let allowed = reply["status"]["allowed"] == true;
        self.verdicts.put(&key, allowed, if allowed { self.settings.allowed_ttl } else { self.settings.denied_ttl });
        Ok(allowed)
    }

    async fn ask(
        &self,
        cluster: &Cluster,
        path: &'static str,
        body: Option<&Value>,
        fix: &str,
    ) -> Result<Value, Denial> {
        let _permit = self.reviews.acquire().await;
        let method = if body.is_some() { Method::POST } else { Method::GET };
        cluster.call_unfenced(method, path, body, None, REVIEW_TIMEOUT).await.map_err(|error: ApiError| {
            if self.is_warning_due(path) {
                let fix = if error.code() == Some(403) { format!(". Fix: {fix}") } else { String::new() };
                tracing::warn!("A caller was turned away because it cannot be checked: {error}{fix}");
            }
            Denial::Undecided
        })
    }

    fn is_warning_due(&self, path: &'static str) -> bool {
        let mut warnings = lock(&self.warnings);
        warnings.entry(path).or_insert(Reminder::every(WARNING_PERIOD)).is_due(path, Instant::now().into_std())
    }
}

fn covers(pattern: &str, path: &str) -> bool {
    let (pattern, path) = (pattern.trim_start_matches('/'), path.trim_start_matches('/'));
    pattern.strip_suffix('*').map_or(pattern == path, |prefix| path.starts_with(prefix))
}

fn bearer_token(header: &HeaderValue) -> Option<&str> {
    let (scheme, token) = header.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Keys are kept as digests, so that no token stays in memory.
struct Cache<T>(Mutex<HashMap<Vec<u8>, (Instant, T)>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Cache<T> {
    fn get(&self, key: &str) -> Option<T> {
        self.entries().get(&Self::digest(key)).filter(|(end, _)| Instant::now() < *end).map(|(_, value)| value.clone())
    }

    fn put(&self, key: &str, value: T, ttl: Duration) {
        let (mut entries, now) = (self.entries(), Instant::now());
        entries.retain(|_, (end, _)| now < *end);
        if entries.len() < CACHE_LIMIT {
            entries.insert(Self::digest(key), (now + ttl, value));
        }
    }

    fn digest(key: &str) -> Vec<u8> {
        digest::digest(&digest::SHA256, key.as_bytes()).as_ref().to_vec()
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<Vec<u8>, (Instant, T)>> {
        lock(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_path_is_exact_unless_it_ends_in_a_star() {
        assert!(covers("/metrics", "/metrics") && covers("metrics", "/metrics") && covers("/met*", "/metrics"));
        assert!(!covers("/met", "/metrics") && !covers("/metrics/*", "/metrics") && !covers("", "/metrics"));
    }

    #[test]
    fn the_cache_forgets_and_stays_bounded() {
        let cache = Cache::default();
        cache.put("brief", 0, Duration::ZERO);
        assert_eq!(cache.get("brief"), None);
        (0..CACHE_LIMIT + 9).for_each(|index| cache.put(&index.to_string(), index, Duration::from_secs(900)));
        assert_eq!(cache.entries().len(), CACHE_LIMIT);
        assert_eq!(cache.get("7"), Some(7));
    }
}
