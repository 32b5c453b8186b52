//! The provider's own answers from real Nova and Neutron, in cases that no Node would show.

use std::sync::Arc;

use mooring_cloud::{Answer, Context, Need, NodeQuery, Provider};
use mooring_openstack::Cloud;
use mooring_openstack::api::{Call, Service};

use super::*;

fn with_config<T>(config: &str, build: impl FnOnce(&Context) -> T) -> T {
    let scratch = mooring_lab::process::Scratch::new("config").unwrap();
    build(&Context { config: Some(scratch.write("cloud.conf", config).unwrap()), ..Context::default() })
}

fn named(name: &str) -> NodeQuery {
    NodeQuery { name: name.to_owned(), wants_labels: true, ..NodeQuery::default() }
}

/// The name of each machine that is found, and any other answer as it is.
async fn verdicts(provider: &Arc<dyn Provider>, nodes: &[NodeQuery], need: Need) -> Vec<String> {
    let answers = provider.lookup(nodes, need).await.into_iter();
    answers
        .map(|answer| if let Answer::Found(machine) = answer { machine.name } else { format!("{answer:?}") })
        .collect()
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn real_nova_proves_a_deletion_to_the_owner_alone() {
    let (project, stranger) = tokio::join!(Project::new(), Project::new());
    let network = project.network("workers", &["10.1.0.0/24"]).await;
    let boot = async |name, address| project.boot(name, &[&project.port(&network, &[address]).await]).await;
    let (kept, deleted) = tokio::join!(boot("Kept.example.com", "10.1.0.5"), boot("deleted", "10.1.0.6"));
    project.delete_server(&deleted).await;
    let node = |name, id: &str| NodeQuery { provider_id: Some(format!("openstack:///{id}")), ..named(name) };
    let few = vec![
        node("kept", &kept),
        node("deleted", &deleted),
        node("never", "00000000-0000-4000-8000-000000000000"),
        named("kept"),
    ];
    let connect = |config: &str| with_config(config, Cloud::connect).unwrap().provider;
    let (owner, stranger) = (connect(&project.config()), connect(&stranger.config()));
    for copies in [1, 5] {
        let nodes = vec![few.clone(); copies].concat();
        let expected = ["Kept.example.com", "Gone", "NotFound", "Kept.example.com"].repeat(copies);
        assert_eq!(verdicts(&owner, &nodes, Need::Existence).await, expected);
        assert_eq!(verdicts(&stranger, &nodes, Need::Existence).await, ["NotFound"].repeat(nodes.len()));
    }

    // An administrator can read another project's server, though no listing shows it.
    let admin = connect(&project.config().replace(&project.name, OpenStack::ADMIN));
    assert_eq!(verdicts(&admin, &vec![few[0].clone(); 5], Need::Addresses).await, ["Kept.example.com"; 5]);

    let session = with_config(&project.config(), Cloud::connect).unwrap().session;
    let servers = Call::get("list", Service::COMPUTE, &["servers", "detail"]).query("limit", "1");
    let servers = servers.query("changes-since", "2010-01-01T00:00:00Z").query("sort_key", "updated_at");
    let servers: Vec<serde_json::Value> = session.list(servers.query("sort_dir", "desc"), "servers").await.unwrap();
    assert_eq!(servers.iter().map(|server| &server["id"]).collect::<Vec<_>>(), [&deleted, &kept]);
    let ports = Call::get("list", Service::NETWORK, &["ports"]).query("limit", "1");
    assert_eq!(session.list::<serde_json::Value>(ports, "ports").await.unwrap().len(), 2);

    let found = async |node| match owner.lookup(&[node], Need::Addresses).await.remove(0) {
        Answer::Found(machine) => machine,
        other => panic!("{other:?}"),
    };
    let machine = found(named("kept")).await;
    let address = &machine.nics[0].addresses[0];
    assert_eq!((address.prefix_len, address.subnet.as_ref().unwrap().name.as_str()), (Some(24), "workers-0"));
    assert_eq!(machine.nics[0].network.as_ref().unwrap().id, network.id);
    assert_eq!((machine.instance_type.as_deref(), machine.stopped), (Some(OpenStack::FLAVOR_NAME), false));

    project.act(&kept, "shelve", "SHELVED_OFFLOADED").await;
    assert!(found(node("kept", &kept)).await.stopped);
}
