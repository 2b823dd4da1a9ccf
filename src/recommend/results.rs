//! What a RecommendationPolicy computes for one workload, whichever method it uses.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::heap::{Jvm, size_jvm};
use super::kruize::{self, Notice, Record, Tuning};
use super::page_cache;
use super::rule::{self, SizedRequest};
use crate::api::sizing::Report;
use crate::formats::kruize::recommendations::{KruizeAnswer, KruizeRecommendation};
use crate::model::heap::Heaps;
use crate::model::history::{History, Span, Track};
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{ByResource, Resource, Resources, Sizes};
use crate::model::time::earlier_by;
use crate::settings::recommendation_policy::{HeapRule, RequestRule};

#[derive(Debug, Default)]
pub struct Results {
    pub sizes: Sizes,
    pub heaps: Heaps,
    /// The results of a policy that only reports, which has no sizes.
    pub reports: Vec<Report>,
    pub workings: Vec<String>,
    /// What was left out, and why.
    pub caveats: Vec<String>,
    /// What decides an amount other than usage, and what the user could change.
    pub notes: Vec<Reason>,
    /// How much usage each container's amounts rest on, where snug has computed them.
    pub windows: BTreeMap<String, ByResource<Option<SignedDuration>>>,
}

impl Results {
    pub fn by_rules(
        rules: &ByResource<RequestRule>,
        track: fn(Resource) -> Track,
        history: &History,
        baseline: &Sizes,
    ) -> Self {
        let mut results = Self::default();
        for resource in Resource::ALL {
            let phase = if track(resource) == Track::steady(resource) { "" } else { "startup " };
            results.take(
                phase,
                resource,
                rule::requests(&rules[resource], resource, track(resource), history, baseline, &BTreeMap::new()),
            );
        }
        results
    }

    /// Applies the steady rules, deriving each JVM's memory from its heap.
    pub fn with_heaps(
        rules: &ByResource<RequestRule>,
        heap_rule: &HeapRule,
        jvms: &BTreeMap<String, Jvm>,
        history: &History,
        baseline: &Sizes,
    ) -> Result<Self, Reason> {
        let mut results = Self::default();
        let mut needs = BTreeMap::new();
        for (name, jvm) in jvms {
            let Some(sized) = history.get(name).and_then(|history| size_jvm(heap_rule, &rules.memory, history, jvm))
            else {
                continue;
            };
            let sized = sized.map_err(|reason| reason.code.because(format!("{name}: {}", reason.message)))?;
            results.workings.push(format!("{name}: heap: {}", sized.working));
            results.heaps.insert(name.clone(), sized.heap);
            needs.insert(name.clone(), sized.memory);
        }
        results.take(
            "",
            Resource::Cpu,
            rule::requests(&rules.cpu, Resource::Cpu, Track::Cpu, history, baseline, &BTreeMap::new()),
        );
        results.take(
            "",
            Resource::Memory,
            rule::requests(&rules.memory, Resource::Memory, Track::Memory, history, baseline, &needs),
        );
        for (name, &need) in &needs {
            let caps = [
                ("requestMax", results.sizes.get(name).and_then(|sized| sized.requests.memory)),
                ("its kept limit", jvms[name].fixed_limit),
            ];
            if let Some((cap, _)) = caps.into_iter().find(|(_, most)| most.is_some_and(|most| most < need)) {
                let message = format!(
                    "{name}: its JVM needs {}, which is above {cap}; raise that, or bound the heap",
                    Resource::Memory.show(need)
                );
                return Err(Code::JVMHeapConflict.because(message));
            }
        }
        Ok(results)
    }

    fn take(&mut self, phase: &str, resource: Resource, requests: Vec<SizedRequest<'_>>) {
        for SizedRequest { container, amount, steps, window, is_at_minimum } in requests {
            self.windows.entry(container.clone()).or_default()[resource] = Some(window);
            self.notes.extend(is_at_minimum.then(|| {
                Code::PolicyMinimum.because(format!(
                    "{container}: the policy's minimum request (requestMin) decides the \
                     {phase}{resource} of {}, and usage alone calls for less",
                    resource.show(amount)
                ))
            }));
            self.sizes.entry(container.clone()).or_default().requests[resource] = Some(amount);
            self.workings.push(format!("{container}: {phase}{resource}: {}", steps.join("; ")));
        }
        self.workings.sort();
    }

    pub fn by_kruize<'a>(tuning: &Tuning, records: impl Iterator<Item = (&'a String, &'a Record)>) -> Self {
        let mut results = Self::default();
        for (container, record) in records {
            for term in kruize::assess(record, tuning).into_iter().flat_map(|assessment| assessment.terms) {
                results
                    .windows
                    .insert(container.clone(), ByResource::from_fn(|_| Some(kruize::durations(term.term).0)));
                let notices = term.notices.iter().chain(term.engines.iter().flat_map(|engine| &engine.notices));
                let described =
                    |notice: &Notice| format!("{container}: {} term: {notice} ({})", term.term, notice.code());
                results.caveats.extend(notices.filter(|notice| notice.is_caveat()).map(described));
                for engine in term.engines {
                    let skipped = engine.mig.map(|mig| {
                        format!("the {} model fits {mig}, which snug reports and never applies", engine.model)
                    });
                    let answer = KruizeAnswer {
                        figures: engine.figures,
                        skipped: Vec::from_iter(skipped),
                        ..KruizeAnswer::default()
                    };
                    results.add(tuning, container, &engine.model, &term.term.to_string(), &answer);
                }
            }
        }
        results
    }

    /// Keeps page cache from raising the memory of a model that knows only the working set.
    pub fn without_page_cache(mut self, history: &History, baseline: &Sizes) -> Self {
        for (name, resources) in &mut self.sizes {
            let Some((history, template)) = history.get(name).zip(baseline.get(name)) else { continue };
            for field in [Resource::Memory.request(), Resource::Memory.limit()] {
                let template = template[field].map(Quantity::as_f64);
                let own = |amount: Quantity| page_cache::without_raise(amount.as_f64(), template, history);
                resources[field] = resources[field].map(|amount| amount.min(Resource::Memory.rounded(own(amount))));
            }
        }
        self
    }

    /// Takes the results from a Kruize server, and the span of usage that it had. The newest of several experiments on
    /// one container counts.
    pub fn from_server(tuning: &Tuning, served: &[KruizeRecommendation], baseline: &Sizes) -> (Self, Option<Span>) {
        let mut results = Self::default();
        let mut span = None::<Span>;
        for container in baseline.keys() {
            let is_meant = |other: &&KruizeRecommendation| {
                other.container == *container
                    && tuning.cluster.as_ref().is_none_or(|name| *name == other.subject.cluster)
            };
            let Some(newest) = served.iter().filter(is_meant).max_by_key(|other| other.at) else { continue };
            if served.iter().filter(is_meant).any(|other| other.subject.cluster != newest.subject.cluster) {
                results.caveats.push(format!("{container}: Kruize has it in several clusters; set kruize.clusterName"));
                continue;
            }
            for (model, term) in tuning
                .models
                .iter()
                .flat_map(|model| tuning.terms.iter().map(move |term| (&model.name, term.to_string())))
            {
                match pick(newest, model, &term) {
                    Ok(answer) => results.add(tuning, container, model, &term, answer),
                    Err(lack) => results.caveats.push(format!("{container}: {lack}")),
                }
            }
            let hours = newest.answers.iter().map(|answer| answer.hours).fold(0.0, f64::max).min(1e4);
            let own = newest
                .at
                .map(|until| Span { from: earlier_by(until, SignedDuration::from_mins((hours * 60.0) as i64)), until });
            span = span.into_iter().chain(own).reduce(Span::shared);
        }
        (results, span)
    }

    /// Fails if there are no results, giving their caveats as the reason, or `lack` if there are no caveats.
    pub fn require_some(self, lack: String) -> Result<Self, Reason> {
        match (self.sizes.is_empty() && self.reports.is_empty(), self.caveats.is_empty()) {
            (true, true) => Err(Code::NotEnoughData.because(lack)),
            (true, false) => Err(Code::NotEnoughData.because(self.caveats.join("; "))),
            (false, _) => Ok(self),
        }
    }

    fn add(&mut self, tuning: &Tuning, container: &str, model: &str, term: &str, answer: &KruizeAnswer) {
        let mut skipped = answer.skipped.clone();
        let resources: Resources = answer.figures.to_resources(|why| skipped.push(why));
        self.caveats.extend(skipped.iter().map(|why| format!("{container}: {why}")));
        if resources.is_empty() {
            return;
        }
        if tuning.reports_only {
            self.reports.push(Report {
                container: container.into(),
                model: model.into(),
                term: term.into(),
                resources,
            });
        } else {
            self.workings.push(format!("{container}: the {model} model over the {term} term gives {resources}"));
            self.sizes.insert(container.into(), resources);
        }
    }
}

/// Picks the answer for a model and a term. An answer that names no model, or no term, matches any.
pub fn pick<'a>(recommendation: &'a KruizeRecommendation, model: &str, term: &str) -> Result<&'a KruizeAnswer, String> {
    let fits = |has: &Option<String>, wanted: &str| has.as_ref().is_none_or(|has| has == wanted);
    recommendation.answers.iter().find(|answer| fits(&answer.model, model) && fits(&answer.term, term)).ok_or_else(
        || {
            let named = recommendation.answers.iter().map(|answer| {
                [&answer.model, &answer.term].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ")
            });
            match named.collect::<Vec<_>>().join(", ") {
                available if available.is_empty() => "Kruize has too little data for it".into(),
                available => format!("Kruize has no {model} {term} recommendation for it, only {available}"),
            }
        },
    )
}
