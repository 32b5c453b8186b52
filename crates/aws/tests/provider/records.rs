use mooring_cloud::TroubleKind;
use mooring_lab::fake::FakeMachine;

use crate::*;

#[tokio::test]
async fn an_odd_record_harms_only_its_own_node() {
    let odd = instance(2);
    // What is replaced, by what, and the field that is then blamed.
    for (from, to, blamed) in [
        ("<value>nodes<", "<value>a&#0;b<", None),
        ("<key>Name<", "<key>&nbsp;<", None),
        ("<value>nodes<", "<value>R&D<", None),
        ("<description><", "<description>&#xD800;<", None),
        ("<amiLaunchIndex>0<", "<amiLaunchIndex>first<", None),
        ("<deviceIndex>0<", "<deviceIndex>-1<", Some("deviceIndex")),
        ("<networkCardIndex>0<", "<networkCardIndex>one<", Some("networkCardIndex")),
        ("<vpcId>", "<vpcId>&#0;", Some("vpcId")),
        ("<name>running<", "<name>&#0;<", Some("instanceState")),
        ("<privateIpAddress>", "<privateIpAddress>&#0;", Some("privateIpAddress")),
        ("<instanceId>", "<instanceId>&#0;", Some("instanceId")),
        (&format!("<instanceId>{}</instanceId>", odd.id), "", Some("instanceId")),
    ] {
        let bench = Bench::new().await;
        let instances = [instance(1), odd.clone(), instance(3)];
        instances.iter().for_each(|instance| bench.ec2.put_instance(instance));
        bench.ec2.garble(&odd.id, from, to);
        let provider = bench.connect("");
        let with_ids = instances.each_ref().map(by_id);
        let with_names = instances.each_ref().map(|instance| by_name(&instance.private_dns_name));
        let scoped = bench.connect(&format!("VPC = {}", mooring_lab::aws::VPC));
        for answers in
            [provider.lookup(&with_ids, Need::Addresses).await, scoped.lookup(&with_names, Need::Addresses).await]
        {
            let [before, own, after] = <[Answer; 3]>::try_from(answers).unwrap();
            assert_eq!([found(before).name, found(after).name], [instance(1).id, instance(3).id], "{to}");
            let Some(field) = blamed else {
                assert_eq!(found(own).name, odd.id, "{to}");
                continue;
            };
            let trouble = unknown(own);
            assert_eq!(trouble.kind, TroubleKind::MachineUnreadable, "{trouble}");
            assert!(trouble.to_string().contains(field), "{trouble}");
            assert!(to.is_empty() || trouble.to_string().contains(&odd.id), "{trouble}");
        }
    }
}

#[tokio::test]
async fn a_record_with_unreadable_nics_still_shows_that_its_machine_exists() {
    let (bench, machine) = (Bench::new().await, FakeMachine::new("a").nic("workers", &["10.0.0.5"]));
    bench.ec2.put(&machine);
    let (provider, node) = (bench.connect(""), by_id(&Instance::from(&machine)));
    bench.ec2.spoil_record(&machine, true);
    assert_eq!(unknown(ask(&provider, node.clone()).await).kind, TroubleKind::MachineUnreadable);
    found(provider.lookup(std::slice::from_ref(&node), Need::Existence).await.remove(0));
    bench.ec2.spoil_record(&machine, false);
    found(ask(&provider, node).await);
}
