//! `explain service/NAME`: a load balancer's members, and why.

use crate::Exit;
use crate::cli::shared::Format;
use crate::live::Live;

pub(super) async fn explain(_live: &Live, _namespace: &str, _name: &str, _format: Format) -> anyhow::Result<Exit> {
    anyhow::bail!("this command is not built yet")
}
