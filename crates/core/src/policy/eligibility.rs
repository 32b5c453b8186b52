//! How the `internal` and `external` lists sort addresses into roles.

use super::effective::{Effective, Role};
use crate::selector::Place;
use crate::{Dialect, Exclusion, Family, Selector};

/// Whether an address may have one role.
#[derive(Clone, PartialEq)]
pub(crate) enum Eligibility {
    Eligible,
    /// It is simply not that kind of address.
    OtherRole,
    Excluded(Exclusion),
}

impl Effective {
    /// By the `internal` and `external` lists alone, before any exclusion.
    pub fn eligibility_by_lists(&self, place: Place<'_>, role: Role) -> Eligibility {
        let fits_role = match role {
            Role::External => self.may_be_external(place),
            Role::Internal if place.address.public => self.has_internal_range_for(place),
            Role::Internal => return self.internal_eligibility(place),
        };
        if fits_role { Eligibility::Eligible } else { Eligibility::OtherRole }
    }

    fn may_be_external(&self, place: Place<'_>) -> bool {
        let address = place.address;
        address.public || self.external.position(place).is_some() || self.mirrors_primary(Family::of(address.ip))
    }

    /// A floating address is on no interface, so a rule for its NIC's network or its family does not mean it.
    fn has_internal_range_for(&self, place: Place<'_>) -> bool {
        let covers = |selector: &Selector| match selector {
            Selector::Range(range) => range.prefix_len() > 0 && range.contains(&place.address.ip),
            _ => false,
        };
        self.internal.ours && self.internal.rules.iter().any(|rule| covers(&rule.selector))
    }

    fn internal_eligibility(&self, place: Place<'_>) -> Eligibility {
        let called_internal = self.internal.position(place).is_some();
        let called_external = self.external.position(place).is_some();
        let is_vsphere = self.dialect == Dialect::OnePerRole;
        // A stock vSphere config chooses for each role apart, so one address can have both.
        let roles_overlap = is_vsphere && !self.external.ours;
        // In a stock config of filters, `external` wins where both lists match.
        let internal_wins = called_internal && (self.internal.ours || is_vsphere);
        if called_external && !roles_overlap && !internal_wins {
            Eligibility::OtherRole
        } else if called_internal || !self.filters_internal(Family::of(place.address.ip)) {
            Eligibility::Eligible
        } else {
            Eligibility::Excluded(Exclusion::NotInternal(self.internal.rules.clone()))
        }
    }
}
