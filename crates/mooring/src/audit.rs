mod balancers;
mod finding;

use crate::Exit;

#[derive(clap::Args)]
pub struct AuditArgs {}

pub async fn run(_args: AuditArgs) -> anyhow::Result<Exit> {
    anyhow::bail!("this command is not built yet")
}
