//! Usage, as `updateResults` takes it and `listExperiments` returns it.

use jiff::Timestamp;
use serde_json::Value;

use super::{Part, members, parts, unit};
use crate::formats::manifests::{number, text};
use crate::model::intervals::{Flaw, Interval, Measured, Measurements, Metric, Stats, Unit};

pub fn read_results(experiment: &Value, all: &mut Measurements) -> Result<(), String> {
    for Part { subject, container, body } in parts(experiment)? {
        let measured = all.entry(subject).or_default().entry(container).or_default();
        measured.experiment = text(&experiment["experiment_name"]).unwrap_or_default();
        measured.image = text(&body["container_image_name"]).or(measured.image.take());
        if !body["metrics"].is_null() {
            add_interval(measured, experiment, None, &body["metrics"])?;
        }
        for (end, result) in members(&body["results"]) {
            add_interval(measured, result, end, &result["metrics"])?;
        }
    }
    Ok(())
}

fn add_interval(measured: &mut Measured, times: &Value, end: Option<&str>, metrics: &Value) -> Result<(), String> {
    let time = |field: &str, written: Option<&str>| {
        let wrong = |text| format!("{field} is {text:?}; write it like 2026-01-31T12:00:00.000Z");
        written.map(|text| text.parse::<Timestamp>().map_err(|_| wrong(text))).transpose()
    };
    let end = time("interval_end_time", times["interval_end_time"].as_str().or(end))?;
    let end = end.ok_or("an interval has no interval_end_time; add it")?;
    let start = time("interval_start_time", times["interval_start_time"].as_str())?;
    let mut interval = Interval { end, length: start.map(|start| end.duration_since(start)), ..Interval::default() };
    for (key, entry) in members(metrics) {
        let name = entry["name"].as_str().or(key).unwrap_or_default();
        let Ok(metric) = name.trim_start_matches("namespace").parse::<Metric>() else { continue };
        let result = entry.get("results").unwrap_or(entry);
        let read = stats(&result["aggregation_info"], metric);
        if metric == Metric::MemoryUsage {
            measured.memory_unit = measured.memory_unit.or(read.ok().map(|(_, unit)| unit));
        }
        measured.accelerator = text(&result["metadata"]["accelerator_model_name"]).or(measured.accelerator.take());
        interval.metrics.push((metric, read.map(|(stats, _)| stats)));
    }
    measured.intervals.push(interval);
    Ok(())
}

fn stats(info: &Value, metric: Metric) -> Result<(Stats, Unit), Flaw> {
    let unit = unit(&info["format"], metric.resource());
    let value = |function| {
        let written = Some(&info[function]).filter(|value| !value.is_null())?;
        Some(number(written).unwrap_or(f64::NAN) * unit.map_or(1.0, |unit| unit.size))
    };
    Ok((Stats { min: value("min"), max: value("max"), avg: value("avg"), sum: value("sum") }.checked()?, unit?))
}
