//! Whether the config asks the stock controller for NSX routes.

use mooring_input::{Source, gcfg, same_key, yaml};

/// A section with no value in it, as templates leave behind, configures nothing.
pub(super) fn has_nsx_routes(source: &Source) -> bool {
    if let Ok(ini) = gcfg::Config::parse(source) {
        let mut entries = ini.section("Route").into_iter().flat_map(gcfg::Section::entries);
        return entries.any(|entry| entry.text().is_ok_and(|text| !text.is_empty()));
    }
    let Ok(root) = yaml::Node::parse(source) else { return false };
    let sections = root.entries().unwrap_or_default().iter().filter(|entry| same_key(&entry.key, "route"));
    let mut entries = sections.flat_map(|section| section.value.entries().unwrap_or_default());
    entries.any(|entry| !entry.value.is_null() && entry.value.text().is_ok_and(|text| !text.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nsx_routes_are_found_in_either_spelling_unless_empty() {
        let has = |text| has_nsx_routes(&Source::new("vsphere.conf", text));
        assert!(has("[Global]\nuser = a\n[Route]\nrouter-path = /infra/tier-1s/a\n"));
        assert!(has("\u{feff}[route]\r\nRouter-Path = \"/infra\"\r\n"));
        assert!(has("global:\n  user: a\nroute:\n  routerPath: /infra/tier-1s/a\n"));
        assert!(!has("[Global]\nuser = route\n[Route]\n; router-path = /infra\n"));
        assert!(!has("route:\n  routerPath: ''\n") && !has("route:\n") && !has("global: {route: a}\n"));
    }
}
