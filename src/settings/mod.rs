//! Settings and their precedence. Each level is a [`Layer`]; the strongest one that has a key decides it.

pub mod cluster;
mod effective;
pub mod in_effect;
mod keys;
mod layer;
mod meanings;
pub mod policy;
mod precedence;
pub mod recommendation_policy;
mod responses;
pub mod schedule;
mod selection;
pub mod switch;
pub mod values;
mod windows;

pub use self::effective::{Method, OptimizationGoal, Preserve, Restore, Settings};
pub use self::keys::{FALLBACK_REASONS, KEYS, PAUSE, RESTORE};
pub use self::layer::Layer;
pub use self::meanings::meaning;
pub use self::precedence::{Layers, Resolved, Source, clashes};
pub use self::responses::{BumpUpRule, Ceiling, Immediately};

#[cfg(test)]
mod policy_tests;
#[cfg(test)]
mod tests;
