//! Child processes, scratch folders and ports that never outlive their owner.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Pid;
pub use rustix::process::Signal;

use crate::{repository, unique, wait};

const TAIL_LINES: usize = 60;
const START_DEADLINE: Duration = Duration::from_secs(900);

/// Where logs are kept: `MOORING_LAB_LOGS`, or `target/lab-logs`.
pub fn log_dir() -> PathBuf {
    let given = std::env::var_os("MOORING_LAB_LOGS").and_then(|dir| std::path::absolute(dir).ok());
    given.unwrap_or_else(|| repository().join("target/lab-logs"))
}

/// A running process's memory in KiB, by its name in `/proc/PID/status`.
pub fn memory_kib(pid: u32, field: &str) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    Ok(value.with_context(|| format!("no {field}: the process has ended"))?.trim_end_matches("kB").trim().parse()?)
}

/// A loopback port that is free, and that no other user of the lab is given while this process lives.
pub fn free_port() -> u16 {
    static CLAIMS: Mutex<Vec<File>> = Mutex::new(Vec::new());
    let dir = std::env::temp_dir().join(format!("mooring-lab-ports-{}", rustix::process::getuid().as_raw()));
    fs::create_dir_all(&dir).expect("the temporary folder is writable");
    loop {
        // Below the ephemeral range, so that no outgoing connection takes it while its server is down.
        let port = fastrand::u16(20_000..32_000);
        let claim = File::create(dir.join(port.to_string())).expect("the temporary folder is writable");
        if claim.try_lock().is_ok() && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() {
            CLAIMS.lock().unwrap().push(claim);
            return port;
        }
    }
}

/// A shell that waits on a pipe from this process and runs a command when the pipe closes.
///
/// The kernel closes it however this process ends, so this covers SIGKILL as well as SIGINT and SIGTERM.
struct Watchdog(Child);

impl Watchdog {
    fn arm(command: &str, argument: impl AsRef<OsStr>) -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!("trap '' INT TERM HUP; read -r _; {command}"), "lab-watchdog"]).arg(argument);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Ok(Self(shell.spawn().context("cannot start /bin/sh")?))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A temporary folder that is removed on any exit.
pub struct Scratch {
    dir: tempfile::TempDir,
    _watchdog: Watchdog,
}

impl Scratch {
    pub fn new(name: &str) -> Result<Self> {
        let dir = tempfile::Builder::new().prefix(&format!("mooring-{name}-")).tempdir()?;
        // The pause lets the processes that write there die first.
        let watchdog = Watchdog::arm(r#"sleep 1; rm -rf -- "$1""#, dir.path())?;
        Ok(Self { dir, _watchdog: watchdog })
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Creates or replaces a file in one step, as the update of a mounted Secret does. Returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().context("a file needs a name")?)?;
        let draft = self.path().join(unique(".draft-"));
        fs::write(&draft, contents)?;
        fs::rename(draft, &path)?;
        Ok(path)
    }
}

/// A child in a process group of its own. The group is killed on drop, and when this process ends in any way.
pub struct Process {
    name: String,
    child: Child,
    log: PathBuf,
    /// `None` once the child is reaped, after which its id may be somebody else's.
    watchdog: Option<Watchdog>,
}

impl Process {
    /// Starts `command` with its output going to a new file in [`log_dir`].
    pub fn spawn(name: &str, command: &mut Command) -> Result<Self> {
        fs::create_dir_all(log_dir())?;
        let log = log_dir().join(format!("{name}{}.log", unique("-")));
        let file = File::options().create(true).append(true).open(&log)?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        Self::spawn_with_own_streams(name, command, log)
    }

    /// Starts a `command` whose streams the caller has set up. `log` is the file to show on failure.
    pub fn spawn_with_own_streams(name: &str, command: &mut Command, log: PathBuf) -> Result<Self> {
        let program = PathBuf::from(command.get_program());
        let child = command.process_group(0).spawn().with_context(|| format!("cannot run {}", program.display()))?;
        let watchdog = Watchdog::arm(r#"kill -s KILL -- "-$1""#, child.id().to_string())?;
        Ok(Self { name: name.to_owned(), child, log, watchdog: Some(watchdog) })
    }

    /// Runs `command` to its end, blocking. A failure carries the end of its output.
    pub fn run(name: &str, command: &mut Command) -> Result<()> {
        let mut process = Self::spawn(name, command)?;
        let status = process.wait()?;
        ensure!(status.success(), "{name} failed ({status})\n{}", process.tail());
        Ok(())
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal to the child alone, if it still runs.
    pub fn signal(&self, signal: Signal) {
        if self.watchdog.is_some() {
            let _ = rustix::process::kill_process(Pid::from_child(&self.child), signal);
        }
    }

    /// The exit status, or `None` while it runs.
    pub fn status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().expect("a child can be waited for")?;
        self.kill();
        Some(status)
    }

    /// Blocks until the child ends.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        let status = self.child.wait()?;
        self.kill();
        Ok(status)
    }

    /// Waits for the child to end. Panics after [`wait::DEADLINE`].
    pub async fn exited(&mut self) -> ExitStatus {
        let start = Instant::now();
        loop {
            if let Some(status) = self.status() {
                return status;
            }
            assert!(start.elapsed() < wait::DEADLINE, "{} is still running after {:?}", self.name, wait::DEADLINE);
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Kills the child and everything that it started.
    pub fn kill(&mut self) {
        if let Some(_watchdog) = self.watchdog.take() {
            let _ = rustix::process::kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }

    /// Waits until `ready` holds. Fails with the end of the log if the child ends first.
    pub async fn wait_ready<F: Future<Output = bool>>(&mut self, mut ready: impl FnMut() -> F) -> Result<()> {
        let start = Instant::now();
        while !ready().await {
            if let Some(status) = self.status() {
                bail!("{} ended while starting ({status})\n{}", self.name, self.tail());
            }
            ensure!(start.elapsed() < START_DEADLINE, "{} did not become ready\n{}", self.name, self.tail());
            wait::pause().await;
        }
        Ok(())
    }

    /// Waits until the log contains `text`, as [`wait_ready`](Self::wait_ready) does.
    pub async fn wait_for_line(&mut self, text: &str) -> Result<()> {
        let log = self.log.clone();
        self.wait_ready(|| std::future::ready(read_lossy(&log).contains(text))).await
    }

    /// All its output so far.
    pub fn log(&self) -> String {
        read_lossy(&self.log)
    }

    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// The end of the log under a heading.
    pub fn tail(&self) -> String {
        tail(&self.log)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("{}", self.tail());
        }
    }
}

pub(crate) fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

pub(crate) fn tail(path: &Path) -> String {
    let log = read_lossy(path);
    let lines: Vec<_> = log.lines().collect();
    format!("---- end of {} ----\n{}", path.display(), lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n"))
}
