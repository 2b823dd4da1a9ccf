//! A list of `PodMetrics` from metrics.k8s.io.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Metadata, parse};
use crate::formats::duration;
use crate::model::quantity::Quantity;
use crate::model::usage::{CpuReading, PodReadings, Reading};

#[derive(Deserialize)]
struct List<'a> {
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct PodMetrics<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    timestamp: Timestamp,
    window: String,
    containers: Vec<ContainerMetrics>,
}

#[derive(Deserialize)]
struct ContainerMetrics {
    name: String,
    usage: HashMap<String, String>,
}

/// Reads each Pod's metrics, by namespace and name. A Pod whose metrics cannot be read is left out.
pub fn read_pod_metrics(json: &str) -> Result<HashMap<(String, String), PodReadings>, String> {
    let pods = parse::<List<'_>>(json)?.items.into_iter().filter_map(|item| {
        let PodMetrics { metadata, timestamp: at, window, containers } = serde_json::from_str(item.get()).ok()?;
        let window = duration::parse(&window).ok()?;
        let readings = containers.into_iter().map(|ContainerMetrics { name, usage }| {
            let amount = |resource| usage.get(resource)?.parse().ok().map(Quantity::as_f64);
            let cpu = amount("cpu").map(|cores| CpuReading::Rate(cores, window));
            (name, Reading { at, cpu, memory: amount("memory"), ..Reading::default() })
        });
        Some((((&metadata.namespace).into(), (&metadata.name).into()), readings.collect()))
    });
    Ok(pods.collect())
}
