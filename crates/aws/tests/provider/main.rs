//! The provider against the lab's fake EC2 and its stand-ins for STS, IMDS and Pod Identity, all on loopback.

mod credentials;
mod faults;
mod finding;
mod labels;
mod records;
mod scale;

use std::collections::BTreeMap;
use std::sync::Arc;

use mooring_cloud::{Answer, Context, Need, NodeQuery, Provider, Trouble};
use mooring_core::Machine;
use mooring_lab::aws::{Eni, FakeEc2, Instance, REGION};
use mooring_lab::fake::FakeCloud;
use tempfile::TempDir;

/// A fake EC2 that holds instance 1, and settings that lead to it and nowhere else.
struct Bench {
    ec2: FakeEc2,
    env: BTreeMap<String, String>,
    dir: TempDir,
}

impl Bench {
    async fn new() -> Self {
        Self::around(FakeEc2::start().await)
    }

    fn around(ec2: FakeEc2) -> Self {
        ec2.put_instance(&instance(1));
        let mut bench = Self { env: ec2.launch().env, ec2, dir: tempfile::tempdir().unwrap() };
        bench.set("AWS_REGION", REGION);
        bench
    }

    fn set(&mut self, name: &str, value: impl Into<String>) {
        self.env.insert(name.to_owned(), value.into());
    }

    fn drop_keys(&mut self) {
        self.env.retain(|name, _| !name.contains("ACCESS_KEY"));
    }

    /// Switches the metadata service on, at a stand-in.
    async fn imds_of(&mut self, own: &Instance) -> mooring_lab::fake::FakeServer {
        let imds = self.ec2.iam().imds(&own.id).await;
        self.use_imds(&imds);
        imds
    }

    fn use_imds(&mut self, imds: &mooring_lab::fake::FakeServer) {
        self.set("AWS_EC2_METADATA_SERVICE_ENDPOINT", imds.url());
        self.env.remove("AWS_EC2_METADATA_DISABLED");
    }

    fn write(&self, name: &str, text: &str) -> String {
        let path = self.dir.path().join(name);
        std::fs::write(&path, text).unwrap();
        path.display().to_string()
    }

    fn connect(&self, global_keys: &str) -> Arc<dyn Provider> {
        let config = self.write("cloud.conf", &format!("[Global]\n{global_keys}"));
        let context = Context { config: Some(config.into()), env: self.env.clone(), ..Context::default() };
        mooring_aws::DESCRIPTOR.connect(&context, Default::default()).unwrap().provider
    }
}

fn instance(number: u64) -> Instance {
    Instance::new(number, [Eni::new(0, &[&format!("10.80.{}.{}", number / 250, number % 250 + 4)])])
}

fn by_id(instance: &Instance) -> NodeQuery {
    NodeQuery { provider_id: Some(instance.provider_id()), ..by_name("any") }
}

fn by_name(name: &str) -> NodeQuery {
    NodeQuery { name: name.to_owned(), ..NodeQuery::default() }
}

fn joining(node: NodeQuery) -> NodeQuery {
    NodeQuery { wants_labels: true, ..node }
}

async fn ask(provider: &Arc<dyn Provider>, node: NodeQuery) -> Answer {
    provider.lookup(&[node], Need::Addresses).await.remove(0)
}

async fn ask_for_first(provider: &Arc<dyn Provider>) -> Answer {
    ask(provider, by_id(&instance(1))).await
}

#[track_caller]
fn found(answer: Answer) -> Machine {
    match answer {
        Answer::Found(machine) => *machine,
        other => panic!("not found: {other:?}"),
    }
}

#[track_caller]
fn unknown(answer: Answer) -> Trouble {
    match answer {
        Answer::Unknown(trouble) => trouble,
        other => panic!("not unknown: {other:?}"),
    }
}
