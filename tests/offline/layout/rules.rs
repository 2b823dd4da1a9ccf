//! The rules of the layout. Each function lists what breaks its rule, in words that name the files.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::modules::{Crate, ITEM, Path, Target};

/// The table of `docs/contributing/architecture.md`. A module may import from the rows above it, and from its own without a cycle.
pub const ROWS: [&[&str]; 11] = [
    &["model"],
    &["api", "formats"],
    &["settings"],
    &["index"],
    &["sizing"],
    &["recommend"],
    &["reconcile"],
    &["cluster", "usage", "telemetry"],
    &ROLES,
    &["tools"],
    &["cli"],
];

/// The roles meet only in cluster objects, so none imports another.
pub const ROLES: [&str; 3] = ["webhook", "applier", "recommender"];

/// These modules and all below them have no async, client, clock or log, and import only from each other.
pub const PURE: [&str; 18] = [
    "model",
    "api",
    "formats",
    "settings",
    "index",
    "sizing",
    "recommend",
    "reconcile",
    "tools::backtest",
    "tools::estate",
    "tools::export",
    "tools::import",
    "tools::made_up",
    "tools::preview",
    "tools::requests",
    "tools::sizing_state",
    "tools::update",
    "tools::views",
];

/// What a pure module may not name, nor anything below it. It may not call a function named `now` either.
const IMPURE: [(&str, &str); 5] = [
    ("async", "futures std::future std::task std::thread tokio tokio_util"),
    ("a client", "axum axum_server hyper hyper_util moka rmcp rustls tower std::net"),
    ("a client", "kube::Api kube::Client kube::Config kube::api::Api kube::client kube::config kube::runtime"),
    ("the machine", "std::env std::fs std::process std::time::Instant std::time::SystemTime std::io::stdin"),
    ("a log", "log tracing tracing_subscriber prometheus_client std::io::stderr std::io::stdout"),
];

const PRINTING_MACROS: [&str; 5] = ["dbg", "eprint", "eprintln", "print", "println"];

/// A reference from one file to a module in another.
struct Import<'a> {
    from: &'a Path,
    to: Path,
    /// The file, and the path as it spells it.
    evidence: String,
}

fn imports(tree: &Crate) -> Vec<Import<'_>> {
    let mut imports = Vec::new();
    for (from, module) in &tree.modules {
        for (spelled, target) in tree.references(from) {
            if let Target::Module(to) = target
                && tree.modules[&to].file != module.file
            {
                imports.push(Import { from, to, evidence: format!("{} names {spelled}", module.file) });
            }
        }
    }
    imports.extend(method_calls(tree));
    imports
}

/// A method can be defined away from its type, and a call of it then names no module. Such a call counts as an import
/// in the module that defines the type, and in any that names it.
fn method_calls(tree: &Crate) -> Vec<Import<'_>> {
    let mut calls = Vec::new();
    for (to, provider) in &tree.modules {
        for (owner, method) in provider.methods.iter().filter(|(owner, _)| !provider.types.contains(owner)) {
            for (from, caller) in tree.modules.iter().filter(|(_, caller)| caller.file != provider.file) {
                let knows_type = caller.types.contains(owner)
                    || caller.uses.iter().any(|(_, path)| path.ends_with(std::slice::from_ref(owner)));
                let has_its_own = caller.methods.iter().any(|(_, name)| name == method);
                if knows_type && !has_its_own && caller.called.contains(method) {
                    let evidence = format!("{} calls {owner}::{method} from {}", caller.file, provider.file);
                    calls.push(Import { from, to: to.clone(), evidence });
                }
            }
        }
    }
    calls
}

fn row(name: &str) -> Option<usize> {
    ROWS.iter().position(|row| row.contains(&name))
}

pub fn modules_outside_the_table(tree: &Crate) -> Vec<String> {
    let unlisted = tree.modules.iter().filter(|(path, _)| matches!(&path[..], [name] if row(name).is_none()));
    unlisted.map(|(path, module)| format!("{}: module {} is in no row of the table", module.file, path[0])).collect()
}

pub fn imports_against_the_rows(tree: &Crate) -> Vec<String> {
    let mut violations = Vec::new();
    for Import { from, to, evidence } in imports(tree) {
        let (Some(from), Some(to)) = (from.first(), to.first()) else { continue };
        let (Some(own_row), Some(other_row)) = (row(from), row(to)) else { continue };
        if other_row > own_row {
            violations.push(format!("{evidence}, but {to} is in a row below {from}"));
        } else if from != to && ROLES.contains(&from.as_str()) && ROLES.contains(&to.as_str()) {
            violations.push(format!("{evidence}, but {from} and {to} meet only in cluster objects"));
        }
    }
    violations.dedup();
    violations
}

/// The imports among the modules of one directory, each with the first evidence of it.
type Graph = BTreeMap<(String, String), String>;

pub fn cycles(tree: &Crate) -> Vec<String> {
    let mut graphs = BTreeMap::<Path, Graph>::new();
    for Import { from, to, evidence } in imports(tree) {
        let depth = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        let directory = &from[..depth];
        let own_file = &tree.modules[directory].file;
        // The directory's own module, and any that is inline in it, goes by the name of its file.
        let node = |module: &Path| {
            if tree.modules[module].file == *own_file {
                own_file.rsplit('/').next().unwrap().to_owned()
            } else {
                module[depth].clone()
            }
        };
        graphs.entry(directory.to_vec()).or_default().entry((node(from), node(&to))).or_insert(evidence);
    }

    let mut violations = Vec::new();
    for (directory, graph) in &graphs {
        let mut reported = BTreeSet::new();
        for (from, to) in graph.keys() {
            let Some(way_back) = shortest_path(graph, to, from) else { continue };
            let cycle = [vec![from.as_str()], way_back].concat();
            if reported.insert(BTreeSet::from_iter(cycle.clone())) {
                let steps = cycle.windows(2).map(|step| &graph[&(step[0].into(), step[1].into())]);
                let evidence: Vec<&str> = steps.map(String::as_str).collect();
                let directory = [&["src".to_owned()], &directory[..]].concat().join("/");
                violations.push(format!("a cycle in {directory}: {}\n  {}", cycle.join(" -> "), evidence.join("\n  ")));
            }
        }
    }
    violations
}

/// The path includes both of its ends.
fn shortest_path<'a>(graph: &'a Graph, start: &'a str, end: &str) -> Option<Vec<&'a str>> {
    let mut seen = BTreeSet::from([start]);
    let mut queue = VecDeque::from([vec![start]]);
    while let Some(path) = queue.pop_front() {
        let last = path[path.len() - 1];
        if last == end {
            return Some(path);
        }
        for (from, to) in graph.keys() {
            if from == last && seen.insert(to) {
                queue.push_back([&path[..], &[to]].concat());
            }
        }
    }
    None
}

pub fn impurities(tree: &Crate) -> Vec<String> {
    let is_pure = |module: &Path| PURE.iter().any(|pure| is_within(&module.join("::"), pure));
    let mut violations = Vec::new();
    for (path, module) in tree.modules.iter().filter(|(path, _)| is_pure(path)) {
        if module.has_async {
            violations.push(format!("{} has async or .await", module.file));
        }
        for (spelled, target) in tree.references(path) {
            let impurity = match target {
                Target::Module(other) if is_pure(&other) => None,
                Target::Module(_) => Some("a module that is not pure"),
                Target::External(external) => impurity(&external),
            };
            violations.extend(impurity.map(|what| format!("{} names {spelled}, which brings in {what}", module.file)));
        }
    }
    violations.dedup();
    violations
}

fn impurity(external: &Path) -> Option<&'static str> {
    let path = external.join("::");
    let path = path.trim_end_matches(ITEM);
    if path.ends_with("::now") {
        return Some("a clock");
    }
    let path = path.trim_start_matches(':');
    if PRINTING_MACROS.contains(&path.trim_start_matches("std::")) {
        return Some("a log");
    }
    // A glob, as in `use kube::*`, brings in all that is below it.
    let brings_in =
        |banned: &str| is_within(path, banned) || path.strip_suffix("::*").is_some_and(|glob| is_within(banned, glob));
    IMPURE.iter().find(|(_, banned)| banned.split(' ').any(brings_in)).map(|(what, _)| *what)
}

fn is_within(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}
