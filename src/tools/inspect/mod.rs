//! The cluster as a person sees it: what the commands, the console and the MCP server read and ask for, with that
//! person's own credentials. What they may not read is left out and said, wherever the rest is still of use.

pub mod fleet;
mod inspector;
pub mod pods;
mod reflector;
pub mod requests;
pub mod sizings;
pub mod snapshot;

pub use self::inspector::{Inspector, registration};
