//! The instance type label. Its value must be the stock controller's, quirks included, since workloads select on it.

pub(super) fn instance_type(cpus: u32, memory_mb: u64, guest_id: &str) -> String {
    format!("vsphere-vm.cpu-{cpus}.mem-{}gb.os-{}", memory_mb / 1024, os(guest_id).as_deref().unwrap_or("unknown"))
}

fn os(guest_id: &str) -> Option<String> {
    if guest_id == "otherGuest64" {
        return Some("other".into());
    }
    let id = guest_id.strip_suffix("Guest")?;
    // The two ways in which an id says "64-bit".
    let versioned = id.strip_suffix("_64").unwrap_or(id);
    let plain = id.strip_suffix("64").unwrap_or(id);
    let numbered = |stem: &str, first: u32, last: u32| {
        let version = versioned.strip_prefix(stem).and_then(|version| version.parse().ok());
        version.is_some_and(|version: u32| (first..=last).contains(&version))
    };
    let listed = |name: &str, list: &str| list.split(' ').any(|item| item == name);

    let both_widths = [
        ("asianux", 3, 4),
        ("centos", 6, 7),
        ("debian", 4, 10),
        ("oracleLinux", 6, 7),
        ("rhel", 3, 7),
        ("sles", 10, 12),
        ("solaris", 10, 10),
    ];
    let as_written = "centos centos64 sles sles64 rhel2 other dos eComStation eComStation2 mandrake netware4 netware5 \
                      netware6 nld9 oes openServer5 openServer6 os2 sjds solaris6 solaris7 solaris8 solaris9 vmkernel \
                      vmkernel5 vmkernel6 vmkernel65";
    let name = match id {
        _ if both_widths.iter().any(|&(stem, first, last)| numbered(stem, first, last)) => versioned,
        "asianux5_64" | "asianux7_64" | "rhel8_64" | "rhel9_64" | "rhel10_64" | "solaris11_64" => versioned,
        _ if listed(plain, "ubuntu fedora freebsd mandriva opensuse oracleLinux suse") => plain,
        _ if listed(id, as_written) => id,
        _ if id == "genericLinux" || listed(plain, "otherLinux other24xLinux other26xLinux other3xLinux") => "linux",
        "coreos64" => "coreos",
        "vmwarePhoton64" => "photon",
        "redhat" => "rhel",
        "windows7" | "windows7_64" => "win7",
        "windows8" | "windows8_64" => "win8",
        "windows9" | "windows9_64" => "win10",
        "windows7Server64" => "win7server",
        "windows8Server64" => "win8server",
        "windows9Server64" => "win10server",
        _ if plain == "darwin" || numbered("darwin", 10, 16) => "darwin",
        _ if listed(plain, "turboLinux unixWare7 windowsHyperV") => return Some(plain.to_lowercase()),
        _ if id.starts_with("win") && !id.starts_with("windows") => return Some(plain.to_lowercase()),
        _ => return None,
    };
    Some(name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_rounded_down_to_whole_gibibytes() {
        assert_eq!(instance_type(4, 8191, "ubuntu64Guest"), "vsphere-vm.cpu-4.mem-7gb.os-ubuntu");
        assert_eq!(instance_type(1, 32, ""), "vsphere-vm.cpu-1.mem-0gb.os-unknown");
    }

    #[test]
    fn guest_ids_get_the_stock_names() {
        let known = "centos7_64Guest=centos7 centos64Guest=centos64 debian10Guest=debian10 rhel9_64Guest=rhel9 \
            oracleLinux64Guest=oracleLinux other3xLinux64Guest=linux vmwarePhoton64Guest=photon otherGuest64=other \
            otherGuest=other windows9_64Guest=win10 windows9Server64Guest=win10server darwin16_64Guest=darwin \
            winNetStandard64Guest=winnetstandard turboLinux64Guest=turbolinux vmkernel65Guest=vmkernel65";
        for (id, name) in known.split(' ').filter_map(|pair| pair.split_once('=')) {
            assert_eq!(os(id).as_deref(), Some(name), "{id}");
        }
        for id in ["other4xLinux64", "debian11_64", "centos8_64", "windows2019srv_64", "rhel8", "darwin17_64"] {
            assert_eq!(os(&format!("{id}Guest")), None, "{id}");
        }
    }
}
