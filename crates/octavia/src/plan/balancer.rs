//! Creates the load balancer, or brings the one that exists in line with its Service.

use std::net::IpAddr;

use mooring_balance::members::no_members;
use mooring_balance::status::IngressSettings;
use mooring_cloud::load_balancer::{Ingress, Notice};
use mooring_core::Family;

use super::blueprint::Blueprint;
use super::guest::{in_error, unclear_if_internal};
use super::planner::Planner;
use crate::change::Write;
use crate::keys::{ADDRESS_ANNOTATION, ID_ANNOTATION};
use crate::members::{self, Membership};
use crate::model::{Features, Listener, LoadBalancer, NewLoadBalancer, Status, Version};
use crate::names::{KEEP_FLOATING_IP_TAG, UID_PREFIX};
use crate::ownership::{self, Claim};

impl Planner<'_> {
    pub(super) fn ensure(&mut self, version: Version) -> Result<(), Notice> {
        let wanted = self.wanted;
        self.report.warnings.clone_from(&wanted.warnings);
        if let Some(why) = &self.observed.version_trouble {
            let problem =
                format!("Octavia's version is not known, so tags, timeouts, flavors and zones are not set: {why}");
            let fix = "ask the cloud's operator to let GET through to the root of Octavia's endpoint";
            self.warn("LoadBalancerSettingIgnored", problem, fix);
        }
        if let Some(refusal) = &wanted.refusal {
            return Err(refusal.clone());
        }
        match ownership::verify(wanted, self.backends, self.observed) {
            Claim::Untouchable { notice, .. } => Err(notice),
            Claim::Nothing => self.create(self.features(version, &wanted.config.provider)),
            Claim::Guest { balancer } if self.must_wait_for(balancer) => Ok(()),
            Claim::Guest { balancer } => self.serve_guest(balancer, self.features(version, &balancer.provider)),
            Claim::Own { balancer, duplicates } => {
                if self.must_wait_for(balancer) {
                    return Ok(());
                }
                self.report.annotations.insert(ID_ANNOTATION, Some(balancer.id.clone()));
                self.delete_duplicates(&duplicates);
                match balancer.provisioning_status {
                    Status::Error => self.recover(balancer),
                    _ => self.update(balancer, self.features(version, &balancer.provider)),
                }
            }
        }
    }

    fn features(&self, version: Version, provider: &str) -> Features {
        let mut features = Features::of(version, provider);
        // Source ranges are sent even so. An Octavia that lacks them refuses, which is safer than letting everyone in.
        if self.observed.version_trouble.is_some() && !features.is_ovn {
            let are_set = self.observed.listeners.iter().any(|listener| listener.settings.allowed_cidrs.is_some());
            features.source_ranges = are_set || self.wanted.source_ranges.are_set();
        }
        features
    }

    /// Puts the load balancer and its state in the report. Returns whether it takes no changes just now.
    pub(super) fn must_wait_for(&mut self, balancer: &LoadBalancer) -> bool {
        self.report.id = Some(balancer.id.clone());
        self.report.busy = balancer.provisioning_status.pending().map(str::to_owned);
        self.report.busy.is_some()
    }

    pub(super) fn delete_duplicates(&mut self, duplicates: &[&LoadBalancer]) {
        for duplicate in duplicates.iter().filter(|duplicate| duplicate.provisioning_status.pending().is_none()) {
            let write = Write::DeleteBalancer { id: duplicate.id.clone(), cascade: true };
            self.push(write, format!("delete the load balancer {}, which was made twice", duplicate.id));
        }
    }

    fn choose_members(&mut self, vip_subnet: Option<&str>) -> Membership {
        let mut membership = members::choose(self.wanted, self.backends, self.observed, vip_subnet);
        self.report.members = std::mem::take(&mut membership.explained);
        self.report.warnings.append(&mut membership.warnings);
        membership
    }

    fn create(&mut self, features: Features) -> Result<(), Notice> {
        let (wanted, family) = (self.wanted, self.wanted.service.family);
        // An owner is given its id only after the finalizer, so an id that comes with a new Service is a guest's.
        let is_new_guest = wanted.service.is_new && wanted.published.is_empty();
        if let Some(id) = wanted.id.as_ref().filter(|_| is_new_guest || !wanted.hosts.is_empty()) {
            let problem = format!("The load balancer {id:.80} that the Service is to share does not exist");
            let fix = format!("put the right id into {ID_ANNOTATION}, or remove that annotation to get a new one");
            return Err(Notice::failure(problem, fix));
        }
        let vip_subnet = self.subnet_for_new_balancer();
        let membership = self.choose_members(vip_subnet.as_deref());
        let blueprint = Blueprint::new(wanted, features, family, &membership, &mut self.report.warnings)?;
        let internal = wanted.internal.ok_or_else(unclear_if_internal)?;
        // Credentials of the wrong project find neither the machines nor a load balancer that exists already.
        if membership.targets.is_empty() {
            return Err(no_members());
        }
        let mut new = NewLoadBalancer {
            name: wanted.names.balancer.clone(),
            description: wanted.names.description.clone(),
            provider: wanted.config.provider.clone(),
            vip_address: wanted.requested_ip.filter(|_| internal || family == Family::V6),
            vip_port_id: wanted.vip_port.clone(),
            flavor_id: wanted.flavor.clone().filter(|_| features.flavors),
            availability_zone: wanted.zone.clone().filter(|_| features.zones),
            listeners: if wanted.creates_bare { Vec::new() } else { blueprint.listeners },
            ..NewLoadBalancer::default()
        };
        if features.tags {
            new.tags = vec![wanted.names.balancer.clone(), wanted.names.uid_tag.clone()];
        }
        if new.vip_port_id.is_none() {
            new.vip_subnet_id = vip_subnet;
            new.vip_network_id = wanted.placement.network.clone();
            if new.vip_subnet_id.is_none() && new.vip_network_id.is_none() {
                return Err(Notice::failure("No Node's address tells which subnet to use", "set subnet-id"));
            }
        }
        if let Some(id) = &wanted.id {
            let problem = format!("The load balancer {id} no longer exists, so a new one is made");
            self.warn("LoadBalancerMissing", problem, "none is needed, unless the Service should have used another");
        }
        let summary = format!("create the load balancer {} with {} members", new.name, membership.targets.len());
        self.push(Write::CreateBalancer(Box::new(new)), summary);
        Ok(())
    }

    /// `None` where a port or a network decides, or nothing does.
    fn subnet_for_new_balancer(&self) -> Option<String> {
        let wanted = self.wanted;
        if wanted.vip_port.is_some() {
            return None;
        }
        if self.vip_subnet().is_some() || wanted.placement.network.is_some() {
            return self.vip_subnet().cloned();
        }
        members::commonest_subnet(wanted, self.backends, self.observed)
    }

    /// One config serves Services of both families, so its subnet cannot be meant for those of the other.
    fn vip_subnet(&self) -> Option<&String> {
        let id = self.wanted.placement.subnet.as_ref()?;
        let family = self.observed.subnets.get(id).map(|subnet| Family::of(subnet.cidr.addr()));
        family.is_none_or(|family| family == self.wanted.service.family).then_some(id)
    }

    /// A load balancer in ERROR is made again only if no client can have used it.
    fn recover(&mut self, balancer: &LoadBalancer) -> Result<(), Notice> {
        let has_served = self.floating_ip_of(balancer).is_some()
            || balancer.vip_address.is_some_and(|vip| self.wanted.published.contains(&vip));
        // Without the address annotation, a host name in the status is the only sign of use.
        let has_only_a_hostname = self.wanted.published.is_empty() && !self.wanted.service.ingress.is_empty();
        if has_served || has_only_a_hostname || !self.others(balancer).are_none() {
            return Err(in_error(balancer));
        }
        let write = Write::DeleteBalancer { id: balancer.id.clone(), cascade: true };
        self.push(write, format!("delete the load balancer {}, which Octavia failed to build", balancer.id));
        self.report.annotations.insert(ID_ANNOTATION, None);
        self.report.starts_over = true;
        let problem = "Octavia failed to build the load balancer, so it is deleted and tried again";
        Err(Notice::failure(problem, "check the project's quotas and Octavia's log"))
    }

    /// The members and the listeners that the Service calls for on this load balancer.
    pub(super) fn design(
        &mut self,
        balancer: &LoadBalancer,
        features: Features,
    ) -> Result<(Membership, Blueprint), Notice> {
        let wanted = self.wanted;
        let membership = self.choose_members(balancer.vip_subnet_id.as_deref());
        let family = balancer.vip_address.map_or(wanted.service.family, Family::of);
        let blueprint = Blueprint::new(wanted, features, family, &membership, &mut self.report.warnings)?;
        Ok((membership, blueprint))
    }

    pub(super) fn update(&mut self, balancer: &LoadBalancer, features: Features) -> Result<(), Notice> {
        let (membership, blueprint) = self.design(balancer, features)?;
        if membership.targets.is_empty() {
            self.report.warnings.push(no_members());
        }
        let group = self.open_security_group(balancer, &blueprint, &membership);
        let listeners_are_ready = self.reconcile_listeners(balancer, &blueprint, &membership, group.is_open);
        if !self.is_guest {
            self.check_fixed_settings(balancer, features);
            self.tag(balancer, features);
        }
        let agreement =
            if self.is_guest { self.check_guest_address(balancer) } else { self.check_owner_address(balancer) };
        if let Err(conflict) = agreement {
            // Nothing new may open at an address that the Service did not ask for.
            self.changes
                .retain(|change| change.write.follows_nodes() || matches!(change.write, Write::TagBalancer { .. }));
            return Err(conflict);
        }
        // Access is withdrawn only from what has left the pools.
        let are_members_known = !self.observed.listeners.iter().any(Listener::has_unreadable_members);
        let members_change = self.changes.iter().any(|change| change.write.follows_nodes());
        if are_members_known && !members_change {
            self.changes.extend(group.revocations);
        }
        self.check_ports_are_free(balancer)?;
        if let Some(address) = self.place_address(balancer, listeners_are_ready)? {
            self.report.annotations.insert(ADDRESS_ANNOTATION, Some(address.to_string()));
            self.report.ingress = Some(self.ingress(address));
        }
        Ok(())
    }

    fn tag(&mut self, balancer: &LoadBalancer, features: Features) {
        let names = &self.wanted.names;
        let is_taken_over = ownership::has_foreign_uid(self.wanted, balancer);
        let is_tagged = balancer.tags.contains(&names.balancer);
        if !features.tags || (is_tagged && !is_taken_over) {
            return;
        }
        let mut tags: Vec<String> = balancer.tags.iter().filter(|tag| !tag.is_empty()).cloned().collect();
        if !is_tagged {
            // An earlier owner's wish ends when the Service is made again.
            tags.retain(|tag| tag != KEEP_FLOATING_IP_TAG);
            tags.push(names.balancer.clone());
        }
        // With the old UID gone, the Service that had it can neither take the load balancer back nor delete it.
        if is_taken_over {
            tags.retain(|tag| !tag.starts_with(UID_PREFIX));
            tags.push(names.uid_tag.clone());
        }
        self.push(Write::TagBalancer { id: balancer.id.clone(), tags }, "tag the load balancer with its Service");
    }

    /// Settings that Octavia takes only at creation.
    fn check_fixed_settings(&mut self, balancer: &LoadBalancer, features: Features) {
        let wanted = self.wanted;
        self.check_fixed_setting("port-id", wanted.vip_port.clone(), &balancer.vip_port_id);
        if wanted.vip_port.is_none() {
            self.check_fixed_setting("subnet-id", self.vip_subnet().cloned(), &balancer.vip_subnet_id);
            self.check_fixed_setting("network-id", wanted.placement.network.clone(), &balancer.vip_network_id);
        }
        if features.flavors {
            self.check_fixed_setting("flavor-id", wanted.flavor.clone(), &balancer.flavor_id);
        }
        if features.zones {
            self.check_fixed_setting("availability-zone", wanted.zone.clone(), &balancer.availability_zone);
        }
        let clients_use_vip = wanted.internal == Some(true) || balancer.vip_address.is_some_and(|vip| vip.is_ipv6());
        if clients_use_vip {
            let text = |ip: Option<IpAddr>| ip.map(|ip| ip.to_string());
            self.check_fixed_setting("loadBalancerIP", text(wanted.requested_ip), &text(balancer.vip_address));
        }
    }

    fn check_fixed_setting(&mut self, setting: &str, asked: Option<String>, actual: &Option<String>) {
        if let Some(asked) = asked
            && Some(&asked) != actual.as_ref()
        {
            self.warn_of_fixed_setting(setting, &asked, actual.as_deref().unwrap_or("none"));
        }
    }

    fn ingress(&self, ip: IpAddr) -> Ingress {
        let settings = IngressSettings {
            hostname: self.wanted.hostname.as_deref(),
            proxied: self.wanted.proxy.is_some(),
            hostname_suffix: self.wanted.config.hostname_suffix.as_deref(),
        };
        settings.ingress(ip)
    }
}
