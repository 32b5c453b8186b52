//! `cargo xtask bench --quick`, which starts clusters of its own. Counts are checked, and times are not.

use mooring_lab::{Controller, Launch, wait};

fn bench() -> Launch {
    Launch::xtask().args(["bench", "--quick"])
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_quick_form_fills_both_tables_and_draws_the_chart() {
    let mut bench = Controller::start(bench().args(["--clouds=openstack", "--chart=chart.svg"]));
    // It starts three API servers, one after another.
    let has_ended = async || if bench.is_running() { Err("running") } else { Ok(()) };
    wait::value_within(3 * wait::DEADLINE, "the benchmark to end", has_ended).await;
    let log = bench.log();
    assert!(bench.exited().await.success(), "{log}");

    let column = |name: &str| -> Vec<Vec<&str>> {
        let cells = |line| str::split(line, '|').map(str::trim);
        let tables = log.split("\n\n").filter(|block| block.starts_with('|'));
        let read = |table| {
            let position = cells(str::lines(table).next()?).position(|head| head == name)?;
            table.lines().skip(2).filter(|line| line.starts_with('|')).map(|line| cells(line).nth(position)).collect()
        };
        tables.filter_map(read).collect()
    };
    assert_eq!(column("Nodes"), [vec!["20", "20", "20 among 220"], vec!["20", "20 among 220"]], "{log}");
    assert_eq!(column("Node writes"), [vec!["40"; 3], vec!["0"; 2]], "{log}");
    let calls = &column("Cloud calls")[0];
    assert!(calls[1] == calls[2] && calls[1].parse::<u32>().unwrap() < 10, "{log}");

    let chart = std::fs::read_to_string(bench.dir().join("chart.svg")).unwrap();
    let chart = roxmltree::Document::parse(&chart).unwrap();
    assert!(chart.descendants().any(|node| node.text() == Some("Mooring, OpenStack")));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_node_costs_one_write_for_each_load_balancer_and_idling_none() {
    let table = bench().arg("--balancers").run().await.expect_code(0).stdout;
    let writes =
        |work: &str| table.lines().find(|line| line.starts_with(work)).unwrap().split('|').nth(5).unwrap().trim();
    assert_eq!(["| A Node joins |", "| A Node leaves |", "| Idle |"].map(writes), ["6", "6", "0"], "{table}");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_new_node_on_aws_costs_two_writes_for_its_route() {
    let table = bench().arg("--routes").run().await.expect_code(0).stdout;
    let burst = table.lines().find(|line| line.starts_with("| AWS | 4 Nodes join |"));
    assert_eq!(burst.and_then(|line| line.split('|').nth(5)).map(str::trim), Some("8"), "{table}");
    assert!(table.contains("| OpenStack | Idle |"), "{table}");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_wrong_path_is_refused_before_any_work() {
    for flag in ["--peer", "--chart"] {
        let output = bench().args([flag, "/dev/null/nothing"]).run().await.expect_code(1);
        assert!(output.stderr.starts_with(&format!("error: {flag}: ")), "{output:?}");
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn an_audit_from_files_with_three_causes_fits_one_screen() {
    let table = bench().args(["--files", "--clouds=openstack"]).run().await.expect_code(0).stdout;
    let rows = table.split_once("| 100 | openstack |").unwrap().1.rsplit('|').nth(1).unwrap();
    assert!((10..24).contains(&rows.trim().parse::<u8>().unwrap()), "{table}");
}
