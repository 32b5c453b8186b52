//! Chooses the one source of credentials, in the AWS SDKs' order. A source that is set up wrongly is an error:
//! moving on to the next would mean running as someone else.

use std::fmt;
use std::path::PathBuf;

use mooring_input::{Diagnostic, same_key};
use reqsign_aws_v4::Credential;
use url::{Host, Url};

use crate::profile::{Profile, Setting, Settings};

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
    Keys { credential: Credential, from: String },
    WebIdentity { token_file: PathBuf, role: Role },
    Container { url: String, token_file: Option<String>, token: Option<String> },
    Process { program: String, args: Vec<String> },
    Imds { url: String },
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
    imds_url: Option<&'a str>,
}

impl Chain {
    pub(crate) fn choose(settings: &Settings, imds_url: Option<&str>) -> Result<Self, Diagnostic> {
        let chooser = Chooser { settings, imds_url };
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
            Self::Imds { .. } => f.write_str("the instance's role"),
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
            let source = own_keys.map(Ok).or_else(|| profile.get("credential_process").map(process)).transpose()?;
            let interactive =
                ["sso_session", "sso_start_url", "login_session"].iter().find_map(|&key| profile.get(key));
            return match (source, interactive) {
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
        self.imds_url.map(|url| Source::Imds { url: url.to_owned() })
    }
}

fn keys([id, secret, token]: [Option<Setting>; 3], from: String) -> Result<Option<Source>, Diagnostic> {
    if let Some(odd) = [&id, &secret, &token].into_iter().flatten().find(|part| !part.text.is_ascii()) {
        return Err(odd.error("the value has a character that no AWS key has", "paste it again as plain text"));
    }
    match (id, secret) {
        (Some(id), Some(secret)) => {
            let session_token = token.map(|token| token.text);
            let credential =
                Credential { access_key_id: id.text, secret_access_key: secret.text, session_token, expires_in: None };
            Ok(Some(Source::Keys { credential, from }))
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
    setting.error("Mooring cannot sign in by SSO, browser or MFA", fix)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{context, write};

    const KEYS: &str = "aws_access_key_id = A\naws_secret_access_key = B\n";

    /// Choosing contacts nothing, so the URLs here are only text.
    fn choose(config: &str, vars: &[(&str, &str)]) -> Result<String, String> {
        let dir = tempfile::tempdir().unwrap();
        let path = write(dir.path(), "config", config);
        let context = context(&[vars, &[("AWS_CONFIG_FILE", &path)]].concat());
        let chain = Settings::read(&context).and_then(|settings| Chain::choose(&settings, Some("http://127.0.0.1:9")));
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
            ("[default]\nsso_session = s", None, "export-credentials"),
        ] {
            let error = choose(config, var.as_slice()).unwrap_err();
            assert!(error.contains(problem), "{error}");
        }
    }
}
