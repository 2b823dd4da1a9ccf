//! `snug import`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::connection::Connection;
use super::input;
use super::misuse::misuse;
use super::output::{Output, complain, print_objects};
use crate::recommend::kruize::Term;
use crate::tools::import::Imports;
use crate::tools::views::findings::Severity;

#[derive(clap::Args)]
pub struct Args {
    /// The recommender that wrote the files
    system: System,
    /// The files of recommendations, policies or profiles
    #[arg(short, long = "filename", value_name = "FILE|DIR|-", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// Kruize's model: cost, performance or a custom one [default: performance]
    #[arg(long)]
    model: Option<String>,
    /// Kruize's term: short, medium or long [default: short]
    #[arg(long, value_parser = Term::read)]
    term: Option<Term>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum System {
    Kruize,
    Krr,
    Vpa,
    Cloudpilot,
}

pub fn run(args: &Args, connection: &Connection, output: Option<Output>) -> anyhow::Result<ExitCode> {
    if args.system != System::Kruize && (args.model.is_some() || args.term.is_some()) {
        return Err(misuse("--model and --term are for kruize; remove them"));
    }
    let mut imports = Imports::default();
    for file in input::files(&args.files, input::MANIFESTS)? {
        input::each_entry(&file, &input::text(&file)?, |entry| match args.system {
            System::Kruize => imports.add_kruize(entry, args.model.as_deref(), args.term.unwrap_or(Term::Short)),
            System::Krr => imports.add_krr(entry),
            System::Vpa => imports.add_vpa(entry),
            System::Cloudpilot => imports.add_cloudpilot(entry),
        })?;
    }
    print(imports, connection, output)
}

pub fn print(imports: Imports, connection: &Connection, output: Option<Output>) -> anyhow::Result<ExitCode> {
    let (objects, notes) = imports.finish(connection.namespace.as_deref());
    notes.iter().for_each(|note| complain(Severity::Warning, note));
    if objects.is_empty() {
        complain(Severity::Warning, "there are no objects to print");
    }
    print_objects(output, &objects).map(|()| ExitCode::SUCCESS)
}
