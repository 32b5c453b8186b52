//! A vCenter for what the simulator cannot do: inaccessible VMs, rotating passwords, lost permissions, and tens of
//! thousands of VMs. Unlike the simulator, it refuses a request that breaks the vim25 schema.

mod inventory;
mod schema;
mod soap;
mod tagging;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::watch;

use self::inventory::Inventory;
use super::Vm;
use crate::Launch;
use crate::fake::{FakeCloud, FakeMachine, FakeServer, MachineState, Request, Response};
use crate::tls::Ca;

/// It has the datacenters `dc0` and `dc1`, the second inside the folder `emea`. For N of 0 or 1, the objects above a
/// VM are `host-N`, `resgroup-N`, `domain-cN`, `group-hN`, `group-vN`, `datacenter-N` and the root `group-d1`.
pub struct FakeVCenter {
    server: FakeServer,
    ca: String,
    shared: Arc<Shared>,
}

/// What vCenter sends in place of one property of one VM.
#[derive(Clone, Debug)]
pub enum Oddity {
    /// The content of its `val` element, not escaped.
    Xml(String),
    /// The type of a fault.
    Fault(&'static str),
}

struct Shared {
    state: Mutex<State>,
    /// Wakes waiting collectors.
    changed: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    inventory: Inventory,
    password: String,
    failed_logins: usize,
    /// By cookie.
    sessions: HashMap<String, soap::Session>,
    tagging_sessions: HashSet<String>,
    tags: Vec<tagging::Tag>,
    /// Names of tags and categories that the user may not read.
    forbidden_names: HashSet<String>,
    last_id: u64,
    calls: u32,
    throttle_every: Option<u32>,
    fail_later_pages: bool,
    refuses_keyed_paths: bool,
    /// How often it was installed anew.
    instance: u32,
}

impl State {
    fn new_id(&mut self, prefix: &str) -> String {
        self.last_id += 1;
        format!("{prefix}-{}", self.last_id)
    }

    fn accepts(&mut self, user: &str, password: &str) -> bool {
        let accepted = user == FakeVCenter::USER && password == self.password;
        self.failed_logins += usize::from(!accepted);
        accepted
    }
}

impl FakeVCenter {
    pub const USER: &str = "mooring@vsphere.local";
    /// It needs escaping in XML and quoting in INI.
    pub const PASSWORD: &str = "s3cret<&#;word";

    pub async fn start() -> Self {
        let state = State { password: Self::PASSWORD.to_owned(), ..State::default() };
        let shared = Arc::new(Shared { state: state.into(), changed: watch::Sender::new(()) });
        let ca = Ca::generate();
        let tls = ca.loopback().server_config(None).expect("the certificate is usable");
        let for_server = shared.clone();
        let server = FakeServer::start_async(Some(tls), move |request| answer(for_server.clone(), request)).await;
        Self { server, ca: ca.cert().to_owned(), shared }
    }

    /// The CA's certificate in PEM.
    pub fn ca(&self) -> &str {
        &self.ca
    }

    /// The INI section for this vCenter. More keys may follow it.
    pub fn section(&self) -> String {
        super::section(self.server.port(), Self::USER, Self::PASSWORD)
    }

    /// Runs the controller with this config, in which the CA file is `vcenter-ca.crt`.
    pub fn launch_with(&self, config: &str) -> Launch {
        super::launch(config, &self.ca)
    }

    /// Adds a VM, or replaces the one with its id.
    pub fn put_vm(&self, vm: &Vm) {
        self.change(|state| state.inventory.put(vm));
    }

    /// Takes a VM out of the inventory. If it is put again, it gets another reference.
    pub fn destroy(&self, vm: &Vm) {
        self.change(|state| state.inventory.destroy(vm.id));
    }

    /// Attaches a tag to the object with this id.
    pub fn tag(&self, object: &str, category: &str, name: &str) {
        self.state().tags.push(tagging::Tag { object: object.into(), category: category.into(), name: name.into() });
    }

    /// Answers 403 to a read of the tags or categories with this name.
    pub fn forbid_tag(&self, name: &str, on: bool) {
        let forbidden = &mut self.state().forbidden_names;
        if on {
            forbidden.insert(name.to_owned());
        } else {
            forbidden.remove(name);
        }
    }

    /// Replaces one property of a VM in every reply, or with `None` restores it.
    pub fn spoil_property(&self, vm: &Vm, path: &str, oddity: Option<Oddity>) {
        self.change(|state| state.inventory.spoil(vm.id, path, oddity));
    }

    /// Another vCenter, with no VMs, now answers at this address.
    pub fn reinstall(&self) {
        self.change(|state| {
            *state = State {
                instance: state.instance + 1,
                password: state.password.clone(),
                last_id: state.last_id,
                ..State::default()
            };
        });
    }

    /// Sessions that are open stay so.
    pub fn set_password(&self, password: &str) {
        self.state().password = password.to_owned();
    }

    /// Answers a path such as `config.extraConfig["key"]` with `InvalidProperty`.
    pub fn refuse_keyed_paths(&self) {
        self.state().refuses_keyed_paths = true;
    }

    pub fn failed_logins(&self) -> usize {
        self.state().failed_logins
    }

    /// How many sessions are open with the SOAP API, and with the tagging API.
    pub fn sessions(&self) -> (usize, usize) {
        let state = self.state();
        (state.sessions.len(), state.tagging_sessions.len())
    }

    /// How many VMs collectors have reported and still watch, each counted once for every collector.
    pub fn watched_vms(&self) -> usize {
        self.state().sessions.values().map(soap::Session::watched_vms).sum()
    }

    /// How many views and collectors exist.
    pub fn session_objects(&self) -> usize {
        self.state().sessions.values().map(soap::Session::objects).sum()
    }

    /// Picks the requests that call a SOAP method, as for [`Rule::when`](crate::fake::Rule::when).
    pub fn is_call(method: &str) -> impl Fn(&Request) -> bool + Send + use<> {
        let start = format!("<{method} ");
        move |request| request.text().contains(&start)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock().unwrap()
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.shared.changed.send_replace(());
    }
}

async fn answer(shared: Arc<Shared>, request: Request) -> Response {
    {
        let mut state = shared.state.lock().unwrap();
        state.calls += 1;
        if state.throttle_every.is_some_and(|n| state.calls.is_multiple_of(n)) {
            return Response::new(503, "text/plain", "503 Service Unavailable");
        }
        if request.path() != "/sdk" {
            return tagging::answer(&mut state, &request);
        }
    }
    soap::answer(&shared, &request).await
}

impl FakeCloud for FakeVCenter {
    fn provider(&self) -> &'static str {
        "vsphere"
    }

    fn launch(&self) -> Launch {
        self.launch_with(&self.section())
    }

    fn server(&self) -> &FakeServer {
        &self.server
    }

    fn put(&self, machine: &FakeMachine) {
        match machine.state {
            MachineState::Terminated => self.destroy(&machine.into()),
            _ => self.put_vm(&machine.into()),
        }
    }

    /// A reference that stops working is proof of deletion, so the object stays and becomes another machine.
    fn remove(&self, machine: &FakeMachine) {
        self.put_vm(&Vm { id: machine.id, ..Vm::new(&format!("was-{}", machine.name)) });
    }

    fn provider_id(&self, machine: &FakeMachine) -> String {
        format!("vsphere://{}", machine.uuid())
    }

    fn system_uuid(&self, machine: &FakeMachine) -> String {
        Vm::from(machine).swapped_uuid()
    }

    fn throttle_every(&self, n: Option<u32>) {
        self.state().throttle_every = n;
    }

    fn reorder_lists(&self, seed: Option<u64>) {
        self.state().inventory.shuffler = seed.map(fastrand::Rng::with_seed);
    }

    fn fail_later_pages(&self, on: bool) {
        self.state().fail_later_pages = on;
    }

    fn expire_credentials(&self) {
        self.change(|state| {
            state.sessions.clear();
            state.tagging_sessions.clear();
        });
    }

    /// Makes one machine unreadable: its power state is a character that XML forbids.
    fn spoil_record(&self, machine: &FakeMachine, on: bool) {
        self.spoil_property(&machine.into(), "runtime.powerState", on.then(|| Oddity::Xml("&#0;".into())));
    }

    /// The user loses the permission to see any VM.
    fn wrong_project(&self, on: bool) {
        self.change(|state| state.inventory.hidden = on);
    }
}
