//! `cargo demo`, which starts a cluster of its own.

use std::path::Path;

use mooring_lab::{Controller, Launch, Signal, repository, tools, wait};

fn demo() -> Launch {
    Launch::xtask().program(std::env::var("MOORING_DEMO").expect("cargo xtask test sets MOORING_DEMO"))
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_demo_shows_each_case_with_its_reasons_and_cleans_up() {
    let temporary = tempfile::tempdir().unwrap();
    let launch = demo().env("TMPDIR", temporary.path().to_string_lossy());
    let text = launch.run().await.expect_code(0).stdout;
    let rows = |label: &str| -> Vec<&str> {
        text.lines().filter_map(|line| line.strip_prefix("  ")?.strip_prefix(label)).map(str::trim).collect()
    };

    assert_eq!(
        rows("after"),
        [
            "InternalIP 10.0.1.97; taint removed",
            "InternalIP 10.0.16.7; taint removed",
            "InternalIP 10.1.0.34, InternalIP 10.128.0.34; taint removed",
            "InternalIP 10.50.1.4; taint removed",
            "InternalIP 10.1.0.5, ExternalIP 203.0.113.5; taint removed",
            "InternalIP 10.1.0.5, InternalIP 172.20.0.5, InternalIP 172.21.0.5, ExternalIP 203.0.113.5",
        ],
        "{text}"
    );
    assert!(rows("before")[..5].iter().all(|row| row.contains("tainted")), "{text}");
    let by_pin: Vec<bool> = rows("why").iter().map(|row| row.contains("--node-ip")).collect();
    assert_eq!(by_pin, [false, true, false, true, true, true], "{text}");
    assert!(rows("held")[0].contains("from 10.1.0.34 to 10.128.0.34") && text.contains("apply + 0s"), "{text}");
    assert_eq!(rows("keeps"), ["InternalIP 10.1.0.34, InternalIP 10.128.0.34"]);
    let next = text.split_once("What to try next").unwrap().1;
    let explain = next.lines().find_map(|line| line.trim().strip_prefix("mooring explain ")).unwrap();
    let explain = explain.replace("examples/", &format!("{}/examples/", repository().display()));
    Launch::new(["explain"]).args(explain.split(' ')).run().await.expect_code(0);
    assert!(repository().join(next.trim_end().trim_end_matches('.').rsplit(' ').next().unwrap()).is_file(), "{next}");
    assert!(!text.contains('\x1b'), "colour in a pipe: {text:?}");

    let mut left = std::fs::read_dir(temporary.path()).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(left.find(|name| !name.to_string_lossy().starts_with("mooring-lab-ports")), None);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_kept_demo_runs_the_commands_that_it_suggests_until_interrupted() {
    let mut demo = Controller::start(demo().arg("--keep"));
    demo.wait_log("Press Ctrl-C").await;
    let log = demo.log();
    let commands: Vec<_> =
        log.lines().skip_while(|line| !line.contains("export ")).take_while(|line| !line.is_empty()).collect();
    let kubeconfig = commands[0].split_once('=').unwrap().1;

    let shell = Launch::new(["-ec", &commands.join("\n")]).program("/bin/sh");
    let output = shell.run().await.expect_code(0);
    assert!(output.stdout.contains("10.50.1.4"), "{output:?}");
    let primary = Launch::new(["get", "node", "two-networks", "-o", "jsonpath={.status.addresses[0].address}"]);
    let primary = primary.program(tools::kubectl()).env("KUBECONFIG", kubeconfig);
    wait::until("the annotation to act", async || primary.clone().run().await.stdout == "10.128.0.34").await;

    demo.signal(Signal::INT);
    assert!(demo.exited().await.success());
    assert!(!Path::new(kubeconfig).exists());
}
