//! Findings about load balancers that Mooring would manage.

use super::finding::Finding;
use crate::live::Live;

/// Each finding with its Service, as `namespace/name`. An error means that the check was skipped, and says why.
pub async fn findings(_live: &Live) -> anyhow::Result<Vec<(String, Finding)>> {
    Ok(Vec::new())
}
