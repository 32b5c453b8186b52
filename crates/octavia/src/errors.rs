//! What a failed call to Octavia or Neutron means.

use mooring_openstack::api::CallError;

/// Whether the error is Octavia's or Neutron's, and not that of a proxy in front of them.
pub(crate) fn is_api_fault(error: &CallError) -> bool {
    error.is_fault("faultstring") || error.is_fault("NeutronError")
}

pub(crate) fn is_absent(error: &CallError) -> bool {
    error.status() == Some(404) && is_api_fault(error)
}
