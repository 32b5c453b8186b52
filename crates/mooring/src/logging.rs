//! Logs, which go to standard error.

use std::io::Write;
use std::sync::{Mutex, OnceLock, mpsc};
use std::time::Duration;

use mooring_cloud::lock;
use mooring_input::printable;
use mooring_k8s::Metrics;
use tracing::Level;
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

/// Room for a line about each Node of a large cluster, should the reader pause in a burst.
const QUEUED_LINES_LIMIT: usize = 8192;
const DROPPED_LINES_PERIOD: Duration = Duration::from_secs(1);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static CONTROLLER_LOG: OnceLock<ControllerLog> = OnceLock::new();

/// A thread of its own writes the controller's log, so that a pipe that nobody reads holds up no work.
struct ControllerLog {
    format: LogFormat,
    queue: NonBlocking,
    /// Dropping it writes out what is queued.
    worker: Mutex<Option<WorkerGuard>>,
}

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
    let log = CONTROLLER_LOG.get_or_init(|| {
        let builder = NonBlockingBuilder::default().lossy(true).buffered_lines_limit(QUEUED_LINES_LIMIT);
        let (queue, worker) = builder.finish(std::io::stderr());
        ControllerLog { format, queue, worker: Mutex::new(Some(worker)) }
    });
    let layer = tracing_subscriber::fmt::layer().with_writer(|| OneLine(log.queue.clone())).with_target(false);
    match format {
        LogFormat::Text => install(layer, level),
        LogFormat::Json => install(layer.json().flatten_event(true), level),
    }
}

/// Warnings only, without timestamps.
pub fn for_tools() {
    let layer = tracing_subscriber::fmt::layer().with_writer(|| OneLine(std::io::stderr()));
    install(layer.with_target(false).without_time(), Level::WARN);
}

/// Only our own crates log: libraries quote requests and replies, which hold credentials.
fn install(layer: impl Layer<tracing_subscriber::Registry> + Send + Sync, level: Level) {
    let subscriber = tracing_subscriber::registry().with(layer).with(Targets::new().with_target("mooring", level));
    // This fails only if one is installed already.
    let _ = tracing::subscriber::set_global_default(subscriber);
}

/// Keeps each record on one printable line. Messages quote annotations and cloud errors, whose line breaks could pass
/// for records of their own.
struct OneLine<W>(W);

impl<W: Write> Write for OneLine<W> {
    /// It is given a whole record at a time.
    fn write(&mut self, record: &[u8]) -> std::io::Result<usize> {
        let text = String::from_utf8_lossy(record).trim_end().replace('\n', "\\n").replace('\r', "\\r");
        self.0.write_all(format!("{}\n", printable(&text)).as_bytes()).map(|()| record.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}

/// Keeps the metric of dropped lines current, and says in the log that it has a gap. Runs for ever.
pub async fn report_dropped_lines(metrics: &Metrics) {
    let Some(counter) = CONTROLLER_LOG.get().map(|log| log.queue.error_counter()) else { return };
    let mut reported = 0;
    loop {
        tokio::time::sleep(DROPPED_LINES_PERIOD).await;
        let dropped = counter.dropped_lines();
        if dropped > reported {
            metrics.count_dropped_log_lines((dropped - reported) as u64);
            reported = dropped;
            // While the pipe is still full this line is dropped too, and so is tried again.
            tracing::warn!(total = dropped, "Log lines were dropped, because standard error was not being read");
        }
    }
}

/// Reports the error that ends the process.
pub fn fatal(error: &anyhow::Error) {
    let line = format!("error: {error:#}");
    // With standard error closed there is nobody to tell.
    match CONTROLLER_LOG.get() {
        Some(log) if log.format == LogFormat::Json => tracing::error!("{error:#}"),
        Some(log) => drop(OneLine(log.queue.clone()).write_all(line.as_bytes())),
        None => drop(OneLine(std::io::stderr()).write_all(line.as_bytes())),
    }
}

/// Writes out the queued lines before the process ends, unless nobody reads them.
pub fn flush() {
    let Some(log) = CONTROLLER_LOG.get() else { return };
    let worker = lock(&log.worker).take();
    // With a full queue the guard complains on standard output, which may be the same blocked pipe.
    let (done, flushed) = mpsc::channel::<()>();
    std::thread::spawn(move || drop((worker, done)));
    let _ = flushed.recv_timeout(FLUSH_TIMEOUT);
}
