//! Fills VMware's simulator through its own API.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Mutex;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{Vm, envelope, escape};
use crate::servers::{Vcsim, VcsimOptions};
use crate::{Launch, wait};

/// A simulator of the caller's own, with a session in it. VMs go into the cluster `DC0_C0`.
pub struct Simulator {
    server: Vcsim,
    client: reqwest::Client,
    cookie: String,
    /// The reference of each VM that was put.
    references: Mutex<HashMap<u64, String>>,
    categories: tokio::sync::Mutex<HashMap<String, Value>>,
}

impl Deref for Simulator {
    type Target = Vcsim;

    fn deref(&self) -> &Vcsim {
        &self.server
    }
}

impl Simulator {
    /// The inventory paths of what is above the VMs.
    pub const HOST: &str = "DC0/host/DC0_C0/DC0_C0_H0";
    pub const POOL: &str = "DC0/host/DC0_C0/Resources";
    pub const CLUSTER: &str = "DC0/host/DC0_C0";
    pub const FOLDER: &str = "DC0/vm";
    pub const DATACENTER: &str = "DC0";

    pub async fn start() -> Self {
        let options = VcsimOptions { vms_per_pool: 1, ..VcsimOptions::default() };
        let server = Vcsim::start(options).await.expect("the simulator starts");
        let client = crate::tls::client(Some(&server.ca()));
        let mut simulator = Self {
            server,
            client,
            cookie: String::new(),
            references: Mutex::default(),
            categories: Default::default(),
        };
        let login = format!("<userName>{}</userName><password>{}</password>", Vcsim::USER, Vcsim::PASSWORD);
        let reply = simulator.post("Login", ("SessionManager", "SessionManager"), &login).await;
        simulator.cookie = reply.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned();
        simulator
    }

    /// The INI section for this vCenter. More keys may follow it.
    pub fn section(&self) -> String {
        super::section(self.port(), Vcsim::USER, Vcsim::PASSWORD)
    }

    /// Runs the controller with this config, in which the CA file is `vcenter-ca.crt`.
    pub fn launch(&self, config: &str) -> Launch {
        super::launch(config, &self.ca())
    }

    /// Creates a VM, or changes what its guest reports.
    pub async fn put(&self, vm: &Vm) {
        let known = self.references.lock().unwrap().get(&vm.id).cloned();
        let reference = match known {
            Some(reference) => reference,
            None => self.create(vm).await,
        };
        // The simulator sets the property that follows "SET.".
        let report = option("SET.guest.net", "ArrayOfGuestNicInfo", &vm.guest_nics().concat())
            + &option("SET.guest.hostName", "xsd:string", &escape(&vm.host_name));
        self.task("ReconfigVM_Task", ("VirtualMachine", &reference), &format!("<spec>{report}</spec>")).await;
    }

    pub async fn power_off(&self, vm: &Vm) {
        self.task("PowerOffVM_Task", ("VirtualMachine", &self.reference(vm)), "").await;
    }

    /// The VM must be powered off.
    pub async fn destroy(&self, vm: &Vm) {
        self.task("Destroy_Task", ("VirtualMachine", &self.reference(vm)), "").await;
        self.references.lock().unwrap().remove(&vm.id);
    }

    /// The keys of the SOAP sessions other than this client's.
    pub async fn sessions(&self) -> Vec<String> {
        let reply = self.property(("SessionManager", "SessionManager"), "sessionList").await;
        texts(&reply, "key").into_iter().filter(|key| !self.cookie.contains(key)).collect()
    }

    /// Ends every session but this client's.
    pub async fn end_sessions(&self) {
        let keys: String = self.sessions().await.iter().map(|key| format!("<sessionId>{key}</sessionId>")).collect();
        self.call("TerminateSession", ("SessionManager", "SessionManager"), &keys).await;
    }

    /// Makes a tag and attaches it to the object at an inventory path.
    pub async fn tag(&self, path: &str, category: &str, name: &str) {
        let (kind, id) = self.find(path).await;
        let mut categories = self.categories.lock().await;
        if !categories.contains_key(category) {
            let spec = json!({"create_spec": {"name": category, "cardinality": "MULTIPLE"}});
            categories.insert(category.to_owned(), self.rest("category", spec).await);
        }
        let tag = self.rest("tag", json!({"create_spec": {"name": name, "category_id": categories[category]}})).await;
        let attach = format!("tag-association/id:{}?~action=attach", tag.as_str().unwrap());
        self.rest(&attach, json!({"object_id": {"type": kind, "id": id}})).await;
    }

    fn reference(&self, vm: &Vm) -> String {
        self.references.lock().unwrap()[&vm.id].clone()
    }

    async fn create(&self, vm: &Vm) -> String {
        let mut config = format!(
            "<name>{}</name><uuid>{}</uuid><guestId>ubuntu64Guest</guestId>\
             <files><vmPathName>[LocalDS_0]</vmPathName></files><numCPUs>2</numCPUs><memoryMB>4096</memoryMB>",
            escape(&vm.name),
            vm.uuid
        );
        for at in 0..vm.nics.len() {
            config += &format!(
                "<deviceChange><operation>add</operation><device xsi:type=\"VirtualVmxnet3\"><key>{}</key>\
                 <backing xsi:type=\"VirtualEthernetCardNetworkBackingInfo\"><deviceName>VM Network</deviceName>\
                 </backing><connectable><startConnected>true</startConnected><allowGuestControl>true\
                 </allowGuestControl><connected>true</connected></connectable><addressType>manual</addressType>\
                 <macAddress>{}</macAddress></device></deviceChange>",
                4000 + at,
                vm.mac(at)
            );
        }
        if let Some(metadata) = &vm.metadata {
            config += &option("guestinfo.metadata", "xsd:string", &STANDARD.encode(metadata));
            config += &option("guestinfo.metadata.encoding", "xsd:string", "base64");
        }
        let ((_, folder), (_, pool), (_, host)) =
            tokio::join!(self.find(Self::FOLDER), self.find(Self::POOL), self.find(Self::HOST));
        let arguments = format!(
            "<config>{config}</config><pool type=\"ResourcePool\">{pool}</pool><host type=\"HostSystem\">{host}</host>"
        );
        let reference = texts(&self.task("CreateVM_Task", ("Folder", &folder), &arguments).await, "result").remove(0);
        if vm.powered_on {
            self.task("PowerOnVM_Task", ("VirtualMachine", &reference), "").await;
        }
        self.references.lock().unwrap().insert(vm.id, reference.clone());
        reference
    }

    /// The type and id of the object at an inventory path.
    async fn find(&self, path: &str) -> (String, String) {
        let path = format!("<inventoryPath>{}</inventoryPath>", escape(path));
        let reply = self.call("FindByInventoryPath", ("SearchIndex", "SearchIndex"), &path).await;
        let document = roxmltree::Document::parse(&reply).unwrap();
        let found = document.descendants().find(|node| node.tag_name().name() == "returnval").expect("the path exists");
        (found.attribute("type").unwrap().to_owned(), found.text().unwrap().to_owned())
    }

    /// Waits for the task to succeed, and gives the reply that holds its `info`.
    async fn task(&self, method: &str, this: (&str, &str), arguments: &str) -> String {
        let task = texts(&self.call(method, this, arguments).await, "returnval").remove(0);
        wait::value(method, async || {
            let info = self.property(("Task", &task), "info").await;
            let state = texts(&info, "state").remove(0);
            assert_ne!(state, "error", "{info}");
            if state == "success" { Ok(info) } else { Err(state) }
        })
        .await
    }

    async fn property(&self, (kind, id): (&str, &str), path: &str) -> String {
        let spec = format!(
            "<specSet><propSet><type>{kind}</type><pathSet>{path}</pathSet></propSet>\
             <objectSet><obj type=\"{kind}\">{id}</obj></objectSet></specSet><options/>"
        );
        self.call("RetrievePropertiesEx", ("PropertyCollector", "propertyCollector"), &spec).await
    }

    async fn call(&self, method: &str, this: (&str, &str), arguments: &str) -> String {
        let reply = self.post(method, this, arguments).await;
        let (status, text) = (reply.status(), reply.text().await.unwrap());
        assert!(status.is_success(), "{method}: {text}");
        text
    }

    async fn post(&self, method: &str, (kind, id): (&str, &str), arguments: &str) -> reqwest::Response {
        let body = format!("<{method} xmlns=\"urn:vim25\"><_this type=\"{kind}\">{id}</_this>{arguments}</{method}>");
        let request = self.client.post(self.url() + "/sdk").header("cookie", &self.cookie).body(envelope(&body));
        request.header("SOAPAction", "urn:vim25/6.5").send().await.expect("the simulator answers")
    }

    async fn rest(&self, path: &str, body: Value) -> Value {
        let base = self.url() + "/rest/com/vmware/cis";
        let login = self.client.post(format!("{base}/session")).basic_auth(Vcsim::USER, Some(Vcsim::PASSWORD));
        let session: Value = login.send().await.unwrap().json().await.unwrap();
        let request = self.client.post(format!("{base}/tagging/{path}")).json(&body);
        let reply = request.header("vmware-api-session-id", session["value"].as_str().unwrap()).send().await.unwrap();
        reply.error_for_status().unwrap().json::<Value>().await.unwrap_or_default()["value"].clone()
    }
}

fn option(key: &str, kind: &str, value: &str) -> String {
    format!("<extraConfig><key>{key}</key><value xsi:type=\"{kind}\">{value}</value></extraConfig>")
}

/// The text of every element with this name.
fn texts(xml: &str, name: &str) -> Vec<String> {
    let document = roxmltree::Document::parse(xml).expect("the simulator writes XML");
    let named = document.descendants().filter(|node| node.tag_name().name() == name);
    named.map(|node| node.text().unwrap_or_default().to_owned()).collect()
}
