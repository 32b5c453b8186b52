//! Reads either spelling of the config file into sections of settings.

use std::collections::BTreeMap;

use mooring_input::{Diagnostic, Source, gcfg, same_key, yaml};

use super::foreign;

/// A key as INI and as YAML spell it.
pub(super) type Key = [&'static str; 2];

pub(super) const SERVER: Key = ["server", "server"];
pub(super) const PORT: Key = ["port", "port"];
pub(super) const USER: Key = ["user", "user"];
pub(super) const PASSWORD: Key = ["password", "password"];
pub(super) const INSECURE: Key = ["insecure-flag", "insecureFlag"];
pub(super) const DATACENTERS: Key = ["datacenters", "datacenters"];
pub(super) const TRIES: Key = ["soap-roundtrip-count", "soapRoundtripCount"];
pub(super) const CA_FILE: Key = ["ca-file", "caFile"];
pub(super) const THUMBPRINT: Key = ["thumbprint", "thumbprint"];
pub(super) const SECRET_NAME: Key = ["secret-name", "secretName"];
pub(super) const SECRET_NAMESPACE: Key = ["secret-namespace", "secretNamespace"];
pub(super) const SECRETS_DIRECTORY: Key = ["secrets-directory", "secretsDirectory"];
pub(super) const IP_FAMILY: Key = ["ip-family", "ipFamily"];
pub(super) const ZONE: Key = ["zone", "zone"];
pub(super) const REGION: Key = ["region", "region"];
pub(super) const INTERNAL_CIDR: Key = ["internal-network-subnet-cidr", "internalNetworkSubnetCidr"];
pub(super) const EXTERNAL_CIDR: Key = ["external-network-subnet-cidr", "externalNetworkSubnetCidr"];
pub(super) const INTERNAL_NETWORK: Key = ["internal-vm-network-name", "internalVmNetworkName"];
pub(super) const EXTERNAL_NETWORK: Key = ["external-vm-network-name", "externalVmNetworkName"];
pub(super) const EXCLUDE_INTERNAL: Key = ["exclude-internal-network-subnet-cidr", "excludeInternalNetworkSubnetCidr"];
pub(super) const EXCLUDE_EXTERNAL: Key = ["exclude-external-network-subnet-cidr", "excludeExternalNetworkSubnetCidr"];

const CONNECTION_KEYS: &[Key] = &[
    SERVER,
    PORT,
    USER,
    PASSWORD,
    INSECURE,
    DATACENTERS,
    TRIES,
    CA_FILE,
    THUMBPRINT,
    SECRET_NAME,
    SECRET_NAMESPACE,
    SECRETS_DIRECTORY,
    IP_FAMILY,
    // The stock controller accepts these two and does nothing with them.
    ["api-disable", "apiDisable"],
    ["api-binding", "apiBinding"],
];
const LABEL_KEYS: &[Key] = &[ZONE, REGION];
const NODE_KEYS: &[Key] =
    &[INTERNAL_CIDR, EXTERNAL_CIDR, INTERNAL_NETWORK, EXTERNAL_NETWORK, EXCLUDE_INTERNAL, EXCLUDE_EXTERNAL];
const LIST_KEYS: &[Key] = &[DATACENTERS, IP_FAMILY, INTERNAL_CIDR, EXTERNAL_CIDR, EXCLUDE_INTERNAL, EXCLUDE_EXTERNAL];

/// The section that each key belongs in.
const HOMES: [(Key, &[Key]); 3] = [
    (["[Global]", "global:"], CONNECTION_KEYS),
    (["[Labels]", "labels:"], LABEL_KEYS),
    (["[Nodes]", "nodes:"], NODE_KEYS),
];

const OWN_SECTIONS: [&str; 5] = ["Global", "VirtualCenter", "vcenter", "Labels", "Nodes"];
const NSX_SECTIONS: [&str; 4] = ["NSXT", "LoadBalancer", "LoadBalancerClass", "Route"];

/// Where something was set.
#[derive(Clone, Default)]
pub(super) struct Origin {
    pub name: String,
    pub line: Option<usize>,
}

/// A value that is not empty. It has no `Debug`, as it may be a password.
#[derive(Clone)]
pub(super) struct Setting {
    /// The key or variable, as its source should spell it.
    pub name: &'static str,
    /// A list is joined by commas.
    pub text: String,
    pub origin: Origin,
}

#[derive(Clone, Default)]
pub(super) struct Section {
    pub origin: Origin,
    pub settings: BTreeMap<Key, Setting>,
}

#[derive(Default)]
pub(super) struct Sections {
    pub global: Section,
    pub vcenters: Vec<(String, Section)>,
    pub labels: Section,
    pub nodes: Section,
}

impl Origin {
    pub fn error(&self, problem: impl Into<String>, fix: impl Into<String>) -> Diagnostic {
        let diagnostic = Diagnostic::new(&self.name, problem, fix);
        match self.line {
            Some(line) => diagnostic.at_line(line),
            None => diagnostic,
        }
    }

    fn at(source: &Source, line: usize) -> Self {
        Self { name: source.name().to_owned(), line: Some(line) }
    }
}

impl Section {
    pub fn get(&self, key: Key) -> Option<&Setting> {
        self.settings.get(&key)
    }

    /// An empty value counts as unset, so that it inherits. Only a password keeps the spaces around it.
    pub fn set(&mut self, key: Key, name: &'static str, text: &str, origin: Origin) {
        let text = if key == PASSWORD { text } else { text.trim() };
        if !text.is_empty() {
            self.settings.insert(key, Setting { name, text: text.to_owned(), origin });
        }
    }

    pub fn inherit(&mut self, global: &Self) {
        for (key, setting) in &global.settings {
            // Credentials in a vCenter's own Secret rank above the directory, and those in the global one below it.
            if ![SERVER, SECRET_NAME].contains(key) {
                self.settings.entry(*key).or_insert_with(|| setting.clone());
            }
        }
    }
}

pub(super) fn read(source: &Source, warnings: &mut Vec<Diagnostic>) -> Result<Sections, Diagnostic> {
    let mut lines = source.text().lines().map(str::trim);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default();
    if first.is_empty() {
        warnings.push(source.error("the file holds no settings", "check that this is the file you meant"));
    }
    let assigns = first.split_once('=').is_some_and(|(key, _)| !key.contains(':'));
    if first.starts_with(['[', ';']) || assigns { read_ini(source, warnings) } else { read_yaml(source, warnings) }
}

fn nsx_warning(origin: &Origin, section: &str) -> Diagnostic {
    origin.error(
        format!("{section} configures NSX-T load balancers or routes, which Mooring does not manage"),
        "run the stock controller beside Mooring for that job, or remove the section",
    )
}

/// The keys that belong in another section than the one with `own` keys, each with that section.
fn strangers(own: &[Key]) -> impl Iterator<Item = (Key, Key)> {
    let others = HOMES.into_iter().filter(move |(_, keys)| *keys != own);
    others.flat_map(|(home, keys)| keys.iter().map(move |&key| (key, home)))
}

fn misplaced(origin: &Origin, name: &str, home: &str) -> Diagnostic {
    origin.error(format!("{name} has no effect here"), format!("move it under {home}"))
}

/// Warns of each of the mapping's keys that is unknown, is another program's, or belongs in another section.
fn yaml_fields<'a>(
    source: &Source,
    node: &'a yaml::Node,
    (own, names): (&[Key], &[&str]),
    foreign_names: &[&str],
    warnings: &mut Vec<Diagnostic>,
) -> Result<yaml::Fields<'a>, Diagnostic> {
    let known: Vec<&str> = names.iter().copied().chain(strangers(own).map(|([_, name], _)| name)).collect();
    let fields = node.lenient_fields(&known, foreign_names, warnings)?;
    for entry in foreign_names.iter().filter_map(|name| fields.entry(name)) {
        warnings.push(foreign_warning(&Origin::at(source, entry.value.line()), &entry.key));
    }
    for ([_, name], [_, home]) in strangers(own) {
        warnings.extend(fields.get(name).map(|value| misplaced(&Origin::at(source, value.line()), name, home)));
    }
    Ok(fields)
}

/// Replaces the warnings about unknown names that are another program's, and so their advice to rename.
fn reword_foreign(
    source: &Source,
    unknown: Vec<Diagnostic>,
    foreign_by_line: &BTreeMap<usize, String>,
) -> Vec<Diagnostic> {
    let reword = |warning: Diagnostic| match warning.line().and_then(|line| foreign_by_line.get_key_value(&line)) {
        Some((&line, name)) => foreign_warning(&Origin::at(source, line), name),
        None => warning,
    };
    unknown.into_iter().map(reword).collect()
}

fn read_ini(source: &Source, warnings: &mut Vec<Diagnostic>) -> Result<Sections, Diagnostic> {
    let file = gcfg::Config::parse(source)?;
    let foreign_sections = file.all_sections().iter().filter(|it| foreign::is_among(foreign::SECTIONS, &it.name));
    let foreign_sections = foreign_sections.map(|section| (section.line, format!("[{}]", section.name)));
    let unknown = file.unknown_sections(&[&OWN_SECTIONS[..], &NSX_SECTIONS].concat());
    warnings.extend(reword_foreign(source, unknown, &foreign_sections.collect()));
    let mut sections = Sections::default();
    for section in file.all_sections() {
        let is = |name: &&str| same_key(&section.name, name);
        let mut read = |keys| ini_section(source, section, keys, warnings);
        match (OWN_SECTIONS.into_iter().find(is), &section.subsection) {
            (Some("Global"), None) => sections.global = read(CONNECTION_KEYS)?,
            (Some("Labels"), None) => sections.labels = read(LABEL_KEYS)?,
            (Some("Nodes"), None) => sections.nodes = read(NODE_KEYS)?,
            (Some("VirtualCenter" | "vcenter"), name) => {
                sections.vcenters.push((name.clone().unwrap_or_default(), read(CONNECTION_KEYS)?));
            }
            (Some(name), _) => return Err(section.error(format!("[{name}] takes no name"), format!("write [{name}]"))),
            (None, _) if NSX_SECTIONS.iter().any(is) => {
                warnings.push(nsx_warning(&Origin::at(source, section.line), &format!("[{}]", section.name)));
            }
            (None, _) => {}
        }
    }
    Ok(sections)
}

fn ini_section(
    source: &Source,
    written: &gcfg::Section,
    keys: &[Key],
    warnings: &mut Vec<Diagnostic>,
) -> Result<Section, Diagnostic> {
    let known: Vec<&str> = HOMES.iter().flat_map(|(_, keys)| keys.iter().map(|key| key[0])).collect();
    let foreign_keys = foreign::keys(written.subsection.is_some());
    let foreign_entries = written.entries().iter().filter(|entry| foreign::is_among(&foreign_keys, &entry.key));
    let foreign_entries = foreign_entries.map(|entry| (entry.line, entry.key.clone()));
    warnings.extend(reword_foreign(source, written.unknown_keys(&known), &foreign_entries.collect()));
    for ([name, _], [home, _]) in strangers(keys) {
        warnings.extend(written.get(name).map(|entry| misplaced(&Origin::at(source, entry.line), name, home)));
    }
    let mut section = Section { origin: Origin::at(source, written.line), ..Section::default() };
    for &key in keys {
        let [name, _] = key;
        let Some(entry) = written.get(name) else { continue };
        if entry.cut_by_comment {
            warnings.push(entry.error(format!("a # or ; ends the value of {name}"), "put the value in double quotes"));
        }
        if LIST_KEYS.contains(&key) && written.list(name).len() > 1 {
            let problem = format!("{name} is set more than once, and only this last line counts");
            warnings.push(entry.error(problem, "write all the values on one line, with commas between them"));
        }
        let text = match key {
            INSECURE | ["api-disable", _] if entry.text().is_err() => "true",
            _ => entry.text()?,
        };
        // A rejected login would not show why.
        if [USER, PASSWORD].contains(&key) && text.starts_with(['\'', '‘', '“']) && text.ends_with(['\'', '’', '”'])
        {
            warnings.push(
                entry.error(format!("the quotes around {name} are part of its value"), "use plain double quotes"),
            );
        }
        section.set(key, name, text, Origin::at(source, entry.line));
    }
    Ok(section)
}

fn read_yaml(source: &Source, warnings: &mut Vec<Diagnostic>) -> Result<Sections, Diagnostic> {
    let root = yaml::Node::parse_lenient(source, warnings)?;
    let known = ["global", "vcenter", "labels", "nodes", "virtualCenter"];
    let fields = yaml_fields(source, &root, (&[], &[&known[..], &NSX_SECTIONS].concat()), foreign::SECTIONS, warnings)?;
    for name in known {
        let right = if name == "virtualCenter" { "vcenter" } else { name };
        warnings.extend(fields.entry(name).and_then(|entry| misspelt(entry, right)));
    }
    for entry in NSX_SECTIONS.iter().filter_map(|name| fields.entry(name)) {
        warnings.push(nsx_warning(&Origin::at(source, entry.value.line()), &entry.key));
    }
    let mut read = |node: Option<&yaml::Node>, keys| match node {
        Some(node) => yaml_section(source, node, keys, &foreign::keys(false), warnings),
        None => Ok(Section::default()),
    };
    let mut sections = Sections {
        global: read(fields.get("global"), CONNECTION_KEYS)?,
        labels: read(fields.get("labels"), LABEL_KEYS)?,
        nodes: read(fields.get("nodes"), NODE_KEYS)?,
        vcenters: Vec::new(),
    };
    for vcenters in ["vcenter", "virtualCenter"].iter().filter_map(|name| fields.get(name)) {
        let unnamed = |node: &yaml::Node| {
            node.error("a vCenter has no name", "write vcenter:, under it NAME:, and under that the vCenter's keys")
        };
        for entry in vcenters.entries().map_err(|_| unnamed(vcenters))? {
            entry.value.entries().map_err(|_| unnamed(&entry.value))?;
            let section = yaml_section(source, &entry.value, CONNECTION_KEYS, &foreign::keys(true), warnings)?;
            sections.vcenters.push((entry.key.to_string(), section));
        }
    }
    Ok(sections)
}

fn yaml_section(
    source: &Source,
    node: &yaml::Node,
    keys: &[Key],
    foreign_keys: &[&str],
    warnings: &mut Vec<Diagnostic>,
) -> Result<Section, Diagnostic> {
    let names: Vec<&str> = keys.iter().map(|key| key[1]).collect();
    let fields = yaml_fields(source, node, (keys, &names), foreign_keys, warnings)?;
    let mut section = Section { origin: Origin::at(source, node.line()), ..Section::default() };
    for &key in keys {
        let [_, name] = key;
        warnings.extend(fields.entry(name).and_then(|entry| misspelt(entry, name)));
        let Some(value) = fields.get(name) else { continue };
        // The stock controller takes it as empty, so it starts if a Secret has the real one.
        if key == PASSWORD && value.is_tagged() {
            let problem = "an unquoted ! starts a YAML tag, so this password counts as not set";
            warnings.push(value.error(problem, "put the password in quotes, or remove it if a Secret has it"));
            continue;
        }
        let items = if LIST_KEYS.contains(&key) { value.items() } else { std::slice::from_ref(value) };
        let items: Vec<&str> =
            items.iter().filter(|item| !item.is_null()).map(yaml::Node::text).collect::<Result<_, _>>()?;
        section.set(key, name, &items.join(","), Origin::at(source, value.line()));
    }
    Ok(section)
}

fn misspelt(entry: &yaml::Entry, right: &str) -> Option<Diagnostic> {
    (&*entry.key != right).then(|| {
        let problem = format!("{} is read as {right}, though the stock controller would ignore it", entry.key);
        entry.error(problem, format!("write {right}"))
    })
}

fn foreign_warning(origin: &Origin, name: &str) -> Diagnostic {
    origin.error(
        format!("{name} has no effect in Mooring"),
        "keep it if the CSI driver, an installer or another controller reads this file, and remove it otherwise",
    )
}
