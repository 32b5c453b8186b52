//! The route controller: each Node's pod ranges lead to its machine.
//!
//! A `pass` reads the cloud into `facts`. `plan` compares those with the Nodes, and gives the writes that are safe now.
//! Each write that works is put into the facts and the plan is made again, until nothing is left to try. Then
//! `verdicts` tells the Nodes how they stand.

mod cluster_range;
mod facts;
mod hop;
mod node;
mod pass;
mod plan;
mod preview;
mod round;
mod setbacks;
mod step;
#[cfg(test)]
mod tests;
mod verdicts;

pub use cluster_range::ClusterRange;
pub use plan::{NodeRoutes, PlannedRoute, StrayRoute};
pub use preview::{RouteForecast, RoutePreview, preview_routes};
pub(crate) use step::RouteController;
