//! Which of the Nodes' instances are worth reading again.

use std::collections::HashSet;
use std::time::Duration;

use mooring_aws::api::Instance;
use mooring_cloud::load_balancer::{Backend, Wiring};
use mooring_core::{Nic, NicKind};

use super::state::State;
use crate::model::instance_id;

/// For an instance that EC2 did not show, or not as its Node's machine is.
pub(super) const SOON: Duration = Duration::from_secs(2);

/// `short_age` is for one that is not running, and `long_age` for one that is.
pub(super) fn due<'a>(state: &State, nodes: &'a [Backend], short_age: Duration, long_age: Duration) -> Vec<&'a str> {
    let due_id = |node: &'a Backend| {
        let (Wiring::Known(nics), None) = (&node.wiring, node.excluded) else { return None };
        let id = instance_id(node)?;
        let max_age = match state.cloud.instances.get(id) {
            Some(instance) if !has_all(instance, nics) => SOON,
            Some(instance) if instance.is_running => long_age,
            Some(_) => short_age,
            None => SOON,
        };
        state.instance_times.get(id).is_none_or(|time| time.elapsed() >= max_age).then_some(id)
    };
    nodes.iter().filter_map(due_id).collect()
}

fn has_all(instance: &Instance, nics: &[Nic]) -> bool {
    let mut own_nics = nics.iter().filter(|nic| nic.kind == NicKind::Machine);
    own_nics.all(|nic| instance.enis.iter().any(|eni| eni.id == nic.id))
}

pub(super) fn forget_departed(state: &mut State, nodes: &[Backend], max_age: Duration) {
    let ids: HashSet<&str> = nodes.iter().filter_map(instance_id).collect();
    // Plans with an older list of Nodes must not drop the newest.
    state.instance_times.retain(|id, time| ids.contains(&**id) || time.elapsed() < max_age);
    state.cloud.instances.retain(|id, _| state.instance_times.contains_key(id));
}
