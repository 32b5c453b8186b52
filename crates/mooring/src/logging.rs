//! Logs, which go to standard error.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use tracing::Level;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

static LOGS_ARE_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// `verbosity` is Kubernetes' `--v`, of which 2 is the usual level in production.
pub fn for_controller(format: LogFormat, verbosity: u32) {
    let level = match verbosity {
        0..=2 => Level::INFO,
        3..=5 => Level::DEBUG,
        _ => Level::TRACE,
    };
    let layer = tracing_subscriber::fmt::layer().with_writer(|| OneLine(std::io::stderr())).with_target(false);
    LOGS_ARE_JSON.store(format == LogFormat::Json, Ordering::Relaxed);
    match format {
        LogFormat::Text => install(layer, level),
        LogFormat::Json => install(layer.json().flatten_event(true), level),
    }
}

/// Keeps each record on one line. Messages quote annotations and cloud errors, whose line breaks could pass for
/// records of their own.
struct OneLine<W>(W);

impl<W: Write> Write for OneLine<W> {
    /// It is given a whole record at a time.
    fn write(&mut self, record: &[u8]) -> std::io::Result<usize> {
        let text = String::from_utf8_lossy(record);
        let line = text.trim_end().replace('\n', "\\n").replace('\r', "\\r") + "\n";
        self.0.write_all(line.as_bytes()).map(|()| record.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}

/// Warnings only, without timestamps.
pub fn for_tools() {
    install(
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).without_time(),
        Level::WARN,
    );
}

/// Only our own crates log: libraries quote requests and replies, which hold credentials.
fn install(layer: impl Layer<tracing_subscriber::Registry> + Send + Sync, level: Level) {
    let subscriber = tracing_subscriber::registry().with(layer).with(Targets::new().with_target("mooring", level));
    // This fails only if one is installed already.
    let _ = tracing::subscriber::set_global_default(subscriber);
}

/// Reports the error that ends the process.
pub fn fatal(error: &anyhow::Error) {
    if LOGS_ARE_JSON.load(Ordering::Relaxed) {
        tracing::error!("{error:#}");
    } else {
        // With standard error closed there is nobody to tell.
        let _ = writeln!(std::io::stderr(), "error: {error:#}");
    }
}
