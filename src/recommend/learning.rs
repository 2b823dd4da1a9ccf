//! How much usage snug's own Recommendation needs, and which containers have enough to be in it.

use crate::index::choice;
use jiff::SignedDuration;

use crate::api::recommendation::Observed;
use crate::index::IndexedWorkload;
use crate::model::history::{self, History};
use crate::model::resources::Sizes;
use crate::model::time::later_by;
use crate::model::workload::WorkloadKind;
use crate::settings::Settings;

/// How many runs a group learns from, in place of the learning period.
pub const LEARNING_RUNS: u32 = 10;
/// A sidecar or a node class that was first seen within this time of its workload has learned as long.
const SAME_START: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Learning {
    Period(SignedDuration),
    Runs(u32),
}

impl Learning {
    pub fn new(workload: &IndexedWorkload<'_>, settings: &Settings) -> Self {
        match workload.kind() {
            _ if !workload.cluster_settings().waits_for_learning => Self::Period(SignedDuration::ZERO),
            WorkloadKind::Group => Self::Runs(LEARNING_RUNS),
            _ => Self::Period(settings.learning_period),
        }
    }

    pub fn is_over(self, observed: &Observed) -> bool {
        match self {
            Self::Period(period) => observed.until.0.duration_since(observed.from.0) >= period,
            Self::Runs(runs) => observed.runs.unwrap_or(0) >= runs,
        }
    }

    /// Whether a part of a workload has usage enough to be recommended for. One that came late serves its own learning
    /// period, and does not restart that of the whole.
    pub fn admits(self, part: &Observed, whole: &Observed) -> bool {
        self.is_over(part)
            || match self {
                Self::Period(_) => part.from.0 <= later_by(whole.from.0, SAME_START),
                Self::Runs(_) => !self.is_over(whole),
            }
    }
}

/// Returns the usage that these containers have. A group has had as many runs as any of them.
pub fn observed<'a>(
    history: &History,
    kind: &WorkloadKind,
    containers: impl Iterator<Item = &'a String> + Clone,
) -> Option<Observed> {
    let runs = containers.clone().filter_map(|name| Some(history.get(name)?.runs)).max();
    let runs = if *kind == WorkloadKind::Group { runs } else { None };
    Some(Observed { runs, ..history::span(history, kind, containers)?.into() })
}

/// Returns the containers to recommend for, and those among them by which the workload learns. Besides the template's,
/// these are injected sidecars, and the containers of a group's earlier runs.
pub fn containers(workload: &IndexedWorkload<'_>, settings: &Settings, history: &History) -> (Sizes, Vec<String>) {
    let (kind, learning) = (workload.kind(), Learning::new(workload, settings));
    let pod = workload.measured_pod(settings);
    let mut sizes = pod.sizes();
    let is_group = *kind == WorkloadKind::Group;
    if is_group {
        sizes.extend(
            history.keys().filter(|name| pod.container(name).is_none()).map(|name| (name.clone(), Default::default())),
        );
    }
    let own: Vec<String> = sizes.keys().filter(|name| !workload.is_injected(name)).cloned().collect();
    let whole = observed(history, kind, own.iter());
    sizes.retain(|name, _| {
        let has_learned = || {
            observed(history, kind, [name].into_iter())
                .zip(whole.as_ref())
                .is_some_and(|(part, whole)| learning.admits(&part, whole))
        };
        (!is_group && own.contains(name)) || has_learned()
    });
    (sizes, own)
}

/// Whether the workload follows snug's own Recommendation, and that rests on too little usage.
pub fn is_preliminary(workload: &IndexedWorkload<'_>, settings: &Settings) -> bool {
    let own = choice::winner(&workload.recommendations(), workload.last_target()).filter(|winner| winner.is_own);
    own.and_then(|own| own.observed()).is_some_and(|observed| !Learning::new(workload, settings).is_over(&observed))
}
