//! `docs/reference/controller.md` against the binary: nothing is missing from it, and nothing in it is made up.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use mooring_lab::fake::{FakeCloud, FakeMachine};
use mooring_lab::openstack::FakeOpenStack;
use mooring_lab::process::Scratch;
use mooring_lab::tls::Ca;
use mooring_lab::{Launch, Scope, free_port, repository};

use crate::endpoint::{Endpoint, OPEN_METRICS};
use crate::metal;
use crate::replicas::LONG_TERM;

/// The text under a heading, up to the next heading of the same or a higher level.
fn section(heading: &str) -> String {
    let page = std::fs::read_to_string(repository().join("docs/reference/controller.md")).unwrap();
    let level = |line: &str| line.bytes().take_while(|byte| *byte == b'#').count();
    let lines = page.lines().skip_while(|line| *line != heading).skip(1);
    let lines: Vec<_> = lines.take_while(|line| !(1..=level(heading)).contains(&level(line))).collect();
    assert!(!lines.is_empty(), "the reference has no {heading}");
    lines.join("\n")
}

/// The cells of the table rows that start with a name.
fn rows(heading: &str) -> Vec<Vec<String>> {
    let cells = |line: &str| line.trim_matches('|').split('|').map(|cell| cell.trim().to_owned()).collect();
    section(heading).lines().filter(|line| line.starts_with("| `")).map(cells).collect()
}

fn quoted(text: &str, quote: char) -> impl Iterator<Item = &str> {
    text.split(quote).skip(1).step_by(2)
}

fn flags_in(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    words.filter(|word| word.starts_with("--") && !word.starts_with("---")).map(str::to_owned).collect()
}

#[track_caller]
fn assert_same<T: Ord + std::fmt::Debug>(documented: &BTreeSet<T>, real: &BTreeSet<T>) {
    let (missing, made_up): (Vec<_>, Vec<_>) =
        (real.difference(documented).collect(), documented.difference(real).collect());
    assert!(
        missing.is_empty() && made_up.is_empty(),
        "docs/reference/controller.md lacks {missing:?}, and has {made_up:?} too"
    );
    assert!(!real.is_empty());
}

/// Each flag of `mooring run --help`, with its entry on one line.
async fn help() -> BTreeMap<String, String> {
    let text = Launch::new(["run", "--help"]).run().await.expect_code(0).stdout;
    let mut entries = Vec::<String>::new();
    for line in text.lines().filter(|line| line.starts_with(' ')) {
        if line.starts_with("      --") || line.starts_with("  -") {
            entries.push(String::new());
        }
        entries.last_mut().unwrap().extend(line.split_whitespace().flat_map(|word| [word, " "]));
    }
    let name = |entry: &str| entry[entry.find("--").unwrap()..].split([' ', '[']).next().unwrap().to_owned();
    entries.into_iter().map(|entry| (name(&entry), entry)).collect()
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn flags_and_their_defaults() {
    let (help, rows) = (help().await, rows("## Flags"));
    let name = |row: &[String]| flags_in(&row[0]).pop_first().unwrap();
    assert_same(&rows.iter().map(|row| name(row)).collect(), &help.keys().cloned().collect());
    for row in &rows {
        let default = help[&name(row)].split_once("[default: ").and_then(|(_, rest)| rest.split(']').next());
        assert_eq!(row[1].replace('`', ""), default.unwrap_or_default(), "the default of {}", row[0]);
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn flags_without_effect() {
    // The completions know the flags that the help hides.
    let script = Launch::new(["completions", "bash"]).run().await.expect_code(0).stdout;
    let of_run = script.lines().find(|line| line.contains("opts=") && line.contains("--leader-elect ")).unwrap();
    let hidden = &flags_in(of_run) - &help().await.into_keys().collect();
    let documented = flags_in(&section("## Stock flags without effect"));
    assert_same(&documented, &hidden);

    let scope = Scope::new().await;
    let controller = scope.start(metal().args(documented.iter().map(|flag| format!("{flag}=1")))).await;
    assert_same(&documented, &flags_in(&controller.wait_log("have no effect").await));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn metrics_with_their_types_and_labels() {
    let (scope, cloud) = tokio::join!(Scope::new(), FakeOpenStack::start());
    let machine = FakeMachine::new(&scope.name("a")).nic("workers", &["10.5.0.5"]);
    cloud.put(&machine);
    scope.add(cloud.node(&machine)).await;
    let election = ["--leader-elect=true", "--leader-elect-resource-name", scope.id()];
    let launch = cloud.launch().args(election).args(LONG_TERM).arg(OPEN_METRICS);
    let (_controller, endpoint) = Endpoint::start(&scope, launch).await;
    scope.wait_initialised(&machine.name).await;
    let (_, text) = endpoint.get("/metrics").await;

    let rows = rows("## Metrics");
    let name = |row: &[String]| row[0].replace('`', "");
    let types = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")).map(str::to_owned).collect();
    assert_same(&rows.iter().map(|row| format!("{} {}", name(row), row[1])).collect(), &types);
    for row in &rows {
        let sample = format!("{}{}{{", name(row), if row[1] == "histogram" { "_count" } else { "" });
        let samples = text.lines().filter_map(|line| line.strip_prefix(&sample)?.split('}').next());
        let pairs: Vec<_> =
            samples.flat_map(|labels| labels.split(',')).filter_map(|pair| pair.split_once('=')).collect();
        let labels: BTreeSet<_> = pairs.iter().map(|(label, _)| *label).collect();
        assert_eq!(quoted(&row[2], '`').collect::<BTreeSet<_>>(), labels, "the labels of {}", row[0]);
        for (label, value) in pairs.iter().filter(|(label, _)| !matches!(*label, "call" | "name")) {
            assert!(row[3].contains(&value.replace('"', "`")), "{} does not explain {label}={value}", row[0]);
        }
    }
}

/// The string literals of the product's code under `path`.
fn literals(path: &Path) -> Vec<String> {
    if path.file_stem().is_some_and(|name| name == "tests" || name == "simulation") {
        return Vec::new();
    }
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|entry| literals(&entry.unwrap().path())).collect();
    }
    let code = std::fs::read_to_string(path).unwrap();
    let lines = code.lines().take_while(|line| !line.starts_with("mod tests {"));
    lines.flat_map(|line| quoted(line, '"')).map(str::to_owned).collect()
}

/// No one run provokes every Event, so the reasons are read from the code that records them.
#[test]
fn event_reasons() {
    const SOURCES: [&str; 7] = [
        "balance/src",
        "cloud/src/load_balancer",
        "controller/src",
        "core/src/decision.rs",
        "elb/src/plan",
        "elb/src/plan.rs",
        "octavia/src",
    ];
    /// Other words in that code which are spelt as a reason is.
    const NOT_REASONS: &str = "AddressState AddressStateTag ClientIP ClusterIP CurveP ExternalIP InternalIP \
        LoadBalancer LoadBalancerClass NeutronError NicKind NicKindTag NoExecute NoSchedule NodePort NotAsPlanned \
        OriginTag ToBeDeletedByClusterAutoscaler";
    let rows = rows("## Events");
    let documented: BTreeSet<_> = rows.iter().flat_map(|row| quoted(&row[0], '`')).map(str::to_owned).collect();
    let is_reason = |word: &String| {
        let starts_a_word = |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
        let is_camel_case = word.starts_with(char::is_uppercase)
            && word.chars().all(char::is_alphabetic)
            && word.as_bytes().windows(2).any(starts_a_word);
        documented.contains(word) || is_camel_case && !NOT_REASONS.split_whitespace().any(|other| other == word)
    };
    let words = SOURCES.iter().flat_map(|path| literals(&repository().join("crates").join(path)));
    assert_same(&documented, &words.filter(is_reason).collect());
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn exit_codes() {
    let help = Launch::new(["--help"]).run().await.expect_code(0).stdout;
    let (_, codes) = help.split_once("Exit codes:").unwrap();
    let real = codes.split_whitespace().filter(|word| word.parse::<u8>().is_ok()).map(str::to_owned).collect();
    assert_same(&rows("## Exit codes").iter().map(|row| row[0].replace('`', "")).collect(), &real);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn each_file_flag_refuses_one_byte_past_its_limit() {
    let (scope, dir, pair) = (Scope::new().await, Scratch::new("limits").unwrap(), Ca::generate().loopback());
    let (rows, path) = (rows("## Size limits"), dir.path().join("large"));
    let file_flags = help().await.into_iter().filter(|(_, entry)| entry.contains("<FILE>")).map(|(flag, _)| flag);
    assert_same(&rows.iter().flat_map(|row| flags_in(&row[0])).collect(), &file_flags.collect());

    let launch =
        metal().args(["--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key", "--bind-address=127.0.0.1"]);
    let launch =
        launch.arg(format!("--secure-port={}", free_port())).file("tls.crt", pair.cert).file("tls.key", pair.key);
    for row in &rows {
        let mebibytes: u64 = row[1].strip_suffix(" MiB").unwrap().parse().unwrap();
        std::fs::File::create(&path).unwrap().set_len((mebibytes << 20) + 1).unwrap();
        let provider = quoted(&row[0], '`').find(|word| !word.starts_with("--")).unwrap_or("metal");
        for flag in flags_in(&row[0]) {
            let launch = launch.clone().args(["--cloud-provider", provider, &flag, path.to_str().unwrap()]);
            let stderr = scope.run(launch).await.expect_code(2).stderr;
            assert!(stderr.contains(&format!("limit of {}", row[1])), "{flag} for {provider}: {stderr}");
        }
    }
}
