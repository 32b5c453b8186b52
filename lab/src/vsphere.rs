//! Two vCenters for tests: VMware's [`Simulator`], and a [`FakeVCenter`] for faults and scale. Both take a [`Vm`].

mod fake;
mod simulator;
mod vm;

pub use fake::{FakeVCenter, Oddity};
pub use simulator::Simulator;
pub use vm::Vm;

use crate::Launch;

/// Points the controller at the config `vsphere.conf`, which may name the CA file `vcenter-ca.crt`.
fn launch(config: &str, ca: &str) -> Launch {
    let launch = Launch::new(["--cloud-provider=vsphere", "--cloud-config=vsphere.conf"]);
    launch.file("vsphere.conf", config).file("vcenter-ca.crt", ca)
}

/// An INI section for a vCenter on this machine.
fn section(port: u16, user: &str, password: &str) -> String {
    format!(
        "[VirtualCenter \"vc{port}\"]\nserver = 127.0.0.1\nport = {port}\nca-file = vcenter-ca.crt\n\
         user = {user}\npassword = \"{password}\"\n"
    )
}

fn envelope(body: &str) -> String {
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<soapenv:Envelope \
         xmlns:soapenv=\"http://schemas.xmlsoap.org/soap/envelope/\" xmlns:xsd=\"http://www.w3.org/2001/XMLSchema\" \
         xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\">\n<soapenv:Body>\n{body}\n</soapenv:Body>\n\
         </soapenv:Envelope>"
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
