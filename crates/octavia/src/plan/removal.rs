//! Removes all that was made for a Service.

use mooring_cloud::load_balancer::Notice;

use super::Planner;
use crate::change::Write;
use crate::model::{LoadBalancer, Status};
use crate::ownership::{self, Claim};
use crate::wanted::{ADDRESS_ANNOTATION, ID_ANNOTATION};

impl Planner<'_> {
    pub(super) fn remove(&mut self) -> Result<(), Notice> {
        match ownership::judge(self.wanted, self.backends, self.observed) {
            Claim::Barred { balancer, mut notice, entangled: true } => {
                self.report.id = Some(balancer.id.clone());
                notice.fix += ". To let the Service go and leave the cloud as it is, remove its finalizer";
                return Err(notice);
            }
            Claim::Own { balancer, twins } => {
                if !self.must_wait_for(balancer) {
                    self.delete_twins(&twins);
                    self.take_down(balancer);
                }
                return Ok(());
            }
            Claim::Barred { .. } => {}
            Claim::Nothing => {
                self.report.annotations.extend([(ID_ANNOTATION, None), (ADDRESS_ANNOTATION, None)]);
                self.delete_strays();
            }
        }
        // The group's name holds the Service's UID, so it is ours whatever became of the load balancer.
        let changes = self.dissolve(&self.observed.security_groups);
        self.changes.extend(changes);
        Ok(())
    }

    fn take_down(&mut self, balancer: &LoadBalancer) {
        // Once the VIP port is gone, little would tie the floating IP to this Service.
        if self.floating_ip_of(balancer).is_some_and(|ip| self.delete_if_ours(ip)) {
            return;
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
                None => self.dismantle(listener),
            }
        }
        for pool in &observed.idle_pools {
            self.push(Write::DeletePool { id: pool.id.clone() }, format!("delete the pool {}", pool.id));
        }
    }
}
