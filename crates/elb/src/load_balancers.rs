//! The contract, on AWS: plan on what is known, read again if the plan calls for it, and hand the plan out.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mooring_aws::api::{Cluster, Session};
use mooring_cloud::load_balancer::{Backend, Goal, LoadBalancers, Notice, Orphan, Plan, Report, Service};
use mooring_cloud::{Trouble, digest};
use tokio::time::Instant;

use crate::config::Config;
use crate::execution::Execution;
use crate::names::{self, Names};
use crate::observe::{LAG, Memory, Observer, parts_of};
use crate::orphans;
use crate::plan::{self, Facts, Planned, Rights};
use crate::wanted::{self, Wanted};

/// The age of a read that may decide something that the next resync could not put right.
const FRESH: Duration = Duration::from_secs(3);

pub(crate) struct Elb(Arc<Observer>);

/// One Service, for the length of one plan.
struct Subject<'a> {
    service: &'a Service,
    /// `None` if the load balancer is to go.
    wanted: Option<&'a Wanted>,
    names: Names<'a>,
    cluster: &'a Cluster,
    nodes: &'a [Backend],
    is_preview: bool,
}

/// How old the reads behind a plan may be. `None` allows any age.
#[derive(Clone, Copy, Default)]
struct MaxAge {
    inventory: Option<Duration>,
    parts: Option<Duration>,
}

impl Elb {
    pub fn new(session: Session, config: Config, resync: Duration) -> Self {
        Self(Arc::new(Observer::new(session, config, resync)))
    }

    async fn make_plan(
        &self,
        service: &Service,
        goal: Goal,
        nodes: &[Backend],
        is_preview: bool,
    ) -> Result<Box<dyn Plan>, Trouble> {
        let hand_out = |changes, report| -> Box<dyn Plan> {
            Box::new(Execution::new(self.0.clone(), names::balancer(service), goal, changes, report))
        };
        let wanted = match (goal == Goal::Present).then(|| wanted::read(service, &self.0.config)).transpose() {
            Ok(wanted) => wanted,
            Err(refusal) => return Ok(hand_out(Vec::new(), Report { obstacle: Some(refusal), ..Report::default() })),
        };
        let instances_read = self.0.read_instances(nodes).await;
        // Until the Nodes' groups are known, a rule that they need could pass for a stray one.
        if self.0.state().cloud.instances.is_empty() {
            instances_read?;
        }
        let cluster = self.0.cluster(is_preview).await?;
        let names = Names::new(service, &cluster.id);
        let subject = Subject { service, wanted: wanted.as_ref(), names, cluster, nodes, is_preview };

        self.observe(&subject, MaxAge::default()).await?;
        let mut planned = self.plan_now(&subject);
        let max_age = self.max_age(&subject, &planned);
        if self.observe(&subject, max_age).await? {
            planned = self.plan_now(&subject);
        }
        self.remember(&subject, &mut planned);
        Ok(hand_out(planned.changes, planned.report))
    }

    /// Returns whether anything was read.
    async fn observe(&self, subject: &Subject<'_>, max_age: MaxAge) -> Result<bool, Trouble> {
        let (observer, balancer) = (&self.0, &subject.names.balancer);
        let before = self.read_times(balancer);
        let mut is_second_try = false;
        loop {
            observer.read_inventory(&subject.cluster.vpc, max_age.inventory).await?;
            let Some(wanted) = subject.wanted else { break };
            let parts = parts_of(wanted, &subject.names, &observer.state().cloud);
            match observer.read_parts(balancer, parts.clone(), &wanted.tags, max_age.parts).await {
                // Listeners can name a target group that was not known to be attached.
                Ok(()) if !is_second_try && parts != parts_of(wanted, &subject.names, &observer.state().cloud) => {}
                Ok(()) => break,
                Err(failure) if !is_second_try && failure.code.ends_with("NotFound") => {
                    observer.state().distrust(balancer, false)
                }
                Err(failure) => return Err(failure.trouble),
            }
            is_second_try = true;
        }
        Ok(self.read_times(balancer) != before)
    }

    /// Those of the inventory, and of the latest part.
    fn read_times(&self, balancer: &str) -> [Option<Instant>; 2] {
        let mut state = self.0.state();
        [state.inventory_time, state.memory(balancer).part_times.values().copied().max().flatten()]
    }

    /// What the plan needs on the Nodes' groups is noted under the same lock, so that no other Service revokes it.
    fn plan_now(&self, subject: &Subject<'_>) -> Planned {
        let Subject { service, wanted, names, cluster, nodes, is_preview } = subject;
        let mut state = self.0.state();
        let remembered_parts = &state.memory(&names.balancer).loose_parts.clone();
        let rights = Rights {
            may_add_zones: self.0.set_subnets.is_due(),
            may_set_group_attributes: self.0.group_attributes.is_due(),
        };
        let facts = Facts {
            service,
            names,
            cluster,
            config: &self.0.config,
            cloud: &state.cloud,
            nodes,
            rights,
            remembered_parts,
        };
        let mut planned = plan::plan(facts, *wanted, *is_preview);
        if wanted.is_none() {
            state.cloud.needed_rules.remove(&names.balancer);
        } else if let Some(rules) = planned.needed_rules.take() {
            state.cloud.needed_rules.insert(names.balancer.clone(), rules);
        }
        planned
    }

    fn max_age(&self, subject: &Subject<'_>, planned: &Planned) -> MaxAge {
        let (resync, balancer) = (self.0.resync, &subject.names.balancer);
        let fresh = Some(FRESH.min(resync));
        let mut max_age = if planned.changes.is_empty() && subject.wanted.is_none() {
            MaxAge { inventory: fresh, parts: None }
        } else if planned.changes.is_empty() {
            // From half of it to the whole, so that load balancers that were read together drift apart.
            let share = 0.5 + (digest(balancer.as_bytes()) % 100) as f64 / 200.0;
            MaxAge { inventory: Some(resync), parts: Some(self.0.long_age().mul_f64(share)) }
        } else if planned.report.only_members_change {
            // Traffic waits for these, and the plan that follows them reads what is due.
            MaxAge::default()
        } else {
            MaxAge { inventory: Some(resync), parts: Some(resync) }
        };
        if planned.awaits_health {
            max_age.parts = fresh;
        }
        if planned.not_found.is_some() && planned.not_found != self.0.state().memory(balancer).not_found {
            max_age.inventory = Some(Duration::ZERO);
        }
        max_age
    }

    fn remember(&self, subject: &Subject<'_>, planned: &mut Planned) {
        let mut state = self.0.state();
        let (first_read, inventory_time) = (state.first_read.filter(|_| !subject.is_preview), state.inventory_time);
        let memory = state.memory(&subject.names.balancer);
        memory.not_found = planned.not_found.take();
        if memory.is_in_doubt() {
            planned.loose_parts.extend(memory.loose_parts.iter().cloned());
        }
        memory.loose_parts = planned.loose_parts.clone();
        plan::note_loose_parts(subject.service, planned);
        if subject.wanted.is_some() {
            return leave_out_postponed(memory, planned);
        }
        if !planned.changes.is_empty() || planned.report.obstacle.is_some() {
            return;
        }
        // The Service goes only on the word of a read that no write can be missing from, ours or the last leader's.
        let is_too_early = memory.last_write.max(first_read).is_some_and(|time| inventory_time < Some(time + LAG));
        if memory.is_in_doubt() || is_too_early {
            planned.report.busy = Some("waiting for AWS to confirm its deletion".to_owned());
        } else {
            state.memories.remove(&subject.names.balancer);
        }
    }
}

fn leave_out_postponed(memory: &mut Memory, planned: &mut Planned) {
    memory.postponed.retain(|_, postponement| Instant::now() < postponement.until);
    let postponed = planned.changes.iter().filter_map(|change| memory.postponed.get(&change.summary));
    if let Some(failure) = postponed.filter_map(|postponement| postponement.failure.as_deref()).next() {
        let (problem, fix) =
            failure.split_once(". Fix: ").unwrap_or((failure, "correct the Service's ports and annotations"));
        planned.report.obstacle.get_or_insert(Notice::failure(problem, fix));
    }
    planned.changes.retain(|change| !memory.postponed.contains_key(&change.summary));
    planned.summarise();
}

#[async_trait]
impl LoadBalancers for Elb {
    async fn plan(&self, service: &Service, goal: Goal, backends: &[Backend]) -> Result<Box<dyn Plan>, Trouble> {
        self.make_plan(service, goal, backends, false).await
    }

    async fn preview(&self, service: &Service, goal: Goal, backends: &[Backend]) -> Result<Box<dyn Plan>, Trouble> {
        self.make_plan(service, goal, backends, true).await
    }

    fn other_controller(&self, service: &Service) -> Option<&'static str> {
        wanted::is_for_other_controller(service).then_some("the AWS Load Balancer Controller")
    }

    async fn orphans(&self, _cluster_name: &str, services: &[Service]) -> Result<Vec<Orphan>, Trouble> {
        orphans::find(&self.0, services).await
    }
}
