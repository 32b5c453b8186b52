use mooring_core::Named;
use secrecy::ExposeSecret;

use super::*;

const URL: &str = "[Global]\nauth-url = https://keystone.example/identity/v3/\n";
const CLOUDS: &str = "clouds:
  prod:
    auth: {auth_url: 'https://yaml.example', user_id: yaml-user, password: yaml-hunter2, project_id: yaml-project}
    region_name: east
    interface: internal
    verify: false
";

struct Read {
    connection: Result<Connection, Diagnostic>,
    warnings: String,
}

/// Reads the first file as the config. `{dir}` stands for the folder of the files, which is also `HOME`.
fn read(files: &[(&str, &str)], env: &[(&str, &str)]) -> Read {
    let dir = tempfile::tempdir().unwrap();
    let expand = |text: &str| text.replace("{dir}", dir.path().to_str().unwrap());
    for (name, text) in files {
        let path = dir.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, expand(text)).unwrap();
    }
    let env = env.iter().chain(&[("HOME", "{dir}")]).map(|(name, value)| (name.to_string(), expand(value))).collect();
    let context = Context { config: Some(dir.path().join(files[0].0)), env, ..Context::default() };
    let mut warnings = Vec::new();
    let connection = ConfigFile::require(&context).and_then(|file| {
        file.networking(&mut warnings)?;
        file.connection(&context, &mut warnings)
    });
    Read { connection, warnings: warnings.iter().map(|warning| format!("{warning}\n")).collect() }
}

fn read_keys(keys: &str) -> Read {
    read(&[("cloud.conf", &format!("{URL}{}\n", keys.replace(", ", "\n")))], &[])
}

impl Read {
    fn login(&self) -> String {
        let Credentials { identity, secret, scope, .. } = &self.connection.as_ref().unwrap().credentials;
        format!("{identity:?} {} {scope:?}", secret.expose_secret()).replace('"', "")
    }

    fn error(self) -> String {
        self.connection.err().expect("an error").to_string()
    }
}

#[test]
fn the_keys_choose_the_login() {
    let cases = [
        (
            "username=u, password=p, tenant-name=t, domain-name=D",
            "Password(Name(u, Some(Name(D)))) p Some(ProjectName(t, Some(Name(D))))",
        ),
        (
            "username=u, password=p, tenant-name=t, domain-id=d, user-domain-name=U, tenant-domain-id=x",
            "Password(Name(u, Some(Name(U)))) p Some(ProjectName(t, Some(Id(x))))",
        ),
        (
            "user-id=i, password=p, tenant-name=t, domain-name=D",
            "Password(Id(i)) p Some(ProjectName(t, Some(Name(D))))",
        ),
        ("user-id=i, username=u, password=p, project_id=t", "Password(Id(i)) p Some(ProjectId(t))"),
        ("user-id=i, password=p, tenant-id=t, project-id=other", "Password(Id(i)) p Some(ProjectId(t))"),
        ("user-id=i, password=p, domain-id=d", "Password(Id(i)) p Some(Domain(Id(d)))"),
        ("user-id=i, password=p, trust-id=r, tenant-id=t", "Password(Id(i)) p Some(Trust(r))"),
        ("user-id=i, password=p, trust-id=r, trustee-id=e, trustee-password=q", "Password(Id(e)) q Some(Trust(r))"),
        ("token=k, user-id=i, password=p, tenant-id=t", "Token k Some(ProjectId(t))"),
        ("token=k", "Token k None"),
        ("application-credential-id=a, application-credential-secret=s, tenant-id=t", "ApplicationId(a) s None"),
        ("application-credential-id=a, application-credential-secret=s, password=p", "ApplicationId(a) s None"),
        (
            "application-credential-name=a, application-credential-secret=s, user-id=i",
            "ApplicationName(a, Id(i)) s None",
        ),
        ("application-credential-id=, application-credential-secret=, user-id=i, password=p", "Password(Id(i)) p None"),
    ];
    for (keys, login) in cases {
        assert_eq!(read_keys(keys).login(), login, "{keys}");
    }
}

#[test]
fn auth_url_may_name_any_version_or_none() {
    for (path, kept, is_v2) in
        [("", "/", false), ("/id/v3/", "/id", false), ("/v3.14", "/", false), ("/v2.0", "/", true)]
    {
        let credentials = read_keys(&format!("auth-url=https://k{path}, token=k")).connection.unwrap().credentials;
        assert_eq!((credentials.keystone.path(), credentials.is_v2), (kept, is_v2), "{path}");
    }
}

#[test]
fn near_spellings_of_connection_keys_are_honoured() {
    let read = read_keys("token=k, OS_Endpoint_Type=InternalURL, tls-insecure=True, [Metadata], request-timeout=5s");
    assert!(read.warnings.contains("cloud.conf:5: the cloud's certificates are not checked"), "{}", read.warnings);
    let connection = read.connection.unwrap();
    assert_eq!((connection.interface, connection.tls.insecure, connection.timeout.as_secs()), ("internal", true, 5));
}

#[test]
fn a_bad_config_gives_its_line_and_a_fix_and_no_secret() {
    let cases = [
        ("password=hunter2", ":3: this secret belongs to no user"),
        ("password=hunter2, username=u", ":4: this name needs a domain. Fix: set user-domain-name"),
        ("region=r, username=u", ":4: username is set but password is empty"),
        ("region=r", ":1: there are no credentials"),
        ("application-credential-secret=hunter2", ":3: this secret belongs to no credential"),
        ("token=hunter2, auth-url=u:hunter2@keystone", ":4: auth-url is not a URL"),
        ("token=hunter2, os-endpoint-type=private", ":4: the endpoint type is not known"),
        ("token=hunter2, ca-file={dir}/none.pem", "none.pem does not exist"),
        ("token=k, cert-file={dir}/cloud.conf, key-file=-----BEGIN hunter2", ":5: the value is not a path"),
        ("token=hunter2, [Metadata], request-timeout=60", ":5: the value of request-timeout is not valid"),
        ("use-clouds=true, clouds-file={dir}/none.yaml", "none.yaml does not exist"),
    ];
    for (keys, expected) in cases {
        let error = read_keys(keys).error();
        assert!(error.contains("cloud.conf:") && error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn only_what_is_odd_warns() {
    let shared = "token=k, [Global \"csi\"], region=b, [LoadBalancer], x=1, [LoadBalancerClass \"a\"], [Route], [BlockStorage], y=2, [KeyManager]";
    assert_eq!(read_keys(shared).warnings, "");
    for (keys, expected) in [
        ("user-id=i, password=hunter2#3", ":4: password ends at a # or ;"),
        ("user-id=i, password='hunter2'", ":4: the quotes around password are part of its value"),
        ("token=hunter2, region=“east”", ":4: the quotes around region"),
        ("user-id=i, password=hunter2, domain-id=d", ":1: no project is set"),
        (
            "token=k, internal-network-name=a",
            ":4: internal-network-name has no effect here. Fix: move it under [Networking]",
        ),
        ("token=k, [BlockStorage], password=hunter2", ":5: password has no effect here. Fix: move it under [Global]"),
        ("token=k, [Networking \"a\"]", ":4: [Networking] has no effect with a name"),
        ("token=k, [Metadata], request-timout=5s", "did you mean \"request-timeout\"?"),
        ("token=hunter2, regoin=x", "did you mean \"region\"?"),
        ("token=hunter2, [Netwroking]", "did you mean [Networking]?"),
        ("token=hunter2, cert-file=a.pem", ":4: no client certificate is used"),
        ("token=hunter2, [Networking], address-sort-order=10.0.0.0/33", ":5: \"10.0.0.0/33\" in address-sort-order"),
    ] {
        let warnings = read_keys(keys).warnings;
        assert!(warnings.contains(expected) && !warnings.contains("hunter2"), "{warnings}");
    }
}

#[test]
fn what_the_stock_controller_starts_with_starts() {
    for (keys, warning) in [
        ("token=k, tls-insecure=maybe", ":4: the value of tls-insecure is not valid, so certificates are checked"),
        ("token=k, [Metadata], request-timeout=-1s", ":5: request-timeout is negative"),
        ("user-id=i, password=p, application-credential-secret=s", ":5: this secret belongs to no credential"),
        ("user-id=i, password=p, project-name=t", ":5: this name needs a domain"),
        ("token=k, tenant-id=, trust-id=, ca-file=, region=, os-endpoint-type=, tls-insecure=, cloud=", ""),
        ("token=k, [LoadBalancer], monitor-max-retries=0, lb-method=any, [Metadata], request-timeout=0s", ""),
    ] {
        let read = read_keys(keys);
        assert!(read.warnings.contains(warning) && read.warnings.is_empty() == warning.is_empty(), "{}", read.warnings);
        let connection = read.connection.unwrap();
        assert_eq!((connection.tls.insecure, connection.timeout), (false, DEFAULT_TIMEOUT), "{keys}");
    }
    for more in ["region_name: null", "cacert: ''", "verify: null", "insecure: maybe", "identity_api_version: 3"] {
        let text = format!("clouds: {{a: {{auth: {{auth_url: 'http://k', token: 7, project_id: null}}, {more}}}}}");
        assert_eq!(read(&[("c.yaml", &text)], &[]).login(), "Token 7 None", "{more}");
    }
}

#[test]
fn what_another_program_reads_is_said_to_have_no_effect_and_gets_no_new_name() {
    for keys in [
        "secret-name=s",
        "secret-namespace=n",
        "kubeconfig-path=p",
        "api-key=hunter2",
        "os-trusteePassword=hunter2",
        "os-certAuthority=a",
        "trust-device-path=false",
        "key-id=k",
        "router-id=r",
        "use-octavia=true",
        "[Networking], internal-lb=true",
        "[Networking], floating-network-id=n",
        "[Metadata], rescan-on-resize=true",
        "[Router], router-id=r",
    ] {
        let warnings = read_keys(&format!("token=k, {keys}")).warnings;
        assert!(warnings.lines().count() == 1 && warnings.contains("has no effect"), "{keys}: {warnings}");
        assert!(!warnings.contains("did you mean") && !warnings.contains("hunter2"), "{warnings}");
    }
}

#[test]
fn clouds_yaml_fills_only_what_is_empty_unless_its_entry_is_named() {
    let with = |keys: &str| {
        let config = format!("[Global]\nclouds-file={{dir}}/c.yaml\nuser-id=own\nregion=west\n{keys}");
        read(&[("cloud.conf", &config), ("c.yaml", CLOUDS)], &[])
    };
    let filled = with("use-clouds");
    assert_eq!(filled.login(), "Password(Id(own)) yaml-hunter2 Some(ProjectId(yaml-project))");
    let Connection { region, interface, tls, .. } = filled.connection.unwrap();
    assert_eq!((region.as_deref(), interface, tls.insecure), (Some("west"), "internal", true));

    let named = with("cloud=prod\npassword=own");
    assert_eq!(named.login(), "Password(Id(yaml-user)) yaml-hunter2 Some(ProjectId(yaml-project))");
    assert_eq!(named.connection.unwrap().interface, "public");
    assert!(with("use-clouds=false").error().contains("auth-url is missing"));
    assert!(with("cloud=prd").error().contains("cloud.conf:5: "));
}

#[test]
fn what_clouds_yaml_asks_for_in_vain_is_pointed_out() {
    let warnings = |more: &str| {
        let text = format!(
            "clouds:\n  a:\n    auth: {{auth_url: 'http://k', token: k}}\n    {}",
            more.replace("; ", "\n    ")
        );
        read(&[("c.yaml", &text)], &[]).warnings
    };
    assert!(warnings("auth_type: v3oidcpassword").contains("c.yaml:4: the login \"v3oidcpassword\" is not supported"));
    assert!(warnings("regions: [east, west]").contains("c.yaml:4: regions is not read"));
    for fine in ["auth_type: v3applicationcredential", "auth_type: password", "regions: [east]; region_name: east"] {
        assert_eq!(warnings(fine), "", "{fine}");
    }
}

#[test]
fn a_yaml_block_s_line_end_is_no_part_of_a_value() {
    let text = "clouds:\n a:\n  auth:\n   auth_url: http://k\n   user_id: ' i '\n   password: |\n    p \n";
    assert_eq!(read(&[("c.yaml", text)], &[]).login(), "Password(Id(i)) p  None");
}

#[test]
fn secure_yaml_lies_above_the_entry_and_its_profile_below() {
    let files = [
        ("cloud.conf", "[Global]\nuse-clouds=true"),
        (".config/openstack/clouds.yml", "clouds: {a: {}, b: {profile: vendor, auth: {user_id: i, password: old}}}"),
        (".config/openstack/secure.yaml", "clouds: {b: {auth: {password: new}}}"),
        (".config/openstack/clouds-public.yaml", "public-clouds: {vendor: {auth: {auth_url: 'http://v', user_id: x}}}"),
    ];
    assert_eq!(read(&files, &[("OS_CLOUD", "b")]).login(), "Password(Id(i)) new None");
    assert!(read(&files, &[]).error().ends_with("to one of: a, b"));
}

#[test]
fn the_config_may_be_a_clouds_yaml_or_name_one_through_the_environment() {
    let direct = read(&[("any-name", &format!("\u{feff}# ours\r\n{CLOUDS}"))], &[]);
    let files = [("cloud.conf", "[Global]\nuse-clouds=true"), ("c.yaml", CLOUDS)];
    for read in [direct, read(&files, &[("OS_CLIENT_CONFIG_FILE", "{dir}/c.yaml")])] {
        assert_eq!(read.connection.unwrap().region.as_deref(), Some("east"));
    }
}

#[test]
fn a_secure_yaml_that_appears_later_counts_as_a_change() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("clouds.yaml"), CLOUDS).unwrap();
    let context = Context { config: Some(dir.path().join("clouds.yaml")), ..Context::default() };
    crate::connect(&context).unwrap();
    assert!(!context.files.changed());
    std::fs::write(dir.path().join("secure.yaml"), "clouds: {}").unwrap();
    assert!(context.files.changed());
}

#[test]
fn routes_are_managed_only_with_a_router() {
    let dir = tempfile::tempdir().unwrap();
    let context = Context { config: Some(dir.path().join("cloud.conf")), ..Context::default() };
    for (text, managed) in [("[Global]", false), ("[Route]\nrouter-id=", false), ("[route]\nrouter-id=r", true)] {
        std::fs::write(dir.path().join("cloud.conf"), text).unwrap();
        assert_eq!(crate::manages_routes(&context), Ok(managed), "{text}");
    }
}

#[test]
fn a_name_that_looks_like_a_list_is_one_unless_the_machine_has_such_a_network() {
    let cases: [(&str, &str, &[&str]); 8] = [
        ("VM net", "other", &["VM net"]),
        ("", "other", &[]),
        ("", "", &["its-id"]),
        ("a, b", "a", &["a", "b"]),
        ("a, b", "a, b", &["a, b"]),
        ("\"[a b]\"", "a", &["a", "b", "a b"]),
        ("[\"a\",\"b\"]", "a", &["a", "b"]),
        ("[]", "a", &[]),
    ];
    for (written, on_machine, names) in cases {
        let ini = gcfg::Config::parse(&Source::new("f", format!("[Networking]\ninternal-network-name = {written}")));
        let networking = Networking::read(&ini.unwrap().all_sections()[0], &mut Vec::new()).unwrap();
        let rules = networking.rules_for([&*Named::new("its-id", on_machine)].into_iter());
        let selected: Vec<_> = rules.internal.iter().map(|rule| rule.selector.to_string()).collect();
        assert_eq!(selected, names.iter().map(|name| format!("network={name}")).collect::<Vec<_>>(), "{written}");
    }
}
