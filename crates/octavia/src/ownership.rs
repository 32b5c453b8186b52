//! Which load balancer is a Service's own.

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
    /// The Service leads to a load balancer that Mooring must not touch.
    Untouchable {
        balancer: &'a LoadBalancer,
        notice: Notice,
        /// It may hold something of this Service's, so the finalizer has to stay.
        keeps_finalizer: bool,
    },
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
    if has_other_service(wanted, &balancer.tags) {
        return shared(balancer, true);
    }
    Claim::Own {
        balancer,
        duplicates: uid_tagged.into_iter().filter(|duplicate| duplicate.id != balancer.id).collect(),
    }
}

pub(crate) fn verify<'a>(wanted: &Wanted<'_>, backends: &[Backend], observed: &'a Observed) -> Claim<'a> {
    let claim = identify(wanted, &observed.balancers);
    let Claim::Own { balancer, .. } = claim else { return claim };
    if balancer.provisioning_status.pending().is_some() {
        return claim;
    }
    if observed.listeners.iter().any(|listener| has_other_service(wanted, listener.tags())) {
        return shared(balancer, true);
    }
    if is_proven_own(wanted, balancer, backends, observed) { claim } else { same_name_only(wanted, balancer) }
}

/// Two clusters of one name in one project give their Services the same names, so the name is no proof.
fn is_proven_own(wanted: &Wanted<'_>, balancer: &LoadBalancer, backends: &[Backend], observed: &Observed) -> bool {
    let members: Vec<&Member> = observed.listeners.iter().flat_map(Listener::members).collect();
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
    let has_no_members = members.is_empty() && !observed.listeners.iter().any(Listener::has_unreadable_members);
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
        if !is_of_another_cluster && !is_going && !has_service {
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

fn has_other_service(wanted: &Wanted<'_>, tags: &[String]) -> bool {
    tags.iter().any(|tag| tag.starts_with(SERVICE_PREFIX) && *tag != wanted.names.balancer)
}

fn shared(balancer: &LoadBalancer, keeps_finalizer: bool) -> Claim<'_> {
    let problem = format!("Mooring does not support shared load balancers, and leaves {} as it is", balancer.id);
    let fix = "give each Service a load balancer of its own, or let the stock controller run the service controller";
    Claim::Untouchable { balancer, notice: Notice::new(Notice::UNSUPPORTED, problem, fix), keeps_finalizer }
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
        Some(cluster) => {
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
        None => shared(balancer, balancer.tags.contains(&wanted.names.balancer)),
    }
}
