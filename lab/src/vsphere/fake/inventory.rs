//! The fake's managed objects, and their properties as XML.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::LazyLock;

use base64::Engine;

use crate::vsphere::{Oddity, Vm, escape};

/// The devices that every VM has besides its NICs, so that replies are about as long as a real vCenter's.
static FIXED_DEVICES: LazyLock<String> = LazyLock::new(|| {
    let device = |key: u32| {
        format!(
            "<VirtualDevice xsi:type=\"VirtualDisk\"><key>{key}</key><deviceInfo><label>Hard disk</label>\
             <summary>41,943,040 KB</summary></deviceInfo><backing xsi:type=\"VirtualDiskFlatVer2BackingInfo\">\
             <fileName>[datastore1] vm/vm.vmdk</fileName><datastore type=\"Datastore\">datastore-1</datastore>\
             <diskMode>persistent</diskMode></backing><controllerKey>1000</controllerKey><unitNumber>0</unitNumber>\
             </VirtualDevice>"
        )
    };
    (2000..2014).map(device).collect()
});

#[derive(Default)]
pub(super) struct Inventory {
    /// By the number in their reference, each with the revision of its last change.
    vms: BTreeMap<u32, (Vm, u64)>,
    by_id: HashMap<u64, u32>,
    by_uuid: BTreeSet<(String, u32)>,
    /// By the VM's id and the property's path.
    oddities: HashMap<(u64, String), Oddity>,
    revision: u64,
    /// The user may see no VM.
    pub hidden: bool,
    pub shuffler: Option<fastrand::Rng>,
}

pub(super) fn vm_number(id: &str) -> Option<u32> {
    id.strip_prefix("vm-")?.parse().ok()
}

/// The element `name` as a reference to the object with this id.
pub(super) fn reference(name: &str, id: &str) -> String {
    let kind = match id.split('-').next().unwrap_or_default() {
        "vm" => "VirtualMachine",
        "host" => "HostSystem",
        "resgroup" => "ResourcePool",
        "domain" => "ClusterComputeResource",
        "datacenter" => "Datacenter",
        "group" => "Folder",
        kind => kind,
    };
    let declared = if name == "val" { " xsi:type=\"ManagedObjectReference\"" } else { "" };
    format!("<{name} type=\"{kind}\"{declared}>{id}</{name}>")
}

/// The parent of an object that is not a VM.
pub(super) fn parent(id: &str) -> Option<String> {
    let (stem, datacenter) = id.split_at(id.len() - 1);
    let stem = match stem {
        "host-" | "resgroup-" => "domain-c",
        "domain-c" => "group-h",
        "group-h" | "group-v" => "datacenter-",
        "datacenter-" if datacenter == "1" => "group-e",
        "datacenter-" | "group-e" => return Some("group-d1".into()),
        _ => return None,
    };
    Some(format!("{stem}{datacenter}"))
}

fn value(kind: &str, content: impl std::fmt::Display) -> String {
    format!("<val xsi:type=\"{kind}\">{content}</val>")
}

impl Inventory {
    pub fn put(&mut self, vm: &Vm) {
        self.revision += 1;
        let number = *self.by_id.entry(vm.id).or_insert(self.revision as u32);
        if let Some((old, _)) = self.vms.insert(number, (vm.clone(), self.revision)) {
            self.by_uuid.remove(&(old.uuid, number));
        }
        self.by_uuid.insert((vm.uuid.clone(), number));
    }

    pub fn destroy(&mut self, id: u64) {
        let Some(number) = self.by_id.remove(&id) else { return };
        let (old, _) = self.vms.remove(&number).expect("the index is in step");
        self.by_uuid.remove(&(old.uuid, number));
    }

    pub fn spoil(&mut self, id: u64, path: &str, oddity: Option<Oddity>) {
        match oddity {
            Some(oddity) => self.oddities.insert((id, path.to_owned()), oddity),
            None => self.oddities.remove(&(id, path.to_owned())),
        };
        // A new revision, so that collectors report it.
        if let Some(vm) = self.by_id.get(&id).and_then(|&number| self.get(number)).cloned() {
            self.put(&vm);
        }
    }

    pub fn oddity(&self, id: &str, path: &str) -> Option<&Oddity> {
        self.oddities.get(&(self.get(vm_number(id)?)?.id, path.to_owned()))
    }

    pub fn get(&self, number: u32) -> Option<&Vm> {
        self.vms.get(&number).map(|(vm, _)| vm)
    }

    /// `None` if the VM does not exist or is hidden.
    pub fn revision(&self, number: u32) -> Option<u64> {
        self.vms.get(&number).filter(|_| !self.hidden).map(|&(_, revision)| revision)
    }

    /// The ids of the visible VMs in a datacenter, or in the root folder, that satisfy `keep`.
    pub fn list(&self, container: &str, keep: impl Fn(&Vm) -> bool) -> Vec<String> {
        self.among(self.vms.keys().copied(), container, keep)
    }

    pub fn with_uuid(&self, container: &str, uuid: &str, keep: impl Fn(&Vm) -> bool) -> Vec<String> {
        let numbers = self.by_uuid.range((uuid.to_owned(), 0)..=(uuid.to_owned(), u32::MAX));
        self.among(numbers.map(|&(_, number)| number), container, keep)
    }

    fn among(&self, numbers: impl Iterator<Item = u32>, container: &str, keep: impl Fn(&Vm) -> bool) -> Vec<String> {
        let datacenter: Option<u8> = container.strip_prefix("datacenter-").and_then(|number| number.parse().ok());
        let fits = |vm: &Vm| !self.hidden && datacenter.is_none_or(|it| it == vm.datacenter) && keep(vm);
        numbers.filter(|&number| self.get(number).is_some_and(fits)).map(|number| format!("vm-{number}")).collect()
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        if let Some(shuffler) = &mut self.shuffler {
            shuffler.shuffle(items);
        }
    }

    /// The `val` element of a property, or `None` if it is unset. The error is a path that does not exist.
    pub fn property(&mut self, id: &str, path: &str) -> Result<Option<String>, String> {
        if let Some(Oddity::Xml(content)) = self.oddity(id, path) {
            return Ok(Some(value("xsd:string", content)));
        }
        let text = |text: &str| Some(value("xsd:string", escape(text))).filter(|_| !text.is_empty());
        let Some((vm, _)) = vm_number(id).and_then(|number| self.vms.get(&number)) else {
            return Ok(match path {
                "parent" => parent(id).map(|parent| reference("val", &parent)),
                _ => text(&id.replace("datacenter-", "dc")),
            });
        };
        let mut list = |kind, mut items: Vec<String>| {
            self.shuffler.iter_mut().for_each(|shuffler| shuffler.shuffle(&mut items));
            Some(value(kind, items.concat()))
        };
        let option = |key: &str| {
            let metadata = base64::engine::general_purpose::STANDARD.encode(vm.metadata.as_ref()?);
            let text = if key.ends_with(".encoding") { "base64" } else { &metadata };
            Some(format!("<key>{key}</key><value xsi:type=\"xsd:string\">{text}</value>"))
        };
        let placed = |stem: &str| Some(reference("val", &format!("{stem}{}", vm.datacenter)));
        Ok(match path {
            "name" => text(&vm.name),
            "parent" => placed("group-v"),
            "resourcePool" => placed("resgroup-"),
            "runtime.host" => placed("host-"),
            "runtime.connectionState" => Some(value("VirtualMachineConnectionState", vm.connection)),
            "runtime.powerState" => {
                Some(value("VirtualMachinePowerState", if vm.powered_on { "poweredOn" } else { "poweredOff" }))
            }
            _ if matches!(vm.connection, "inaccessible" | "invalid") => None,
            "summary.config.uuid" => text(&vm.uuid),
            "summary.config.template" => Some(value("xsd:boolean", vm.template)),
            "summary.config.numCpu" => Some(value("xsd:int", 2)),
            "summary.config.memorySizeMB" => Some(value("xsd:int", 4096)),
            "summary.config.guestId" => text("ubuntu64Guest"),
            "guest.hostName" => text(&vm.host_name),
            "guest.net" => list("ArrayOfGuestNicInfo", if vm.powered_on { vm.guest_nics() } else { Vec::new() }),
            "config.changeVersion" => {
                let networks: Vec<_> = vm.nics.iter().map(|(network, _)| network).collect();
                let config = (&vm.uuid, &vm.metadata, vm.template, networks);
                text(&BuildHasherDefault::<DefaultHasher>::default().hash_one(config).to_string())
            }
            "config.hardware.device" => {
                let nics = (0..vm.nics.len()).map(|at| nic(vm, at));
                list("ArrayOfVirtualDevice", nics.chain([FIXED_DEVICES.clone()]).collect())
            }
            "config.extraConfig" => {
                let options = ["guestinfo.metadata", "guestinfo.metadata.encoding"].into_iter().filter_map(option);
                list("ArrayOfOptionValue", options.map(|it| format!("<OptionValue>{it}</OptionValue>")).collect())
            }
            _ => match path.strip_prefix("config.extraConfig[\"").and_then(|rest| rest.strip_suffix("\"]")) {
                Some(key) => option(key).map(|option| value("OptionValue", option)),
                None => return Err(path.to_owned()),
            },
        })
    }
}

fn nic(vm: &Vm, at: usize) -> String {
    format!(
        "<VirtualDevice xsi:type=\"VirtualVmxnet3\"><key>{}</key>\
         <backing xsi:type=\"VirtualEthernetCardDistributedVirtualPortBackingInfo\"><port><switchUuid>50 2a</switchUuid>\
         <portgroupKey>dvportgroup-{}</portgroupKey></port></backing><connectable><startConnected>true</startConnected>\
         <allowGuestControl>true</allowGuestControl><connected>{}</connected></connectable>\
         <addressType>assigned</addressType><macAddress>{}</macAddress></VirtualDevice>",
        4000 + at,
        escape(&vm.nics[at].0),
        vm.powered_on,
        vm.mac(at)
    )
}
