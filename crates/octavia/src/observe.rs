//! Reads what a plan for one Service rests on. A failed read fails the whole, so that absence is never a guess, unless
//! the plan can do without it.

mod neutron;
mod octavia;
mod records;
mod version;

use mooring_cloud::load_balancer::{Backend, Goal, Wiring};
use mooring_cloud::{Trouble, TroubleKind};
use mooring_openstack::api::{Service, Session};

use crate::model::{BalancerSummary, Observed, Status, Version};
use crate::ownership::{self, Claim};
use crate::wanted::Wanted;
use neutron::NeutronReader;
use octavia::Contents;
pub(crate) use octavia::get_balancer;
use version::VersionReader;

/// How many Nodes' ports the check of the project asks for. One of them must show.
const PORTS_CHECKED: usize = 20;

pub(crate) struct Observer {
    session: Session,
    version: VersionReader,
    neutron: NeutronReader,
}

impl Observer {
    pub fn new(session: Session) -> Self {
        Self { neutron: NeutronReader::new(session.clone()), version: VersionReader::default(), session }
    }

    pub async fn observe(&self, wanted: &Wanted<'_>, goal: Goal, backends: &[Backend]) -> Result<Observed, Trouble> {
        let mut observed = Observed::default();
        if !self.session.offers(Service::LOAD_BALANCER).await? {
            return Ok(observed);
        }
        // Deletion is the same in every version.
        observed.version = Some(Version(0));
        if goal == Goal::Present {
            self.version.read_into(&mut observed, &self.session).await?;
            if wanted.refusal.is_some() {
                return Ok(observed);
            }
        }
        observed.balancers = octavia::candidates(&self.session, wanted).await?;
        let claim = ownership::identify(wanted, &observed.balancers);
        let own = claim.balancer().cloned();
        let is_busy = own.as_ref().is_some_and(|balancer| balancer.provisioning_status.pending().is_some());
        if is_busy || (goal == Goal::Present && matches!(claim, Claim::Untouchable { .. })) {
            return Ok(observed);
        }
        let contents = async {
            match &own {
                Some(balancer) => octavia::contents(&self.session, balancer, wanted).await,
                None => Ok(Some(Contents::default())),
            }
        };
        let (contents, floating_ips, security_groups) = futures::try_join!(
            contents,
            self.neutron.floating_ips(wanted, own.as_ref()),
            self.neutron.security_groups(wanted),
        )?;
        let Some(contents) = contents else {
            let changed =
                observed.balancers.iter_mut().filter(|each| own.as_ref().is_some_and(|own| own.id == each.id));
            changed.for_each(|balancer| balancer.provisioning_status = Status::PendingUpdate);
            return Ok(observed);
        };
        observed.listeners = contents.listeners;
        observed.idle_pools = contents.idle_pools;
        observed.floating_ips = floating_ips;
        observed.security_groups = security_groups;
        self.neutron.add_ports_of_groups(&mut observed).await?;
        if goal == Goal::Present {
            self.neutron.add_networking(wanted, backends, own.as_ref(), &mut observed).await?;
        }
        Ok(observed)
    }

    /// Fails if the credentials see none of the Nodes. It passes if there is no Node to tell by.
    pub async fn check_project(&self, backends: &[Backend]) -> Result<(), Trouble> {
        let first_port = |backend: &Backend| match &backend.wiring {
            Wiring::Known(nics) => Some(nics.first()?.id.clone()),
            _ => None,
        };
        let ports: Vec<String> = backends.iter().filter_map(first_port).take(PORTS_CHECKED).collect();
        let is_right = if ports.is_empty() {
            !backends.iter().any(|backend| matches!(backend.wiring, Wiring::Unknown(_)))
        } else {
            self.neutron.may_see_any_port(ports).await?
        };
        let message = "the cloud shows neither it nor any Node's machine, so it may still exist. \
            Fix: check that the credentials are for the cluster's project, and delete Nodes whose machines are gone";
        if is_right { Ok(()) } else { Err(Trouble::new(TroubleKind::Denied, message)) }
    }

    pub async fn all_balancers(&self) -> Result<Vec<BalancerSummary>, Trouble> {
        if !self.session.offers(Service::LOAD_BALANCER).await? {
            return Ok(Vec::new());
        }
        octavia::all_balancers(&self.session).await
    }
}
