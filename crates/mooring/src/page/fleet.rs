//! The picture: for each pool and zone, a row for each network, with a tile for each Node whose primary is on it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use mooring_inspect::words::count;

use super::content::{Mark, Placement, Row};

/// Networks that hold no primary are listed only up to this many, since each machine may have links of its own.
const MOST_SPARE_NETWORKS: usize = 4;
/// With more Nodes, the healthy ones get smaller tiles.
const MOST_AT_FULL_SIZE: usize = 1500;

#[derive(Default)]
struct Network<'a> {
    primaries: Vec<&'a Row<'a>>,
    attached: usize,
}

pub(super) fn render(rows: &[Row<'_>], placement: Placement) -> Markup {
    let mut groups: BTreeMap<_, Vec<&Row<'_>>> = BTreeMap::new();
    for row in rows {
        let pool = row.node.pool.as_deref();
        groups.entry((pool.is_none(), pool, row.node.zone)).or_default().push(row);
    }
    let has_pools = rows.iter().any(|row| row.node.pool.is_some());
    let marks: BTreeSet<Mark> = rows.iter().map(|row| row.mark).collect();
    html! {
        section #fleet {
            h2 { "Fleet" }
            p.legend {
                "Each tile is a Node, in the row of its " @if placement == Placement::Planned { "planned " } "primary's network."
                @for mark in marks { span { (mark.symbol()) " " (mark.class()) } }
            }
            .groups.dense[rows.len() > MOST_AT_FULL_SIZE] {
                @for ((_, pool, zone), members) in &groups {
                    section.group {
                        h3 {
                            (pool.unwrap_or(if has_pools { "other Nodes" } else { "all Nodes" }))
                            @if let Some(zone) = zone { " · " (zone) }
                            " " small { (count(members.len(), "Node")) }
                        }
                        (matrix(members, placement))
                    }
                }
            }
        }
    }
}

fn matrix(members: &[&Row<'_>], placement: Placement) -> Markup {
    let mut networks: BTreeMap<Option<&str>, Network<'_>> = BTreeMap::new();
    for &row in members {
        let node = row.node;
        let network = if placement == Placement::Planned { &node.planned_network } else { &node.network };
        networks.entry(network.as_deref()).or_default().primaries.push(row);
        node.attached.iter().for_each(|name| networks.entry(Some(name)).or_default().attached += 1);
    }
    let mut networks = Vec::from_iter(networks);
    networks.sort_by_key(|(name, network)| {
        (network.primaries.is_empty(), name.is_none(), Reverse(network.primaries.len()), Reverse(network.attached))
    });
    let in_use = networks.iter().filter(|(_, network)| !network.primaries.is_empty()).count();
    let unlisted = networks.len().saturating_sub(in_use + MOST_SPARE_NETWORKS);
    networks.truncate(in_use + MOST_SPARE_NETWORKS);
    html! {
        table {
            @for (name, network) in &networks {
                tr.spare[network.primaries.is_empty()] {
                    th scope="row" {
                        @match name { Some(name) => (name), None => em { "unknown" } }
                        small {
                            (network.primaries.len())
                            @if name.is_some() { " (" (network.attached.max(network.primaries.len())) " attached)" }
                        }
                    }
                    td { @for row in &network.primaries { (tile(row)) } }
                }
            }
            @if unlisted > 0 { tr.spare { td colspan="2" { small { "and " (count(unlisted, "other network")) } } } }
        }
    }
}

/// Tabbing passes over the healthy ones, of which there may be thousands.
fn tile(row: &Row<'_>) -> Markup {
    let tab_index = (row.mark == Mark::Fine).then_some(-1);
    html! {
        a.mark.(row.mark.class()) href=(row.link()) title=(row.node.node.name) tabindex=[tab_index] {}
    }
}
