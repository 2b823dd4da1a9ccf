//! Where usage and other recommenders' results come from.

pub mod embedded;
pub mod endpoint;
pub mod guard_signals;
pub mod kruize;
pub mod kubelets;
pub mod pressure;
pub mod prometheus;
