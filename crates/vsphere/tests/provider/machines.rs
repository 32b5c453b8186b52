//! What a VM's properties become.

use mooring_core::{AddressState, AddressType, NicKind, NodeAddress, Origin};
use mooring_input::Source;

use crate::*;

#[tokio::test]
async fn every_virtual_nic_is_listed_in_device_order_and_guest_devices_come_last() {
    let vm = Vm::new("kelp")
        .nic("workers", &["10.43.7.200/32 manual", "10.43.7.14/24 dhcp", "10.43.7.15"])
        .nic("silent", &[])
        .nic("storage", &["172.20.0.5/24"])
        .guest_device(&["172.18.0.1/16"])
        .guest_device(&["fe80::ecee:eeff:feee:eeee/64"]);
    let vcenter = vcenter_with(&[&vm]).await;
    for seed in 0..3 {
        vcenter.reorder_lists(Some(seed));
        let machine = Rig::new(&vcenter, "").machine(&joining(&vm)).await;
        let nics: Vec<_> = machine.nics.iter().map(|nic| (nic.id.as_str(), nic.kind, nic.addresses.len())).collect();
        let virtual_nics = [("4000", 3), ("4001", 0), ("4002", 1)].map(|(id, count)| (id, NicKind::Machine, count));
        assert_eq!(nics, [&virtual_nics[..], &[("", NicKind::Guest, 1)]].concat());

        let first = &machine.nics[0];
        let details: Vec<_> = first.addresses.iter().map(|it| (it.order.unwrap(), it.prefix_len, it.origin)).collect();
        assert_eq!(details, [(0, Some(32), Origin::Static), (1, Some(24), Origin::Dhcp), (2, None, Origin::Unknown)]);
        let network = first.network.as_ref().unwrap();
        assert_eq!((&*network.id, &*network.name, &first.mac), ("dvportgroup-workers", "workers", &vm.mac(0)));
        assert_eq!(machine.names, [NodeAddress::new(AddressType::Hostname, "kelp")]);
        assert_eq!(machine.instance_type.as_deref(), Some("vsphere-vm.cpu-2.mem-4gb.os-ubuntu"));
        assert_eq!((machine.provider_id, machine.guest_agent), (vm.provider_id(), Some("VMware Tools")));
    }
}

#[tokio::test]
async fn ipv6_origins_and_states_are_kept() {
    let addresses = [
        ("fd00::1/64 linklayer", Origin::Slaac, AddressState::Usable),
        ("fd00::211:22ff:fe33:4455/64", Origin::Slaac, AddressState::Usable),
        ("fd00::2/64 random", Origin::Slaac, AddressState::Temporary),
        ("fd00::3/64 manual deprecated", Origin::Static, AddressState::Deprecated),
        ("fd00::4/64 dhcp duplicate", Origin::Dhcp, AddressState::Tentative),
        ("fd00::5/64 other unknown", Origin::Unknown, AddressState::Usable),
    ];
    let vm = Vm::new("pine").nic("workers", &addresses.map(|(text, ..)| text));
    let vcenter = vcenter_with(&[&vm]).await;
    let machine = Rig::new(&vcenter, "").machine(&joining(&vm)).await;
    let read: Vec<_> = machine.nics[0].addresses.iter().map(|address| (address.origin, address.state)).collect();
    assert_eq!(read, addresses.map(|(_, origin, state)| (origin, state)));
}

#[tokio::test]
async fn a_declared_address_goes_to_the_matched_nic_else_the_one_that_reports_it_else_the_first() {
    let vm = Vm::new("pine").nic("a", &[]).nic("b", &["10.2.0.9/24"]).nic("c", &[]);
    let ethernets = format!(
        "x: {{match: {{macaddress: '{}'}}, addresses: [10.3.0.9/24]}}, y: {{addresses: [10.2.0.9/24]}}, \
         z: {{addresses: [10.1.0.9/24]}}",
        vm.mac(2).to_uppercase()
    );
    let vm = vm.metadata(&format!("network: {{ethernets: {{{ethernets}}}}}"));
    let vcenter = vcenter_with(&[&vm]).await;
    for whole_extra_config in [false, true] {
        if whole_extra_config {
            vcenter.refuse_keyed_paths();
        }
        let machine = Rig::new(&vcenter, "").machine(&joining(&vm)).await;
        let declared: Vec<_> = machine.nics.iter().map(|nic| format!("{:?}", nic.declared)).collect();
        assert_eq!(declared, ["[10.1.0.9]", "[10.2.0.9]", "[10.3.0.9]"]);
    }
}

#[tokio::test]
async fn unreadable_metadata_is_a_note_that_does_not_quote_it() {
    let vm = vm("pine").metadata("token: [hunter2");
    let vcenter = vcenter_with(&[&vm]).await;
    let machine = Rig::new(&vcenter, "").machine(&joining(&vm)).await;
    assert_eq!(ips(&machine), ["10.70.0.6"]);
    assert!(machine.notes[0].contains("guestinfo.metadata") && !machine.notes[0].contains("hunter2"));
}

fn snapshot(text: &str) -> Option<Result<Vec<Machine>, String>> {
    let read = mooring_vsphere::read_snapshot(&Source::new("vm.json", text), &Context::default());
    read.map(|result| result.map_err(|error| error.to_string()))
}

#[test]
fn govc_output_is_read_in_old_and_new_spelling_and_one_document_after_another() {
    let new = include_str!("../../../../examples/vsphere/govc-vm-info.json");
    let capitalised = |line: &str| match line.split_once('"') {
        Some((indent, rest)) if rest.contains("\":") => format!("{indent}\"{}{}", rest[..1].to_uppercase(), &rest[1..]),
        _ => line.to_owned(),
    };
    let old: String = new.replace(": 4000", ": 4000.0").lines().map(capitalised).collect();
    let machines = snapshot(&format!("{new}{old}")).unwrap().unwrap();
    assert_eq!(ips(&machines[0])[..2], ["10.50.1.200", "10.50.1.4"]);
    assert_eq!(machines[0].nics[0].addresses[0].prefix_len, Some(32));
    assert_eq!(machines, [machines[0].clone(), machines[0].clone()]);
}

#[test]
fn other_json_is_left_alone_and_damaged_or_empty_govc_output_is_explained() {
    for text in ["[]", "{\"servers\": []}", "{\"server\": {\"name\": \"virtualMachines\"}}"] {
        assert_eq!(snapshot(text), None);
    }
    assert!(snapshot("{\"virtualMachines\": null}").unwrap().unwrap_err().contains("govc found no VM"));
    assert!(snapshot("{\n\"virtualMachines\": [{").unwrap().unwrap_err().starts_with("vm.json:2: "));
}

#[tokio::test]
async fn a_declaration_that_spans_two_nics_counts_on_each() {
    let vm = Vm::new("pine").nic("backup", &["172.23.0.16/24"]).nic("machines", &["10.21.0.90/24", "10.21.0.16/24"]);
    let vm = vm.metadata("network: {ethernets: {lan: {addresses: [172.23.0.16/24, 10.21.0.16/24]}}}");
    let vcenter = vcenter_with(&[&vm]).await;
    let machine = Rig::new(&vcenter, "").machine(&joining(&vm)).await;
    let declared: Vec<_> = machine.nics.iter().map(|nic| format!("{:?}", nic.declared)).collect();
    assert_eq!(declared, ["[172.23.0.16]", "[10.21.0.16]"]);
}

#[test]
fn an_odd_record_in_govc_output_is_left_out() {
    let example = include_str!("../../../../examples/vsphere/govc-vm-info.json");
    let clean = snapshot(example);
    let deep = "[".repeat(200) + &"]".repeat(200);
    for odd in ["null", "7", "{}", r#"{"name": "\ud800"}"#, &format!(r#"{{"name": "a", "config": {deep}}}"#)] {
        assert_eq!(snapshot(&example.replacen('[', &format!("[{odd},"), 1)), clean, "{odd}");
    }
}
