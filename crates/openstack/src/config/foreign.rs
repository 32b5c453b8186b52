//! Keys and sections that belong to other programs, or to older stock controllers.
//!
//! Some look like slips for a key that Mooring reads, and renaming one would change the login or the addresses.

use mooring_input::same_key;

/// Each reader, and its keys between spaces.
const KEYS: &[(&str, &str)] = &[
    ("the provider that was built into Kubernetes", "secret-name secret-namespace kubeconfig-path api-key"),
    (
        "the Cinder CSI driver, under [BlockStorage]",
        "bs-version trust-device-path ignore-volume-az ignore-volume-microversion node-volume-attach-limit \
         rescan-on-resize",
    ),
    ("the KMS plugin, under [KeyManager]", "key-id"),
    ("routes, under [Route]", "router-id"),
    (
        "load balancers, under [LoadBalancer]",
        "enabled use-octavia internal-lb lb-method lb-provider lb-version subnet-id network-id member-subnet-id \
         floating-network-id floating-subnet-id floating-subnet floating-subnet-tags create-monitor monitor-delay \
         monitor-timeout monitor-max-retries manage-security-groups node-security-group node-selector",
    ),
    (
        "the Manila CSI driver, in its own Secret",
        "os-authURL os-region os-userID os-userName os-password os-projectID os-projectName os-domainID os-domainName \
         os-projectDomainID os-projectDomainName os-userDomainID os-userDomainName os-trustID os-trusteeID \
         os-trusteePassword os-applicationCredentialID os-applicationCredentialName os-applicationCredentialSecret \
         os-certAuthority os-certAuthorityPath os-clientCertPath os-clientKeyPath os-TLSInsecure os-useClouds \
         os-cloudsFile os-cloud",
    ),
];

/// Old guides have `[Router]`, which the stock controller ignores. As `[Route]` it would ask for routes.
pub(super) const SECTIONS: &[&str] = &["Router"];

/// Who reads this key, if it is known to be another's.
pub(super) fn reader_of(key: &str) -> Option<&'static str> {
    let is_listed = |keys: &str| keys.split(' ').any(|known| same_key(known, key));
    KEYS.iter().find(|(_, keys)| is_listed(keys)).map(|(reader, _)| *reader)
}
