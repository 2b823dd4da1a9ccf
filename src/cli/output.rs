//! Standard output and standard error.

use crate::tools::inspect::{Inspector, fleet};
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use serde::Serialize;
use serde_json::json;

use super::progress;
use crate::tools::views::findings::Severity;
use crate::tools::views::text::printable;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Output {
    Json,
    Yaml,
    Kruize,
}

pub fn print_view(output: Option<Output>, view: &(impl Serialize + Display)) -> anyhow::Result<()> {
    print(&match output {
        None => fitted(view),
        Some(Output::Json | Output::Kruize) => serde_json::to_string_pretty(view)? + "\n",
        Some(Output::Yaml) => yaml(view)?,
    })
}

/// Renders a view with its tables wrapped to fit the terminal. A pipe gets whole lines.
pub fn fitted(view: &impl Display) -> String {
    let width = terminal_size::terminal_size_of(io::stdout()).map_or(0, |(width, _)| usize::from(width.0));
    format!("{view:width$}")
}

/// Prints objects ready for `kubectl apply`: as YAML documents, or in JSON as a `List`.
pub fn print_objects(output: Option<Output>, objects: &[impl Serialize]) -> anyhow::Result<()> {
    print(&match output {
        Some(Output::Json) => {
            serde_json::to_string_pretty(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))? + "\n"
        }
        _ => objects.iter().map(yaml).collect::<Result<Vec<_>, _>>()?.join("---\n"),
    })
}

pub fn yaml(value: &impl Serialize) -> anyhow::Result<String> {
    Ok(serde_saphyr::to_string_with_options(value, serde_saphyr::ser_options! { prefer_block_scalars: false })?)
}

/// Ignores a closed pipe, since a reader such as `head` may have seen enough.
pub fn print(text: &str) -> anyhow::Result<()> {
    progress::end();
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Tells the user of a choice that the command has made, apart from its output.
pub fn note(message: &str) {
    let _ = writeln!(io::stderr(), "note: {}", printable(message));
}

pub fn complain(severity: Severity, message: &str) {
    // A failed write is ignored, since there is nowhere left to report it.
    let _ = writeln!(io::stderr(), "{severity}: {}", printable(message));
}

/// Warns a person, and no program that reads JSON, that what they see is old and that their request will wait.
pub async fn warn_if_stopped(inspector: &Inspector, output: Option<Output>) {
    if output.is_none() && fleet::has_stopped(inspector).await {
        complain(Severity::Warning, fleet::NOT_RUNNING);
    }
}
