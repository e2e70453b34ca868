//! Logs go to standard error, so that standard output is only the answer.

use std::io::IsTerminal;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
#[group(id = "logging")]
#[command(next_help_heading = "Logging")]
pub struct Arguments {
    /// How to write log records
    #[arg(long, global = true, env = "VOLGROW_LOG_FORMAT", value_name = "FORMAT")]
    #[arg(default_value = "text", ignore_case = true)]
    log_format: Format,
    /// off, error, warn, info, debug or trace [default: info for the agent, else warn]
    #[arg(long, global = true, env = "VOLGROW_LOG_LEVEL", value_name = "LEVEL")]
    log_level: Option<LevelFilter>,
}

impl Arguments {
    /// Starts logging, at `default` unless a level was given.
    pub fn start(&self, default: LevelFilter) {
        let level = self.log_level.unwrap_or(default);
        // Libraries' debug records can quote whole requests.
        let libraries = level.min(LevelFilter::INFO);
        let filter = Targets::new()
            .with_default(libraries)
            // It warns with the whole of an answer that it cannot parse.
            .with_target("kube_client::client", LevelFilter::OFF)
            .with_target("kube_client::client::tls", libraries)
            .with_target("volgrow", level);
        let records = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        let records = match self.log_format {
            Format::Text => records.with_ansi(std::io::stderr().is_terminal()).boxed(),
            Format::Json => records
                .json()
                .flatten_event(true)
                .with_span_list(false)
                .boxed(),
        };
        tracing_subscriber::registry()
            .with(records)
            .with(filter)
            .init();
    }
}
