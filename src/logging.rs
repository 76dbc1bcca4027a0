//! Where the log goes, and how much of it.

use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{fmt, registry};

/// The lines that wait for a daemon's standard error. Further ones are dropped, so a full pipe stops no job.
const BACKLOG: usize = 1024;

/// A daemon logs from `info` up, to the journal if systemd has started it. Other commands log only what `RUST_LOG` asks
/// for. Dropping the guard writes the lines that wait.
pub fn start(is_daemon: bool) -> anyhow::Result<Option<WorkerGuard>> {
    let levels: Targets = match std::env::var("RUST_LOG") {
        Ok(text) if !text.is_empty() => text
            .parse()
            .map_err(|error| netfold_launch::failure::usage_error(format!("RUST_LOG: {error}")))?,
        _ => Targets::new().with_default(is_daemon.then_some(Level::INFO)),
    };
    let (registry, lines) = (registry().with(levels), fmt::layer().with_target(false));
    if !is_daemon {
        tracing::subscriber::set_global_default(registry.with(lines.with_writer(std::io::stderr)))?;
        return Ok(None);
    }
    if std::env::var_os("JOURNAL_STREAM").is_some()
        && let Ok(journal) = tracing_journald::layer()
    {
        tracing::subscriber::set_global_default(registry.with(journal))?;
        return Ok(None);
    }
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(BACKLOG)
        .finish(std::io::stderr());
    tracing::subscriber::set_global_default(registry.with(lines.with_writer(writer)))?;
    Ok(Some(guard))
}
