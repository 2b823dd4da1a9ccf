//! What `--workload-metrics` says of each workload.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::api::sizing::SizingStatus;
use crate::index::IndexedWorkload;
use crate::model::resources::{Resource, Sizes};
use crate::model::workload::WorkloadId;
use crate::reconcile::fleet_summary::{Footprint, Phase, problems};
use crate::reconcile::given_up;
use crate::telemetry::workload_series::{Sample, WorkloadMetric};

/// The most containers that have series. Each has up to 8, and its workload about 9 more.
pub const MAX_CONTAINERS: usize = 2000;

/// A workload's claim to series of its own.
pub struct Candidate {
    id: WorkloadId,
    containers: usize,
    needs_attention: bool,
    millicores: u64,
}

impl Candidate {
    pub fn new(workload: &IndexedWorkload<'_>, is_write_blocked: bool, now: Timestamp) -> Option<Self> {
        let status = workload.status()?;
        Some(Self {
            id: workload.id(),
            containers: (status.baseline.len() + status.injected.len()).max(1),
            needs_attention: is_write_blocked || !problems(status, now).is_empty(),
            millicores: (Footprint::from_status(status).baseline.in_cores() * 1000.0) as u64,
        })
    }
}

/// Picks the workloads that fit under the cap: first those that need a person, and then the largest.
pub fn choose(mut all: Vec<Candidate>, most_containers: usize) -> Vec<WorkloadId> {
    all.sort_by_key(|one| Reverse((one.needs_attention, one.millicores)));
    let mut containers = 0;
    let fits = |one: &Candidate| {
        containers += one.containers;
        containers <= most_containers
    };
    all.into_iter().take_while(fits).map(|one| one.id).collect()
}

struct Samples {
    workload: [(&'static str, Arc<str>); 2],
    all: Vec<Sample>,
}

pub fn samples(workload: &IndexedWorkload<'_>, is_write_blocked: bool, now: Timestamp) -> Vec<Sample> {
    let Some(status) = workload.status() else { return Vec::new() };
    let names =
        [("namespace", workload.namespace_name().into()), ("workload", workload.reference().to_string().into())];
    let mut samples = Samples { workload: names, all: Vec::new() };
    samples.add_requests(status);
    samples.add_savings(status);
    samples.add_troubles(status, now);
    for write in given_up::writes(workload).into_iter().chain(is_write_blocked.then_some("other")) {
        samples.add(WorkloadMetric::WorkloadWriteGivenUp, &[("write", write)], 1.0);
    }
    samples.all
}

impl Samples {
    fn add(&mut self, metric: WorkloadMetric, labels: &[(&'static str, &str)], value: f64) {
        let own = labels.iter().map(|&(name, value)| (name, value.into()));
        self.all.push(Sample { metric, labels: self.workload.iter().cloned().chain(own).collect(), value });
    }

    fn add_requests(&mut self, status: &SizingStatus) {
        let metrics = [WorkloadMetric::ContainerCpuRequestCores, WorkloadMetric::ContainerMemoryRequestBytes];
        for (name, template) in status.baseline.iter().chain(&status.injected) {
            let requests_in = |sizes: &Sizes| sizes.get(name).map(|sizes| sizes.requests).unwrap_or_default();
            let stages = [
                ("template", template.requests),
                ("recommended", requests_in(&status.recommended)),
                ("actual", status.requests_of(name)),
            ];
            for (stage, amounts) in stages {
                for (metric, amount) in metrics.into_iter().zip(Resource::ALL.map(|resource| amounts[resource])) {
                    amount
                        .into_iter()
                        .for_each(|amount| self.add(metric, &[("container", name), ("stage", stage)], amount.as_f64()));
                }
            }
        }
    }

    fn add_savings(&mut self, status: &SizingStatus) {
        let Some(replicas) = status.scheduled_replicas() else { return };
        self.add(WorkloadMetric::WorkloadReplicas, &[], replicas.into());
        let footprint = Footprint::from_status(status);
        for (savings, amounts) in
            [("saved", footprint.saved()), ("available", footprint.available()), ("held", footprint.held)]
        {
            self.add(WorkloadMetric::WorkloadCpuSavingsCores, &[("savings", savings)], amounts.cpu);
            self.add(WorkloadMetric::WorkloadMemorySavingsBytes, &[("savings", savings)], amounts.memory);
        }
    }

    fn add_troubles(&mut self, status: &SizingStatus, now: Timestamp) {
        let problems = problems(status, now);
        self.add(
            WorkloadMetric::WorkloadState,
            &[("state", Phase::from_status(status, !problems.is_empty()).into())],
            1.0,
        );
        for (problem, _) in problems {
            self.add(WorkloadMetric::WorkloadTrouble, &[("trouble", problem.into())], 1.0);
        }
        if let Some(revert) = status.changes.iter().rfind(|change| change.revert) {
            self.add(WorkloadMetric::WorkloadLastRevertTimestampSeconds, &[], revert.at.0.as_second() as f64);
        }
        let Some(record) = &status.reliability else { return };
        let kills = record.recent.iter().filter(|incident| incident.resource == Resource::Memory);
        for (container, at) in kills.map(|kill| (&kill.container, kill.at.0)).collect::<BTreeMap<_, _>>() {
            self.add(
                WorkloadMetric::ContainerLastOomKillTimestampSeconds,
                &[("container", container)],
                at.as_second() as f64,
            );
        }
        for bump_up in record.bump_ups.iter().filter(|bump_up| bump_up.at_ceiling) {
            let labels = [("container", bump_up.container.as_str()), ("resource", bump_up.resource.name())];
            self.add(WorkloadMetric::ContainerBumpUpAtCeiling, &labels, 1.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{Cluster, NOW, annotated, deployment_id, recommendation, workload};
    use crate::telemetry::metrics::Metrics;

    #[test]
    fn under_the_cap_those_that_need_a_person_come_first_and_then_the_largest() {
        let all =
            [("small", "app 1/- -/-", ""), ("large", "app 4/- -/-", ""), ("broken", "app 1m/- -/-", "schedule: often")];
        let mut cluster =
            Cluster::with(all.map(|(name, pod, settings)| annotated(workload("Deployment", name, pod), settings)));
        all.iter().for_each(|(name, ..)| _ = cluster.reconcile(name));
        let candidates = cluster.index.workloads().filter_map(|one| Candidate::new(&one, false, NOW)).collect();
        assert_eq!(choose(candidates, 2), ["broken", "large"].map(deployment_id));
    }

    #[test]
    fn a_workloads_sizes_and_incidents_are_served_under_its_name() {
        let web = annotated(workload("Deployment", "web", "app 1/- -/-"), "auto-deploy: 'false'");
        let mut cluster = Cluster::with([web, recommendation("Deployment", "web", "app 250m/- -/-")]);
        let mut status = json!(cluster.status("web"));
        let kill = |at| json!({"at": at, "resource": "memory", "pod": "p", "container": "app"});
        let bump_up = json!({"container": "app", "resource": "memory", "size": {}, "first": {}, "raisedAt": NOW, "until": NOW, "atCeiling": true});
        status["reliability"] = json!({"oomKills": 2, "cpuPressureEvents": 0, "recent": [kill(Timestamp::UNIX_EPOCH), kill(NOW)], "bumpUps": [bump_up]});
        status["changes"] = json!([{"at": NOW, "message": "", "revert": true}]);
        status["delivery"] = json!({"target": "", "since": NOW, "setbacks": {"goal": "", "count": 10, "at": NOW}});
        cluster.save("web", &serde_json::from_value(status).unwrap());
        let metrics = Metrics::new();
        metrics.by_workload.replace(samples(&cluster.index.workload(&deployment_id("web")).unwrap(), false, NOW));
        let served = metrics.render().replace(r#"namespace="shop",workload="deployment/web""#, "WEB");
        for line in [
            r#"snug_container_cpu_request_cores{WEB,container="app",stage="template"} 1.0"#,
            r#"snug_container_cpu_request_cores{WEB,container="app",stage="recommended"} 0.25"#,
            r#"snug_workload_cpu_savings_cores{WEB,savings="available"} 0.75"#,
            r#"snug_workload_state{WEB,state="attention"} 1.0"#,
            r#"snug_container_last_oom_kill_timestamp_seconds{WEB,container="app"} 1800000000.0"#,
            r#"snug_container_bump_up_at_ceiling{WEB,container="app",resource="memory"} 1.0"#,
            r#"snug_workload_last_revert_timestamp_seconds{WEB} 1800000000.0"#,
            r#"snug_workload_write_given_up{WEB,write="disruption"} 1.0"#,
        ] {
            assert_eq!(served.lines().filter(|one| *one == line).count(), 1, "{line}\n{served}");
        }
        metrics.step_down();
        assert!(!metrics.render().contains("deployment/web"));
    }
}
