//! What a policy says for a Node's labels, before there is a machine to decide on.

use super::effective::{Effective, Role};
use super::eligibility::Eligibility;
use super::layers::Policy;
use crate::selector::Place;
use crate::{Address, Family, Labels, Nic};

/// No `nic=POSITION` selector matches a NIC at this position.
const NO_POSITION: usize = usize::MAX;

impl Policy {
    /// The `families` key that applies to a Node with these labels, or `None` if it is not set. Empty means both.
    pub fn families_for(&self, labels: &dyn Labels) -> Option<&[Family]> {
        self.layers_for(labels).find_map(|layer| layer.families.as_deref())
    }

    /// Whether `prefer` or `internal` asks for this NIC by its name, id, MAC address or network, and allows one of its
    /// addresses as an InternalIP.
    ///
    /// A range or a position is not enough, since 10.0.0.0/8 holds the pods' bridge too. Nor is a name that comes after a
    /// range which holds the address, since the range then decides.
    pub fn names_nic(&self, labels: &dyn Labels, nic: &Nic) -> bool {
        let policy = Effective::for_labels(self, labels);
        nic.addresses.iter().any(|address| is_wanted_for_its_nic(&policy, nic, address))
    }
}

fn is_wanted_for_its_nic(policy: &Effective, nic: &Nic, address: &Address) -> bool {
    let on_nic = Place { nic: Some((NO_POSITION, nic)), address };
    let by_address_alone = Place { nic: None, address };
    let may_be_internal = address.is_usable()
        && !address.is_ovn_masquerade()
        && policy.eligibility_by_lists(on_nic, Role::Internal) == Eligibility::Eligible
        && policy.exclusion(on_nic, Role::Internal).is_none();
    may_be_internal && first_matches(policy, on_nic) < first_matches(policy, by_address_alone)
}

/// The positions of the first matching rules of `prefer` and of `internal`. Lower is better.
fn first_matches(policy: &Effective, place: Place<'_>) -> [usize; 2] {
    [&policy.prefer, &policy.internal].map(|list| list.position(place).unwrap_or(usize::MAX))
}
