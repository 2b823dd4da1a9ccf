//! What `snug recommend` finds, beside what is requested now.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::fleet::FleetRow;
use super::text;
use crate::model::intervals::Subject;
use crate::model::quantity::Quantity;
use crate::model::resources::{ByResource, Resource};
use crate::recommend::analysis::OfflineAnalysis;
use crate::recommend::results::Results;

pub struct Savings<'a> {
    pub policies: BTreeSet<String>,
    pub analyses: Vec<(&'a OfflineAnalysis, Results)>,
    /// Each workload as an installed snug would have it.
    pub rows: BTreeMap<Subject, FleetRow>,
    /// The report's first sentences, unless nothing is requested.
    pub totals: Option<String>,
}

impl fmt::Display for Savings<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = Vec::new();
        for (analysis, results) in &self.analyses {
            let subject = &analysis.subject;
            let installed = self.rows.get(subject);
            let pods = installed.map_or(analysis.pods.into(), |row| row.pods);
            let is_held = |resource| {
                installed
                    .is_some_and(|row| row.footprint.held[resource] > 0.0 && row.footprint.available()[resource] <= 0.0)
            };
            for (name, current) in &analysis.current {
                let recommended = results.sizes.get(name).copied().unwrap_or_default();
                let saved = ByResource::from_fn(|resource| {
                    let (from, to) = current.requests[resource].zip(recommended.requests[resource])?;
                    Some((from.as_f64() - to.as_f64()) * pods)
                });
                let span = analysis.history.get(name).and_then(|history| history.span);
                let mut row =
                    vec![or_dash(&subject.namespace), format!("{}/{}", subject.kind, subject.name), or_dash(name)];
                row.push(if subject.is_namespace() { "-".into() } else { text::pods(pods) });
                row.extend(Resource::ALL.map(|resource| {
                    let now = current.requests[resource];
                    let then = recommended.requests[resource];
                    text::transition(resource.request(), now, then.or(now))
                }));
                row.extend(Resource::ALL.map(|resource| match saved[resource] {
                    Some(saved) if saved > 0.0 && is_held(resource) => "held".into(),
                    saved => signed(resource, saved),
                }));
                let windows = results.windows.get(name).copied().unwrap_or_default();
                row.extend(Resource::ALL.map(|resource| {
                    let used = windows[resource].map(|window| span.map_or(window, |span| window.min(span.length())));
                    used.map_or("-".into(), |used| roughly(used.as_mins()))
                }));
                rows.push(row);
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
        let policy = text::printable(&Vec::from_iter(self.policies.clone()).join(" and "));
        write!(f, "\nBy {policy}. {}", self.totals.as_deref().unwrap_or("There are no requests to compare with.\n"))?;
        f.write_str(&text::notes(self.analyses.iter().map(|(analysis, results)| {
            let notes = results.notes.iter().map(|note| note.message.clone());
            let holds = self.rows.get(&analysis.subject).into_iter().flat_map(|row| &row.holds);
            let holds = holds.map(|hold| {
                format!(
                    "{} of each Pod is held in {}; {}",
                    text::both(hold.amounts.to_figures(), ""),
                    hold.cause,
                    hold.fix
                )
            });
            (analysis.subject.to_string(), notes.chain(results.caveats.clone()).chain(holds).collect())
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
