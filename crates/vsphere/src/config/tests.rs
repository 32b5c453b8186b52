use super::*;

const MINIMAL: &str = "[VirtualCenter \"vc\"]\nuser = u\npassword = hunter2\n";

/// The config or its error, and the warnings.
fn read(text: &str, env: &[(&str, &str)]) -> (Result<Config, String>, Vec<String>) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("conf");
    std::fs::write(&path, text).unwrap();
    let env = env.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    let mut warnings = Vec::new();
    let config = Config::read(&Context { config: Some(path), env, ..Context::default() }, &mut warnings);
    let short = |it: &Diagnostic| it.to_string().replace(&format!("{}/", dir.path().display()), "");
    (config.map_err(|error| short(&error)), warnings.iter().map(short).collect())
}

fn clean(text: &str, env: &[(&str, &str)]) -> Config {
    let (config, warnings) = read(text, env);
    assert_eq!(warnings, [""; 0]);
    config.unwrap()
}

fn selectors(rules: &[Rule]) -> Vec<String> {
    rules.iter().map(|rule| rule.selector.to_string()).collect()
}

#[test]
fn the_ini_and_yaml_examples_mean_the_same() {
    for text in [
        include_str!("../../../../examples/vsphere/vsphere.conf"),
        include_str!("../../../../examples/vsphere/vsphere.yaml"),
    ] {
        let config = clean(&format!("\u{feff}{}", text.replace('\n', "\r\n")), &[]);
        let [vcenter] = &config.vcenters[..] else { panic!("one vCenter") };
        assert_eq!(vcenter.authority, "vcenter.example.com:443");
        assert_eq!(vcenter.datacenters, ["dc1", "emea/dc2"]);
        let secret = Store::Secret { namespace: "kube-system".into(), name: "vsphere-cloud-secret".into() };
        assert_eq!(vcenter.credentials.stores.last(), Some(&secret));
        assert_eq!(vcenter.rules.exclude_internal[0].selector, Selector::parse("10.50.1.200").unwrap());
        assert_eq!(config.categories, Categories { zone: Some("k8s-zone".into()), region: Some("k8s-region".into()) });
    }
}

#[test]
fn ini_names_in_yaml_are_honoured_with_a_warning() {
    let text = "vcenter:\n  vc: {user: u, password: p, insecure-flag: true}\nnodes:\n  \
                exclude-internal-network-subnet-cidr: 10.60.0.0/30\n";
    let (config, warnings) = read(text, &[]);
    let vcenter = &config.unwrap().vcenters[0];
    assert!(vcenter.tls.insecure);
    assert_eq!(selectors(&vcenter.rules.exclude_internal), ["10.60.0.0/30"]);
    assert!(vcenter.rules.exclude_external.is_empty());
    assert_eq!(warnings.len(), 2);
    assert!(warnings[0].starts_with("conf:4: ") && warnings[0].ends_with("write excludeInternalNetworkSubnetCidr"));
}

#[test]
fn ranges_come_before_the_network_name_and_may_have_spaces_and_host_bits() {
    let nodes = "[Nodes]\ninternal-vm-network-name = VM Network\n\
                 internal-network-subnet-cidr = \"10.2.0.9/16, fd00::/64,\"\nexternal-vm-network-name = dmz\n";
    let rules = &clean(&format!("{MINIMAL}{nodes}"), &[]).vcenters[0].rules;
    assert_eq!(selectors(&rules.internal), ["10.2.0.0/16", "fd00::/64", "network=VM Network"]);
    assert_eq!(selectors(&rules.external), ["network=dmz"]);
    assert_eq!(
        (rules.dialect, &rules.families[..], rules.families_give_way),
        (Dialect::OnePerRole, &[Family::V4][..], true)
    );
}

#[test]
fn each_vcenter_inherits_what_it_does_not_set() {
    let text = "[Global]\nuser = u\npassword = p\nport = 8443\nip-family = \"IPv6, ipv4\"\nserver = fd00::1\n\
                [VirtualCenter \"a\"]\nport =\n[VirtualCenter \"b\"]\nserver = b.example\nport = 1\nip-family = ipv4\n";
    let config = clean(text, &[]);
    let summary: Vec<_> =
        config.vcenters.iter().map(|it| format!("{} {:?}", it.authority, it.rules.families)).collect();
    assert_eq!(summary, ["a:8443 [V6, V4]", "b.example:1 [V4]", "[fd00::1]:8443 [V6, V4]"]);
    assert!(config.vcenters.iter().all(|it| !it.rules.families_give_way && it.credentials.inline.is_some()));
}

#[test]
fn a_vcenters_own_secret_shuts_out_the_directory_which_comes_before_the_global_secret() {
    let text =
        "global: {secretName: g, secretNamespace: ns, secretsDirectory: /d}\nvcenter: {a: {secretName: own}, b: }";
    let stores = |vcenter: &VCenterConfig| vcenter.credentials.stores.iter().map(Store::to_string).collect::<Vec<_>>();
    let stores: Vec<_> = clean(text, &[]).vcenters.iter().map(stores).collect();
    assert_eq!(stores, [vec!["Secret ns/own"], vec!["directory /d", "Secret ns/g"]]);
}

#[test]
fn the_environment_overrides_address_keys_labels_and_deletion() {
    let env = [
        ("VSPHERE_NODES_INTERNAL_NETWORK_SUBNET_CIDR", "10.9.0.0/16"),
        ("VSPHERE_LABEL_ZONE", "z"),
        ("SKIP_NODE_DELETION", ""),
    ];
    let text = format!("{MINIMAL}[Nodes]\ninternal-network-subnet-cidr = 10.1.0.0/16\n");
    let config = clean(&text, &env);
    let rule = config.vcenters[0].rules.internal[0].to_string();
    assert_eq!(rule, "VSPHERE_NODES_INTERNAL_NETWORK_SUBNET_CIDR: 10.9.0.0/16");
    assert_eq!((config.categories.zone.as_deref(), config.allows_deletion), (Some("z"), false));
    assert!(clean(&text, &[]).allows_deletion);
}

#[test]
fn a_vcenter_from_the_environment_gets_every_value_and_the_port_variable_is_no_vcenter() {
    let env = [
        ("VSPHERE_VCENTER_PORT", "8443"),
        ("VSPHERE_USER", "u"),
        ("VSPHERE_VCENTER_A", "a.example"),
        ("VCENTER_A_PASSWORD", "a=b=="),
        ("VCENTER_A_INSECURE", "1"),
        ("VCENTER_A_ROUNDTRIP", "5"),
        ("VCENTER_A_IP_FAMILY", "ipv6"),
    ];
    let config = clean("global:", &env);
    let [vcenter] = &config.vcenters[..] else { panic!("one vCenter") };
    assert_eq!((vcenter.authority.as_str(), vcenter.tls.insecure, vcenter.tries), ("a.example:8443", true, 5));
    assert!(vcenter.credentials.inline == Credential::new("u", "a=b==").ok());
    assert_eq!(vcenter.rules.families, [Family::V6]);
}

#[test]
fn a_global_variable_only_fills_in_credentials_for_a_vcenter_of_the_file() {
    let env = [("VSPHERE_INSECURE", "true"), ("VSPHERE_PASSWORD", "p")];
    let (config, warnings) = read("[VirtualCenter \"vc\"]\nuser = u\n", &env);
    let vcenter = &config.unwrap().vcenters[0];
    assert!(!vcenter.tls.insecure && vcenter.credentials.inline.is_some());
    assert!(warnings.len() == 1 && warnings[0].starts_with("VSPHERE_INSECURE: it does not apply"), "{warnings:?}");
}

#[test]
fn what_has_no_effect_is_pointed_out() {
    let text = format!("[Global]\ninsecure-flag\n{MINIMAL}insecure-flag = false\ndatacenter = x\n[NSXT]\nhost = h\n");
    let (config, warnings) = read(&text, &[]);
    assert!(config.unwrap().vcenters[0].tls.insecure);
    for (warning, part) in warnings.iter().zip(["did you mean \"datacenters\"", "NSX-T", "also turns off"]) {
        assert!(warning.contains(part), "{warning}");
    }
    assert_eq!(warnings.len(), 3);
    assert!(read("", &[]).1[0].contains("no settings"));
}

#[test]
fn a_bad_value_is_refused_with_its_line_and_without_the_password() {
    for (line, problem) in [
        ("port = 70000", "port is not valid"),
        ("ip-family = ipv5", "ip-family is not valid"),
        ("thumbprint = AB:CD", "thumbprint is not valid"),
        ("ca-file = /nowhere/ca.pem", "/nowhere/ca.pem does not exist"),
        ("ca-file = -----BEGIN hunter2", "not a path"),
        ("server = https://u:hunter2@vc/sdk", "address is not valid"),
        ("user = \"-----BEGIN CERTIFICATE-----\"", "certificate login"),
    ] {
        let error = read(&format!("{MINIMAL}{line}\n"), &[]).0.err().expect(line);
        assert!(error.starts_with("conf:4: ") && error.contains(problem) && !error.contains("hunter2"), "{error}");
    }
    for (text, start) in [
        (&*format!("{MINIMAL}[Nodes]\ninternal-network-subnet-cidr = 10.0.0/24"), "conf:5: \"10.0.0/24\" in"),
        ("global:\n  port: 443\n", "conf: no vCenter"),
        ("vcenter:\n  server: vc\n", "conf:2: a vCenter has no name"),
        ("vcenter:\n- server: vc\n", "conf:2: a vCenter has no name"),
        ("global:\n  server: vc\n  secretName: s\n", "conf:3: the Secret has no namespace"),
        ("[VirtualCenter \"vc\"]\nuser = u\n", "conf:1: vCenter vc has no credentials"),
    ] {
        let error = read(text, &[]).0.err().expect(text);
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn several_ca_files_are_joined() {
    let dir = tempfile::tempdir().unwrap();
    let paths = ["a", "b"].map(|name| {
        std::fs::write(dir.path().join(name), name).unwrap();
        dir.path().join(name).display().to_string()
    });
    let config = clean(&format!("{MINIMAL}ca-file = {}", paths.join(":")), &[]);
    assert_eq!(config.vcenters[0].tls.ca.as_ref().unwrap().text(), "a\nb\n");
}

#[test]
fn a_key_in_the_wrong_section_says_where_it_belongs() {
    let yaml = "vcenter:\n  vc: {user: u, password: p, datacenters: [dc, ~]}\n";
    for (text, warning) in [
        (
            format!("{MINIMAL}exclude-internal-network-subnet-cidr = 10.0.0.2/32"),
            "conf:4: exclude-internal-network-subnet-cidr has no effect here. Fix: move it under [Nodes]",
        ),
        (
            format!("{MINIMAL}[Nodes]\nip-family = ipv6"),
            "conf:5: ip-family has no effect here. Fix: move it under [Global]",
        ),
        (format!("{yaml}nodes:\n  zone: z"), "conf:4: zone has no effect here. Fix: move it under labels:"),
        (
            format!("{yaml}nodes:\ninternalVmNetworkName: a"),
            "conf:4: internalVmNetworkName has no effect here. Fix: move it under nodes:",
        ),
    ] {
        let (config, warnings) = read(&text, &[]);
        assert!(config.is_ok(), "{text}");
        assert_eq!(warnings, [warning]);
    }
}

#[test]
fn quotes_that_become_part_of_a_password_are_pointed_out() {
    for password in ["'hunter2'", "“hunter2”"] {
        let (_, warnings) = read(&format!("{MINIMAL}password = {password}"), &[]);
        assert_eq!(
            warnings,
            ["conf:4: the quotes around password are part of its value. Fix: use plain double quotes"]
        );
    }
}

#[test]
fn an_unquoted_password_is_passed_over_where_a_secret_has_the_real_one() {
    let vcenter = "vcenter:\n  vc:\n    user: u\n    password: !hunter2\n    datacenters: [east]\n";
    let (config, warnings) = read(&format!("{vcenter}global: {{secretName: s, secretNamespace: ns}}\n"), &[]);
    let config = config.unwrap();
    assert!(config.vcenters[0].credentials.inline.is_none() && config.vcenters[0].datacenters == ["east"]);
    assert!(warnings.len() == 1 && warnings[0].starts_with("conf:4: an unquoted !"), "{warnings:?}");
    assert!(!warnings[0].contains("hunter2"));

    let (config, same_warnings) = read(vcenter, &[]);
    assert!(config.err().unwrap().contains("has no credentials") && same_warnings == warnings);
    let error = read(&format!("{vcenter}nodes:\n  internalVmNetworkName: !storage\n"), &[]).0.err().unwrap();
    assert!(error.starts_with("conf:7: an unquoted !"), "{error}");
}

#[test]
fn yaml_that_the_stock_controller_starts_with_gives_a_warning_and_the_same_meaning() {
    let start = "vcenter:\n  vc:\n    user: u\n    password: p\n";
    for (rest, warning) in [
        ("    port: 1\n    port: 8443\n", "conf:6: this key is already set on line 5"),
        ("    PORT: 1\n    port: 8443\n", "conf:6: port is already set on line 5"),
        ("    port: 8443\n---\nglobal: {port: 1}\n", "conf:7: a second YAML document"),
        ("    port: 8443\nnsxt:\n  password: !hunter2\n", "conf:7: nsxt configures NSX-T"),
    ] {
        let (config, warnings) = read(&format!("{start}{rest}"), &[]);
        assert_eq!(config.unwrap().vcenters[0].authority, "vc:8443");
        assert!(warnings.len() == 1 && warnings[0].starts_with(warning), "{warnings:?}");
    }
}

#[test]
fn another_program_s_key_gets_no_advice_to_rename_it_and_a_slip_does() {
    let ini = |section: &str, key: &str| format!("{MINIMAL}[{section}]\n{key} = x\n");
    let yaml = |section: &str, key: &str| format!("vcenter:\n  vc: {{user: u, password: p}}\n{section}:\n  {key}: x\n");
    let keys = [
        ("Global", "datastore"),
        ("Global", "datacenter"),
        ("Global", "default-datastore"),
        ("Global", "working-dir"),
        ("Global", "cluster-id"),
        ("Global", "service-account"),
        ("Global", "secretref"),
        ("Labels", "topology-categories"),
        ("Workspace", "server"),
        ("Network", "public-network"),
        ("Disk", "scsicontrollertype"),
    ];
    for (section, key) in keys {
        for text in [ini(section, key), yaml(&section.to_lowercase(), key)] {
            let (config, warnings) = read(&text, &[]);
            assert!(config.unwrap().vcenters[0].datacenters.is_empty());
            assert!(warnings.len() == 1 && warnings[0].contains("has no effect in Mooring"), "{text}: {warnings:?}");
        }
    }
    for (slip, meant) in [("datacentres", "datacenters"), ("datacentr", "datacenters"), ("pasword", "password")] {
        for text in [ini("Global", slip), yaml("global", slip)] {
            assert!(read(&text, &[]).1[0].ends_with(&format!("did you mean \"{meant}\"?")), "{text}");
        }
    }
}
