//! Chooses the one source of credentials, in the AWS SDKs' order. A source that is set up wrongly is an error:
//! moving on to the next would mean running as someone else.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aws_credential_types::Credentials as Keys;
use mooring_cloud::{Trouble, TroubleKind};
use mooring_input::{Diagnostic, MIB, same_key};
use url::{Host, Url};

use crate::imds::Imds;
use crate::profile::{Profile, Setting, Settings};
use crate::region;

const ECS_AGENT: &str = "169.254.170.2";
/// The ECS agent, and the EKS Pod Identity agent on both families.
const AGENTS: [&str; 3] = [ECS_AGENT, "169.254.170.23", "[fd00:ec2::23]"];

/// Where credentials come from, and the roles that are then assumed in turn.
#[derive(Clone)]
pub(crate) struct Chain {
    pub(super) source: Source,
    pub roles: Vec<Role>,
}

#[derive(Clone)]
pub(super) enum Source {
    Keys { keys: Keys, from: String },
    WebIdentity { token_file: PathBuf, role: Role },
    Container { url: String, token_file: Option<String>, token: Option<String> },
    Process { program: String, args: Vec<String> },
    Sso(Sso),
    Imds(Arc<Imds>),
}

#[derive(Clone)]
pub(super) struct Sso {
    pub profile: String,
    /// The name of its `[sso-session]`, which older profiles do without.
    pub session: Option<String>,
    pub start_url: String,
    pub region: String,
    pub account_id: String,
    pub role_name: String,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Role {
    pub arn: String,
    pub session_name: Option<String>,
    pub external_id: Option<String>,
    pub duration_seconds: Option<String>,
    pub headers: Vec<(&'static str, String)>,
}

struct Chooser<'a> {
    settings: &'a Settings<'a>,
    imds: Option<&'a Arc<Imds>>,
}

impl Role {
    pub(super) fn session_name(&self) -> &str {
        self.session_name.as_deref().unwrap_or("mooring")
    }
}

impl Chain {
    pub(crate) fn choose(settings: &Settings, imds: Option<&Arc<Imds>>) -> Result<Self, Diagnostic> {
        let chooser = Chooser { settings, imds };
        if let Some(source) = chooser.environment_keys()? {
            return Ok(source.into());
        }
        if let Some(source) = chooser.environment_web_identity()? {
            return Ok(source.into());
        }
        settings.require_files()?;
        if let Some(profile) = settings.section("profile", &settings.active)
            && let Some(chain) = chooser.profile(&settings.active, profile, &mut Vec::new())?
        {
            return Ok(chain);
        }
        chooser.container()?.or_else(|| chooser.imds()).map(Self::from).ok_or_else(|| {
            let fix =
                "set up IRSA, Pod Identity, a profile or AWS_ACCESS_KEY_ID, or unset this to use the instance's role";
            Diagnostic::new("AWS_EC2_METADATA_DISABLED", "there is no source of AWS credentials", fix)
        })
    }
}

impl From<Source> for Chain {
    fn from(source: Source) -> Self {
        Self { source, roles: Vec::new() }
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.source)?;
        self.roles.iter().try_for_each(|role| write!(f, ", then the role {}", role.arn))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Keys { from, .. } => write!(f, "the keys in {from}"),
            Self::WebIdentity { token_file, role } => write!(f, "the token {} for {}", token_file.display(), role.arn),
            Self::Container { .. } => f.write_str("the Pod Identity or container agent"),
            Self::Process { .. } => f.write_str("the profile's credential_process"),
            Self::Sso(sso) => write!(f, "the SSO login of the profile {}", sso.profile),
            Self::Imds(_) => f.write_str("the instance's role"),
        }
    }
}

impl Chooser<'_> {
    fn environment_keys(&self) -> Result<Option<Source>, Diagnostic> {
        let var = |name, old_name| self.settings.var(name).or_else(|| self.settings.var(old_name));
        let (id, secret) = (var("AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY"), var("AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY"));
        keys([id, secret, self.settings.var("AWS_SESSION_TOKEN")], "the environment".to_owned())
    }

    fn environment_web_identity(&self) -> Result<Option<Source>, Diagnostic> {
        let var = |name| self.settings.var(name);
        match (var("AWS_WEB_IDENTITY_TOKEN_FILE"), var("AWS_ROLE_ARN")) {
            (Some(file), Some(arn)) => {
                let session_name = var("AWS_ROLE_SESSION_NAME").map(|name| name.text);
                let role = Role { arn: arn.text, session_name, ..Role::default() };
                Ok(Some(Source::WebIdentity { token_file: file.text.into(), role }))
            }
            (Some(half), None) | (None, Some(half)) => Err(half.error(
                "a web identity needs both AWS_ROLE_ARN and AWS_WEB_IDENTITY_TOKEN_FILE",
                "set both or neither",
            )),
            (None, None) => Ok(None),
        }
    }

    /// `None` if the profile says nothing of credentials. `path` holds the profiles that led here.
    fn profile(&self, name: &str, profile: &Profile, path: &mut Vec<String>) -> Result<Option<Chain>, Diagnostic> {
        let text = |key| profile.get(key).map(|setting| setting.text.clone());
        let own_keys = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
        let own_keys = keys(own_keys.map(|key| profile.get(key).cloned()), format!("the profile {name}"))?;
        // A profile that serves as another's source gives its keys, whatever role it names for itself.
        if !path.is_empty() && own_keys.is_some() {
            return Ok(own_keys.map(Chain::from));
        }
        let Some(arn) = profile.get("role_arn") else {
            let needs_role = ["source_profile", "credential_source", "web_identity_token_file"];
            if let Some(setting) = needs_role.iter().find_map(|&key| profile.get(key)) {
                return Err(setting.error("this key has no effect without role_arn", "add role_arn, or remove it"));
            }
            let source = match (own_keys, profile.get("credential_process")) {
                (Some(keys), _) => Some(keys),
                (None, Some(command)) => Some(process(command)?),
                (None, None) => self.sso(name, profile)?,
            };
            return match (source, profile.get("login_session")) {
                (None, Some(setting)) => Err(needs_a_person(setting)),
                (source, _) => Ok(source.map(Chain::from)),
            };
        };
        if let Some(setting) = profile.get("mfa_serial") {
            return Err(needs_a_person(setting));
        }
        let role = Role {
            arn: arn.text.clone(),
            session_name: text("role_session_name"),
            external_id: text("external_id"),
            duration_seconds: text("duration_seconds"),
            headers: Vec::new(),
        };
        let mut chain = match (profile.get("source_profile"), profile.get("credential_source")) {
            (Some(_), Some(second)) => return Err(second.error("source_profile is set too", "keep one of them")),
            (Some(source), None) => self.source_profile(source, path)?,
            (None, Some(source)) => self.credential_source(source)?.into(),
            (None, None) => match text("web_identity_token_file") {
                Some(file) => return Ok(Some(Source::WebIdentity { token_file: file.into(), role }.into())),
                None => own_keys.map(Chain::from).ok_or_else(|| {
                    let fix = "add source_profile, credential_source or web_identity_token_file";
                    arn.error("nothing says who assumes this role", fix)
                })?,
            },
        };
        chain.roles.push(role);
        Ok(Some(chain))
    }

    fn sso(&self, name: &str, profile: &Profile) -> Result<Option<Source>, Diagnostic> {
        let Some(first) = profile.get("sso_session").or_else(|| profile.get("sso_start_url")) else { return Ok(None) };
        let fix = "run aws configure sso";
        let session = profile.get("sso_session").map(|session| session.text.clone());
        let login = match &session {
            Some(session) => self.settings.section("sso-session", session),
            None => Some(profile),
        };
        let login = login.ok_or_else(|| first.error("there is no [sso-session] of that name", fix))?;
        let required = |section: &Profile, key: &str| {
            section.get(key).cloned().ok_or_else(|| first.error(format!("this SSO login has no {key}"), fix))
        };
        let sso_region = required(login, "sso_region")?;
        Ok(Some(Source::Sso(Sso {
            profile: name.to_owned(),
            session,
            start_url: required(login, "sso_start_url")?.text,
            region: region::parse(&sso_region.text).map_err(|fix| sso_region.error("not a region", fix))?,
            account_id: required(profile, "sso_account_id")?.text,
            role_name: required(profile, "sso_role_name")?.text,
        })))
    }

    fn source_profile(&self, name: &Setting, path: &mut Vec<String>) -> Result<Chain, Diagnostic> {
        if path.contains(&name.text) || path.len() >= 16 {
            return Err(name.error("the source profiles never end", "end the chain at a profile that has credentials"));
        }
        path.push(name.text.clone());
        self.profile(&name.text, self.settings.profile_named_by(name)?, path)?
            .ok_or_else(|| name.error("that profile has no credentials", "give it keys, or name another"))
    }

    fn credential_source(&self, name: &Setting) -> Result<Source, Diagnostic> {
        let source = match &name.text {
            text if same_key(text, "Environment") => self.environment_keys()?,
            text if same_key(text, "EcsContainer") => self.container()?,
            text if same_key(text, "Ec2InstanceMetadata") => self.imds(),
            _ => return Err(name.error("unknown source", "write Environment, EcsContainer or Ec2InstanceMetadata")),
        };
        source.ok_or_else(|| name.error("that source is not set up or is switched off", "set it up, or name another"))
    }

    fn container(&self) -> Result<Option<Source>, Diagnostic> {
        let var = |name| self.settings.var(name);
        let token_file = var("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
        let (setting, url) =
            match (var("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"), var("AWS_CONTAINER_CREDENTIALS_FULL_URI")) {
                (Some(path), _) => (path.clone(), format!("http://{ECS_AGENT}{}", path.text)),
                (None, Some(url)) => (url.clone(), url.text),
                (None, None) => {
                    let fix = "set AWS_CONTAINER_CREDENTIALS_FULL_URI too, or unset this";
                    return token_file
                        .map_or(Ok(None), |file| Err(file.error("no agent is named for this token", fix)));
                }
            };
        if !Url::parse(&url).is_ok_and(|url| may_carry_a_token(&url)) {
            let fix = "use https, a loopback address, or the address of the ECS or Pod Identity agent";
            return Err(setting.error("this URL is not valid, or not safe for credentials", fix));
        }
        let token = var("AWS_CONTAINER_AUTHORIZATION_TOKEN").map(|token| token.text);
        Ok(Some(Source::Container { url, token_file: token_file.map(|file| file.text), token }))
    }

    fn imds(&self) -> Option<Source> {
        self.imds.cloned().map(Source::Imds)
    }
}

fn keys([id, secret, token]: [Option<Setting>; 3], from: String) -> Result<Option<Source>, Diagnostic> {
    if let Some(odd) = [&id, &secret, &token].into_iter().flatten().find(|part| !part.text.is_ascii()) {
        return Err(odd.error("the value has a character that no AWS key has", "paste it again as plain text"));
    }
    match (id, secret) {
        (Some(id), Some(secret)) => {
            let keys = Keys::new(id.text, secret.text, token.map(|token| token.text), None, "mooring");
            Ok(Some(Source::Keys { keys, from }))
        }
        (Some(half), None) | (None, Some(half)) => {
            Err(half.error("only half of the access key is set", "set both the key id and the secret key, or neither"))
        }
        (None, None) => Ok(None),
    }
}

/// Splits the command into words as the AWS CLI does. No shell runs it.
fn process(command: &Setting) -> Result<Source, Diagnostic> {
    let mut words = shlex::split(&command.text).unwrap_or_default().into_iter();
    let program = words.next().ok_or_else(|| command.error("the command cannot be read", "close each quote"))?;
    Ok(Source::Process { program, args: words.collect() })
}

fn needs_a_person(setting: &Setting) -> Diagnostic {
    let fix = "run eval \"$(aws configure export-credentials --format env)\" first";
    setting.error("Mooring cannot sign in by browser or MFA", fix)
}

fn may_carry_a_token(url: &Url) -> bool {
    let is_local = match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    let is_agent = url.host_str().is_some_and(|host| AGENTS.contains(&host));
    url.scheme() == "https" || (url.scheme() == "http" && (is_local || is_agent))
}

/// Kubelet rotates token files, so they are read at each use.
pub(super) fn read_token(path: &Path) -> Result<String, Trouble> {
    let file = mooring_input::Source::read(path, MIB).map_err(|error| denied(error.to_string()))?;
    Ok(file.text().trim().to_owned())
}

pub(super) fn denied(message: impl Into<String>) -> Trouble {
    Trouble::new(TroubleKind::Denied, message)
}

#[cfg(test)]
mod tests {
    use mooring_cloud::{Http, HttpOptions};

    use super::*;
    use crate::testing::{context, write};

    const KEYS: &str = "aws_access_key_id = A\naws_secret_access_key = B\n";

    /// Choosing contacts nothing, so the URLs here are only text.
    fn choose(config: &str, vars: &[(&str, &str)]) -> Result<String, String> {
        let dir = tempfile::tempdir().unwrap();
        let path = write(dir.path(), "config", config);
        let context = context(&[vars, &[("AWS_CONFIG_FILE", &path)]].concat());
        let http = Http::new(&context, HttpOptions::default()).unwrap();
        let imds = Arc::new(Imds::new(http, "http://127.0.0.1:9".to_owned(), true));
        let chain = Settings::read(&context).and_then(|settings| Chain::choose(&settings, Some(&imds)));
        chain.map(|chain| chain.to_string()).map_err(|error| error.to_string())
    }

    #[test]
    fn sources_rank_as_in_the_sdks() {
        let vars = [
            ("AWS_ACCESS_KEY_ID", "A"),
            ("AWS_SECRET_ACCESS_KEY", "B"),
            ("AWS_ROLE_ARN", "r"),
            ("AWS_WEB_IDENTITY_TOKEN_FILE", "f"),
            ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1:9/v1/credentials"),
        ];
        let profile = format!("[default]\n{KEYS}");
        let unused_file = [vars[0], vars[1], ("AWS_SHARED_CREDENTIALS_FILE", "/nowhere/credentials")];
        assert_eq!(choose("", &unused_file).unwrap(), "the keys in the environment");
        assert_eq!(choose(&profile, &vars).unwrap(), "the keys in the environment");
        assert_eq!(choose(&profile, &vars[2..]).unwrap(), "the token f for r");
        assert_eq!(choose(&profile, &vars[4..]).unwrap(), "the keys in the profile default");
        assert_eq!(choose("[default]\nregion = x", &vars[4..]).unwrap(), "the Pod Identity or container agent");
        assert_eq!(choose("", &[]).unwrap(), "the instance's role");
    }

    #[test]
    fn profiles_chain_their_roles() {
        let config = "[default]\nrole_arn = outer\nsource_profile = a\n\
                      [profile a]\nrole_arn = inner\ncredential_source = Ec2InstanceMetadata";
        assert_eq!(choose(config, &[]).unwrap(), "the instance's role, then the role inner, then the role outer");
        let own_source = format!("[default]\nrole_arn = r\nsource_profile = default\n{KEYS}");
        assert_eq!(choose(&own_source, &[]).unwrap(), "the keys in the profile default, then the role r");
    }

    #[test]
    fn a_source_that_is_half_set_up_is_an_error() {
        for (config, var, problem) in [
            ("", Some(("AWS_ACCESS_KEY_ID", "A")), "only half"),
            ("", Some(("AWS_ROLE_ARN", "r")), "needs both"),
            ("", Some(("AWS_PROFILE", "ops")), "no profile named \"ops\""),
            ("", Some(("AWS_SHARED_CREDENTIALS_FILE", "/nowhere/credentials")), "cannot read"),
            ("", Some(("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "f")), "no agent"),
            ("", Some(("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://agent.invalid/")), "not safe"),
            ("[default]\naws_secret_access_key = B", None, "config:2: only half"),
            ("[default]\naws_access_key_id = “A”", None, "config:2: the value has a character"),
            ("[default]\nrole_arn = r", None, "who assumes"),
            ("[default]\nrole_arn = r\nsource_profile = default", None, "never end"),
            ("[default]\ncredential_process = tool 'a", None, "config:2: the command cannot be read"),
            ("[default]\nsso_session = s", None, "config:2: there is no [sso-session]"),
            ("[default]\nsso_start_url = u\nsso_region = us-east-1", None, "no sso_account_id"),
            ("[default]\nlogin_session = s", None, "export-credentials"),
        ] {
            let error = choose(config, var.as_slice()).unwrap_err();
            assert!(error.contains(problem), "{error}");
        }
    }
}
