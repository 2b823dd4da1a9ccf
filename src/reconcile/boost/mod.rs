//! Startup boosts: more for a Pod while it starts. `request` works out how much, and `running` takes it back.

mod request;
mod running;

pub use self::request::{BoostRequest, while_starting};
pub use self::running::{BoostEnd, BoostStep, due_at, next_step};

#[cfg(test)]
mod tests;
