//! Which load balancer is a Service's own, or has it as a guest.

use std::collections::HashSet;

use mooring_cloud::load_balancer::{Backend, Notice, Orphan, Wiring};
use mooring_core::NodeAddress;

use crate::keys::{CONSENT_ANNOTATION, ID_ANNOTATION};
use crate::model::{BalancerSummary, Listener, LoadBalancer, Member, Observed, Status};
use crate::names::{SERVICE_PREFIX, UID_PREFIX, node_of_member};
use crate::wanted::Wanted;

pub(crate) enum Claim<'a> {
    Nothing,
    Own {
        balancer: &'a LoadBalancer,
        /// Made for this very Service too, by a request that outlived the process or the timeout that gave up on it.
        duplicates: Vec<&'a LoadBalancer>,
    },
    /// The id annotation names a load balancer that was made for another Service, or by hand.
    Guest {
        balancer: &'a LoadBalancer,
    },
    /// The Service leads to a load balancer that Mooring must not touch.
    Untouchable {
        balancer: &'a LoadBalancer,
        notice: Notice,
        /// It may hold something of this Service's, so the finalizer has to stay.
        keeps_finalizer: bool,
    },
}

impl<'a> Claim<'a> {
    /// The one on which the Service is served.
    pub fn balancer(&self) -> Option<&'a LoadBalancer> {
        match self {
            Self::Own { balancer, .. } | Self::Guest { balancer } => Some(balancer),
            Self::Nothing | Self::Untouchable { .. } => None,
        }
    }

    pub fn is_guest(&self) -> bool {
        matches!(self, Self::Guest { .. })
    }
}

/// Goes by the load balancers alone. [`verify`] adds what their contents say.
pub(crate) fn identify<'a>(wanted: &Wanted<'_>, balancers: &'a [LoadBalancer]) -> Claim<'a> {
    let names = &wanted.names;
    let is_named = |balancer: &&LoadBalancer| balancer.name == names.balancer || balancer.name == names.legacy;
    let has_uid_tag = |balancer: &&LoadBalancer| balancer.tags.contains(&names.uid_tag);
    let is_being_deleted = |balancer: &LoadBalancer| balancer.provisioning_status == Status::PendingDelete;
    let mut named: Vec<_> = balancers.iter().filter(is_named).collect();
    // One that is on its way out does not make the name ambiguous.
    if !named.iter().all(|balancer| is_being_deleted(balancer)) {
        named.retain(|balancer| !is_being_deleted(balancer) || has_uid_tag(balancer));
    }
    named.sort_by_key(|balancer| (is_being_deleted(balancer), &balancer.created_at, &balancer.id));
    let uid_tagged: Vec<_> = named.iter().copied().filter(has_uid_tag).collect();
    let annotated = balancers.iter().find(|balancer| wanted.id.as_ref() == Some(&balancer.id));
    if wanted.is_leaving_former_host {
        let host = annotated.filter(|balancer| !is_named(balancer) && !has_uid_tag(balancer));
        return host.map_or(Claim::Nothing, |balancer| Claim::Guest { balancer });
    }
    let balancer = match (annotated.or(uid_tagged.first().copied()), named.as_slice()) {
        (Some(balancer), _) if is_named(&balancer) || has_uid_tag(&balancer) => balancer,
        (Some(balancer), _) => return not_made_for_it(wanted, balancer),
        (None, []) => return Claim::Nothing,
        (None, [only]) if has_foreign_uid(wanted, only) && !wanted.has_consent => return same_name_only(wanted, only),
        (None, [only]) => only,
        (None, [first, second, ..]) => {
            let problem = format!("The load balancers {} and {} both have this Service's name", first.id, second.id);
            let fix = format!("delete one, or name this Service's in the annotation {ID_ANNOTATION}");
            return Claim::Untouchable {
                balancer: first,
                notice: Notice::failure(problem, fix),
                keeps_finalizer: true,
            };
        }
    };
    let is_unused_twin =
        |twin: &&LoadBalancer| twin.id != balancer.id && !twin.tags.iter().any(|tag| names.is_anothers(tag));
    Claim::Own { balancer, duplicates: uid_tagged.into_iter().filter(is_unused_twin).collect() }
}

pub(crate) fn verify<'a>(wanted: &Wanted<'_>, backends: &[Backend], observed: &'a Observed) -> Claim<'a> {
    let claim = identify(wanted, &observed.balancers);
    let is_settled = |balancer: &&LoadBalancer| balancer.provisioning_status.pending().is_none();
    let Some(balancer) = claim.balancer().filter(is_settled) else { return claim };
    let is_proven = match claim {
        Claim::Guest { .. } => is_proven_guest(wanted, backends, observed),
        _ => is_proven_own(wanted, balancer, backends, observed),
    };
    if is_proven { claim } else { same_name_only(wanted, balancer) }
}

/// A guest that is restored in another cluster of the same name has the original's tag, but not its status.
fn is_proven_guest(wanted: &Wanted<'_>, backends: &[Backend], observed: &Observed) -> bool {
    let own = observed.listeners.iter().filter(|listener| wanted.has_marked(listener));
    let members: Vec<&Member> = own.flat_map(Listener::members).collect();
    let is_served_here = !wanted.service.ingress.is_empty() || has_a_node_among(&members, backends);
    members.is_empty() || is_served_here || wanted.has_consent
}

/// Two clusters of one name in one project give their Services the same names, so the name is no proof.
fn is_proven_own(wanted: &Wanted<'_>, balancer: &LoadBalancer, backends: &[Backend], observed: &Observed) -> bool {
    let mut listeners = observed.listeners.iter().filter(|listener| !wanted.is_anothers(listener));
    let members: Vec<&Member> = listeners.clone().flat_map(Listener::members).collect();
    if wanted.has_consent || has_a_node_among(&members, backends) {
        return true;
    }
    // A Service that is restored in another cluster brings the original's annotations along.
    if has_foreign_uid(wanted, balancer) {
        return false;
    }
    let is_annotated = wanted.id.as_ref() == Some(&balancer.id);
    let bears_the_uid = balancer.name == wanted.names.legacy || balancer.tags.contains(&wanted.names.uid_tag);
    let on_its_port = observed.floating_ips.iter().filter(|ip| ip.is_attached_to(balancer));
    let mut addresses = on_its_port.map(|ip| ip.floating_ip_address).chain(balancer.vip_address);
    let has_published_address = addresses.any(|address| wanted.published.contains(&address));
    // One that is still being built shows nothing yet. A Service that has had an address is past that stage.
    let has_no_members = members.is_empty() && !listeners.any(Listener::has_unreadable_members);
    let is_being_built = has_no_members && wanted.published.is_empty();
    is_annotated || bears_the_uid || has_published_address || is_being_built
}

/// Whether Mooring made it for a Service with another UID.
pub(crate) fn has_foreign_uid(wanted: &Wanted<'_>, balancer: &LoadBalancer) -> bool {
    !balancer.tags.contains(&wanted.names.uid_tag) && balancer.tags.iter().any(|tag| tag.starts_with(UID_PREFIX))
}

/// Those that are named for a Service of this cluster, and that none of `services` leads to.
pub(crate) fn orphans(cluster: &str, services: &[Wanted<'_>], balancers: &[BalancerSummary]) -> Vec<Orphan> {
    let prefix = format!("{SERVICE_PREFIX}{cluster}_");
    let mut orphans = Vec::new();
    for balancer in balancers {
        let Some((namespace, name)) = balancer.name.strip_prefix(&prefix).and_then(|rest| rest.split_once('_')) else {
            continue;
        };
        // No namespace or Service has an underscore, so a further one belongs to a longer cluster name.
        let is_of_another_cluster = name.contains('_');
        let is_going = matches!(balancer.provisioning_status, Status::PendingDelete | Status::Deleted);
        let has_service = services.iter().any(|Wanted { names, id, .. }| {
            names.balancer == balancer.name
                || balancer.tags.contains(&names.balancer)
                || id.as_ref() == Some(&balancer.id)
        });
        let is_elsewhere = |tag: &String| tag.starts_with(SERVICE_PREFIX) && !tag.starts_with(&prefix);
        let may_have_guest = balancer.tags.iter().any(is_elsewhere);
        if !is_of_another_cluster && !is_going && !has_service && !may_have_guest {
            orphans.push(Orphan::new(&balancer.id, format!("{namespace}/{name}")));
        }
    }
    orphans
}

/// Clusters that are built alike name their Nodes alike, so the address has to agree as well.
fn has_a_node_among(members: &[&Member], backends: &[Backend]) -> bool {
    let members: HashSet<_> = members.iter().map(|member| (node_of_member(&member.name), member.ip())).collect();
    backends.iter().any(|node| {
        let nics = if let Wiring::Known(nics) = &node.wiring { &**nics } else { &[] };
        let on_machine = nics.iter().flat_map(|nic| &nic.addresses).map(|address| address.ip);
        let mut ips = node.addresses.iter().filter_map(NodeAddress::ip).chain(on_machine);
        // A member without a name counts by its address alone.
        ips.any(|ip| members.contains(&(&*node.name, Some(ip))) || members.contains(&("", Some(ip))))
    })
}

fn same_name_only<'a>(wanted: &Wanted<'_>, balancer: &'a LoadBalancer) -> Claim<'a> {
    let problem = format!(
        "The load balancer {} has this Service's name, but was made for another cluster or an earlier Service",
        balancer.id
    );
    let fix = format!(
        "give each cluster its own --cluster-name. Or, if no other cluster uses this load balancer any more, take it \
         over with the annotation {CONSENT_ANNOTATION}={}",
        wanted.service.uid
    );
    Claim::Untouchable { balancer, notice: Notice::failure(problem, fix), keeps_finalizer: false }
}

fn not_made_for_it<'a>(wanted: &Wanted<'_>, balancer: &'a LoadBalancer) -> Claim<'a> {
    let (service, name) = (wanted.service, &balancer.name);
    let ending = format!("_{}_{}", service.namespace, service.name);
    match name.strip_prefix(SERVICE_PREFIX).and_then(|rest| rest.strip_suffix(&ending)) {
        Some(cluster) if !balancer.tags.contains(&wanted.names.balancer) => {
            let problem = format!(
                "The annotation {ID_ANNOTATION} names {}, which belongs to the cluster {cluster:?} and not to {:?}",
                balancer.id, service.cluster
            );
            let fix = format!(
                "set --cluster-name={cluster} if that is this cluster, or remove the annotation to get a new one"
            );
            // Under a wrong --cluster-name it is this Service's after all, as its published address then shows.
            Claim::Untouchable {
                balancer,
                notice: Notice::failure(problem, fix),
                keeps_finalizer: !service.ingress.is_empty(),
            }
        }
        _ => Claim::Guest { balancer },
    }
}
