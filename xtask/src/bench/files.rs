//! `audit` on 5,000 Nodes from files, which are copies of what each cloud's own client prints for one machine.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use mooring_lab::aws::Seeder;
use mooring_lab::fake::FakeMachine;
use mooring_lab::process::Scratch;
use mooring_lab::servers::Moto;
use mooring_lab::vsphere::{Simulator, Vm};
use mooring_lab::{Launch, NodeSpec, tools};
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Value, json};

use super::report::table;
use super::results::{Cloud, grouped, quantile, rounded};
use super::stage::Programs;

const NODES: usize = 5000;
const QUICK_NODES: usize = 100;
/// The most that kubelet reports by default.
const IMAGES: usize = 50;
const ROUNDS: usize = 5;
const TARGET_SECONDS: f64 = 2.0;
const SCREEN_ROWS: usize = 24;
const SCREEN_COLUMNS: usize = 80;
const HEAD: [&str; 7] = ["Nodes", "Listing", "Nodes, MiB", "Listing, MiB", "Time, s", "Target, s", "Rows"];

// What each copy replaces in the sample.
const NAME: &str = "sample-machine";
const WORKERS_IP: &str = "10.0.1.250";
const STORAGE_IP: &str = "10.0.2.250";

/// One machine as its client lists it.
struct Sample {
    client: &'static str,
    /// The field that holds the list, unless that is the whole file.
    list_field: Option<&'static str>,
    record: String,
    id: String,
    provider_id_prefix: &'static str,
}

/// Prints its table, and fails if a target is missed. The time's is not for a debug build.
pub async fn measure(programs: &Programs, clouds: &[Cloud], is_quick: bool) -> Result<()> {
    let size = if is_quick { QUICK_NODES } else { NODES };
    let (mut rows, mut missed) = (Vec::new(), Vec::new());
    for &cloud in clouds {
        let (sample, dir) = (Sample::of(cloud).await?, Scratch::new("files")?);
        let files = [("nodes.json", sample.nodes(size)?), ("machines.json", sample.listing(size))];
        let mut audit = std::process::Command::new(&programs.mooring);
        audit.arg("audit").env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
        for (name, contents) in &files {
            audit.arg("--from").arg(dir.write(name, contents)?);
        }
        let (mut times, mut screen_rows) = (Vec::new(), 0);
        for _ in 0..ROUNDS {
            let start = Instant::now();
            let output = audit.output()?;
            times.push(start.elapsed().as_secs_f64());
            let printed = String::from_utf8(output.stdout)?;
            ensure!(printed.matches("Fix:").count() == 3, "{printed}{}", String::from_utf8_lossy(&output.stderr));
            screen_rows = printed.lines().map(|line| line.chars().count().div_ceil(SCREEN_COLUMNS).max(1)).sum();
        }
        let seconds = quantile(times, 0.5);
        // The shell's prompt takes the last row.
        if screen_rows >= SCREEN_ROWS || (seconds >= TARGET_SECONDS && !is_quick) {
            missed.push(sample.client);
        }
        let [nodes_mib, listing_mib] = files.map(|(_, contents)| rounded(contents.len() as f64 / f64::from(1 << 20)));
        let (time, target) = (format!("{seconds:.2}"), rounded(TARGET_SECONDS));
        rows.push([
            grouped(size),
            sample.client.to_owned(),
            nodes_mib,
            listing_mib,
            time,
            target,
            grouped(screen_rows),
        ]);
    }
    print!("## An audit from files\n\n{}", table(HEAD, rows.into_iter()));
    ensure!(missed.is_empty(), "over the time or longer than one screen: {}", missed.join(", "));
    Ok(())
}

impl Sample {
    async fn of(cloud: Cloud) -> Result<Self> {
        match cloud {
            Cloud::Aws => Self::of_aws().await,
            Cloud::Openstack => Self::of_openstack(),
            Cloud::Vsphere => Self::of_vsphere().await,
        }
    }

    async fn of_aws() -> Result<Self> {
        let moto = Moto::start().await?;
        let aws = Seeder::new(&moto, "10.0.0.0/16").await;
        let instance = aws.instance(&aws.subnet("10.0.1.0/24").await, &[WORKERS_IP]).await;
        aws.attach(&instance, 1, &aws.subnet("10.0.2.0/24").await, "", &[STORAGE_IP]).await;
        let mut client = Launch::new(["ec2", "describe-instances"]).program(tools::bin_dir("aws")?.join("aws"));
        client.env = aws.launch().env;
        let record = indented(&client.run().await.expect_code(0).json()["Reservations"][0], b"    ", 2)?;
        let provider_id_prefix = "aws:///us-east-1a/";
        Ok(Self { client: "aws", list_field: Some("Reservations"), record, id: instance.id, provider_id_prefix })
    }

    /// OpenStack takes minutes to start, so the sample is a saved one.
    fn of_openstack() -> Result<Self> {
        let record = include_str!("server-list-entry.json").to_owned();
        let id = serde_json::from_str::<Value>(&record)?["ID"].as_str().context("the sample has no ID")?.to_owned();
        Ok(Self { client: "openstack", list_field: None, record, id, provider_id_prefix: "openstack:///" })
    }

    async fn of_vsphere() -> Result<Self> {
        let vcenter = Simulator::start().await;
        let [workers, storage] = [WORKERS_IP, STORAGE_IP].map(|ip| format!("{ip}/16"));
        let vm = Vm::new(NAME).nic("VM Network", &[&workers]).nic("storage", &[&storage]);
        vcenter.put(&vm).await;
        let printed = vcenter.govc(&["vm.info", "-json", NAME]).run().await.expect_code(0);
        let record = indented(&printed.json()["virtualMachines"][0], b"  ", 2)?;
        Ok(Self {
            client: "govc",
            list_field: Some("virtualMachines"),
            record,
            id: vm.uuid,
            provider_id_prefix: "vsphere://",
        })
    }

    /// The name, id and two addresses of a machine.
    fn copy(&self, number: usize) -> [String; 4] {
        let name = format!("worker-pool-a-{number:04}");
        let id = match self.id.starts_with("i-") {
            true => format!("i-{number:017x}"),
            false => FakeMachine::new(&name).uuid(),
        };
        let host = format!("{}.{}", number / 200, number % 200 + 10);
        [name, id, format!("10.1.{host}"), format!("10.2.{host}")]
    }

    fn listing(&self, size: usize) -> String {
        let copy = |number| {
            let replaced = [NAME, &self.id, WORKERS_IP, STORAGE_IP].into_iter().zip(self.copy(number));
            replaced.fold(self.record.clone(), |text, (from, to)| text.replace(from, &to))
        };
        let list = format!("[{}]", Vec::from_iter((0..size).map(copy)).join(",\n"));
        self.list_field.map(|field| format!("{{\"{field}\": {list}}}")).unwrap_or(list)
    }

    /// Of each 100, 10 have their primary on storage, 1 has a wrong `--node-ip` and 1 has no address.
    fn nodes(&self, size: usize) -> Result<String> {
        let node = |number| {
            let [name, id, workers, storage] = self.copy(number);
            let provider_id = format!("{}{id}", self.provider_id_prefix);
            let node = NodeSpec::new(&name).provider_id(&provider_id).untainted().images(IMAGES);
            let [workers, storage] = [workers, storage].map(|ip| format!("InternalIP {ip}"));
            match number % 100 {
                0..10 => node.addresses(&[&storage, &workers]),
                10 => node.addresses(&[&workers]).pin("10.9.9.9"),
                11 => node,
                _ => node.addresses(&[&workers, &storage]),
            }
        };
        let items = Vec::from_iter((0..size).map(node).map(NodeSpec::into_json));
        indented(&json!({"apiVersion": "v1", "items": items, "kind": "List"}), b"    ", 0)
    }
}

/// As a client prints a value that lies `depth` levels into its output.
fn indented(value: &Value, indent: &[u8], depth: usize) -> Result<String> {
    let mut bytes = Vec::new();
    value.serialize(&mut Serializer::with_formatter(&mut bytes, PrettyFormatter::with_indent(indent)))?;
    Ok(String::from_utf8(bytes)?.replace('\n', &format!("\n{}", str::from_utf8(indent)?.repeat(depth))))
}
