//! A workload's usage outside a running snug: from files, or from a scan of Prometheus.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::assignment::default_policy;
use super::kruize::Record;
use super::limits::LimitRatios;
use super::past::DAY;
use super::results::Results;
use super::sampling::for_kind;
use crate::model::history::{self, History, RETENTION, Recorder, Sample, Track};
use crate::model::intervals::{Interval, Measured, Metric, Subject};
use crate::model::limit_policy::LimitRules;
use crate::model::pod::{Container, Pod};
use crate::model::resources::{Amounts, Resource, Sizes};
use crate::model::time::earlier_by;
use crate::settings::Settings;
use crate::settings::recommendation_policy::RecommendationMethod;

pub struct OfflineAnalysis {
    pub subject: Subject,
    pub experiment: String,
    pub history: History,
    pub current: Sizes,
    pub records: BTreeMap<String, Record>,
    pub images: BTreeMap<String, String>,
    pub pods: u32,
    /// The whole Pod, where more than its containers' sizes is known.
    pod: Option<Pod>,
    /// Notes on the parts of the input that were left out.
    caveats: Vec<String>,
}

impl OfflineAnalysis {
    pub fn from_intervals(subject: Subject, containers: BTreeMap<String, Measured>) -> Self {
        let mut containers = subject.under_lasting_names(containers);
        let mut recorder = Recorder::default();
        let kind = subject.workload_kind();
        for (name, measured) in &mut containers {
            measured.tidy();
            recorder.record(
                measured.intervals.iter().flat_map(|interval| samples(name, interval)).map(|one| for_kind(&kind, one)),
            );
        }
        let each = || containers.iter().map(|(name, measured)| (name.clone(), measured));
        let records: BTreeMap<_, _> =
            each().map(|(name, measured)| (name, Record::from_intervals(measured, subject.is_namespace()))).collect();
        Self {
            experiment: each().map(|(_, measured)| measured.experiment.clone()).max().unwrap_or_default(),
            history: recorder.history,
            current: records.iter().map(|(name, record)| (name.clone(), record.current.to_resources(drop))).collect(),
            images: each().filter_map(|(name, measured)| Some((name, measured.image.clone()?))).collect(),
            pods: records
                .values()
                .filter_map(Record::pods)
                .map(|(pods, _)| pods.round() as u32)
                .max()
                .unwrap_or(1)
                .max(1),
            caveats: each().filter_map(|(name, measured)| Some(format!("{name}: {}", long_gap(measured)?))).collect(),
            subject,
            records,
            pod: None,
        }
    }

    pub fn from_history(subject: Subject, history: History, current: Sizes, pods: u32) -> Self {
        let record = |(name, &resources): (&String, _)| {
            (name.clone(), Record::from_history(&history.get(name).cloned().unwrap_or_default(), resources))
        };
        let records = current.iter().map(record).collect();
        Self {
            subject,
            experiment: String::new(),
            history,
            current,
            records,
            images: BTreeMap::new(),
            pods,
            pod: None,
            caveats: Vec::new(),
        }
    }

    pub fn with_pod(self, pod: Pod) -> Self {
        Self { pod: Some(pod), ..self }
    }

    /// Names the preset that an installed snug would use by default.
    pub fn default_policy(&self) -> &'static str {
        let kind = self.subject.workload_kind();
        let span = history::span(&self.history, &kind, self.current.keys());
        default_policy(&kind, span.is_none_or(|span| span.length() < Settings::default().learning_period))
    }

    /// Computes the results, or returns `None` for a method that follows another recommender.
    pub fn results(&self, method: &RecommendationMethod) -> Option<Results> {
        let mut results = match &method.clone().for_kind(&self.subject.workload_kind()) {
            RecommendationMethod::Rules(rules) => Results::by_rules(rules, Track::steady, &self.history, &self.current),
            RecommendationMethod::Kruize(tuning) => {
                Results::by_kruize(tuning, self.records.iter()).without_page_cache(&self.history, &self.current)
            }
            RecommendationMethod::KruizeServer(_) | RecommendationMethod::Vpa => return None,
        };
        LimitRatios::new(&self.current, |_| LimitRules::default()).cover_peaks(
            &mut results,
            &self.history,
            &self.current,
        );
        for name in self.current.keys() {
            let has = |resource| {
                self.history.get(name).is_some_and(|history| history.tracks.contains_key(&Track::steady(resource)))
            };
            let missing: Vec<&str> =
                Resource::ALL.into_iter().filter(|&resource| !has(resource)).map(Resource::name).collect();
            results.caveats.extend(
                (!missing.is_empty()).then(|| format!("{name}: it has no usable samples of {}", missing.join(" or "))),
            );
        }
        results.caveats.extend(self.caveats.clone());
        let sized = self.sized(&results);
        results.caveats.extend(Resource::ALL.into_iter().filter_map(|resource| {
            let pin = sized.pin(resource)?;
            let request = resource.request().show(sized.total().requests[resource]);
            Some(format!(
                "the Pod's {resource} request stays at {request}, because of {}; {}",
                pin.describe(),
                pin.remedy()
            ))
        }));
        Some(results)
    }

    /// Returns the Pod with each request that it has replaced by the recommended one.
    fn sized(&self, results: &Results) -> Pod {
        let mut pod = self.pod.clone().unwrap_or_default().with_containers(&self.current);
        for Container { name, resources, .. } in &mut pod.containers {
            let recommended = results.sizes.get(name).map(|sized| sized.requests).unwrap_or_default();
            resources.requests =
                Amounts::from_fn(|r| resources.requests[r].map(|request| recommended[r].unwrap_or(request)));
        }
        pod
    }
}

/// Warns of a gap of over 15 days in the input, which usually means a mistyped date.
fn long_gap(measured: &Measured) -> Option<String> {
    let last = measured.intervals.windows(2).rposition(|pair| pair[1].end.duration_since(pair[0].end) > RETENTION)?;
    let next = measured.intervals[last + 1].end;
    Some(format!(
        "the {} intervals before {next} are left out, because they are over 15 days older; check that date",
        last + 1
    ))
}

/// Makes a sample for each slot that the interval covers, up to a day's worth.
pub fn samples(container: &str, interval: &Interval) -> impl Iterator<Item = Sample> {
    let whole = interval.length.unwrap_or_default();
    let step = SignedDuration::from_secs(Track::Cpu.seconds());
    let count =
        if whole.is_positive() { (whole.div_duration_f64(step).round() as i32).clamp(1, DAY as i32) } else { 0 };
    let [cpu, memory] = [Metric::CpuUsage, Metric::MemoryUsage].map(|metric| interval.stats(metric));
    let sample = Sample {
        pod: interval.pod.as_deref().unwrap_or_default().into(),
        container: container.into(),
        length: whole.min(step),
        cpu: cpu.avg.or(cpu.max),
        memory: memory.peak(),
        ..Sample::default()
    };
    (0..count).rev().map(move |back| Sample { end: earlier_by(interval.end, step * back), ..sample.clone() })
}
