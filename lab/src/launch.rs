//! How to start the binary under test.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde_json::Value;

use crate::netns::{Netns, command_in};
use crate::process::{Process, Scratch, read_lossy};
use crate::{ApiProxy, ApiRelay};

/// Arguments, environment and files for one run.
///
/// The program runs in a temporary folder that holds the files and is its `HOME`, so they can be named by relative
/// paths. `{dir}` in an argument, a variable or a text file stands for that folder. Nothing is inherited from the
/// environment but `PATH`, and `AWS_EC2_METADATA_DISABLED` is `true`.
#[derive(Clone, Default)]
pub struct Launch {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub files: BTreeMap<String, Vec<u8>>,
    pub(crate) account: Option<(String, String)>,
    pub(crate) via: Option<(String, String)>,
    omitted: Vec<String>,
    program: Option<PathBuf>,
    pub(crate) netns: Option<Netns>,
    stdin: Vec<u8>,
}

impl Launch {
    pub fn new(args: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::default().args(args)
    }

    pub fn arg(self, arg: impl AsRef<str>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<str>) -> Self {
        self.env.insert(name.to_owned(), value.as_ref().to_owned());
        self
    }

    /// Adds or replaces a file. One named `kubeconfig` takes the place of the one that a scope provides.
    pub fn file(mut self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        self.files.insert(name.to_owned(), contents.as_ref().to_owned());
        self
    }

    /// Appends the arguments, variables and files of `other`, as in `Launch::new(["audit"]).with(cloud.launch())`.
    pub fn with(mut self, other: Launch) -> Self {
        self.args.extend(other.args);
        self.env.extend(other.env);
        self.files.extend(other.files);
        self
    }

    /// The standard input of [`run`](Self::run).
    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        self.stdin = input.as_ref().to_owned();
        self
    }

    /// Leaves out a flag that [`Scope::start`](crate::Scope::start) would add, such as `"--leader-elect"`.
    pub fn without(mut self, flag: &str) -> Self {
        self.omitted.push(flag.to_owned());
        self
    }

    /// Runs as this ServiceAccount, with only the rights that the test has granted it.
    pub fn service_account(mut self, namespace: &str, name: &str) -> Self {
        self.account = Some((namespace.to_owned(), name.to_owned()));
        self
    }

    /// Reaches the API server through a proxy.
    pub fn via(mut self, proxy: &ApiProxy) -> Self {
        self.via = Some((proxy.url(), proxy.ca().to_owned()));
        self
    }

    /// Reaches the API server through a relay.
    pub fn via_relay(mut self, relay: &ApiRelay) -> Self {
        self.via = Some((relay.url(), relay.ca().to_owned()));
        self
    }

    /// Runs this program and not `MOORING_BIN`.
    pub fn program(mut self, program: impl Into<PathBuf>) -> Self {
        self.program = Some(program.into());
        self
    }

    /// Runs inside a network namespace.
    pub fn netns(mut self, netns: &Netns) -> Self {
        self.netns = Some(netns.clone());
        self
    }

    /// The binary under test, from `MOORING_BIN`.
    pub fn binary() -> PathBuf {
        let path = std::env::var_os("MOORING_BIN").expect("MOORING_BIN is not set: run this with `cargo xtask test`");
        std::path::absolute(path).expect("MOORING_BIN is a path")
    }

    /// `cargo xtask`, set to use the binary under test and the Kubernetes that is already installed.
    pub fn xtask() -> Self {
        let xtask = std::env::var("MOORING_XTASK").expect("cargo xtask test sets MOORING_XTASK");
        let etcd = crate::tools::kubernetes("etcd").expect("the lab has etcd");
        Self::default()
            .program(xtask)
            .env("MOORING_BIN", Self::binary().to_string_lossy())
            .env("KUBEBUILDER_ASSETS", etcd.parent().unwrap().to_string_lossy())
    }

    /// Runs to the end, with no cluster. [`Scope::run`](crate::Scope::run) provides one.
    pub async fn run(self) -> Output {
        let (dir, streams) = (self.prepare(), Scratch::new("streams").expect("the temporary folder is writable"));
        let (stdout, stderr) = (streams.path().join("stdout"), streams.path().join("stderr"));
        let spawn = || -> Result<Process> {
            let mut command = self.command(&dir);
            command.stdin(File::open(streams.write("stdin", &self.stdin)?)?);
            command.stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
            Process::spawn_with_own_streams("the command", &mut command, stderr.clone())
        };
        let status = spawn().expect("the command starts").exited().await;
        let (stdout, stderr) = (read_lossy(&stdout), read_lossy(&stderr));
        let code = status.code().unwrap_or_else(|| panic!("{:?} ended by {status}\n{stderr}", self.args));
        Output { code, stdout, stderr }
    }

    pub(crate) fn default_flag(self, flag: &str, value: &str) -> Self {
        let settled = self.args.iter().chain(&self.omitted).any(|arg| arg.split('=').next() == Some(flag));
        if settled { self } else { self.arg(format!("{flag}={value}")) }
    }

    pub(crate) fn prepare(&self) -> Scratch {
        let dir = Scratch::new("run").expect("the temporary folder is writable");
        for (name, contents) in &self.files {
            write_expanded(&dir, name, contents);
        }
        dir
    }

    pub(crate) fn command(&self, dir: &Scratch) -> Command {
        let mut command = command_in(self.netns.as_ref(), self.program.clone().unwrap_or_else(Self::binary));
        command.current_dir(dir.path()).args(self.args.iter().map(|arg| expand(dir, arg)));
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("HOME", dir.path());
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command.envs(self.env.iter().map(|(name, value)| (name, expand(dir, value))));
        command
    }
}

fn expand(dir: &Scratch, text: &str) -> String {
    text.replace("{dir}", &dir.path().to_string_lossy())
}

pub(crate) fn write_expanded(dir: &Scratch, name: &str, contents: &[u8]) {
    let written = match str::from_utf8(contents) {
        Ok(text) => dir.write(name, expand(dir, text)),
        Err(_) => dir.write(name, contents),
    };
    written.expect("the temporary folder is writable");
}

/// What a finished command left.
#[derive(Clone, Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Panics, showing both streams, unless the exit code is `code`.
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, code, "exit code\n-- stdout --\n{}\n-- stderr --\n{}", self.stdout, self.stderr);
        self
    }

    /// Standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not JSON ({error}): {self:#?}"),
        }
    }
}
