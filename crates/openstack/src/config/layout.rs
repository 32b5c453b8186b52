//! Finds the sections and keys of `cloud.conf` that have no effect, which the stock controller passes over in silence.

use mooring_input::{Diagnostic, gcfg};

use super::{foreign, global, networking};

/// The last two belong to the Cinder CSI driver and the KMS plugin, which share the file.
const SECTIONS: &[&str] =
    &["Global", "Networking", "Metadata", "Route", "LoadBalancer", "LoadBalancerClass", "BlockStorage", "KeyManager"];

const LEAVE_IT: &str = "leave it if another program reads this file, and otherwise remove it";

pub(super) fn check(ini: &gcfg::Config) -> Vec<Diagnostic> {
    let homes: [(&str, Vec<&str>); 3] = [
        ("Global", global::spellings().map(|(spelling, _)| spelling).collect()),
        ("Networking", networking::KEYS.into()),
        ("Metadata", vec!["request-timeout", "search-order"]),
    ];
    let all_keys: Vec<&str> = homes.iter().flat_map(|(_, keys)| keys).copied().collect();
    let mut warnings = unknown_sections(ini);
    for (home, keys) in &homes {
        let own = ini.section(home);
        warnings.extend(own.iter().flat_map(|section| unknown_keys(section, &all_keys)));
        // The CSI driver takes further clouds as [Global "NAME"].
        for (_, section) in ini.subsections(home).filter(|_| *home != "Global" || own.is_none()) {
            warnings.push(section.error(format!("[{home}] has no effect with a name"), format!("write [{home}]")));
        }
        // A line that is appended to the file lands in its last section, whichever that is.
        let others = SECTIONS.iter().filter(|name| *name != home).filter_map(|name| ini.section(name));
        for entry in others.flat_map(|section| keys.iter().filter_map(|key| section.get(key))) {
            warnings.push(entry.error(format!("{} has no effect here", entry.key), format!("move it under [{home}]")));
        }
    }
    warnings
}

fn unknown_sections(ini: &gcfg::Config) -> Vec<Diagnostic> {
    let mut warnings = ini.unknown_sections(SECTIONS);
    for section in foreign::SECTIONS.iter().filter_map(|name| ini.section(name)) {
        warnings.retain(|warning| warning.line() != Some(section.line));
        let problem = format!("[{}] has no effect, as under the stock controller", section.name);
        warnings.push(section.error(problem, LEAVE_IT));
    }
    warnings
}

fn unknown_keys(section: &gcfg::Section, known: &[&str]) -> Vec<Diagnostic> {
    let mut warnings = section.unknown_keys(known);
    for entry in section.entries() {
        let Some(reader) = foreign::reader_of(&entry.key) else { continue };
        warnings.retain(|warning| warning.line() != Some(entry.line));
        warnings.push(entry.error(format!("{} has no effect here: it is a key for {reader}", entry.key), LEAVE_IT));
    }
    warnings
}
