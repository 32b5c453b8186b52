//! The provider's answers, against the lab's fake.

mod faults;
mod identity;
mod records;
mod rights;
mod scale;

use std::sync::Arc;
use std::time::Duration;

use mooring_cloud::{Answer, Context, Need, NodeQuery, Provider};
use mooring_core::Machine;
use mooring_lab::fake::{FakeCloud, FakeMachine};
use mooring_lab::openstack::FakeOpenStack;
use mooring_openstack::Cloud;

fn with_context<T>(config: &str, build: impl FnOnce(&Context) -> T) -> T {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config).unwrap();
    build(&Context { config: Some(file.path().to_owned()), ..Context::default() })
}

fn connect(config: &str) -> Arc<dyn Provider> {
    with_context(config, Cloud::connect).unwrap().provider
}

/// Three NICs, attached in an order that is not that of their names.
fn machine(name: &str, number: usize) -> FakeMachine {
    let address = |network: u8| format!("10.{network}.{}.{}", number / 250, number % 250 + 1);
    FakeMachine::new(name).nic("workers", &[&address(9)]).nic("backup", &[&address(1)]).nic("storage", &[&address(5)])
}

fn machines(prefix: &str, count: usize) -> Vec<FakeMachine> {
    (0..count).map(|number| machine(&format!("{prefix}-{number}"), number)).collect()
}

async fn cloud_with(machines: &[FakeMachine]) -> (FakeOpenStack, Arc<dyn Provider>) {
    let cloud = FakeOpenStack::start().await;
    machines.iter().for_each(|machine| cloud.put(machine));
    let provider = connect(&cloud.config());
    (cloud, provider)
}

fn named(name: &str) -> NodeQuery {
    NodeQuery { name: name.to_owned(), wants_labels: true, ..NodeQuery::default() }
}

fn joining(machine: &FakeMachine) -> NodeQuery {
    NodeQuery { system_uuid: Some(machine.uuid()), ..named(&machine.name) }
}

fn settled(machine: &FakeMachine) -> NodeQuery {
    NodeQuery { provider_id: Some(format!("openstack:///{}", machine.uuid())), wants_labels: false, ..joining(machine) }
}

/// Each answer in a word: the name of the machine, the variant, or the kind of trouble.
async fn verdicts(provider: &Arc<dyn Provider>, nodes: &[NodeQuery], need: Need) -> Vec<String> {
    let word = |answer| match answer {
        Answer::Found(machine) => machine.name,
        Answer::Unknown(trouble) => format!("{:?}", trouble.kind),
        other => format!("{other:?}"),
    };
    provider.lookup(nodes, need).await.into_iter().map(word).collect()
}

async fn ask(provider: &Arc<dyn Provider>, node: NodeQuery) -> Answer {
    provider.lookup(&[node], Need::Addresses).await.remove(0)
}

fn logins(cloud: &FakeOpenStack) -> usize {
    cloud.server().count(|request| request.path().ends_with("/tokens"))
}

/// The clock runs again afterwards, since a paused one would time out calls to the fake.
async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

#[track_caller]
fn found(answer: Answer) -> Machine {
    match answer {
        Answer::Found(machine) => *machine,
        other => panic!("{other:?}"),
    }
}

fn networks(machine: &Machine) -> Vec<&str> {
    machine.nics.iter().map(|nic| nic.network.as_ref().unwrap().name.as_str()).collect()
}
