//! The description of a pull request that brings sizes into Git.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::{ContainerChange, Update};
use crate::model::history::{ContainerHistory, History, Track};
use crate::model::resources::{ByResource, Field, Resource};
use crate::model::workload::WorkloadId;
use crate::tools::views::markdown::{self, escaped};
use crate::tools::views::text::{self, both, counted, roughly};

/// The most entries in a table or a list, which keeps a description under GitHub's 65,536 characters.
const MAX_ENTRIES: usize = 80;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Description<'a> {
    #[serde(flatten)]
    pub update: &'a Update,
    #[serde(skip)]
    pub usage: BTreeMap<WorkloadId, History>,
    pub threshold_percent: u32,
}

impl Description<'_> {
    fn history_of(&self, change: &ContainerChange) -> Option<&ContainerHistory> {
        self.usage.get(&change.id)?.get(&change.container)
    }

    fn row(&self, change: &ContainerChange) -> Vec<String> {
        let history = self.history_of(change);
        let mut row = vec![format!("{}/{}/{}", change.namespace, change.workload, change.container)];
        for resource in Resource::ALL {
            let transition = |field: Field| text::transition(field, change.from[field], change.to[field]);
            let used = history.and_then(|history| usage(history, resource));
            row.extend([transition(resource.request()), transition(resource.limit()), used.unwrap_or("-".into())]);
        }
        let days = history
            .map(|history| history.samples(Track::Memory).count() as f64 * Track::Memory.seconds() as f64 / 86_400.0);
        row.extend([days.map_or("-".into(), |days| format!("{days:.1}")), format!("{}:{}", change.path, change.line)]);
        row
    }
}

/// What a change frees over all replicas, which is negative where it takes more.
fn saving(change: &ContainerChange) -> ByResource<f64> {
    (change.from.requests.to_figures() - change.to.requests.to_figures()) * f64::from(change.replicas.unwrap_or(0))
}

fn usage(history: &ContainerHistory, resource: Resource) -> Option<String> {
    let track = Track::steady(resource);
    let (sum, count) = history.samples(track).fold((0.0, 0.0), |(sum, count), (_, value)| (sum + value, count + 1.0));
    let peak = history.peak(track)?;
    Some(format!("{}, peak {}", roughly(resource, sum / count), roughly(resource, peak)))
}

fn list(f: &mut fmt::Formatter<'_>, title: &str, lead: &str, entries: &[String]) -> fmt::Result {
    if entries.is_empty() {
        return Ok(());
    }
    write!(f, "\n## {title}\n\n{lead}")?;
    entries.iter().take(MAX_ENTRIES).try_for_each(|entry| writeln!(f, "- {}", escaped(entry)))?;
    more(f, entries.len())
}

fn more(f: &mut fmt::Formatter<'_>, count: usize) -> fmt::Result {
    if count > MAX_ENTRIES {
        writeln!(f, "\nThere are {} more, which `-o json` lists.", count - MAX_ENTRIES)
    } else {
        Ok(())
    }
}

impl fmt::Display for Description<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Update { changes, below_threshold, unplaced, problems, notes, .. } = self.update;
        if changes.is_empty() {
            writeln!(f, "{}", if problems.is_empty() { "No size needs to change." } else { "No size was changed." })?;
        } else {
            let (mut freed, mut taken) = (ByResource::default(), ByResource::default());
            for saving in changes.iter().map(saving) {
                freed += saving.at_least_zero();
                taken += (saving * -1.0).at_least_zero();
            }
            writeln!(f, "This changes the size of {}, to what snug recommends.", counted(changes.len(), "container"))?;
            for (amounts, effect) in
                [(freed, "frees"), (taken, "adds")].into_iter().filter(|(amounts, _)| *amounts != ByResource::default())
            {
                writeln!(f, "Over all replicas it {effect} {}.", both(amounts, " and "))?;
            }
            writeln!(f, "Usage is the mean and the peak of the busiest Pod.\n")?;
            let mut largest: Vec<&ContainerChange> = changes.iter().collect();
            largest.sort_by(|a, b| saving(b).in_cores().abs().total_cmp(&saving(a).in_cores().abs()));
            let header = [
                "Container",
                "CPU request",
                "CPU limit",
                "CPU used",
                "Memory request",
                "Memory limit",
                "Memory used",
                "Days of usage",
                "File",
            ];
            markdown::table(f, &header, largest.into_iter().take(MAX_ENTRIES).map(|change| self.row(change)))?;
            more(f, changes.len())?;
        }
        if *below_threshold > 0 {
            writeln!(
                f,
                "\nLeft out as under {}%: the changes of {}.",
                self.threshold_percent,
                counted(*below_threshold, "container")
            )?;
        }
        list(f, "Not updated", "", problems)?;
        let lead =
            "No file has these containers. In a values file, add `# snug: ` and the name beside `resources:`.\n\n";
        list(f, "No place found", lead, unplaced)?;
        list(f, "Before you merge", "", notes)
    }
}
