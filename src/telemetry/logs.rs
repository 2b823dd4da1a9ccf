//! Structured logs on standard error.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::filter::{FilterExt, LevelFilter, filter_fn};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Json,
    Text,
}

/// Starts logging at the level that `RUST_LOG` sets. With no format given, a terminal gets text and anything else JSON.
pub fn start(format: Option<Format>) {
    let level = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
    // kube's own logs are dropped, because they can quote a response, and one response is the certificate Secret.
    let level = level.and(filter_fn(|event| !event.target().starts_with("kube")));
    let layer = fmt::layer().with_writer(stderr).with_target(false);
    let layer = match (format, stderr().is_terminal()) {
        (Some(Format::Text), true) | (None, true) => layer.boxed(),
        (Some(Format::Text), false) => layer.with_ansi(false).boxed(),
        _ => layer.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(layer.with_filter(level)).init();
}
