//! The policy's `moves` key: the guards on a chosen move of a primary address.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use mooring_input::yaml::Node;
use mooring_input::{Diagnostic, parse_duration, same_key};

const FLEET_KEYS: [&str; 3] = ["budget", "interval", "probe"];
/// A share of a small cluster would round to nothing.
const SMALLEST_SHARE: usize = 3;
const INTERVALS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(24 * 3600);

/// When a Node makes a chosen move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum When {
    #[default]
    Paced,
    /// With no guard at all.
    Immediately,
    /// Paced, and only while the Node is unschedulable.
    Cordoned,
    /// Paced, and only when `mooring apply` asks.
    Approved,
}

/// The guards that hold for the whole cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Guards {
    pub(super) budget: Budget,
    pub interval: Duration,
    pub probe: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Budget {
    Count(usize),
    Percent(f64),
}

impl Default for Guards {
    fn default() -> Self {
        Self { budget: Budget::Percent(5.0), interval: Duration::from_secs(60), probe: true }
    }
}

impl Guards {
    /// How many chosen moves may be made in one interval, among this many Nodes.
    pub fn budget(&self, nodes: usize) -> usize {
        match self.budget {
            Budget::Count(count) => count,
            Budget::Percent(percent) => SMALLEST_SHARE.max((nodes as f64 * percent / 100.0) as usize),
        }
    }
}

impl When {
    const ALL: [Self; 4] = [Self::Paced, Self::Immediately, Self::Cordoned, Self::Approved];

    pub fn name(self) -> &'static str {
        match self {
            Self::Paced => "paced",
            Self::Immediately => "immediately",
            Self::Cordoned => "cordoned",
            Self::Approved => "approved",
        }
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

/// Reads `when` from a `moves` key, at the top level or in a pool.
pub(super) fn when(moves: &Node) -> Result<Option<When>, Diagnostic> {
    if !moves.is_map() && !moves.is_null() {
        return Err(moves.error("moves must be a mapping", "write it as moves: {when: paced}"));
    }
    let fields = moves.strict_fields(&[&["when"], &FLEET_KEYS[..]].concat())?;
    let Some(node) = fields.get("when") else { return Ok(None) };
    let text = node.text()?;
    match When::ALL.into_iter().find(|when| when.name().eq_ignore_ascii_case(text.trim())) {
        Some(when) => Ok(Some(when)),
        None => Err(node.error(
            format!("{text:?} is not a value of moves.when"),
            format!("write one of: {}", When::ALL.map(When::name).join(", ")),
        )),
    }
}

/// Reads the rest of the top level's `moves` key, whose keys [`when`] has checked.
pub(super) fn guards(moves: &Node) -> Result<Guards, Diagnostic> {
    let fields = moves.fields(&FLEET_KEYS, &mut Vec::new())?;
    let default = Guards::default();
    Ok(Guards {
        budget: fields.get("budget").map_or(Ok(default.budget), budget)?,
        interval: fields.get("interval").map_or(Ok(default.interval), interval)?,
        probe: fields.bool("probe")?.unwrap_or(default.probe),
    })
}

pub(super) fn refuse_guards_in_pool(moves: &Node) -> Result<(), Diagnostic> {
    for entry in moves.entries()? {
        if let Some(key) = FLEET_KEYS.into_iter().find(|key| same_key(key, &entry.key)) {
            let problem = format!("moves.{key} cannot be set per pool, because it holds for the whole cluster");
            return Err(entry.error(problem, "move it to the top level's moves"));
        }
    }
    Ok(())
}

fn budget(node: &Node) -> Result<Budget, Diagnostic> {
    let text = node.text()?.trim();
    let budget = match text.strip_suffix('%') {
        Some(number) => number.trim().parse().ok().filter(|&share| share > 0.0 && share <= 100.0).map(Budget::Percent),
        None => text.parse().ok().filter(|&count| count > 0).map(Budget::Count),
    };
    budget.ok_or_else(|| {
        node.error(
            format!("{text:?} is not a value of moves.budget"),
            "write a count of at least 1, or a share of up to 100%. To stop all moves, set when: approved",
        )
    })
}

fn interval(node: &Node) -> Result<Duration, Diagnostic> {
    let text = node.text()?;
    parse_duration(text).filter(|interval| INTERVALS.contains(interval)).ok_or_else(|| {
        node.error(
            format!("{text:?} is not a value of moves.interval"),
            "write a duration from 1s to 24h with its unit, such as 90s or 5m",
        )
    })
}
