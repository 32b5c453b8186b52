//! `mooring audit`: what is wrong with each Node's addresses, whichever controller wrote them.

mod addresses;
mod balancers;
mod certificates;
mod finding;
mod mend;
mod report;
mod services;

use std::collections::HashMap;
use std::net::IpAddr;

use anyhow::bail;
use mooring_cloud::{Answer, Need, ReadFiles};
use mooring_core::{Fleet, Machine, Policy};
use mooring_k8s::{ApiError, NodeRecord};

use crate::cli::shared::{Format, PolicyArgs};
use crate::live::{self, Absence, ENDPOINT_RIGHT, Live, LiveArgs, Progress, lacking};
use crate::{Exit, output};
use addresses::Case;
use finding::{Finding, Severity};
use mend::Mender;
use report::Report;
use services::Service;

#[derive(clap::Args)]
pub struct AuditArgs {
    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,

    #[command(flatten)]
    live: LiveArgs,

    #[command(flatten)]
    policy: PolicyArgs,
}

pub async fn run(args: AuditArgs) -> anyhow::Result<Exit> {
    let policy_file = args.policy.load_file(&ReadFiles::default())?;
    let policy = args.policy.lay_over(policy_file.clone())?;
    let cluster = args.live.cluster().await?;
    let listed = Progress::default().during("Listing Nodes", live::nodes(&cluster)).await;
    let all = listed.map_err(live::nodes_unreadable)?;
    let selected: Vec<&NodeRecord> = all.iter().filter(|node| args.live.selects(&node.facts())).collect();
    if selected.is_empty() && !all.is_empty() {
        bail!("no Node matches --node-selector. Fix: compare it with kubectl get nodes --show-labels");
    }
    let provider = args.live.provider(&all, args.policy.has_file())?;
    // A fault in the load balancer settings alone must not hide what is wrong with the Nodes.
    let (live, balancer_fault) = match args.live.open(&cluster, provider, true) {
        Ok(live) => (live, None),
        Err(fault) => (args.live.open(&cluster, provider, false)?, Some(fault)),
    };
    let progress = Progress::for_cluster_of(all.len());
    let audit = Audit { args: &args, live: &live, policy_file, policy, all: &all, selected, progress };
    live.closing_after(async { audit.report(balancer_fault).await?.print(args.output) }).await
}

struct Audit<'a> {
    args: &'a AuditArgs,
    live: &'a Live,
    /// The policy without the flags.
    policy_file: Policy,
    policy: Policy,
    all: &'a [NodeRecord],
    /// The Nodes within `--node-selector`.
    selected: Vec<&'a NodeRecord>,
    progress: Progress,
}

impl Audit<'_> {
    async fn report(&self, balancer_fault: Option<anyhow::Error>) -> anyhow::Result<Report> {
        let Self { live, progress, .. } = self;
        let mut report = Report::new(self.selected.iter().map(|node| &*node.name));
        let ours = self.own_nodes(&mut report)?;
        let step = format!("Reading {}", output::count(ours.len(), "machine"));
        let answers = progress.during(&step, live.machines(&ours, Need::Addresses)).await?;
        progress.during("Looking for machines that are gone", self.check_absent(&ours, &answers, &mut report)).await;

        let reads = async {
            tokio::join!(live.api_endpoints(), services::list(&live.cluster), certificates::list(&live.cluster))
        };
        let (endpoints, services, requests) = progress.during("Reading Services and certificate requests", reads).await;
        let endpoints = endpoints.unwrap_or_else(|error| {
            report.skip("api-endpoint", "whether a primary is the API server's VIP", lacking(ENDPOINT_RIGHT, &error));
            Vec::new()
        });
        let services = permitted(services, "list services", |why| {
            report.skip("services", "Services' addresses and load balancers", why);
        })?;
        let requests = permitted(requests, "list certificatesigningrequests", |why| {
            report.skip("serving-certificates", "kubelet serving certificates", why);
        })?;

        self.check_addresses(&ours, &answers, endpoints, services.as_deref().unwrap_or_default(), &mut report);
        let requests = requests.unwrap_or_default();
        for (node, finding) in addresses::duplicates(self.all).into_iter().chain(certificates::findings(&requests)) {
            report.add(node, finding);
        }
        if let Some(services) = services {
            self.check_balancers(&services, balancer_fault, &mut report).await;
        }
        Ok(report)
    }

    /// The selected Nodes that are this provider's. The report says that the rest were passed by.
    fn own_nodes(&self, report: &mut Report) -> anyhow::Result<Vec<&NodeRecord>> {
        let (ours, foreign): (Vec<_>, Vec<_>) = self.selected.iter().copied().partition(|node| self.live.owns(node));
        let Some(first) = foreign.first() else { return Ok(ours) };
        if ours.is_empty() {
            let Absence { problem, fix, .. } = Absence::foreign(&first.facts());
            bail!("no Node is this provider's. The first is {}. {problem}. Fix: {fix}", first.name);
        }
        let names = output::some_of(foreign.iter().map(|node| &node.name));
        let what = format!("the machines of {} ({names})", output::count(foreign.len(), "Node"));
        report.skip("foreign-nodes", &what, "they are another provider's or region's".to_owned());
        for node in foreign.iter().map(|node| node.facts()).filter(|node| !node.initialised) {
            report.add(node.name, addresses::absent(&node, Absence::foreign(&node)));
        }
        Ok(ours)
    }

    async fn check_absent(&self, ours: &[&NodeRecord], answers: &[Answer], report: &mut Report) {
        let read = || ours.iter().copied().zip(answers);
        // Asked about existence alone, a provider looks harder for proof that a machine is gone.
        let missing: Vec<&NodeRecord> =
            read().filter(|(_, answer)| **answer == Answer::NotFound).map(|(node, _)| node).collect();
        let second_look = self.live.look_up(&missing, Need::Existence).await;
        let gone: HashMap<&str, &Answer> = missing
            .iter()
            .map(|node| &*node.name)
            .zip(&second_look)
            .filter(|(_, answer)| **answer == Answer::Gone)
            .collect();
        for (record, answer) in read() {
            let node = record.facts();
            if let Some(absence) = self.live.absence(record, gone.get(node.name).unwrap_or(&answer)) {
                report.add(node.name, addresses::absent(&node, absence));
            } else if node.initialised && node.provider_id.is_none() && self.live.cloud.provider.allows_deletion() {
                report.add(node.name, addresses::no_provider_id());
            }
        }
    }

    fn check_addresses(
        &self,
        ours: &[&NodeRecord],
        answers: &[Answer],
        endpoints: Vec<IpAddr>,
        services: &[Service],
        report: &mut Report,
    ) {
        let found = || {
            ours.iter().zip(answers).filter_map(|(node, answer)| match answer {
                Answer::Found(machine) => Some((node.facts(), &**machine)),
                _ => None,
            })
        };
        let mut fleet: Fleet = live::fleet(self.all, endpoints.clone());
        found().for_each(|(node, machine)| fleet.observe(&node, machine));
        // A machine that is gone holds no address, so another Node may take the one that its Node shows.
        for (node, answer) in ours.iter().zip(answers) {
            if *answer == Answer::Gone || (*answer == Answer::NotFound && !node.ready) {
                fleet.observe(&node.facts(), &Machine::default());
            }
        }
        let listed = services::by_address(services);
        let cases: Vec<Case<'_>> = found()
            .map(|(node, machine)| Case::new(node, machine, &self.policy, &mut fleet, &endpoints, &listed))
            .collect();
        let mut mender = Mender::new(&cases, &self.policy_file, &self.policy, &self.args.policy, &fleet);
        for case in &cases {
            for entry in case.findings(&listed, &mut mender) {
                report.add(case.node.name, entry);
            }
        }
        report.suggest(mender.into_suggestion());
    }

    async fn check_balancers(&self, services: &[Service], fault: Option<anyhow::Error>, report: &mut Report) {
        let findings = match (fault, &self.live.cloud.load_balancers) {
            (Some(fault), _) => Err(fault),
            (None, Some(_)) => self.progress.during("Reading load balancers", balancers::findings(self.live)).await,
            (None, None) => Ok(services::needing_stock_controller(services)),
        };
        match findings {
            Ok(findings) => {
                findings.into_iter().for_each(|(service, finding)| report.add_for_service(service, finding))
            }
            Err(error) => report.skip("load-balancers", "load balancers", format!("{error:#}")),
        }
        if self.live.cloud.load_balancers.is_none() {
            return;
        }
        match self.progress.during("Looking for load balancers with no Service", balancers::of_orphans(self.live)).await
        {
            Ok(findings) => {
                findings.into_iter().for_each(|(service, finding)| report.add_for_service(service, finding))
            }
            Err(error) => {
                report.skip("orphaned-load-balancers", "load balancers with no Service", format!("{error:#}"))
            }
        }
    }
}

/// A read that the user lacks the right for skips its check. Any other failure ends the audit.
fn permitted<T>(read: Result<T, ApiError>, right: &str, skip: impl FnOnce(String)) -> anyhow::Result<Option<T>> {
    match read {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.code(), Some(403 | 404)) => {
            skip(lacking(right, &error));
            Ok(None)
        }
        Err(error) => bail!("cannot {right}: {error}"),
    }
}

fn finding(severity: Severity, code: &'static str, message: impl Into<String>, fix: impl Into<String>) -> Finding {
    Finding { severity, code, message: message.into(), fix: fix.into() }
}
