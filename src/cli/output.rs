//! Standard output and standard error.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::time::Instant;

use serde::Serialize;
use serde_json::json;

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

/// Its tables fit a terminal. A pipe gets whole lines.
pub fn fitted(view: &impl Display) -> String {
    let width = terminal_size::terminal_size_of(io::stdout()).map_or(0, |(width, _)| usize::from(width.0));
    format!("{view:width$}")
}

/// YAML documents, or in JSON a `List`, ready for `kubectl apply`.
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

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Says how far long work has come, once it has taken a second and at most that often.
pub struct Progress(Instant);

impl Progress {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn report(&mut self, doing: &str, index: usize, count: usize) {
        if self.0.elapsed().as_secs() >= 1 {
            self.0 = Instant::now();
            let _ = writeln!(io::stderr(), "[{}/{count}] {}", index + 1, printable(doing));
        }
    }
}

pub fn complain(severity: Severity, message: &str) {
    // With standard error closed there is nowhere left to say so.
    let _ = writeln!(io::stderr(), "{severity}: {}", printable(message));
}
