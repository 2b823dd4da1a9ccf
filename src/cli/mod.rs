//! The command line. Exit 0 is success, 1 a finding or a failure, and 2 bad usage.

mod act;
mod backtest;
mod connection;
mod console;
mod doctor;
mod explain;
mod export;
mod import;
mod input;
mod leader;
mod listen;
mod misuse;
mod offline;
mod output;
mod plan;
mod prices;
mod progress;
mod recommend;
mod reference;
mod report;
mod serve;
mod sources;
mod status;
mod switch;
mod update;
mod usage;
mod validate;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::connection::Connection;
use self::misuse::{Misuse, misuse};
use self::output::Output;
use crate::tools::inspect::requests;
use crate::tools::requests::UserRequest;
use crate::tools::views::findings::Severity;

macro_rules! examples {
    ($($line:literal),+) => { concat!("Examples:", $("\n  ", $line),+) };
}

/// Keeps Kubernetes Pods at the right size
#[derive(Parser)]
#[command(name = "snug", version, max_term_width = 120)]
#[command(after_help = examples!("snug doctor", "snug status -A", "snug explain -n shop deployment/web", "snug console"))]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
    /// Print JSON or YAML, or from recommend and export Kruize's JSON
    #[arg(short, long, global = true, value_name = "FORMAT")]
    output: Option<Output>,
}

#[derive(Subcommand)]
enum Command {
    /// Show each workload's size and state in the cluster
    #[command(after_help = examples!("snug status -A", "snug status -n shop deployment/web -o yaml"))]
    Status(status::Args),
    /// Show why a workload is the size that it is, and what happens next
    #[command(after_help = examples!("snug explain -n shop deployment/web", "snug explain -n shop pod/web-0 --verbose"))]
    Explain(explain::Args),
    /// Show what could be saved, in cores, memory, money and nodes. It needs no installed snug
    #[command(after_help = examples!("snug report", "snug report --cpu-price 0.03 --memory-price 0.004 --format html > report.html", "snug report -f usage.csv"))]
    Report(report::Args),
    /// Serve a web console on this machine
    #[command(after_help = examples!("snug console", "snug console -n shop --cpu-price 0.03 --memory-price 0.004"))]
    Console(console::Args),
    /// Check that snug is installed and working, and say how to fix what is not
    #[command(after_help = examples!("snug doctor", "snug doctor -n shop -o json"))]
    Doctor,
    /// Apply a workload's Recommendation now, without waiting for its schedule
    #[command(after_help = examples!("snug apply -n shop deployment/web --dry-run", "snug apply -n shop deployment/web --wait", "snug apply -n shop --all"))]
    Apply(act::Args),
    /// Stop changing a workload; new Pods get their template
    #[command(after_help = examples!("snug pause -n shop deployment/web", "snug pause -A"))]
    Pause(act::Args),
    /// Undo pause or restore
    #[command(after_help = examples!("snug resume -n shop deployment/web"))]
    Resume(act::Args),
    /// Return a workload to its template's size, and pause it
    #[command(after_help = examples!("snug restore -n shop deployment/web --wait", "snug restore -A --replace --wait"))]
    Restore(act::RestoreArgs),
    /// Stop all sizing in the cluster at once
    #[command(after_help = examples!("snug off", "snug off --restore --wait"))]
    Off(switch::OffArgs),
    /// Undo snug off
    #[command(after_help = examples!("snug on"))]
    On,
    /// Print sizes to keep in Git, or edit them in a checkout
    #[command(after_help = examples!("snug export -n shop --update deploy/", "snug export -n shop > sizes.yaml", "snug export -n shop --sizes recommended --dir sizes", "snug export -A --format csv"))]
    Export(export::Args),
    /// Show each workload's next Pod, from manifests alone
    #[command(after_help = examples!("snug plan -f docs/example", "helm template shop ./chart | snug plan -f - -f recommendations/ -o json"))]
    Plan(offline::Files),
    /// Check policies, Recommendations and annotations in manifests
    #[command(after_help = examples!("snug validate -f manifests/"))]
    Validate(offline::Files),
    /// Compute recommendations from files of usage, or from Prometheus
    #[command(after_help = examples!("snug recommend -f usage.csv", "snug recommend -A --prometheus-url http://localhost:9090 -o yaml"))]
    Recommend(recommend::Args),
    /// Replay past usage, to see what each strategy would have requested
    #[command(after_help = examples!("snug backtest -f usage.csv --warm-up 72h", "snug backtest -n shop --prometheus-url http://localhost:9090"))]
    Backtest(backtest::Args),
    /// Turn another recommender's files into snug's objects
    #[command(after_help = examples!("kubectl get vpa -A -o yaml | snug import vpa -f -", "snug import kruize -f answer.json --model cost --term long"))]
    Import(import::Args),
    /// Offer read tools to an assistant, by the Model Context Protocol on standard input and output
    #[command(after_help = examples!("snug mcp", "snug mcp --context staging -n shop"))]
    Mcp,
    /// Run the webhook, the applier and the recommender
    #[command(after_help = examples!("snug serve --roles webhook", "snug serve --webhook-url https://127.0.0.1:8443"))]
    Serve(serve::Args),
    /// Print the CustomResourceDefinitions
    #[command(after_help = examples!("snug crds | kubectl apply --server-side -f -"))]
    Crds,
    /// Print a script that completes snug's commands and flags
    #[command(after_help = examples!("source <(snug completion bash)", "snug completion zsh > ~/.zfunc/_snug"), alias = "completions")]
    Completion {
        /// The shell that will run the script
        shell: clap_complete::Shell,
    },
    /// Print a page of docs/reference
    #[command(hide = true)]
    Reference { page: reference::ReferencePage },
}

pub fn run() -> ExitCode {
    let Cli { command, connection, output } = Cli::parse();
    let act = |request, args| block_on(act::run(request, args, &connection, output));
    let done = |()| ExitCode::SUCCESS;
    let outcome = match command {
        Command::Recommend(args) => block_on(recommend::run(&args, &connection, output)),
        Command::Export(args) => block_on(export::run(&args, &connection, output)),
        _ if output == Some(Output::Kruize) => {
            Err(misuse("-o kruize is for snug recommend and export; write json or yaml"))
        }
        Command::Backtest(args) => block_on(backtest::run(&args, &connection, output)),
        Command::Report(args) => block_on(report::run(&args, &connection, output)),
        Command::Import(args) => import::run(&args, &connection, output),
        Command::Serve(args) => run_silently(serve::run(args, &connection)),
        Command::Crds => output::print_objects(output, &crate::api::crds()).map(done),
        Command::Plan(args) => plan::run(&args, &connection, output),
        Command::Validate(args) => validate::run(&args, &connection, output),
        Command::Explain(args) => block_on(explain::run(&args, &connection, output)),
        Command::Apply(ref args) => act(requests::apply_now(), args),
        Command::Pause(ref args) => act(UserRequest::Pause, args),
        Command::Resume(ref args) => act(UserRequest::Resume, args),
        Command::Restore(ref args) => act(UserRequest::Restore { replace: args.replace }, &args.common),
        Command::Off(args) => block_on(switch::off(&args, &connection, output)),
        Command::On => block_on(switch::on(&connection, output)),
        Command::Status(args) => block_on(status::run(&args, &connection, output)),
        Command::Console(args) => run_silently(console::run(args, &connection)),
        Command::Doctor => block_on(doctor::run(&connection, output)),
        Command::Mcp => {
            run_silently(async { crate::tools::mcp::serve(connection.inspector(true).await?).await.map(done) })
        }
        Command::Completion { shell } => output::print(&completion(shell)).map(done),
        Command::Reference { page } => output::print(&page.render(Cli::command())).map(done),
    };
    outcome.unwrap_or_else(|error| {
        output::complain(Severity::Error, &format!("{error:#}"));
        if error.is::<Misuse>() { ExitCode::from(2) } else { ExitCode::FAILURE }
    })
}

/// Writes the script to memory first, because the generator panics on a closed pipe.
fn completion(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "snug", &mut script);
    String::from_utf8_lossy(&script).into()
}

/// Runs a command that ends with an answer, and shows its progress if it is slow.
fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    progress::begin("reading the cluster");
    run_silently(command)
}

fn run_silently(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    tokio::runtime::Runtime::new()?.block_on(command)
}
