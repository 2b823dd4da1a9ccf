//! The process's logs, metrics and health probes.

pub mod logs;
pub mod metrics;
pub mod panics;
pub mod probes;
pub mod workload_series;
