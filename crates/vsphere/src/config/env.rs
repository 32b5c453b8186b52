//! The stock controller's environment variables.

use mooring_cloud::Context;
use mooring_input::Diagnostic;

use super::file::*;

const GLOBAL: [(Key, &str); 3] = [
    (SECRET_NAME, "VSPHERE_SECRET_NAME"),
    (SECRET_NAMESPACE, "VSPHERE_SECRET_NAMESPACE"),
    (SECRETS_DIRECTORY, "VSPHERE_SECRETS_DIRECTORY"),
];
const LABELS: [(Key, &str); 2] = [(ZONE, "VSPHERE_LABEL_ZONE"), (REGION, "VSPHERE_LABEL_REGION")];
const NODES: [(Key, &str); 4] = [
    (INTERNAL_CIDR, "VSPHERE_NODES_INTERNAL_NETWORK_SUBNET_CIDR"),
    (EXTERNAL_CIDR, "VSPHERE_NODES_EXTERNAL_NETWORK_SUBNET_CIDR"),
    (INTERNAL_NETWORK, "VSPHERE_NODES_INTERNAL_VM_NETWORK_NAME"),
    (EXTERNAL_NETWORK, "VSPHERE_NODES_EXTERNAL_VM_NETWORK_NAME"),
];
/// Defaults for the vCenters that the environment defines.
const DEFAULTS: [(Key, &str); 9] = [
    (SERVER, "VSPHERE_VCENTER"),
    (PORT, "VSPHERE_VCENTER_PORT"),
    (USER, "VSPHERE_USER"),
    (PASSWORD, "VSPHERE_PASSWORD"),
    (DATACENTERS, "VSPHERE_DATACENTER"),
    (INSECURE, "VSPHERE_INSECURE"),
    (TRIES, "VSPHERE_ROUNDTRIP_COUNT"),
    (CA_FILE, "VSPHERE_CAFILE"),
    (THUMBPRINT, "VSPHERE_THUMBPRINT"),
];
/// Each follows `VCENTER_<ID>_`.
const PER_VCENTER: [(Key, &str); 12] = [
    (USER, "USERNAME"),
    (PASSWORD, "PASSWORD"),
    (SERVER, "SERVER"),
    (PORT, "PORT"),
    (DATACENTERS, "DATACENTERS"),
    (CA_FILE, "CAFILE"),
    (THUMBPRINT, "THUMBPRINT"),
    (SECRET_NAME, "SECRET_NAME"),
    (SECRET_NAMESPACE, "SECRET_NAMESPACE"),
    (INSECURE, "INSECURE"),
    (TRIES, "ROUNDTRIP"),
    (IP_FAMILY, "IP_FAMILY"),
];

/// Applies the environment and lets every vCenter inherit the global settings.
///
/// The order is the stock controller's, so that a variable that it ignores cannot redirect a vCenter of the file.
pub(super) fn apply(sections: &mut Sections, context: &Context, warnings: &mut Vec<Diagnostic>) {
    overlay(&mut sections.global, context, "", &GLOBAL);
    overlay(&mut sections.labels, context, "", &LABELS);
    overlay(&mut sections.nodes, context, "", &NODES);

    add_global_server(sections);
    for (_, vcenter) in &mut sections.vcenters {
        vcenter.inherit(&sections.global);
    }
    let in_file = sections.vcenters.len();

    let mut defaults = Section::default();
    overlay(&mut defaults, context, "", &DEFAULTS);
    sections.global.settings.extend(defaults.settings.clone());
    let mut any_defined = false;
    for (variable, name) in &context.env {
        let id = variable.strip_prefix("VSPHERE_VCENTER_").filter(|&id| id != "PORT" && !name.trim().is_empty());
        let Some(id) = id else { continue };
        let mut vcenter = Section { origin: Origin { name: variable.clone(), line: None }, ..Section::default() };
        overlay(&mut vcenter, context, &format!("VCENTER_{id}_"), &PER_VCENTER);
        vcenter.inherit(&sections.global);
        match sections.vcenters.iter_mut().find(|(known, _)| known == name.trim()) {
            Some((_, known)) => *known = vcenter,
            None => sections.vcenters.push((name.trim().to_owned(), vcenter)),
        }
        any_defined = true;
    }
    add_global_server(sections);
    any_defined |= sections.vcenters.len() > in_file;

    for (key, setting) in defaults.settings.iter().filter(|(key, _)| **key != SERVER) {
        let mut used = any_defined;
        for (_, vcenter) in &mut sections.vcenters {
            if [USER, PASSWORD].contains(key) {
                vcenter.settings.entry(*key).or_insert_with(|| setting.clone());
            }
            used |= vcenter.get(*key).is_some_and(|own| own.text == setting.text);
        }
        if !used && in_file > 0 {
            let problem = "it does not apply to a vCenter that the config file defines, as in the stock controller";
            warnings.push(setting.origin.error(problem, format!("set {} in the file", key[0])));
        }
    }
}

/// A global `server` stands for a vCenter of that name.
fn add_global_server(sections: &mut Sections) {
    let Some(server) = sections.global.get(SERVER) else { return };
    if !sections.vcenters.iter().any(|(name, _)| *name == server.text) {
        let mut vcenter = Section { origin: server.origin.clone(), ..Section::default() };
        vcenter.inherit(&sections.global);
        sections.vcenters.push((server.text.clone(), vcenter));
    }
}

fn overlay(section: &mut Section, context: &Context, prefix: &str, variables: &[(Key, &'static str)]) {
    for &(key, name) in variables {
        let variable = format!("{prefix}{name}");
        if let Some(text) = context.var(&variable) {
            section.set(key, name, text, Origin { name: variable, line: None });
        }
    }
}
