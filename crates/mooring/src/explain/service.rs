//! `explain service/NAME`: a load balancer's members, and why.

use anyhow::{Context, bail};
use mooring_cloud::load_balancer::{Member, Notice, Report};
use mooring_controller::preview::ServicePreview;
use mooring_inspect::snapshot::MemberMove;
use serde_json::{Value, json};

use super::args::ExplainArgs;
use crate::cli::shared::Format;
use crate::output::{self, BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, Table, paint};
use crate::sources::{Sources, Subject};
use crate::{Exit, changes};

pub(super) async fn explain(args: &ExplainArgs, namespace: &str, name: &str) -> anyhow::Result<Exit> {
    let sources = args.sources.open(Subject::Service).await?;
    if let Some(fault) = &sources.cloud.load_balancer_fault {
        return Err(fault.clone().into());
    }
    sources.closing_after(answer(&sources, namespace, name, args.output)).await
}

async fn answer(sources: &Sources, namespace: &str, name: &str, format: Format) -> anyhow::Result<Exit> {
    let cluster = sources.cluster().context("a load balancer cannot be read from files. Fix: leave out --from")?;
    let has_load_balancers = sources.cloud.load_balancers.is_some();
    // Machines that cannot be read are each given as a member's reason.
    let answers = if has_load_balancers { sources.read_managed_machines().await.ok() } else { None };
    let answers = answers.unwrap_or_else(|| sources.no_answers());
    let mut snapshot = sources.snapshot(&answers);
    snapshot.api_endpoints = sources.api_endpoints().await;
    let nodes = changes::forecast(sources, &snapshot);
    let mut found =
        changes::services(sources, cluster, Some((namespace, name)), &answers, changes::planned_addresses(&nodes))
            .await?;
    let forecast = found.pop().with_context(|| format!("there is no Service {name} in the namespace {namespace}"))?;
    let (key, moves) = (&forecast.service, changes::member_moves(&forecast));
    let report = match &forecast.before {
        ServicePreview::Planned(report) => report,
        ServicePreview::Unmanaged(why) => bail!("Mooring has no load balancer for the Service {key}: {why}"),
        ServicePreview::Unknown(trouble) => {
            bail!("the load balancer of the Service {key} cannot be read: {}", trouble.in_full())
        }
    };
    let settings = &sources.settings.source;
    match format {
        Format::Table => {
            output::print(&output::sections([settings.render(), render(key, report), later_moves(&moves)]))?
        }
        Format::Json => {
            let mut json = to_json(key, report);
            json["memberMoves"] = json!(moves);
            json["settings"] = json!(settings);
            output::print_json(&json)?;
        }
    }
    Ok(Exit::flagged_if(report.obstacle.is_some()))
}

fn later_moves(moves: &[MemberMove]) -> String {
    if moves.is_empty() {
        return String::new();
    }
    let mut table = Table::new(&[]);
    moves.iter().for_each(|moved| table.push([(PLAIN, moved.to_string())]));
    table.render_titled("Once the Nodes have the addresses that the policy gives them:")
}

fn render(key: &str, report: &Report) -> String {
    let mut head = Table::new(&[]);
    let facts = [("Load balancer", report.id.clone()), ("Address", report.ingress.as_ref().map(ToString::to_string))];
    for (label, value) in facts {
        head.push([(DIM, label.to_owned()), (PLAIN, value.unwrap_or_else(|| "-".to_owned()))]);
    }
    let mut sections = vec![format!("{}\n{}", paint(BOLD, key), head.render("  "))];
    if !report.members.is_empty() {
        sections.push(members(&report.members));
    }
    sections.push(match (&report.busy, report.changes.as_slice()) {
        (Some(state), _) => {
            format!("{} the load balancer is {}. Ask again shortly.\n", paint(CAUTION, "Waiting:"), paint(PLAIN, state))
        }
        (None, []) if report.obstacle.is_some() => String::new(),
        (None, []) => "Nothing needs to change.\n".to_owned(),
        (None, changes) => {
            let lines: String = changes.iter().map(|change| format!("  {}\n", paint(PLAIN, change))).collect();
            format!("{}\n{lines}", paint(BOLD, "Next changes:"))
        }
    });
    let obstacle = report.obstacle.iter().map(|notice| (BAD, "Refused:", notice));
    for (style, label, notice) in obstacle.chain(report.warnings.iter().map(|notice| (CAUTION, "Warning:", notice))) {
        let (problem, fix) = (paint(PLAIN, &notice.problem), paint(PLAIN, &notice.fix));
        sections.push(format!("{} {problem}.\n{} {fix}\n", paint(style, label), paint(BOLD, "Fix:")));
    }
    output::sections(sections)
}

fn members(members: &[Member]) -> String {
    let mut table = Table::new(&["NODE", "PRESENT", "PLANNED", "SUBNET", "REASON"]);
    let or_dash = |text: String| if text.is_empty() { "-".to_owned() } else { text };
    for member in members {
        let text_style = if member.address.is_some() { PLAIN } else { DIM };
        let present = member.present.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
        let planned_style = match member.address {
            _ if member.present != member.address.as_slice() => CAUTION,
            Some(_) => GOOD,
            None => DIM,
        };
        table.push([
            (text_style, or_dash(member.name.clone())),
            (if member.on_wrong_network { BAD } else { text_style }, or_dash(present)),
            (planned_style, or_dash(member.address.map(|ip| ip.to_string()).unwrap_or_default())),
            (text_style, or_dash(member.subnet.clone().unwrap_or_default())),
            (text_style, member.reason.clone()),
        ]);
    }
    table.render("  ")
}

fn to_json(key: &str, report: &Report) -> Value {
    let notice = |notice: &Notice| json!({"reason": notice.reason, "message": notice.problem, "fix": notice.fix});
    let member = |member: &Member| {
        json!({
            "node": member.name,
            "address": member.address,
            "subnet": member.subnet,
            "reason": member.reason,
            "present": member.present,
            "onWrongNetwork": member.on_wrong_network,
        })
    };
    json!({
        "service": key,
        "loadBalancer": report.id,
        "address": report.ingress.as_ref().map(ToString::to_string),
        "busy": report.busy,
        "members": report.members.iter().map(member).collect::<Vec<_>>(),
        "changes": report.changes,
        "refusal": report.obstacle.as_ref().map(notice),
        "warnings": report.warnings.iter().map(notice).collect::<Vec<_>>(),
    })
}
