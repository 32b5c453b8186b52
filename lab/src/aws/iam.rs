//! Keys, the checking of signatures, and loopback stand-ins for the services that issue keys.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use aws_lc_rs::hmac;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{REGION, parameter};
use crate::fake::{FakeServer, Request, Response};
use crate::tools::sha256;
use crate::unique;

/// How far from AWS's clock the time of a signature may be.
const SKEW_ALLOWED: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Debug)]
pub struct Key {
    pub id: String,
    pub secret: String,
    /// Whose it is: a user's name or a role's ARN.
    pub principal: String,
    /// A temporary key's session token and expiry.
    pub session: Option<(String, Timestamp)>,
}

#[derive(Clone)]
pub struct Iam(Arc<Mutex<State>>);

struct State {
    keys: HashMap<String, Key>,
    lifetime: Duration,
    web_token: String,
    clock_ahead: SignedDuration,
    honours_expired: bool,
}

impl Default for Iam {
    fn default() -> Self {
        let state = State {
            keys: HashMap::new(),
            lifetime: Duration::from_secs(3600),
            web_token: unique("token-"),
            clock_ahead: SignedDuration::ZERO,
            honours_expired: false,
        };
        Self(Arc::new(Mutex::new(state)))
    }
}

impl Iam {
    /// A key that never expires.
    pub fn user(&self, name: &str) -> Key {
        self.issue(name, None)
    }

    /// How long the temporary keys issued from now on last.
    pub fn set_lifetime(&self, lifetime: Duration) {
        self.state().lifetime = lifetime;
    }

    /// Ends every temporary key issued so far.
    pub fn expire_sessions(&self) {
        let mut state = self.state();
        let sessions = state.keys.values_mut().filter_map(|key| key.session.as_mut());
        sessions.for_each(|(_, expiry)| *expiry = Timestamp::UNIX_EPOCH);
    }

    /// Issues keys that have expired and goes on taking them, as AWS does while the metadata service cannot renew.
    pub fn honour_expired_keys(&self) {
        let mut state = self.state();
        state.honours_expired = true;
        state.lifetime = Duration::ZERO;
    }

    /// Sets AWS's clock ahead of this machine's, or behind it.
    pub fn set_clock_ahead(&self, minutes: i64) {
        self.state().clock_ahead = SignedDuration::from_mins(minutes);
    }

    fn now(&self) -> Timestamp {
        Timestamp::now() + self.state().clock_ahead
    }

    /// Gives a reply the date by AWS's clock.
    pub(super) fn dated(&self, response: Response) -> Response {
        response.header("date", &self.now().strftime("%a, %d %b %Y %T GMT").to_string())
    }

    /// A new ServiceAccount token, which STS and the Pod Identity agent then take in place of the last.
    pub fn rotate_web_token(&self) -> String {
        let token = unique("token-");
        self.state().web_token.clone_from(&token);
        token
    }

    /// The key that a request claims to be signed with.
    pub fn key_of(&self, request: &Request) -> Option<Key> {
        self.state().keys.get(signature_field(request, "Credential=")?.split('/').next()?).cloned()
    }

    /// Checks a request's Signature Version 4. The error is EC2's code.
    pub(super) fn verify(&self, request: &Request, service: &str) -> Result<Key, &'static str> {
        let key = self.key_of(request).ok_or("AuthFailure")?;
        let token = key.session.as_ref().map(|(token, _)| token.as_str());
        let expected = signature(request, &key.secret, service).ok_or("AuthFailure")?;
        if request.header("x-amz-security-token") != token || signature_field(request, "Signature=") != Some(&expected)
        {
            return Err("AuthFailure");
        }
        let now = self.now();
        let signed_at: Timestamp =
            request.header("x-amz-date").and_then(|time| time.parse().ok()).ok_or("AuthFailure")?;
        let is_skewed = signed_at.duration_since(now).abs() > SKEW_ALLOWED;
        let has_expired = key.session.as_ref().is_some_and(|(_, expiry)| *expiry < now);
        if is_skewed || (has_expired && !self.state().honours_expired) { Err("RequestExpired") } else { Ok(key) }
    }

    /// Serves AssumeRole and AssumeRoleWithWebIdentity.
    pub async fn sts(&self) -> FakeServer {
        let iam = self.clone();
        FakeServer::start(None, move |request| {
            let get = |name| parameter(request, name).unwrap_or_default();
            let action = get("Action");
            let refusal = match action.as_str() {
                _ if get("RoleSessionName").len() < 2 => Some("ValidationError"),
                "AssumeRole" => iam.verify(request, "sts").err().map(sts_code),
                "AssumeRoleWithWebIdentity" if get("WebIdentityToken").trim() == iam.state().web_token => None,
                "AssumeRoleWithWebIdentity" => Some("InvalidIdentityToken"),
                _ => Some("InvalidAction"),
            };
            if let Some(code) = refusal {
                let error = format!("<Type>Sender</Type><Code>{code}</Code><Message>Refused.</Message>");
                return iam.dated(Response::xml(400, format!("<ErrorResponse><Error>{error}</Error></ErrorResponse>")));
            }
            let key = iam.temporary(&get("RoleArn"));
            let elements = ["AccessKeyId", "SecretAccessKey", "Token", "Expiration"].map(|field| {
                let name = if field == "Token" { "SessionToken" } else { field };
                format!("<{name}>{}</{name}>", key[field].as_str().unwrap_or_default())
            });
            let result = format!("<{action}Result><Credentials>{}</Credentials></{action}Result>", elements.concat());
            let namespace = "https://sts.amazonaws.com/doc/2011-06-15/";
            Response::xml(200, format!("<{action}Response xmlns=\"{namespace}\">{result}</{action}Response>"))
        })
        .await
    }

    /// The metadata service of one instance, which requires version 2. Its principal is `instance-role`.
    pub async fn imds(&self, instance_id: &str) -> FakeServer {
        self.serve_imds(instance_id, true).await
    }

    /// [`imds`](Self::imds) on an instance that also answers calls with no token, which is version 1.
    pub async fn imds_with_optional_tokens(&self, instance_id: &str) -> FakeServer {
        self.serve_imds(instance_id, false).await
    }

    async fn serve_imds(&self, instance_id: &str, requires_token: bool) -> FakeServer {
        let (iam, instance_id, session) = (self.clone(), instance_id.to_owned(), unique("session-"));
        FakeServer::start(None, move |request| {
            let text = |status, body: &str| Response::new(status, "text/plain", body.to_owned());
            let asks_for_session =
                request.method == "PUT" && request.header("x-aws-ec2-metadata-token-ttl-seconds").is_some();
            match request.path() {
                "/latest/api/token" if asks_for_session => text(200, &session),
                _ if request.header("x-aws-ec2-metadata-token").map_or(requires_token, |token| token != session) => {
                    text(401, "")
                }
                "/latest/dynamic/instance-identity/document" => {
                    Response::json(200, &json!({"instanceId": instance_id, "region": REGION}))
                }
                "/latest/meta-data/iam/security-credentials/" => text(200, "nodes"),
                "/latest/meta-data/iam/security-credentials/nodes" => {
                    Response::json(200, &iam.temporary("instance-role"))
                }
                _ => text(404, ""),
            }
        })
        .await
    }

    /// The Pod Identity agent, at `/v1/credentials`. Its principal is `pod-role`.
    pub async fn pod_identity(&self) -> FakeServer {
        let iam = self.clone();
        FakeServer::start(None, move |request| {
            let token = iam.state().web_token.clone();
            match request.path() == "/v1/credentials" && request.header("authorization") == Some(&token) {
                true => Response::json(200, &iam.temporary("pod-role")),
                false => Response::new(401, "text/plain", "the token is not valid"),
            }
        })
        .await
    }

    /// The SSO portal, which takes the token of [`rotate_web_token`](Self::rotate_web_token). Its principal is the
    /// role that is asked for.
    pub async fn sso(&self) -> FakeServer {
        let iam = self.clone();
        FakeServer::start(None, move |request| {
            let token = iam.state().web_token.clone();
            if request.path() != "/federation/credentials" || request.header("x-amz-sso_bearer_token") != Some(&token) {
                let refusal = Response::json(401, &json!({"message": "Session token not found or invalid"}));
                return refusal.header("x-amzn-errortype", "UnauthorizedException");
            }
            let key = iam.temporary(&request.param("role_name").unwrap_or_default());
            let expiry = iam.now() + Duration::from_secs(3600);
            let credentials = json!({
                "accessKeyId": key["AccessKeyId"],
                "secretAccessKey": key["SecretAccessKey"],
                "sessionToken": key["Token"],
                "expiration": expiry.as_millisecond(),
            });
            Response::json(200, &json!({"roleCredentials": credentials}))
        })
        .await
    }

    fn temporary(&self, principal: &str) -> Value {
        let lifetime = self.state().lifetime;
        let (token, expiry) = (unique("session-token/+="), self.now() + lifetime);
        let key = self.issue(principal, Some((token.clone(), expiry)));
        let expiry = expiry.strftime("%FT%TZ").to_string();
        json!({"Code": "Success", "AccessKeyId": key.id, "SecretAccessKey": key.secret, "Token": token, "Expiration": expiry})
    }

    fn issue(&self, principal: &str, session: Option<(String, Timestamp)>) -> Key {
        let key =
            Key { id: unique("LAB").to_uppercase(), secret: unique("secret/+"), principal: principal.into(), session };
        self.state().keys.insert(key.id.clone(), key.clone());
        key
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

/// STS's code for what EC2 calls `ec2_code`.
pub(super) fn sts_code(ec2_code: &str) -> &'static str {
    if ec2_code == "RequestExpired" { "SignatureDoesNotMatch" } else { "InvalidClientTokenId" }
}

fn signature_field<'a>(request: &'a Request, prefix: &str) -> Option<&'a str> {
    request.header("authorization")?.split([' ', ',']).find_map(|field| field.strip_prefix(prefix))
}

/// What the signature must be, for a request without a query string.
fn signature(request: &Request, secret: &str, service: &str) -> Option<String> {
    let (time, names) = (request.header("x-amz-date")?, signature_field(request, "SignedHeaders=")?);
    let headers: Option<String> =
        names.split(';').map(|name| Some(format!("{name}:{}\n", request.header(name)?))).collect();
    let canonical =
        format!("{}\n{}\n\n{}\n{names}\n{}", request.method, request.path(), headers?, sha256(&request.body));
    let scope = [time.get(..8)?, REGION, service, "aws4_request"];
    let to_sign = format!("AWS4-HMAC-SHA256\n{time}\n{}\n{}", scope.join("/"), sha256(canonical.as_bytes()));
    let step = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
    };
    let digest = scope.into_iter().chain([to_sign.as_str()]).fold(format!("AWS4{secret}").into_bytes(), step);
    Some(digest.iter().map(|byte| format!("{byte:02x}")).collect())
}
