use crate::Exit;

#[derive(clap::Args)]
pub struct NodeIpArgs {}

pub async fn run(_args: NodeIpArgs) -> anyhow::Result<Exit> {
    anyhow::bail!("this command is not built yet")
}
