//! The fake's SOAP methods.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::fmt::Write;
use std::time::Duration;

use roxmltree::{Document, Node};

use super::inventory::{self, Inventory, reference, vm_number};
use super::{Shared, State, schema};
use crate::fake::{Request, Response};
use crate::vsphere::{Oddity, Vm, envelope, escape};

/// A server may send fewer objects than it is asked for. These are its limits.
const MOST_OBJECTS: usize = 1000;
const MOST_UPDATES: usize = 100;

#[derive(Default)]
pub(super) struct Session {
    /// The container and the type of each container view.
    containers: HashMap<String, (String, String)>,
    lists: HashMap<String, BTreeSet<u32>>,
    collectors: HashMap<String, Collector>,
    retrievals: HashMap<String, Retrieval>,
}

#[derive(Default)]
struct Collector {
    list: String,
    paths: Vec<String>,
    version: u64,
    /// The revision of each VM as it was last reported.
    reported: BTreeMap<u32, u64>,
}

struct Retrieval {
    ids: VecDeque<String>,
    paths: Vec<String>,
    page: usize,
}

/// The type of a fault, and its text.
type Fault = (&'static str, String);

impl Session {
    pub fn watched_vms(&self) -> usize {
        self.collectors.values().map(|collector| collector.reported.len()).sum()
    }

    pub fn objects(&self) -> usize {
        self.containers.len() + self.lists.len() + self.collectors.len()
    }
}

/// The text of each element with this name, at any depth.
fn all<'a>(call: Node<'a, '_>, name: &str) -> Vec<&'a str> {
    call.descendants().filter(|node| node.tag_name().name() == name).map(|node| node.text().unwrap_or("")).collect()
}

fn first<'a>(call: Node<'a, '_>, name: &str) -> &'a str {
    call.descendants().find(|node| node.tag_name().name() == name).and_then(|node| node.text()).unwrap_or("")
}

fn paths(call: Node<'_, '_>) -> Vec<String> {
    let of_first_type = call.descendants().find(|node| node.tag_name().name() == "propSet");
    of_first_type.map_or(Vec::new(), |spec| all(spec, "pathSet").into_iter().map(str::to_owned).collect())
}

fn returned(ids: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    ids.into_iter().map(|id| reference("returnval", id.as_ref())).collect()
}

fn not_found(id: &str) -> Fault {
    ("ManagedObjectNotFound", id.to_owned())
}

fn missing(path: &str, fault: &str) -> String {
    format!("<missingSet><path>{path}</path><fault><fault xsi:type=\"{fault}\"/></fault></missingSet>")
}

pub(super) async fn answer(shared: &Shared, request: &Request) -> Response {
    let text = request.text();
    let Ok(document) = Document::parse(&text) else { return Response::new(400, "text/plain", "not XML") };
    let body = document.descendants().find(|node| node.tag_name().name() == "Body");
    let Some(call) = body.and_then(|body| body.first_element_child()) else {
        return Response::new(400, "text/plain", "not SOAP");
    };
    let method = call.tag_name().name();
    let mut cookie = request.header("cookie").unwrap_or_default().to_owned();
    let result = match schema::check("Body", call) {
        Err(breach) => Err(("InvalidRequest", breach)),
        Ok(()) if method == "WaitForUpdatesEx" => wait_for_updates(shared, &cookie, call).await,
        Ok(()) => act(&mut shared.state.lock().unwrap(), &mut cookie, call),
    };
    if matches!(method, "ModifyListView" | "Logout" | "DestroyPropertyCollector") {
        shared.changed.send_replace(());
    }
    match result {
        Ok(content) => {
            let body = format!("<{method}Response xmlns=\"urn:vim25\">{content}</{method}Response>");
            let response = Response::xml(200, envelope(&body));
            if method == "Login" {
                response.header("set-cookie", &format!("{cookie}; Path=/; Secure"))
            } else {
                response
            }
        }
        Err((kind, text)) => {
            let fault = format!(
                "<soapenv:Fault><faultcode>ServerFaultCode</faultcode><faultstring>{}</faultstring><detail>\
                 <{kind}Fault xmlns=\"urn:vim25\" xsi:type=\"{kind}\"/></detail></soapenv:Fault>",
                escape(&text)
            );
            Response::xml(500, envelope(&fault))
        }
    }
}

fn act(state: &mut State, cookie: &mut String, call: Node<'_, '_>) -> Result<String, Fault> {
    match call.tag_name().name() {
        "RetrieveServiceContent" => {
            let services = [
                ("rootFolder", "group-d1"),
                ("propertyCollector", "PropertyCollector"),
                ("viewManager", "ViewManager"),
                ("sessionManager", "SessionManager"),
                ("searchIndex", "SearchIndex"),
            ];
            let services = services.map(|(name, id)| reference(name, id)).concat();
            Ok(format!(
                "<returnval>{services}<about><instanceUuid>{}</instanceUuid></about></returnval>",
                state.instance
            ))
        }
        "Login" if state.accepts(first(call, "userName"), first(call, "password")) => {
            *cookie = format!("vmware_soap_session=\"{}\"", state.new_id("session"));
            state.sessions.insert(cookie.clone(), Session::default());
            Ok("<returnval><key>session</key></returnval>".into())
        }
        "Login" => Err(("InvalidLogin", "Cannot complete login due to an incorrect user name or password.".into())),
        "Logout" => state.sessions.remove(cookie).map(|_| String::new()).ok_or(("NotAuthenticated", String::new())),
        "RetrievePropertiesEx" if !state.sessions.contains_key(cookie) => {
            let object =
                |id| format!("<objects>{}{}</objects>", reference("obj", id), missing("name", "NotAuthenticated"));
            Ok(format!("<returnval>{}</returnval>", all(call, "obj").into_iter().map(object).collect::<String>()))
        }
        _ => act_in_session(state, cookie, call),
    }
}

fn act_in_session(state: &mut State, cookie: &str, call: Node<'_, '_>) -> Result<String, Fault> {
    let method = call.tag_name().name();
    let new_id = state.new_id(method.trim_start_matches("Create"));
    let session = state.sessions.get_mut(cookie).ok_or(("NotAuthenticated", String::new()))?;
    let inventory = &mut state.inventory;
    let (this, datacenter) = (first(call, "_this"), first(call, "datacenter"));
    let indexed = |vm: &Vm| vm.connection == "connected";
    Ok(match method {
        "FindAllByUuid" => returned(inventory.with_uuid(datacenter, first(call, "uuid"), indexed)),
        "FindAllByDnsName" => {
            let name = first(call, "dnsName");
            returned(inventory.list(datacenter, |vm| indexed(vm) && vm.host_name == name))
        }
        "FindAllByIp" => {
            let ip = Some(first(call, "ip"));
            let has = |vm: &Vm| vm.nics.iter().flat_map(|(_, all)| all).any(|it| it.split('/').next() == ip);
            returned(inventory.list(datacenter, |vm| indexed(vm) && has(vm)))
        }
        "FindByInventoryPath" => returned(match first(call, "inventoryPath") {
            "dc0" => Some("datacenter-0"),
            "emea" => Some("group-e1"),
            "emea/dc1" => Some("datacenter-1"),
            _ => None,
        }),
        "CreateContainerView" => {
            session.containers.insert(new_id.clone(), (first(call, "container").into(), first(call, "type").into()));
            returned([new_id])
        }
        "CreateListView" => {
            session.lists.insert(new_id.clone(), BTreeSet::new());
            returned([new_id])
        }
        "ModifyListView" => {
            let list = session.lists.get_mut(this).ok_or_else(|| not_found(this))?;
            let exists = |id: &&str| vm_number(id).is_some_and(|number| inventory.get(number).is_some());
            let (found, unresolved): (Vec<_>, Vec<_>) = all(call, "add").into_iter().partition(exists);
            list.extend(found.into_iter().filter_map(vm_number));
            all(call, "remove").into_iter().filter_map(vm_number).for_each(|number| _ = list.remove(&number));
            returned(unresolved)
        }
        "CreatePropertyCollector" => {
            session.collectors.insert(new_id.clone(), Collector::default());
            returned([new_id])
        }
        "CreateFilter" => {
            let collector = session.collectors.get_mut(this).ok_or_else(|| not_found(this))?;
            (collector.list, collector.paths) = (first(call, "obj").to_owned(), paths(call));
            returned([new_id])
        }
        "DestroyView" | "DestroyPropertyCollector" => {
            let existed = session.containers.remove(this).is_some()
                || session.lists.remove(this).is_some()
                || session.collectors.remove(this).is_some();
            return if existed { Ok(String::new()) } else { Err(not_found(this)) };
        }
        "RetrievePropertiesEx" => {
            let paths = paths(call);
            if let Some(path) = paths.iter().find(|path| state.refuses_keyed_paths && path.contains('[')) {
                return Err(("InvalidProperty", path.clone()));
            }
            let most = if state.fail_later_pages { 2 } else { MOST_OBJECTS };
            let page = first(call, "maxObjects").parse().unwrap_or(100).min(most);
            let retrieval = Retrieval { ids: selected(session, inventory, call)?.into(), paths, page };
            return next_page(session, inventory, retrieval, new_id);
        }
        _ if state.fail_later_pages => return Err(("SystemError", "A general system error occurred".into())),
        _ => {
            let retrieval =
                session.retrievals.remove(first(call, "token")).ok_or(("InvalidArgument", "token".into()))?;
            return next_page(session, inventory, retrieval, new_id);
        }
    })
}

fn selected(session: &Session, inventory: &mut Inventory, call: Node<'_, '_>) -> Result<Vec<String>, Fault> {
    let mut ids = Vec::new();
    let mut ancestors = BTreeSet::new();
    let climbs = all(call, "path").contains(&"parent");
    let skips_missing = first(call, "reportMissingObjectsInResults") == "true";
    for id in all(call, "obj") {
        match (session.containers.get(id), vm_number(id).and_then(|number| inventory.get(number))) {
            (Some((_, kind)), _) if kind == "Datacenter" => ids.extend(["datacenter-0".into(), "datacenter-1".into()]),
            (Some((container, _)), _) => ids.extend(inventory.list(container, |_| true)),
            (None, Some(vm)) => {
                ids.push(id.to_owned());
                for stem in ["host-", "resgroup-", "group-v"].into_iter().filter(|_| climbs) {
                    let start = Some(format!("{stem}{}", vm.datacenter));
                    ancestors.extend(std::iter::successors(start, |id| inventory::parent(id)));
                }
            }
            (None, None) if skips_missing => {}
            (None, None) => return Err(not_found(id)),
        }
    }
    ids.extend(ancestors);
    inventory.shuffle(&mut ids);
    Ok(ids)
}

fn next_page(
    session: &mut Session,
    inventory: &mut Inventory,
    mut rest: Retrieval,
    token: String,
) -> Result<String, Fault> {
    let mut objects = String::new();
    for id in rest.ids.drain(..rest.page.min(rest.ids.len())) {
        let number = vm_number(&id);
        write!(objects, "<objects>{}", reference("obj", &id)).unwrap();
        // Of what is above a VM, only the parent is asked for beside the VM's own properties.
        for path in rest.paths.iter().filter(|path| number.is_some() || rest.paths.len() == 1 || *path == "parent") {
            match number {
                Some(number) if inventory.get(number).is_none() => objects += &missing(path, "ManagedObjectNotFound"),
                Some(_) if inventory.hidden => objects += &missing(path, "NoPermission"),
                Some(_) if let Some(Oddity::Fault(fault)) = inventory.oddity(&id, path) => {
                    objects += &missing(path, fault)
                }
                _ => {
                    if let Some(value) = inventory.property(&id, path).map_err(|path| ("InvalidProperty", path))? {
                        write!(objects, "<propSet><name>{path}</name>{value}</propSet>").unwrap();
                    }
                }
            }
        }
        objects += "</objects>";
    }
    if !rest.ids.is_empty() {
        objects.insert_str(0, &format!("<token>{token}</token>"));
        session.retrievals.insert(token, rest);
    }
    Ok(if objects.is_empty() { objects } else { format!("<returnval>{objects}</returnval>") })
}

async fn wait_for_updates(shared: &Shared, cookie: &str, call: Node<'_, '_>) -> Result<String, Fault> {
    let wait = Duration::from_secs(first(call, "maxWaitSeconds").parse().unwrap_or(3600));
    let deadline = tokio::time::Instant::now() + wait;
    let mut changed = shared.changed.subscribe();
    loop {
        let updates = updates(&mut shared.state.lock().unwrap(), cookie, call)?;
        if !updates.is_empty() || tokio::time::timeout_at(deadline, changed.changed()).await.is_err() {
            return Ok(updates);
        }
    }
}

fn updates(state: &mut State, cookie: &str, call: Node<'_, '_>) -> Result<String, Fault> {
    let session = state.sessions.get_mut(cookie).ok_or(("NotAuthenticated", String::new()))?;
    let collector = session.collectors.get_mut(first(call, "_this")).ok_or(("RequestCanceled", String::new()))?;
    if first(call, "version").parse().unwrap_or(0) != collector.version {
        return Err(("InvalidCollectorVersion", String::new()));
    }
    let list = session.lists.get(&collector.list).ok_or_else(|| not_found(&collector.list))?;
    let revision = |number: u32| state.inventory.revision(number).filter(|_| list.contains(&number));
    let known = list.iter().chain(collector.reported.keys().filter(|number| !list.contains(number)));
    let changed = known.map(|&number| (number, revision(number)));
    let changed: Vec<_> = changed.filter(|(number, now)| collector.reported.get(number) != now.as_ref()).collect();
    if changed.is_empty() {
        return Ok(String::new());
    }
    let mut objects = String::new();
    for &(number, revision) in changed.iter().take(MOST_UPDATES) {
        let id = format!("vm-{number}");
        let kind = match revision {
            Some(revision) => collector.reported.insert(number, revision).map_or("enter", |_| "modify"),
            None => collector.reported.remove(&number).map_or("", |_| "leave"),
        };
        write!(objects, "<objectSet><kind>{kind}</kind>{}", reference("obj", &id)).unwrap();
        for path in collector.paths.iter().filter(|_| revision.is_some()) {
            let value = state.inventory.property(&id, path).map_err(|path| ("InvalidProperty", path))?;
            write!(objects, "<changeSet><name>{path}</name><op>assign</op>{}</changeSet>", value.unwrap_or_default())
                .unwrap();
        }
        objects += "</objectSet>";
    }
    collector.version += 1;
    Ok(format!(
        "<returnval><version>{}</version><filterSet><filter type=\"PropertyFilter\">filter</filter>{objects}</filterSet>\
         <truncated>{}</truncated></returnval>",
        collector.version,
        changed.len() > MOST_UPDATES
    ))
}
