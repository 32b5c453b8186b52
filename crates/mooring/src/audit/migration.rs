//! The check before migrating: whether Mooring can take a stock controller's place by a swap of the image, and what
//! would change.

use mooring_controller::preview::{Forecast, ServiceForecast};
use mooring_inspect::audit::{Check, ClusterFinding, Finding, Report, ServiceFinding, Severity};
use mooring_inspect::snapshot::{MemberMove, Obstacle, Routes};
use mooring_inspect::words::{FirstFew, count};
use serde::Serialize;

use crate::changes;
use crate::plan::document::{ListChange, Move};
use crate::plan::read::{list_changes, moves};
use crate::running::deployed::Deployed;
use crate::sources::Sources;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Migration {
    pub workload: String,
    pub image: String,
    /// `None` if nothing is known to stand in the way, but something could not be checked.
    pub swap_is_enough: Option<bool>,
    /// They are among the audit's causes.
    #[serde(skip)]
    pub obstacles: Vec<ClusterFinding>,
    pub unchecked: Vec<String>,
    pub missing_jobs: Vec<String>,
    pub flags_without_effect: Vec<String>,
    pub moves: Vec<Move>,
    pub lists: Vec<ListChange>,
    /// The Nodes whose kubelet may ask for a new serving certificate.
    pub new_certificates: Vec<String>,
    pub load_balancers: Vec<LoadBalancerChange>,
    /// The writes to routes, checks and address pairs, in words. `None` if no routes were read.
    pub routes: Option<Vec<String>>,
}

#[derive(Serialize)]
pub(super) struct LoadBalancerChange {
    pub service: String,
    pub members: Vec<MemberMove>,
    /// In words, in order.
    pub changes: Vec<String>,
}

impl Migration {
    pub fn new(
        stock: &Deployed,
        sources: &Sources,
        nodes: &Forecast,
        services: &[ServiceForecast],
        routes: Option<&Routes>,
        report: &Report,
    ) -> Self {
        let mut obstacles = start_up_obstacles(stock);
        let mut missing_jobs = Vec::new();
        // A listing is no connection, and says nothing of what the cloud offers.
        match sources.cluster().map_or(Ok(None), |_| stock.arguments.missing_job(&sources.cloud)) {
            Ok(Some(job)) => {
                missing_jobs.push(format!("the {} controller", job.controller));
                obstacles.push(obstacle(
                    "JobNotSupported",
                    format!("Mooring would not start: {}", job.problem),
                    job.fix,
                ));
            }
            Ok(None) => {}
            Err(fault) => obstacles.push(refused_argument(stock, &format!("{fault:#}"))),
        }
        let unserved = services_with(report, |finding| {
            matches!(finding, ServiceFinding::NeedsStockController | ServiceFinding::Obstacle(Obstacle::Unsupported(_)))
        });
        if stock.arguments.runs("service") && unserved.total() > 0 {
            missing_jobs.push(format!("the load balancers of {unserved}"));
        }
        let refused =
            services_with(report, |finding| matches!(finding, ServiceFinding::Obstacle(Obstacle::Refused(_))));
        let blocks_a_route = routes.is_some_and(|routes| routes.nodes.values().any(|own| own.obstacle.is_some()));
        let is_blocked = !obstacles.is_empty() || !missing_jobs.is_empty() || refused.total() > 0 || blocks_a_route;
        let unchecked = unchecked(stock, sources, report);
        let (moves, lists) = (moves(nodes), list_changes(nodes));
        Self {
            workload: stock.workload.clone(),
            image: stock.image.clone(),
            swap_is_enough: if is_blocked { Some(false) } else { unchecked.is_empty().then_some(true) },
            obstacles,
            unchecked,
            missing_jobs,
            flags_without_effect: stock.arguments.flags_without_effect(),
            new_certificates: new_certificates(&moves, &lists),
            moves,
            lists,
            load_balancers: services.iter().filter_map(load_balancer_change).collect(),
            routes: routes.map(route_changes),
        }
    }

    pub fn verdict(&self) -> String {
        match self.swap_is_enough {
            Some(true) => "Swapping the image is enough".to_owned(),
            Some(false) => "Swapping the image is not enough: see the findings".to_owned(),
            None => "Nothing was found against swapping the image, but not all could be checked".to_owned(),
        }
    }

    /// Each kind of change, with what it comes to.
    pub fn overview(&self) -> Vec<(&'static str, String)> {
        let of_nodes = |names: FirstFew| match names.total() {
            0 => "none".to_owned(),
            total => format!("{}: {names}", count(total, "Node")),
        };
        let members: usize = self.load_balancers.iter().map(|each| each.members.len()).sum();
        let load_balancers = match self.load_balancers.len() {
            0 => "none".to_owned(),
            _ => {
                let services = FirstFew::at_most(3, self.load_balancers.iter().map(|each| &each.service));
                format!("{services}, with {}", count(members, "member"))
            }
        };
        let jobs = if self.missing_jobs.is_empty() { "none".to_owned() } else { self.missing_jobs.join("; ") };
        let mut rows = vec![
            ("Primaries that move", of_nodes(FirstFew::at_most(3, self.moves.iter().map(|moved| &moved.node)))),
            ("Address lists that change", of_nodes(FirstFew::at_most(3, self.lists.iter().map(|list| &list.node)))),
            ("New serving certificates", of_nodes(FirstFew::at_most(3, &self.new_certificates))),
            ("Load balancers that change", load_balancers),
            ("Jobs that Mooring lacks", jobs),
        ];
        if let Some(changes) = &self.routes {
            let text = match changes.len() {
                0 => "none".to_owned(),
                total => format!("{}: {}", count(total, "write"), FirstFew::at_most(1, changes)),
            };
            rows.insert(rows.len() - 1, ("Routes that change", text));
        }
        if !self.flags_without_effect.is_empty() {
            rows.push(("Flags without effect", self.flags_without_effect.join(" ")));
        }
        rows.extend(self.unchecked.iter().map(|what| ("Not checked", what.clone())));
        rows
    }
}

fn obstacle(code: &'static str, message: String, fix: impl Into<String>) -> ClusterFinding {
    ClusterFinding { severity: Severity::Warning, code, message, fix: fix.into() }
}

fn refused_argument(stock: &Deployed, why: &str) -> ClusterFinding {
    let message = format!("Mooring would not start with the stock controller's arguments: {why}");
    obstacle("ArgumentRefused", message, format!("change the arguments of {}", stock.workload))
}

fn start_up_obstacles(stock: &Deployed) -> Vec<ClusterFinding> {
    let refused = stock.arguments.refusals.iter().map(|why| refused_argument(stock, why));
    let missing = stock.missing_program.iter().map(|program| {
        let message = format!("The stock controller's pod starts {program}, which Mooring's image does not have");
        obstacle("ProgramNotInImage", message, "remove the container's command, and give the flags as its args")
    });
    missing.chain(refused).collect()
}

fn services_with(report: &Report, is_wanted: impl Fn(&ServiceFinding) -> bool) -> FirstFew {
    let is_wanted = |finding: &Finding| matches!(finding, Finding::Service(finding) if is_wanted(finding));
    FirstFew::of(report.services.iter().filter(|(_, findings)| findings.iter().any(is_wanted)).map(|(name, _)| name))
}

fn unchecked(stock: &Deployed, sources: &Sources, report: &Report) -> Vec<String> {
    let mut unchecked = Vec::new();
    let is_about_services = |check: &Check| matches!(check, Check::Services | Check::LoadBalancers);
    let skipped_services = report.skipped.iter().any(|skipped| is_about_services(&skipped.check));
    let unread = services_with(report, |finding| {
        matches!(finding, ServiceFinding::Unreadable { .. } | ServiceFinding::Busy { .. })
    });
    if stock.arguments.runs("service") && (skipped_services || unread.total() > 0) {
        unchecked.push("some or all load balancers".to_owned());
    }
    if report.skipped.iter().any(|skipped| skipped.check == Check::Routes) {
        unchecked.push("routes".to_owned());
    }
    if let Some(path) = stock.arguments.cloud_config() {
        let config_decides_routes = !sources.provider.descriptor().stock_controller().routes_follow_cluster_cidr;
        if !sources.settings.has_cloud_config {
            unchecked.push(format!("its cloud config {path}: pass a copy as --cloud-config"));
        } else if sources.cluster().is_none() && config_decides_routes && stock.arguments.allows_routes() {
            unchecked.push("whether its cloud config asks for routes".to_owned());
        }
        if stock.config_may_need_root {
            unchecked.push(format!("whether user 65532 may read {path}"));
        }
    }
    if sources.settings.is_narrowed {
        unchecked.push("the Nodes outside --node-selector".to_owned());
    }
    unchecked
}

fn route_changes(routes: &Routes) -> Vec<String> {
    routes.cleanups.iter().chain(routes.nodes.values().flat_map(|own| &own.changes)).cloned().collect()
}

fn new_certificates(moves: &[Move], lists: &[ListChange]) -> Vec<String> {
    let moved = moves.iter().filter(|moved| !moved.new_certificate_for.is_empty()).map(|moved| &moved.node);
    let changed = lists.iter().filter(|list| !list.new_certificate_for.is_empty()).map(|list| &list.node);
    moved.chain(changed).cloned().collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// From the members that the stock controller left to those that Mooring ends with.
fn load_balancer_change(forecast: &ServiceForecast) -> Option<LoadBalancerChange> {
    let report = changes::final_report(forecast).filter(|report| !report.changes.is_empty())?;
    let changed = report.members.iter().filter(|member| member.present != member.address.as_slice());
    let members = changed.map(|member| MemberMove {
        node: member.name.clone(),
        from: member.present.iter().copied().find(|&ip| Some(ip) != member.address),
        to: member.address,
    });
    Some(LoadBalancerChange {
        service: forecast.service.clone(),
        members: members.collect(),
        changes: report.changes.clone(),
    })
}
