//! Findings about load balancers that Mooring would manage.

use mooring_cloud::balancer::{Member, Notice, Orphan, Report};
use mooring_controller::preview::{self, ServicePreview, orphans};

use super::finding::{Finding, Severity};
use crate::live::Live;

const RUN_MOORING: &str = "run Mooring with the service controller on, which corrects it";

/// Each finding with its Service, as `namespace/name`. An error means that the check was skipped, and says why.
pub async fn findings(live: &Live) -> anyhow::Result<Vec<(String, Finding)>> {
    if live.cloud.load_balancers.is_none() {
        return Ok(Vec::new());
    }
    let mut all = Vec::new();
    for (service, inspection) in preview::services(&live.cluster, &live.cloud, &live.cluster_name, None).await? {
        let found = match inspection {
            ServicePreview::Unmanaged(_) => continue,
            ServicePreview::Planned(report) => of_report(&report),
            ServicePreview::Unknown(trouble) => {
                let message = format!("The load balancer cannot be read: {trouble}");
                vec![finding(Severity::Warning, "LoadBalancerUnknown", message, "check the credentials and the cloud")]
            }
        };
        all.extend(found.into_iter().map(|finding| (service.clone(), finding)));
    }
    Ok(all)
}

/// Each under the Service that its load balancer is named for.
pub async fn of_orphans(live: &Live) -> anyhow::Result<Vec<(String, Finding)>> {
    let fix =
        "if no other cluster in the project has the same --cluster-name, delete the load balancer and its floating IP";
    let of_orphan = |Orphan { id, service, .. }| {
        let message = format!("The load balancer {id} is named for this Service, which does not exist or needs none");
        (service, finding(Severity::Warning, "LoadBalancerOrphaned", message, fix))
    };
    Ok(orphans(&live.cluster, &live.cloud, &live.cluster_name).await??.into_iter().map(of_orphan).collect())
}

fn of_report(report: &Report) -> Vec<Finding> {
    let of_notice = |severity, code, notice: &Notice| finding(severity, code, notice.problem.clone(), &notice.fix);
    let mut findings = Vec::from_iter(report.obstacle.as_ref().map(|notice| match notice.reason {
        Notice::UNSUPPORTED => of_notice(Severity::Warning, "LoadBalancerUnsupported", notice),
        _ => of_notice(Severity::Error, "LoadBalancerRefused", notice),
    }));
    findings.extend(report.members.iter().filter_map(of_member));
    if let Some(address) = report.gives_up {
        let message = format!("Mooring would take the address {address} from this Service, as its settings ask");
        let fix = "to keep it, check loadBalancerIP and whether the Service is meant to be internal";
        findings.push(finding(Severity::Warning, "LoadBalancerAddressMoves", message, fix));
    }
    if let Some(state) = &report.busy {
        let message = format!("The load balancer is {state}, so it was not checked");
        findings.push(finding(Severity::Warning, "LoadBalancerBusy", message, "audit again shortly"));
    }
    if !report.changes.is_empty() && (findings.is_empty() || !report.only_members_change) {
        let message = format!("Mooring would {}", report.changes.join(", and "));
        findings.push(finding(Severity::Warning, "LoadBalancerDiffers", message, RUN_MOORING));
    }
    findings.extend(report.warnings.iter().map(|notice| of_notice(Severity::Warning, "LoadBalancerWarning", notice)));
    findings
}

fn of_member(member: &Member) -> Option<Finding> {
    let wrong = member.present.iter().find(|&&ip| Some(ip) != member.address)?;
    let right = match (member.address, &member.subnet) {
        (Some(address), Some(subnet)) => format!("it should be {address} on {subnet}"),
        (Some(address), None) => format!("it should be {address}"),
        (None, _) => format!("it should go, as {}", member.reason),
    };
    let (severity, code, fault) = match (member.on_wrong_network, member.address) {
        (true, _) => (Severity::Error, "MemberOnWrongNetwork", "is on the wrong network"),
        (false, Some(_)) => (Severity::Error, "MemberStale", "is out of date"),
        (false, None) => (Severity::Warning, "MemberStale", "is out of date"),
    };
    Some(finding(severity, code, format!("The member {wrong} of {} {fault}: {right}", member.name), RUN_MOORING))
}

fn finding(severity: Severity, code: &'static str, message: String, fix: &str) -> Finding {
    Finding { severity, code, message, fix: fix.to_owned() }
}
