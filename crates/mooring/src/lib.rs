//! Internal to Mooring, with no stable interface: the `mooring` command.

mod apply;
mod audit;
mod candidates;
mod changes;
mod cli;
mod exit;
mod explain;
#[doc(hidden)]
pub mod fuzzing;
mod live;
mod logging;
mod node_ip;
mod output;
mod page;
mod plan;
mod providers;
mod requests;
mod routes;
mod run;
mod running;
mod saved;
mod settings;
mod sources;
mod status;
mod undo;

use std::process::ExitCode;

use cli::{Cli, Command};
use exit::Exit;

#[doc(hidden)]
pub fn main() -> ExitCode {
    let code = match execute(Cli::from_env().command) {
        Ok(exit) => ExitCode::from(exit as u8),
        Err(error) => {
            logging::fatal(&error);
            ExitCode::from(2)
        }
    };
    logging::flush();
    code
}

fn execute(command: Command) -> anyhow::Result<Exit> {
    // This fails only if a provider is installed already.
    let _ = mooring_cloud::crypto_provider().install_default();
    if !matches!(command, Command::Run(_)) {
        logging::for_tools();
    }
    // The work is nearly all waiting, and one thread keeps memory small.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Run(flags) => run::run(*flags).await,
            Command::Status(args) => status::run(*args).await,
            Command::Explain(args) => explain::run(*args).await,
            Command::Audit(args) => audit::run(*args).await,
            Command::Plan(args) => plan::run(*args).await,
            Command::Apply(args) => apply::run(*args).await,
            Command::Undo(args) => undo::run(*args).await,
            Command::NodeIp(args) => node_ip::run(*args).await,
            Command::Completions { shell } => cli::print_completions(shell),
        }
    });
    // A name lookup that hangs must not delay the exit.
    runtime.shutdown_background();
    result
}
