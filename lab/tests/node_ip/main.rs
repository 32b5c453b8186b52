//! `mooring node-ip` on real interfaces, each test in a network namespace of its own.
//!
//! needs: netns, kubelet

mod choosing;
mod keeping;
mod kubelet;
mod toward;
mod waiting;

use mooring_lab::netns::Netns;
use mooring_lab::{Controller, Launch, Output};

/// A host whose NICs are veths, with their far ends in a second namespace.
struct Host {
    net: Netns,
    switch: Netns,
}

impl Host {
    /// Has `eth0`, `eth1` and so on, each with one address, and no default route.
    async fn new(addresses: &[&str]) -> Self {
        let host = Self { net: Netns::new().await.unwrap(), switch: Netns::new().await.unwrap() };
        // Addresses are usable at once, except where a test turns detection back on.
        host.sysctl("default/accept_dad", "0");
        for (index, address) in addresses.iter().enumerate() {
            let name = format!("eth{index}");
            host.net.connect((&name, address), &host.switch, (&name, "169.254.0.1/32")).unwrap();
        }
        host
    }

    /// Runs `ip` commands that are separated by `;`.
    fn ip(&self, commands: &str) {
        commands.split(';').for_each(|command| drop(self.net.ip(command).unwrap()));
    }

    fn sysctl(&self, key: &str, value: &str) {
        let script = format!("echo {value} > /proc/sys/net/ipv6/conf/{key}");
        assert!(self.net.command("sh").args(["-c", &script]).status().unwrap().success());
    }

    fn launch(&self, args: &str) -> Launch {
        Launch::new(["node-ip"]).args(args.split_whitespace()).netns(&self.net)
    }

    async fn run(&self, args: &str) -> Output {
        self.launch(args).run().await
    }

    fn start(&self, args: &str) -> Controller {
        Controller::start(self.launch(args))
    }

    async fn value(&self, args: &str) -> String {
        value(self.run(args).await)
    }

    /// What a refusal says.
    async fn refusal(&self, args: &str) -> String {
        let output = self.run(args).await.expect_code(1);
        assert_eq!(output.stdout, "");
        output.stderr
    }
}

#[track_caller]
fn value(output: Output) -> String {
    output.expect_code(0).stdout.strip_suffix('\n').expect("one line").to_owned()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
