//! Removes all that was made for a Service, and nothing that another still uses.

use mooring_cloud::load_balancer::Notice;

use super::guest::in_error;
use super::planner::Planner;
use crate::change::Write;
use crate::keys::{ADDRESS_ANNOTATION, ID_ANNOTATION};
use crate::model::{FloatingIp, ListenerSettings, LoadBalancer, Status};
use crate::names::{KEEP_FLOATING_IP_TAG, internal_tag, is_floating_ip_of};
use crate::ownership::{self, Claim};
use crate::sharing::is_made_for_a_service;

impl Planner<'_> {
    pub(super) fn remove(&mut self) -> Result<(), Notice> {
        match ownership::verify(self.wanted, self.backends, self.observed) {
            Claim::Untouchable { balancer, mut notice, keeps_finalizer: true } => {
                self.report.id = Some(balancer.id.clone());
                notice.fix += ". To let the Service go and leave the cloud as it is, remove its finalizer";
                return Err(notice);
            }
            Claim::Own { balancer, .. } | Claim::Guest { balancer } if self.must_wait_for(balancer) => return Ok(()),
            Claim::Own { balancer, duplicates } => {
                self.delete_duplicates(&duplicates);
                if self.others(balancer).are_none() {
                    self.delete_balancer(balancer);
                } else {
                    self.leave(balancer)?;
                }
            }
            Claim::Guest { balancer } if self.is_last_guest(balancer) => self.delete_balancer(balancer),
            Claim::Guest { balancer } => self.leave(balancer)?,
            Claim::Untouchable { .. } => return self.delete_own_groups(),
            Claim::Nothing if self.wanted.is_leaving_former_host => {}
            Claim::Nothing => self.delete_unattached_floating_ips(),
        }
        if !self.changes.is_empty() || self.wanted.is_leaving_former_host {
            return Ok(());
        }
        self.report.annotations.insert(ADDRESS_ANNOTATION, None);
        // A guest's id is the operator's own, and is needed again if the Service's type changes back.
        if !self.is_guest && self.wanted.hosts.is_empty() {
            self.report.annotations.insert(ID_ANNOTATION, None);
        }
        self.delete_own_groups()
    }

    fn delete_own_groups(&mut self) -> Result<(), Notice> {
        // The group's name holds the Service's UID, so it is ours whatever became of the load balancer.
        let changes = self.delete_groups(&self.observed.security_groups);
        self.changes.extend(changes);
        Ok(())
    }

    /// A listener that is not the guest's may be that of an owner which has set no tag.
    fn is_last_guest(&self, balancer: &LoadBalancer) -> bool {
        is_made_for_a_service(balancer)
            && balancer.tags.contains(&self.wanted.names.balancer)
            && self.others(balancer).are_none()
            && self.observed.listeners.iter().all(|listener| self.may_change(listener))
    }

    /// Takes the Service's own parts off a load balancer that stays. Its tag goes last, since it keeps them counted.
    fn leave(&mut self, balancer: &LoadBalancer) -> Result<(), Notice> {
        let (names, observed, before) = (&self.wanted.names, self.observed, self.changes.len());
        for listener in &observed.listeners {
            if self.may_change(listener) {
                self.delete_listener(listener);
            } else if listener.tags().contains(&names.balancer) {
                let tags = listener.tags().iter().filter(|tag| **tag != names.balancer).cloned().collect();
                let settings = ListenerSettings { tags: Some(tags), ..ListenerSettings::default() };
                let summary = format!("leave the listener for {} to its other Service", listener.socket());
                self.push(Write::UpdateListener { id: listener.id.clone(), settings }, summary);
            }
        }
        for pool in observed.idle_pools.iter().filter(|pool| names.is_child("pool", &pool.name)) {
            self.push(Write::DeletePool { id: pool.id.clone() }, format!("delete the pool {}", pool.id));
        }
        if self.changes.len() == before {
            self.untag(balancer);
        }
        if self.changes.len() > before && balancer.provisioning_status == Status::Error {
            self.changes.truncate(before);
            return Err(in_error(balancer));
        }
        Ok(())
    }

    fn untag(&mut self, balancer: &LoadBalancer) {
        let names = &self.wanted.names;
        let own = [&names.balancer, &names.uid_tag, &internal_tag(&names.balancer)];
        let mut tags: Vec<String> = balancer.tags.iter().filter(|tag| !own.contains(tag)).cloned().collect();
        if tags == balancer.tags {
            return;
        }
        tags.retain(|tag| !tag.is_empty());
        if self.wanted.keep_floating_ip && !self.is_guest && !tags.iter().any(|tag| tag == KEEP_FLOATING_IP_TAG) {
            tags.push(KEEP_FLOATING_IP_TAG.to_owned());
        }
        self.push(Write::TagBalancer { id: balancer.id.clone(), tags }, "take the Service's tag off the load balancer");
    }

    fn delete_balancer(&mut self, balancer: &LoadBalancer) {
        let goes_with_last_guest = |ip: &FloatingIp| {
            let is_kept = self.wanted.keep_floating_ip || balancer.tags.iter().any(|tag| tag == KEEP_FLOATING_IP_TAG);
            is_floating_ip_of(&balancer.name, &ip.description) && !is_kept
        };
        // Once the VIP port is gone, little would tie the floating IP to this Service.
        if let Some(ip) = self.floating_ip_of(balancer)
            && if self.is_guest { goes_with_last_guest(ip) } else { self.may_delete(ip) }
        {
            return self.delete_floating_ip(ip);
        }
        // One in ERROR takes no change but its own deletion.
        let cascade = self.wanted.config.cascade_delete || balancer.provisioning_status == Status::Error;
        let observed = self.observed;
        if cascade || (observed.listeners.is_empty() && observed.idle_pools.is_empty()) {
            let write = Write::DeleteBalancer { id: balancer.id.clone(), cascade };
            return self.push(write, format!("delete the load balancer {}", balancer.id));
        }
        for listener in &observed.listeners {
            match listener.default_pool.as_ref().and_then(|pool| pool.healthmonitor.as_ref()) {
                Some(monitor) => {
                    let summary = format!("delete the monitor for {}", listener.socket());
                    self.push(Write::DeleteMonitor { id: monitor.id.clone() }, summary);
                }
                None => self.delete_listener(listener),
            }
        }
        for pool in &observed.idle_pools {
            self.push(Write::DeletePool { id: pool.id.clone() }, format!("delete the pool {}", pool.id));
        }
    }
}
