//! Run with `--ignored`, and `MOORING_LAB_OPENSTACK` set as `cargo xtask lab` prints it.

use mooring_lab::openstack::Project;
use mooring_lab::servers::OpenStack;
use mooring_openstack::api::{Call, Service, Session};

use super::*;

#[tokio::test]
#[ignore = "needs the lab's OpenStack"]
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

    let (session, _) = with_context(&project.config(), |context| Session::connect(context).unwrap());
    let servers = Call::get("list", Service::COMPUTE, &["servers", "detail"]).query("limit", "1");
    let servers = servers.query("changes-since", "2010-01-01T00:00:00Z").query("sort_key", "updated_at");
    let servers: Vec<serde_json::Value> = session.list(servers.query("sort_dir", "desc"), "servers").await.unwrap();
    assert_eq!(servers.iter().map(|server| &server["id"]).collect::<Vec<_>>(), [&deleted, &kept]);
    let ports = Call::get("list", Service::NETWORK, &["ports"]).query("limit", "1");
    assert_eq!(session.list::<serde_json::Value>(ports, "ports").await.unwrap().len(), 2);

    let machine = found(ask(&owner, named("kept")).await);
    let address = &machine.nics[0].addresses[0];
    assert_eq!((address.prefix_len, address.subnet.as_ref().unwrap().name.as_str()), (Some(24), "workers-0"));
    assert_eq!(machine.nics[0].network.as_ref().unwrap().id, network.id);
    assert_eq!((machine.instance_type.as_deref(), machine.stopped), (Some(OpenStack::FLAVOR_NAME), false));

    project.act(&kept, "shelve", "SHELVED_OFFLOADED").await;
    let machine = found(ask(&owner, node("kept", &kept)).await);
    assert_eq!((machine.stopped, machine.zone), (true, None));
}
