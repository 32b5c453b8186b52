//! A cloud's load balancers. As on real ones, a create that is sent twice makes two, and each change locks one for a while.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use mooring_cloud::load_balancer::{Backend, Goal, Ingress, Plan, Report, Service, Step, Upcoming, Wiring};
use mooring_cloud::{Trouble, TroubleKind};

const CREATION: &str = "the load balancer";
const BUSY_TIME: Duration = Duration::from_secs(2);
const LATE_BY: Duration = Duration::from_secs(40);

pub(crate) type Members = BTreeMap<String, IpAddr>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BalancerFault {
    Unreadable,
    RefusesChanges,
    /// Changes are accepted, and have no effect.
    IgnoresChanges,
    /// A create times out, and takes effect later.
    CreatesLate,
    /// A create times out, and never takes effect.
    LosesCreates,
}

#[derive(Clone, Default)]
pub(crate) struct FakeBalancers(Arc<Mutex<State>>);

#[derive(Default)]
pub(crate) struct State {
    pub now: Duration,
    pub fault: Option<BalancerFault>,
    /// Those that a late create has yet to show too.
    pub balancers: Vec<Balancer>,
    /// Every change that was asked for.
    pub changes: Vec<String>,
    /// The Nodes that have lost a member, until the checker takes them.
    pub removed_members: Vec<String>,
}

pub(crate) struct Balancer {
    pub service_uid: String,
    pub members: Members,
    shows_from: Duration,
    busy_until: Duration,
}

enum Change {
    Create(Members),
    SetMembers(Members),
    Delete,
}

struct FakePlan {
    cloud: FakeBalancers,
    service_uid: String,
    exists: bool,
    report: Report,
    change: Option<Change>,
    failure_may_land: bool,
}

impl FakeBalancers {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn plan(&self, service: &Service, goal: Goal, backends: &[Backend]) -> Result<Box<dyn Plan>, Trouble> {
        let state = self.state();
        if state.fault == Some(BalancerFault::Unreadable) {
            return Err(Trouble::new(TroubleKind::Unreachable, "the cloud is down"));
        }
        let found = state.balancers.iter().find(|each| each.service_uid == service.uid && each.shows_from <= state.now);
        let mut report = Report::default();
        let change = match (goal, found) {
            (_, Some(balancer)) if state.now < balancer.busy_until => {
                report.busy = Some("PENDING_UPDATE".to_owned());
                None
            }
            (Goal::Present, None) => Some(Change::Create(wanted_members(backends, &Members::new()))),
            (Goal::Present, Some(balancer)) => {
                report.ingress = Some(Ingress::Hostname(format!("{}.example", service.uid)));
                report.annotations.insert("fake/id", Some(service.uid.clone()));
                let wanted = wanted_members(backends, &balancer.members);
                (wanted != balancer.members).then_some(Change::SetMembers(wanted))
            }
            (Goal::Absent, Some(_)) => Some(Change::Delete),
            (Goal::Absent, None) => None,
        };
        report.changes.extend(change.as_ref().map(Change::describe));
        report.only_members_change = matches!(change, Some(Change::SetMembers(_)));
        let (cloud, service_uid) = (self.clone(), service.uid.clone());
        Ok(Box::new(FakePlan { cloud, service_uid, exists: found.is_some(), report, change, failure_may_land: false }))
    }
}

fn wanted_members(backends: &[Backend], present: &Members) -> Members {
    let mut members = Members::new();
    for backend in backends.iter().filter(|backend| backend.initialised && backend.excluded.is_none()) {
        let address = match backend.wiring {
            Wiring::Gone => None,
            Wiring::Unknown(_) => present.get(&*backend.name).copied(),
            Wiring::Known(_) | Wiring::Foreign => backend.addresses.first().and_then(|address| address.ip()),
        };
        members.extend(address.map(|address| (backend.name.to_string(), address)));
    }
    members
}

impl Change {
    fn describe(&self) -> String {
        match self {
            Self::Create(_) => "create".to_owned(),
            Self::SetMembers(members) => format!("set {} members", members.len()),
            Self::Delete => "delete".to_owned(),
        }
    }
}

#[async_trait::async_trait]
impl Plan for FakePlan {
    fn report(&self) -> &Report {
        &self.report
    }

    async fn advance(&mut self) -> Step {
        let Some(change) = self.change.take() else { return Step::Done };
        let (state, summary) = (&mut *self.cloud.state(), change.describe());
        state.changes.push(summary.clone());
        let (now, service_uid) = (state.now, self.service_uid.clone());
        match (change, state.fault) {
            (_, Some(BalancerFault::RefusesChanges)) => return Step::Failed("The quota is used up".to_owned()),
            (_, Some(BalancerFault::IgnoresChanges)) => {}
            (Change::Create(members), Some(fault @ (BalancerFault::CreatesLate | BalancerFault::LosesCreates))) => {
                if fault == BalancerFault::CreatesLate {
                    state.balancers.push(Balancer { service_uid, members, shows_from: now + LATE_BY, busy_until: now });
                }
                self.failure_may_land = true;
                return Step::Failed("No reply in time".to_owned());
            }
            (Change::Create(members), _) => {
                state.balancers.push(Balancer { service_uid, members, shows_from: now, busy_until: now + BUSY_TIME });
            }
            (Change::SetMembers(members), _) => {
                let balancer = state.balancers.iter_mut().find(|each| each.service_uid == service_uid).unwrap();
                let removed = balancer.members.keys().filter(|name| !members.contains_key(*name));
                state.removed_members.extend(removed.cloned());
                balancer.members = members;
                balancer.busy_until = now + BUSY_TIME;
            }
            (Change::Delete, _) => state.balancers.retain(|each| each.service_uid != service_uid),
        }
        Step::Applied(summary)
    }

    fn upcoming(&self) -> Option<Upcoming> {
        Some(match self.change.as_ref()? {
            Change::Create(_) => Upcoming::Creation(CREATION.to_owned()),
            Change::SetMembers(_) => Upcoming::Members,
            Change::Delete => Upcoming::Other,
        })
    }

    fn skip(&mut self) {
        self.change = None;
    }

    fn failure_may_land(&self) -> bool {
        self.failure_may_land
    }

    fn has_landed(&self, creation: &str) -> bool {
        creation == CREATION && self.exists
    }
}
