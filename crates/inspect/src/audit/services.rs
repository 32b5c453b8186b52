//! The check of Services and their load balancers.

use super::report::{Check, Report};
use super::service_finding::ServiceFinding;
use crate::snapshot::{LoadBalancerPlan, LoadBalancers, Member, Orphan, Service, ServicePlan};

pub(super) fn check(services: &[Service], load_balancers: &LoadBalancers, report: &mut Report) {
    let mut served = services.iter().filter(|service| service.is_served_by_cloud_controller());
    let (plans, orphans) = match load_balancers {
        LoadBalancers::Managed { plans, orphans } => (plans, orphans),
        LoadBalancers::LeftToAnother(why) => {
            if served.next().is_some() {
                report.skip(Check::LoadBalancers, why);
            }
            return;
        }
        LoadBalancers::NotManaged => {
            return served
                .for_each(|service| report.add_for_service(&service.key(), ServiceFinding::NeedsStockController));
        }
    };
    match plans {
        Ok(plans) => check_plans(plans, report),
        Err(why) => report.skip(Check::LoadBalancers, why),
    }
    match orphans {
        Ok(orphans) => {
            for Orphan { id, service } in orphans {
                report.add_for_service(service, ServiceFinding::Orphaned { id: id.clone() });
            }
        }
        Err(why) => report.skip(Check::OrphanedLoadBalancers, why),
    }
}

fn check_plans(plans: &[ServicePlan], report: &mut Report) {
    for ServicePlan { service, plan } in plans {
        let findings = match plan {
            Ok(plan) => plan_findings(plan),
            Err(error) => vec![ServiceFinding::Unreadable { error: error.clone() }],
        };
        for finding in findings {
            report.add_for_service(service, finding);
        }
    }
}

fn plan_findings(plan: &LoadBalancerPlan) -> Vec<ServiceFinding> {
    let mut findings = Vec::new();
    findings.extend(plan.obstacle.clone().map(ServiceFinding::Obstacle));
    findings.extend(plan.members.iter().filter_map(wrong_member));
    findings.extend(plan.gives_up.map(|address| ServiceFinding::AddressMoves { address }));
    findings.extend(plan.busy.clone().map(|state| ServiceFinding::Busy { state }));
    let changes_are_explained = plan.only_members_change && !findings.is_empty();
    if !plan.changes.is_empty() && !changes_are_explained {
        findings.push(ServiceFinding::Differs { changes: plan.changes.clone() });
    }
    if !plan.member_moves.is_empty() {
        findings.push(ServiceFinding::MembersWouldMove(plan.member_moves.clone()));
    }
    findings.extend(plan.warnings.iter().cloned().map(ServiceFinding::Warning));
    findings
}

fn wrong_member(member: &Member) -> Option<ServiceFinding> {
    let wrong = member.present.iter().copied().find(|&ip| Some(ip) != member.planned)?;
    Some(ServiceFinding::WrongMember { wrong, member: member.clone() })
}
