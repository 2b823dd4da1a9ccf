//! From usage to a Recommendation.
//!
//! ```text
//! settings ─► assignment ─► Recipe ─┐
//!                          History ─┴► rule (percentile, adaptive) │ kruize ─► results ─┬► evaluation   in a cluster
//!                                                                                       └► study        from files or a scan
//! ```

pub mod adaptive;
pub mod analysis;
pub mod assignment;
pub mod cadence;
pub mod evaluation;
pub mod heap;
pub mod kruize;
mod percentile;
pub mod results;
pub mod rule;
pub mod sampling;
pub mod writes;

#[cfg(test)]
mod tests;
