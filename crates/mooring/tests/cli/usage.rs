use crate::mooring;

#[test]
fn every_command_gives_the_version() {
    for line in ["--version", "-V", "--version=raw", "--cloud-provider=aws --version"] {
        assert_eq!(mooring(line).result(0), format!("mooring {}\n", env!("CARGO_PKG_VERSION")), "{line}");
    }
    for command in ["explain", "audit", "node-ip"] {
        assert!(mooring(&format!("{command} --version")).result(0).ends_with(concat!(env!("CARGO_PKG_VERSION"), "\n")));
    }
}

#[test]
fn help_goes_to_standard_output() {
    for (line, part) in [("--help", "Exit codes"), ("explain -h", "--from <FILE>"), ("help audit", "--context")] {
        assert!(mooring(line).result(0).contains(part), "{line}");
    }
}

#[test]
fn completions_name_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = mooring(&format!("completions {shell}")).result(0);
        assert!(["explain", "audit", "toward", "cloud-config"].iter().all(|word| script.contains(word)), "{shell}");
    }
    let script = mooring("completions bash").result(0);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script).unwrap();
    let complete = r#". "$0"; COMP_WORDS=(mooring au); COMP_CWORD=1; _mooring mooring au mooring; echo "$COMPREPLY""#;
    let output = std::process::Command::new("bash").args(["-c", complete]).arg(file.path()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "audit\n");
}

#[test]
fn bad_usage_exits_with_2_and_names_the_fault() {
    for (line, part) in [
        ("", "Usage: mooring <COMMAND>"),
        ("explian", "a similar subcommand exists: 'explain'"),
        ("explain", "--from <FILE>"),
        ("audit --probe --from b", "cannot be used with"),
        ("explain a --current 10.0.0.5", "cannot be used with"),
        ("explain pod/a", "write NAME, node/NAME or service/NAME"),
        ("explain ./server.json", "put --from before it"),
        ("explain --from a --current Internal=10.0.0.5", "the types are InternalIP"),
        ("explain --from a --labels edge", "write key=value"),
        ("explain --from examples/multi-nic-inventory.yaml --node-ips eth0", "--node-ips"),
        ("audit -o yaml", "table, wide, json, html"),
        ("audit --cloud-provider gce", "aws, openstack, vsphere, metal"),
        ("audit --publish some", "auto, primary, interfaces, all"),
        ("audit --policy none.yaml", "none.yaml: cannot read the file"),
        ("audit --kubeconfig none", "none: cannot read the file"),
        ("audit", "pass --kubeconfig"),
        ("explain a", "pass --kubeconfig"),
        ("node-ip --toward api.example", "names are not looked up"),
        ("completions tcsh", "bash"),
    ] {
        mooring(line).assert_error(part);
    }
}
