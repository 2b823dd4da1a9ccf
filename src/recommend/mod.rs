//! Computes a Recommendation from usage.
//!
//! ```text
//! assignment ─► RecommendationPolicy ─┐
//!                            History ─┴► rule or kruize ─► results ─┬► evaluation   in a cluster
//!                                                                   └► analysis     from files or a scan
//! ```

mod adaptive;
pub mod analysis;
pub mod assignment;
pub mod cadence;
pub mod capacity;
mod estimate;
pub mod evaluation;
mod heap;
mod hysteresis;
pub mod kruize;
pub mod learning;
mod limits;
mod load;
mod min_replicas;
pub mod node_classes;
pub mod owners;
mod page_cache;
mod past;
mod percentile;
pub mod results;
pub mod rule;
mod runs;
pub mod sampling;
pub mod writes;

#[cfg(test)]
mod tests;
