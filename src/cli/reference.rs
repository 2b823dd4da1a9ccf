//! The pages of `docs/reference`, which `make generate` writes from the code.

use clap::{Arg, Command};
use serde_json::{Value, json};

use crate::settings::{KEYS, meaning};

/// Only a status's top fields are listed, since it has more levels than anyone reads.
const STATUS_DEPTH: usize = 1;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ReferencePage {
    Cli,
    Crds,
    Settings,
}

impl ReferencePage {
    pub fn render(self, cli: Command) -> String {
        let (title, body) = match self {
            Self::Cli => ("Command line reference", commands(cli)),
            Self::Crds => ("CRD reference", crds()),
            Self::Settings => ("Settings reference", settings()),
        };
        format!("<!-- Written by `make generate`. -->\n# {title}\n{body}")
    }
}

fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| {
        format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|").replace('\n', " ")).join(" | "))
    };
    let rows: String = rows.into_iter().map(line).collect();
    if rows.is_empty() { rows } else { format!("\n{}|{}\n{rows}", line(header.map(String::from)), "---|".repeat(N)) }
}

fn code(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("`{text}`") }
}

fn settings() -> String {
    let rows = KEYS.iter().map(|key| {
        [code(&key.name), code(key.default.unwrap_or_default()), meaning(&key.name).unwrap_or_default().into()]
    });
    let preface = "Each is the annotation `snug.dev/KEY`. [Settings](../concepts/settings.md) says where they go, and which wins.";
    format!("\n{preface}\n{}", table(["Key", "Default", "Meaning"], rows))
}

fn commands(mut cli: Command) -> String {
    cli.build();
    let flags = |command: &Command, is_global: bool| {
        let own =
            command.get_arguments().filter(|arg| arg.is_global_set() == is_global && arg.get_long() != Some("help"));
        table(["Argument", "Default", "Meaning"], own.map(flag))
    };
    let each =
        cli.get_subcommands().filter(|command| !command.is_hide_set() && command.get_name() != "help").map(|command| {
            let [about, examples] = [command.get_about(), command.get_after_help()]
                .map(|text| text.map(ToString::to_string).unwrap_or_default());
            let examples: String = examples.lines().skip(1).map(|line| format!("{}\n", line.trim())).collect();
            format!("\n## snug {}\n\n{about}.\n\n```sh\n{examples}```\n{}", command.get_name(), flags(command, false))
        });
    let preface = "[Commands](commands.md) has their inputs and outputs. Every command takes these:";
    format!("\n{preface}\n{}{}", flags(&cli, true), each.collect::<String>())
}

fn flag(arg: &Arg) -> [String; 3] {
    let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    // A switch has possible values and a default too, but nobody writes them.
    let (choices, default) = if arg.get_action().takes_values() {
        (arg.get_possible_values(), arg.get_default_values())
    } else {
        (Vec::new(), &[][..])
    };
    let choices = choices.iter().map(|choice| code(choice.get_name())).reduce(|a, b| format!("{a}, {b}"));
    let help = arg.get_help().map(ToString::to_string).into_iter().chain(choices.map(|all| format!("One of {all}")));
    let default: String = default.iter().map(|value| value.to_string_lossy()).collect();
    [code(&format!("{short}{arg}")), code(&default), help.collect::<Vec<_>>().join(". ")]
}

fn crds() -> String {
    let each = crate::api::crds().map(|crd| {
        let schema = json!(crd.spec.versions)[0]["schema"]["openAPIV3Schema"].take();
        let mut rows = Vec::new();
        add_fields("spec", &schema["properties"]["spec"], usize::MAX, &mut rows);
        add_fields("status", &schema["properties"]["status"], STATUS_DEPTH, &mut rows);
        let scope =
            if crd.spec.scope == "Cluster" { "It has no namespace." } else { "It is in its workload's namespace." };
        let about = schema["description"].as_str().unwrap_or_default();
        format!("\n## {}\n\n{about} {scope}\n{}", crd.spec.names.kind, table(["Field", "Type", "Meaning"], rows))
    });
    format!(
        "\nAll are `snug.dev/v1`. `kubectl explain sizing.status --recursive` has the rest of a status.\n{}",
        each.concat()
    )
}

fn add_fields(path: &str, schema: &Value, depth: usize, rows: &mut Vec<[String; 3]>) {
    if depth == 0 {
        return;
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let (suffix, inner) = match (&field["items"], &field["additionalProperties"]) {
            (items @ Value::Object(_), _) => ("[]", items),
            (_, values @ Value::Object(_)) => (".*", values),
            _ => ("", field),
        };
        let path = format!("{path}.{name}{suffix}");
        let is_pair = is_pair(inner);
        let choices = inner["enum"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .map(code)
            .reduce(|a, b| format!("{a}, {b}"));
        let kind = choices
            .unwrap_or(if is_pair { "`cpu` and `memory`" } else { inner["type"].as_str().unwrap_or("scalar") }.into());
        let is_required = schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
        let about = field["description"].as_str().unwrap_or_default();
        rows.push([code(&path), if is_required { kind + ", required" } else { kind }, about.into()]);
        add_fields(&path, inner, if is_pair { 0 } else { depth - 1 }, rows);
    }
}

/// Whether a schema holds just one plain value for CPU and one for memory.
fn is_pair(schema: &Value) -> bool {
    let fields = schema["properties"].as_object();
    fields.is_some_and(|fields| fields.keys().eq(["cpu", "memory"]) && fields["cpu"]["properties"].is_null())
}
