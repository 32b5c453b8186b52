//! `cargo xtask test`.

mod suite;
mod versions;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mooring_lab::process::{self, Process};
use mooring_lab::servers::{Running, Server};
use mooring_lab::{repository, tools};
use tokio::task::JoinHandle;

use self::suite::{BEFORE_RELEASE, Suite};
use crate::cargo::{self, Artifact};

const SIMULATED_CRATE: &str = "mooring_controller";
/// Its modules whose tests take long and wait for nothing.
const SIMULATED: [&str; 3] = ["simulation::", "routes::", "tagging::"];

#[derive(clap::Args)]
pub struct Args {
    /// Run only this suite of lab/tests
    suite: Option<String>,
    /// Run only the tests whose names contain this
    filter: Option<String>,
    /// How many end-to-end tests run at once; most of them wait more than they compute
    #[arg(long, short, default_value_t = 6)]
    jobs: u16,
    /// Run the suites against each of these versions of Kubernetes: oldest, newest, or one such as 1.29.4
    #[arg(long, value_name = "VERSION", value_delimiter = ',', value_parser = versions::parse)]
    kubernetes: Vec<String>,
    /// Run only the checks that are too slow for CI: the upgrade from 0.1.0, and each way to build and install
    #[arg(long)]
    before_release: bool,
    /// Further arguments for the suites, such as --nocapture
    #[arg(last = true)]
    rest: Vec<String>,
}

enum Outcome {
    Passed(Duration),
    Failed(String),
    /// This machine cannot run it.
    Skipped(String),
    /// The chosen Kubernetes lacks what it tests.
    LeftOut(String),
}

pub async fn run(args: Args) -> Result<()> {
    let chosen_version = std::env::var(tools::KUBERNETES_VERSION).ok();
    if !args.kubernetes.is_empty() && chosen_version.is_none() {
        return versions::run_with_each(&args.kubernetes).await;
    }
    let suites = select(&args)?;
    let logs = process::log_dir();
    remove_old_logs(&logs);
    // Asked before the build, which may replace the file.
    let xtask = std::env::current_exe()?;
    let mut servers = Servers::start(&suites);

    // A build of one suite would have other features, and so compile every dependency once more.
    let artifacts = cargo::build(&["build", "--workspace", "--bins", "--tests"]).await?;
    let mooring = match cargo::given_mooring().or_else(|| cargo::program(&artifacts, "mooring")) {
        Some(path) => path,
        None => cargo::mooring().await?,
    };
    let env = BTreeMap::from([
        ("MOORING_BIN".to_owned(), mooring),
        ("MOORING_DEMO".to_owned(), cargo::program(&artifacts, "mooring-demo").context("cargo built no demo")?),
        ("MOORING_XTASK".to_owned(), xtask),
        ("MOORING_LAB_LOGS".to_owned(), logs.clone()),
    ]);

    let mut outcomes = Vec::new();
    let mut simulation = None;
    if args.suite.is_none() && !args.before_release && chosen_version.is_none() {
        simulation = Some(tokio::spawn(simulate_in_background(simulation_command(&artifacts)?, logs.clone())));
        outcomes.push(("unit tests".to_owned(), unit_tests(&artifacts).await?));
        outcomes.push(("doc tests".to_owned(), doc_tests().await?));
    }
    for (index, suite) in suites.iter().enumerate() {
        let too_new = versions::too_new(&suite.name, chosen_version.as_deref());
        outcomes.extend(too_new.iter().map(|each| (suite.name.clone(), Outcome::LeftOut(each.to_string()))));
        if too_new.iter().any(|each| each.is_whole_suite()) {
            continue;
        }
        let outcome = match servers.variables(&suite.needs).await {
            Ok(variables) => {
                let artifact = artifacts.iter().find(|artifact| is_suite(artifact) && artifact.name == suite.name);
                let mut command =
                    test_command(artifact.with_context(|| format!("cargo did not build {}", suite.name))?);
                command.envs(&env).envs(variables).args(&args.rest);
                command.args(too_new.iter().flat_map(|each| ["--skip", each.tests]));
                match (args.before_release, &args.filter) {
                    (true, None) => command.arg(BEFORE_RELEASE),
                    (true, Some(filter)) => command.arg(filter),
                    (false, filter) => command.args(filter).args(["--skip", BEFORE_RELEASE]),
                };
                run_suite(&suite.name, command, args.jobs).await?
            }
            Err(outcome) => outcome,
        };
        outcomes.push((suite.name.clone(), outcome));
        servers.keep_only_for(&suites[index + 1..]);
    }
    if let Some(simulation) = simulation {
        outcomes.push(("simulation".to_owned(), simulation.await??));
    }
    summarise(&outcomes).with_context(|| format!("logs are in {}", logs.display()))
}

/// Keeps the logs of the last day, since another run may be writing to some.
fn remove_old_logs(dir: &Path) {
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let path = entry.path();
        let age = entry.metadata().ok().and_then(|metadata| metadata.modified().ok()?.elapsed().ok());
        if path.extension().is_some_and(|extension| extension == "log") && age > Some(Duration::from_secs(86_400)) {
            let _ = fs::remove_file(path);
        }
    }
}

fn select(args: &Args) -> Result<Vec<Suite>> {
    let mut suites = suite::discover(&repository().join("lab/tests"))?;
    if let Some(name) = &args.suite {
        let names = suites.iter().map(|suite| suite.name.as_str()).collect::<Vec<_>>().join(", ");
        suites.retain(|suite| suite.name == *name);
        ensure!(!suites.is_empty(), "no suite is called {name:?}; there are {names}");
    }
    suites.retain(|suite| !args.before_release || suite.has_release_checks);
    ensure!(!suites.is_empty(), "that suite has no checks for before a release");
    // Servers are ordered by how long they take to start.
    suites.sort_by_key(|suite| suite.needs.iter().max().copied());
    Ok(suites)
}

/// The servers of one run. All start at once, and each is waited for when a suite first needs it.
struct Servers {
    starting: BTreeMap<Server, JoinHandle<Result<Running>>>,
    started: BTreeMap<Server, Result<Running>>,
}

impl Servers {
    fn start(suites: &[Suite]) -> Self {
        let needed: BTreeSet<Server> = suites.iter().flat_map(|suite| suite.needs.clone()).collect();
        let missing = needed.into_iter().filter(|server| server.find().is_none() && server.check().is_ok());
        Self {
            starting: missing.map(|server| (server, tokio::spawn(server.start()))).collect(),
            started: BTreeMap::new(),
        }
    }

    async fn variables(&mut self, needs: &[Server]) -> Result<Vec<(String, String)>, Outcome> {
        let mut variables = Vec::new();
        for &server in needs.iter().filter(|server| server.find().is_none()) {
            server.check().map_err(|error| Outcome::Skipped(format!("{server}: {error:#}")))?;
            if let Some(task) = self.starting.remove(&server) {
                self.started.insert(server, task.await.unwrap_or_else(|panic| Err(panic.into())));
            }
            match &self.started[&server] {
                Ok(running) => variables.push((server.variable(), running.address.clone())),
                Err(error) => return Err(Outcome::Failed(format!("{server} did not start: {error:#}"))),
            }
        }
        Ok(variables)
    }

    fn keep_only_for(&mut self, suites: &[Suite]) {
        self.started.retain(|server, _| suites.iter().any(|suite| suite.needs.contains(server)));
    }
}

fn is_suite(artifact: &Artifact) -> bool {
    artifact.is_integration_test && artifact.package_dir == repository().join("lab")
}

fn test_command(artifact: &Artifact) -> Command {
    let mut command = Command::new(&artifact.path);
    command.current_dir(&artifact.package_dir).env("CARGO_MANIFEST_DIR", &artifact.package_dir);
    command.env("AWS_EC2_METADATA_DISABLED", "true").stdin(Stdio::null());
    command
}

/// Runs a test binary so that it ends when this process does.
async fn passes(mut command: Command) -> Result<bool> {
    let mut process = Process::spawn_with_own_streams("tests", &mut command, PathBuf::new())?;
    Ok(tokio::task::spawn_blocking(move || process.wait()).await??.success())
}

async fn unit_tests(artifacts: &[Artifact]) -> Result<Outcome> {
    let (start, mut failed) = (Instant::now(), Vec::new());
    for artifact in artifacts.iter().filter(|artifact| artifact.is_test && !is_suite(artifact)) {
        let package = artifact.package_dir.strip_prefix(repository()).unwrap_or(&artifact.package_dir);
        let name = format!("{} ({})", package.display(), artifact.name);
        eprintln!("== {name}");
        let mut command = test_command(artifact);
        command.arg("--quiet");
        if artifact.name == SIMULATED_CRATE {
            command.args(SIMULATED.iter().flat_map(|module| ["--skip", module]));
        }
        if !passes(command).await? {
            failed.push(name);
        }
    }
    Ok(if failed.is_empty() { Outcome::Passed(start.elapsed()) } else { Outcome::Failed(failed.join(", ")) })
}

fn simulation_command(artifacts: &[Artifact]) -> Result<Command> {
    let artifact = artifacts.iter().find(|artifact| artifact.is_test && artifact.name == SIMULATED_CRATE);
    let mut command = test_command(artifact.context("cargo did not build the controller's tests")?);
    command.args(SIMULATED);
    Ok(command)
}

/// It runs on a fake clock, so it can make do with the time in which the suites wait.
async fn simulate_in_background(command: Command, logs: PathBuf) -> Result<Outcome> {
    let (start, log) = (Instant::now(), logs.join("simulation.log"));
    let mut nice = Command::new("nice");
    nice.args(["-n", "19"]).arg(command.get_program()).args(command.get_args());
    nice.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    fs::create_dir_all(&logs)?;
    let output = fs::File::create(&log)?;
    nice.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
    let passed = passes(nice).await?;
    if !passed {
        eprintln!("== simulation\n{}", fs::read_to_string(&log)?);
    }
    Ok(Outcome::of(passed, start))
}

async fn doc_tests() -> Result<Outcome> {
    eprintln!("== doc tests");
    let start = Instant::now();
    let status = cargo::command().args(["test", "--quiet", "--workspace", "--doc"]).status().await?;
    Ok(Outcome::of(status.success(), start))
}

async fn run_suite(name: &str, mut command: Command, jobs: u16) -> Result<Outcome> {
    eprintln!("== suite {name}");
    let start = Instant::now();
    command.arg("--include-ignored");
    let mut list = Command::new(command.get_program());
    let listed = list.args(command.get_args()).arg("--list").output()?.stdout;
    if !String::from_utf8_lossy(&listed).contains(": test") {
        return Ok(Outcome::Failed("no test matches".to_owned()));
    }
    command.env("RUST_TEST_THREADS", jobs.max(1).to_string());
    Ok(Outcome::of(passes(command).await?, start))
}

impl Outcome {
    fn of(passed: bool, start: Instant) -> Self {
        if passed { Self::Passed(start.elapsed()) } else { Self::Failed("see above".to_owned()) }
    }
}

fn summarise(outcomes: &[(String, Outcome)]) -> Result<()> {
    let in_ci = std::env::var("CI").is_ok_and(|value| !matches!(value.as_str(), "" | "0" | "false"));
    let mut failures = 0;
    eprintln!();
    for (name, outcome) in outcomes {
        let (verdict, detail) = match outcome {
            Outcome::Passed(time) => ("ok", format!("{:.1} s", time.as_secs_f32())),
            Outcome::LeftOut(why) => ("LEFT OUT", why.clone()),
            Outcome::Skipped(why) if !in_ci => ("SKIPPED", why.clone()),
            Outcome::Skipped(why) | Outcome::Failed(why) => {
                failures += 1;
                ("FAILED", why.clone())
            }
        };
        eprintln!("{verdict:>8}  {name:<16} {detail}");
    }
    ensure!(failures == 0, "{failures} of {} failed", outcomes.len());
    Ok(())
}
