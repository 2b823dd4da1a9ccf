//! What `snug recommend` finds, beside what is requested now.

use std::collections::BTreeSet;
use std::fmt;

use super::text;
use crate::model::quantity::Quantity;
use crate::model::resources::{ByResource, Resource};
use crate::recommend::analysis::OfflineAnalysis;
use crate::recommend::results::Results;

pub struct Savings<'a> {
    pub policies: BTreeSet<String>,
    pub analyses: Vec<(&'a OfflineAnalysis, Results)>,
}

impl fmt::Display for Savings<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = Vec::new();
        let mut total = ByResource::<Option<f64>>::default();
        for (analysis, results) in &self.analyses {
            let subject = &analysis.subject;
            for (name, current) in &analysis.current {
                let recommended = results.sizes.get(name).copied().unwrap_or_default();
                let saved = ByResource::from_fn(|resource| {
                    let (from, to) = current.requests[resource].zip(recommended.requests[resource])?;
                    Some((from.as_f64() - to.as_f64()) * f64::from(analysis.pods))
                });
                let span = analysis.history.get(name).and_then(|history| history.span);
                let mut row =
                    vec![or_dash(&subject.namespace), format!("{}/{}", subject.kind, subject.name), or_dash(name)];
                row.push(if subject.is_namespace() { "-".into() } else { analysis.pods.to_string() });
                row.extend(Resource::ALL.map(|resource| {
                    let now = current.requests[resource];
                    let then = recommended.requests[resource];
                    text::transition(resource.request(), now, then.or(now))
                }));
                row.extend(Resource::ALL.map(|resource| signed(resource, saved[resource])));
                let windows = results.windows.get(name).copied().unwrap_or_default();
                row.extend(Resource::ALL.map(|resource| {
                    let used = windows[resource].map(|window| span.map_or(window, |span| window.min(span.length())));
                    used.map_or("-".into(), |used| roughly(used.as_mins()))
                }));
                rows.push(row);
            }
            for resource in if subject.is_namespace() { &[][..] } else { &Resource::ALL } {
                let saved = analysis.saved(results)[*resource].map(|saved| saved * f64::from(analysis.pods));
                total[*resource] = total[*resource].into_iter().chain(saved).reduce(|a, b| a + b);
            }
        }
        let header = [
            "NAMESPACE",
            "WORKLOAD",
            "CONTAINER",
            "PODS",
            "CPU REQUEST",
            "MEMORY REQUEST",
            "CPU SAVED",
            "MEMORY SAVED",
            "CPU WINDOW",
            "MEMORY WINDOW",
        ];
        text::table(f, &header, rows)?;
        let [cpu, memory] = Resource::ALL.map(|resource| signed(resource, total[resource]));
        let policy = text::printable(&Vec::from_iter(self.policies.clone()).join(" and "));
        if total == ByResource::default() {
            writeln!(f, "\nBy {policy}. There are no requests to compare with.")?;
        } else {
            writeln!(f, "\nBy {policy}. Saved over all Pods: {cpu} of CPU and {memory} of memory.")?;
        }
        f.write_str(&text::notes(self.analyses.iter().map(|(analysis, results)| {
            let notes = results.notes.iter().map(|note| note.message.clone());
            (analysis.subject.to_string(), notes.chain(results.caveats.clone()).collect())
        })))
    }
}

fn or_dash(text: &str) -> String {
    if text.is_empty() { "-" } else { text }.into()
}

/// Formats a saving, which is negative where more is needed.
fn signed(resource: Resource, value: Option<f64>) -> String {
    let Some(value) = value else { return "-".into() };
    let amount = resource.rounded(value.abs());
    format!("{}{}", if value < 0.0 && amount > Quantity::ZERO { "-" } else { "" }, resource.show(amount))
}

fn roughly(minutes: i64) -> String {
    match minutes {
        ..120 => format!("{minutes}m"),
        120..2880 => format!("{}h", minutes / 60),
        _ => format!("{}d", minutes / 1440),
    }
}
