//! Removes all that was made for a Service.

use mooring_cloud::load_balancer::Notice;

use super::planner::Planner;
use crate::change::Write;
use crate::keys::{ADDRESS_ANNOTATION, ID_ANNOTATION};
use crate::model::{LoadBalancer, Status};
use crate::ownership::{self, Claim};

impl Planner<'_> {
    pub(super) fn remove(&mut self) -> Result<(), Notice> {
        match ownership::verify(self.wanted, self.backends, self.observed) {
            Claim::Untouchable { balancer, mut notice, keeps_finalizer: true } => {
                self.report.id = Some(balancer.id.clone());
                notice.fix += ". To let the Service go and leave the cloud as it is, remove its finalizer";
                return Err(notice);
            }
            Claim::Own { balancer, duplicates } => {
                if !self.must_wait_for(balancer) {
                    self.delete_duplicates(&duplicates);
                    self.delete_balancer(balancer);
                }
                return Ok(());
            }
            Claim::Untouchable { .. } => {}
            Claim::Nothing => {
                self.report.annotations.extend([(ID_ANNOTATION, None), (ADDRESS_ANNOTATION, None)]);
                self.delete_unattached_floating_ips();
            }
        }
        // The group's name holds the Service's UID, so it is ours whatever became of the load balancer.
        let changes = self.delete_groups(&self.observed.security_groups);
        self.changes.extend(changes);
        Ok(())
    }

    fn delete_balancer(&mut self, balancer: &LoadBalancer) {
        // Once the VIP port is gone, little would tie the floating IP to this Service.
        if let Some(ip) = self.floating_ip_of(balancer)
            && self.may_delete(ip)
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
