//! A kubelet's `/stats/summary` and `/configz`.

use jiff::Timestamp;
use serde::Deserialize;

use super::parse;
use crate::model::quantity::Quantity;
use crate::model::resources::Amounts;
use crate::model::usage::{CpuReading, MemoryParts, Reading, Stall, Summary};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stats {
    node: ContainerStats,
    pods: Option<Vec<PodStats>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStats {
    pod_ref: PodRef,
    containers: Option<Vec<ContainerStats>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodRef {
    uid: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStats {
    name: String,
    start_time: Option<Timestamp>,
    cpu: Measure,
    memory: Measure,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Measure {
    time: Option<Timestamp>,
    usage_core_nano_seconds: Option<u64>,
    usage_nano_cores: Option<u64>,
    usage_bytes: Option<u64>,
    working_set_bytes: Option<u64>,
    rss_bytes: Option<u64>,
    psi: Option<Psi>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Psi {
    some: Averages,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Averages {
    avg10: f64,
    avg60: f64,
}

impl ContainerStats {
    fn amounts(&self) -> (String, Amounts) {
        let cpu = self.cpu.usage_nano_cores.map(|nano| Quantity::milli(nano.div_ceil(1_000_000).into()));
        (self.name.clone(), Amounts { cpu, memory: self.memory.working_set_bytes.map(Quantity::units) })
    }

    fn reading(&self) -> Option<(String, Reading)> {
        let Measure { usage_bytes, working_set_bytes, rss_bytes, .. } = self.memory;
        let inactive_file = usage_bytes.zip(working_set_bytes).map(|(all, active)| all.saturating_sub(active) as f64);
        let reading = Reading {
            at: self.cpu.time.or(self.memory.time)?,
            started: self.start_time,
            cpu: self.cpu.usage_core_nano_seconds.map(|nano| CpuReading::Counter(nano as f64 / 1e9)),
            memory: working_set_bytes.map(|bytes| bytes as f64),
            parts: MemoryParts { rss: rss_bytes.map(|bytes| bytes as f64), inactive_file },
            memory_stall: self.memory.psi.as_ref().map(|psi| psi.some.avg60),
        };
        Some((self.name.clone(), reading))
    }
}

pub fn read_summary(json: &str) -> Result<Summary, String> {
    let Stats { node, pods } = parse(json)?;
    let cpu_used = node.amounts().1.cpu;
    let cpu_stall = node.cpu.psi.map(|psi| Stall { last_10_seconds: psi.some.avg10, last_minute: psi.some.avg60 });
    let mut summary = Summary { cpu_stall, cpu_used, ..Summary::default() };
    for PodStats { pod_ref: PodRef { uid }, containers } in pods.into_iter().flatten() {
        let containers = containers.unwrap_or_default();
        summary.pods.insert(uid.clone(), containers.iter().map(ContainerStats::amounts).collect());
        let stalls =
            containers.iter().filter_map(|stats| Some((stats.name.clone(), stats.cpu.psi.as_ref()?.some.avg60)));
        summary.container_stalls.insert(uid.clone(), stalls.collect());
        summary.readings.insert(uid, containers.iter().filter_map(ContainerStats::reading).collect());
    }
    Ok(summary)
}

/// Whether a kubelet's configuration has the static CPU manager.
pub fn read_pins_cores(json: &str) -> Result<bool, String> {
    Ok(parse::<serde_json::Value>(json)?["kubeletconfig"]["cpuManagerPolicy"] == "static")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_memory_stall_is_unknown_where_the_kubelet_gives_none() {
        let json = r#"{"pods": [{"podRef": {"uid": "a"}, "containers": [
            {"name": "app", "memory": {"time": "2027-01-15T08:00:00Z", "psi": {"some": {"avg60": 12.5}}}},
            {"name": "side", "memory": {"time": "2027-01-15T08:00:00Z"}}]}]}"#;
        let stalls: Vec<_> =
            read_summary(json).unwrap().readings["a"].iter().map(|(_, one)| one.memory_stall).collect();
        assert_eq!(stalls, [Some(12.5), None]);
    }
}
