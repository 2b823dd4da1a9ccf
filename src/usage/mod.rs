//! Readers of usage, node pressure, the guard's signals and a Kruize server's recommendations.

pub mod cpu_pinning;
pub mod discovery;
pub mod embedded;
pub mod endpoint;
pub mod guard_signals;
pub mod kruize;
pub mod kubelets;
pub mod memory_growth;
pub mod memory_in_use;
pub mod pressure;
pub mod prometheus;
pub mod throttling;
