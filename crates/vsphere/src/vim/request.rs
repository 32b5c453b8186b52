//! The calls that Mooring makes. vCenter insists on the schema's order of elements, so each is written in one place.

use std::fmt::Write;
use std::time::Duration;

use bytes::Bytes;
use quick_xml::escape::escape;

use super::Ref;

/// A request. It has no `Debug`, as it may hold a password.
#[derive(Clone)]
pub(crate) struct Call {
    pub method: &'static str,
    /// Sending it again does no harm, even if the server has already acted on it.
    pub repeatable: bool,
    pub timeout: Option<Duration>,
    arguments: Xml,
}

/// A `PropertyFilterSpec`: which properties of which objects.
pub(crate) struct Spec(Xml);

#[derive(Clone, Default)]
struct Xml(String);

impl Xml {
    fn text(mut self, name: &str, value: impl ToString) -> Self {
        let _ = write!(self.0, "<{name}>{}</{name}>", escape(value.to_string()));
        self
    }

    fn references<'a>(mut self, name: &str, objects: impl IntoIterator<Item = &'a Ref>) -> Self {
        for object in objects {
            let _ = write!(self.0, "<{name} type=\"{}\">{}</{name}>", escape(&object.kind), escape(&object.id));
        }
        self
    }

    fn nested(mut self, name: &str, inner: &Self) -> Self {
        let _ = write!(self.0, "<{name}>{}</{name}>", inner.0);
        self
    }

    fn properties(self, kind: &str, paths: &[&str]) -> Self {
        let paths = paths.iter().fold(Self::default().text("type", kind), |xml, path| xml.text("pathSet", path));
        self.nested("propSet", &paths)
    }

    /// Follows `path` from objects of `kind`, and then the traversal called `next`.
    fn traversal(mut self, name: &str, kind: &str, path: &str, next: Option<&str>) -> Self {
        let mut inner = Self::default().text("name", name).text("type", kind).text("path", path).text("skip", false);
        if let Some(next) = next {
            inner = inner.selection(next);
        }
        let _ = write!(self.0, "<selectSet xsi:type=\"TraversalSpec\">{}</selectSet>", inner.0);
        self
    }

    fn selection(self, name: &str) -> Self {
        self.nested("selectSet", &Self::default().text("name", name))
    }
}

impl Spec {
    /// The members of a view.
    pub fn view(view: &Ref, kind: &str, paths: &[&str]) -> Self {
        let start = Xml::default().references("obj", [view]).text("skip", true);
        let start = start.traversal("members", &view.kind, "view", None);
        Self(Xml::default().properties(kind, paths).nested("objectSet", &start))
    }

    /// These VMs, less those that no longer exist. With `root`, also the parent of everything between them and it.
    pub fn vms(vms: &[Ref], paths: &[&str], root: Option<&Ref>) -> Self {
        let mut spec = Xml::default().properties("VirtualMachine", paths);
        if let Some(root) = root {
            // A traversal's name holds for the whole spec. They are defined on an object that cannot be missing.
            let definitions = (Xml::default().references("obj", [root]).text("skip", true))
                .traversal("up", "ManagedEntity", "parent", Some("up"))
                .traversal("host", "VirtualMachine", "runtime.host", Some("up"))
                .traversal("pool", "VirtualMachine", "resourcePool", Some("up"));
            spec = spec.properties("ManagedEntity", &["parent"]).nested("objectSet", &definitions);
        }
        for vm in vms {
            let mut start = Xml::default().references("obj", [vm]).text("skip", false);
            if root.is_some() {
                start = start.selection("up").selection("host").selection("pool");
            }
            spec = spec.nested("objectSet", &start);
        }
        Self(spec.text("reportMissingObjectsInResults", true))
    }
}

impl Call {
    /// A call that takes no arguments.
    pub fn new(method: &'static str, this: &Ref) -> Self {
        Self { method, repeatable: true, timeout: None, arguments: Xml::default().references("_this", [this]) }
    }

    fn with(self, arguments: impl FnOnce(Xml) -> Xml) -> Self {
        Self { arguments: arguments(self.arguments), ..self }
    }

    fn once(self) -> Self {
        Self { repeatable: false, ..self }
    }

    pub fn login(manager: &Ref, user: &str, password: &str) -> Self {
        Self::new("Login", manager).with(|xml| xml.text("userName", user).text("password", password)).once()
    }

    pub fn find_by_uuid(index: &Ref, datacenter: Option<&Ref>, uuid: impl ToString) -> Self {
        Self::find("FindAllByUuid", index, datacenter, "uuid", uuid).with(|xml| xml.text("instanceUuid", false))
    }

    pub fn find_by_name(index: &Ref, datacenter: Option<&Ref>, name: &str) -> Self {
        Self::find("FindAllByDnsName", index, datacenter, "dnsName", name)
    }

    pub fn find_by_ip(index: &Ref, datacenter: Option<&Ref>, ip: impl ToString) -> Self {
        Self::find("FindAllByIp", index, datacenter, "ip", ip)
    }

    fn find(method: &'static str, index: &Ref, datacenter: Option<&Ref>, key: &str, value: impl ToString) -> Self {
        let call = Self::new(method, index);
        call.with(|xml| xml.references("datacenter", datacenter).text(key, value).text("vmSearch", true))
    }

    pub fn find_by_path(index: &Ref, path: &str) -> Self {
        Self::new("FindByInventoryPath", index).with(|xml| xml.text("inventoryPath", path))
    }

    pub fn create_container_view(manager: &Ref, container: &Ref, kind: &str) -> Self {
        let call = Self::new("CreateContainerView", manager);
        call.with(|xml| xml.references("container", [container]).text("type", kind).text("recursive", true))
    }

    pub fn modify_list_view(view: &Ref, add: &[Ref], remove: &[Ref]) -> Self {
        Self::new("ModifyListView", view).with(|xml| xml.references("add", add).references("remove", remove))
    }

    pub fn retrieve(collector: &Ref, spec: &Spec, page: usize) -> Self {
        let options = Xml::default().text("maxObjects", page);
        Self::new("RetrievePropertiesEx", collector)
            .with(|xml| xml.nested("specSet", &spec.0).nested("options", &options))
    }

    /// A token that is sent twice could skip a page.
    pub fn next_page(collector: &Ref, token: &str) -> Self {
        Self::new("ContinueRetrievePropertiesEx", collector).with(|xml| xml.text("token", token)).once()
    }

    pub fn create_filter(collector: &Ref, spec: &Spec) -> Self {
        Self::new("CreateFilter", collector)
            .with(|xml| xml.nested("spec", &spec.0).text("partialUpdates", false))
            .once()
    }

    pub fn wait_for_updates(collector: &Ref, version: &str, wait: Duration, page: usize) -> Self {
        let options = Xml::default().text("maxWaitSeconds", wait.as_secs()).text("maxObjectUpdates", page);
        let call = Self::new("WaitForUpdatesEx", collector);
        let call = call.with(|xml| xml.text("version", version).nested("options", &options)).once();
        Self { timeout: Some(wait + Duration::from_secs(15)), ..call }
    }

    pub(super) fn envelope(&self) -> Bytes {
        let Self { method, arguments: Xml(arguments), .. } = self;
        Bytes::from(format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\
             <soapenv:Envelope xmlns:soapenv=\"http://schemas.xmlsoap.org/soap/envelope/\" \
             xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\"><soapenv:Body>\
             <{method} xmlns=\"urn:vim25\">{arguments}</{method}></soapenv:Body></soapenv:Envelope>"
        ))
    }
}
