//! The sections and keys that other programs keep in the same file. Some look like slips for ours, but renaming one would
//! break its reader and misconfigure Mooring, as `datastore` would as `datacenters`.

use mooring_input::same_key;

pub(super) const SECTIONS: &[&str] = &[
    // The in-tree provider's, which OpenShift and Rancher still write.
    "Disk",
    "Network",
    "Workspace",
    // The CSI driver's.
    "GC",
    "NetPermissions",
    "Snapshot",
    "TopologyCategory",
];

/// The in-tree provider knows it only in `[Global]`. In a vCenter's section it is a slip for `datacenters`.
const DATACENTER: &str = "datacenter";

const KEYS: &[&str] = &[
    // The in-tree provider's.
    DATACENTER,
    "datastore",
    "default-datastore",
    "folder",
    "resourcepool-path",
    "vm-name",
    "vm-uuid",
    "working-dir",
    // The CSI driver's.
    "cluster-distribution",
    "cluster-id",
    "cnsregistervolumes-cleanup-intervalinmin",
    "cnsvolumeoperationrequest-cleanup-intervalinmin",
    "csi-auth-check-intervalinmin",
    "csi-fetch-preferred-datastores-intervalinmin",
    "list-volume-threshold",
    "migration-datastore-url",
    "query-limit",
    "supervisor-id",
    "targetvSANFileShareClusters",
    "targetvSANFileShareDatastoreURLs",
    "topology-categories",
    "vc-client-timeout",
    "volumemigration-cr-cleanup-intervalinmin",
    // Older stock controllers', and internal fields that appear when an installer writes out the stock types.
    "service-account",
    "ip-family-priority",
    "secret-ref",
    "tenant-ref",
];

pub(super) fn keys(in_vcenter: bool) -> Vec<&'static str> {
    KEYS.iter().copied().filter(|&key| !(in_vcenter && key == DATACENTER)).collect()
}

pub(super) fn is_among(names: &[&str], name: &str) -> bool {
    names.iter().any(|known| same_key(known, name))
}
